"""The code that opens each slide format. A new format is a file here and a line in `BACKENDS`."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Protocol

from histoloop.geometry import Box, Bytes

_SCANNERS = (
    ".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".dcm", ".czi", ".avs"
)  # fmt: skip

# By file ending, longest first: the backends to try. OpenSlide sees an OME-TIFF pyramid as one
# level, and a TIFF library given a scanner's file may return the photograph of its label.
BACKENDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((".ome.tiff", ".ome.tif"), ("tiff",)),
    **dict.fromkeys((".tiff", ".tif", ".btf"), ("scanner", "tiff")),
    **dict.fromkeys(_SCANNERS, ("scanner",)),
    **dict.fromkeys((".png", ".jpg", ".jpeg"), ("image",)),
}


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
    name = path.name.lower()
    return next((names for ending, names in BACKENDS.items() if name.endswith(ending)), ())


def open_backend(path: Path) -> Backend:
    """Open `path` with the first of its format's backends that takes it."""
    reason: Exception = ValueError(f"its ending is not one of {', '.join(BACKENDS)}")
    for name in backends_for(path):
        try:
            backend: Backend = import_module(f"{__name__}.{name}").open_file(path)
            return backend
        except Exception as error:  # Decoders raise anything at all for a damaged file.
            reason = error
    raise reason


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
