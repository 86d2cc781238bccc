"""The code that opens each slide format. A new format is a file here and a line in `BACKENDS`.

Each has `open_file(path, scene)`, and `survey(path)`, which counts the scenes and refuses what the
headers show to be no whole brightfield slide. Scenes count from 1; 0 is a file taken as one slide.
"""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Protocol

from histoloop.errors import SlideError
from histoloop.geometry import Box, Bytes
from histoloop.slides.companions import is_dicom

SCANNER_ENDINGS = (".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".avs")
TIFF_ENDINGS = (".tiff", ".tif", ".btf", ".tf2", ".tf8")

# By file ending: the backends to try. A TIFF library given a scanner's file may return the
# photograph of its label.
BACKENDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(SCANNER_ENDINGS, ("scanner",)),
    **dict.fromkeys(TIFF_ENDINGS, ("scanner", "tiff")),
    ".qptiff": ("tiff",),
    ".dcm": ("scanner", "dicom"),
    ".vsi": ("olympus",),
    ".czi": ("zeiss", "scanner"),
    **dict.fromkeys((".png", ".jpg", ".jpeg"), ("image",)),
}
# What to install for a backend whose library is optional.
_EXTRAS = {"zeiss": "histoloop[czi]"}
MOST_SCENES = 1000


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    downsample: float


class Backend(Protocol):
    """One open slide file. Label and macro images are never reachable through it."""

    levels: list[Level]
    um_per_px: float | None
    scanned: Box
    icc_profile: bytes | None

    def read(self, level: int, box: Box) -> Bytes:
        """RGB (height, width, 3) of a box that lies inside the level, in that level's pixels."""
        ...


def backends_for(path: Path) -> tuple[str, ...]:
    return BACKENDS.get(path.suffix.lower()) or (BACKENDS[".dcm"] if is_dicom(path) else ())


def survey(path: Path) -> int:
    """How many slides the file holds, going by its headers."""
    scenes = 1
    for name in backends_for(path):
        try:
            scenes = max(scenes, import_module(f"{__name__}.{name}").survey(path))
        except SlideError:
            raise
        except Exception:  # A damaged header. Opening the file reports it.
            continue
    if scenes > MOST_SCENES:
        raise SlideError(
            f"{path.name} holds {scenes:,} scenes, and the limit is {MOST_SCENES:,}.\n"
            "If they are the fields of a mosaic, stitch them in the scanner's software."
        )
    return scenes


def open_backend(path: Path, scene: int = 0) -> Backend:
    """Open `path` with the first of its format's backends that takes it."""
    reason: Exception = ValueError(f"its ending is not one of {', '.join(BACKENDS)}")
    lacking = None
    for name in backends_for(path):
        try:
            backend: Backend = import_module(f"{__name__}.{name}").open_file(path, scene)
            return backend
        except SlideError:
            raise
        except ImportError as error:
            lacking = SlideError(
                f"{path.name} needs a library that cannot be loaded: {error}.\n"
                f'Install it with: pip install "{_EXTRAS.get(name, "histoloop")}"'
            )
        except Exception as error:  # Decoders raise anything at all for a damaged file.
            reason = error
    raise lacking or reason


def pyramid(sizes: list[tuple[int, int]], reported: list[float] | None = None) -> list[Level]:
    """Levels of these (width, height).

    A level's size is rounded, so the ratio of sizes (4.0002) is not its downsample (4).
    """
    full_width, full_height = sizes[0]
    levels = []
    for index, (width, height) in enumerate(sizes):
        ratio = reported[index] if reported else (full_width / width + full_height / height) / 2
        power_of_two = 2 ** (round(ratio * 1.4).bit_length() - 1)
        fitting = (
            whole
            for whole in (power_of_two, max(1, round(ratio)))
            if abs(full_width / whole - width) <= 1 and abs(full_height / whole - height) <= 1
        )
        levels.append(Level(width, height, next(fitting, ratio)))
    return levels
