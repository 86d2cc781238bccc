"""What `doctor` finds, and its checks of the installation."""

import platform
from dataclasses import dataclass
from importlib import import_module, metadata, util
from pathlib import Path
from typing import Literal

from histoloop.errors import some

# Those with compiled parts, which can be installed and still not load.
_LIBRARIES = (
    "numpy", "scipy.optimize", "cv2", "shapely", "PIL.Image", "openslide", "tifffile", "pydicom",
    "imagecodecs", "onnxruntime", "torch", "torchvision", "timm",
)  # fmt: skip
_CODECS = ("JPEG8", "JPEG2K", "WEBP", "LZW", "ZSTD")


@dataclass(frozen=True)
class Check:
    subject: str  # Such as "device", or "slide case-01".
    outcome: Literal["ok", "warning", "error"]
    detail: str  # For an error the cause, and then the fix on a new line.


@dataclass(frozen=True)
class Checkup:
    checks: list[Check]
    embedding_seconds: float | None  # For what is left of the project; None if unknown.

    @property
    def ok(self) -> bool:
        return all(check.outcome != "error" for check in self.checks)


def check_installation() -> list[Check]:
    broken = []
    for name in _LIBRARIES:
        try:
            import_module(name)
        except Exception as error:  # A library that does not load raises anything at all.
            broken.append(f"{name} ({str(error).strip().splitlines()[0]})")
    if broken:
        detail = f"Cannot load {some(broken)}.\nInstall histoloop again, in a new environment."
        return [Check("installation", "error", detail)]
    versions = (
        f"histoloop {metadata.version('histoloop')}, Python {platform.python_version()}, "
        f"OpenSlide {import_module('openslide').__library_version__}, "
        f"PyTorch {metadata.version('torch')}"
    )
    return [Check("installation", "ok", versions), _check_formats(), _check_workbench()]


def _check_formats() -> Check:
    codecs = import_module("imagecodecs")
    if lacking := [name for name in _CODECS if not getattr(codecs, name).available]:
        fix = "pip install --force-reinstall imagecodecs"
        return Check("formats", "warning", f"No decoder for {some(lacking)}. Run: {fix}")
    if util.find_spec("pylibCZIrw"):
        return Check("formats", "ok", "All, with Zeiss CZI.")
    return Check("formats", "ok", 'All but Zeiss CZI, which needs: pip install "histoloop[czi]"')


def _check_workbench() -> Check:
    if (Path(__file__).parents[1] / "server" / "static" / "index.html").exists():
        return Check("workbench", "ok", "Its page is installed.")
    fix = "Install histoloop again, with Node on PATH."
    return Check("workbench", "warning", f"Its page was not built, so `serve` cannot start. {fix}")
