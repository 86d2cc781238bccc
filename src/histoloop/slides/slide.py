"""A slide: where it is, how large, and its pixels at any scale."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from histoloop.errors import HistoloopError, SlideError, count
from histoloop.files import PathLike
from histoloop.geometry import Box, Bytes, Flags, Grid
from histoloop.slides.discovery import scan_folder
from histoloop.slides.isolation import decode
from histoloop.slides.naming import scene_name, slide_name

# Every read converts a slide's ICC profile, where it has one, to sRGB. Models record this.
COLOR_POLICY = "srgb"
# A level this much coarser than asked for is used: a finer one has up to 16 times the pixels.
LEVEL_TOLERANCE = 1.05

_PATIENCE_SECONDS = 180
_SLOWEST_PIXELS_PER_SECOND = 2e6
_MOST_SOURCE_SIDE = 2048


class Pixels(NamedTuple):
    rgb: Bytes  # (rows, columns, 3)
    unread: Flags  # (rows, columns): true where the file is damaged. Those pixels are white.


@dataclass(frozen=True)
class Scan:
    """What a slide's file says about itself."""

    fingerprint: str
    width: int
    height: int
    scanned: Box  # MRXS and SCN files are mostly empty; QuPath crops them to this.
    um_per_px: float | None  # None where missing or implausible.
    scene: int = 0  # From 1, in a file with several.

    @classmethod
    def of(cls, path: Path, scene: int = 0) -> Scan:
        scan: Scan = decode("describe", path, scene, seconds=_PATIENCE_SECONDS)
        return scan

    @property
    def file_fingerprint(self) -> str:
        """What the scenes of one file share."""
        return self.fingerprint.partition("-")[0]


@dataclass(frozen=True)
class Slide:
    """One scanned section. Sizes are in level-0 pixels."""

    name: str
    path: Path
    scan: Scan
    um_per_px: float

    @classmethod
    def open(
        cls, path: PathLike, um_per_px: float | None = None, scene: int | None = None
    ) -> Slide:
        """Open a slide's file, or a DICOM slide's folder.

        `um_per_px` is used only where the file's own is missing or implausible. A file with
        several scenes needs `scene`, which counts from 1.
        """
        path = Path(path).absolute()
        name = slide_name(path)
        if path.is_dir():
            found = scan_folder(path).slides
            if len(found) != 1:
                raise SlideError(f"{path} holds {count(len(found), 'slide')}.\nName one file.")
            [(path, name)] = found.items()
        number, *others = scenes_of(path, scene)
        if others:
            raise SlideError(
                f"{path.name} holds {others[-1]} scenes, each of which is a slide.\n"
                f"Choose one with Slide.open(path, scene=1), up to scene={others[-1]}."
            )
        scan = Scan.of(path, number)
        size = pixel_size(path, scan.um_per_px, um_per_px)
        return cls(scene_name(name, number), path, scan, size)

    @property
    def box(self) -> Box:
        return Box(0, 0, self.scan.width, self.scan.height)

    def grid(self, um_per_px: float) -> Grid:
        """The whole slide's pixels at about this scale, or at its own if that is coarser."""
        return Grid.about(self.box, max(1.0, um_per_px / self.um_per_px))

    def mm2(self, square_pixels: float) -> float:
        return square_pixels * (self.um_per_px / 1000) ** 2

    def read(self, grid: Grid, quick: bool = False, seconds: float | None = None) -> Pixels:
        """One sRGB pixel for each cell of the grid. Past its edges the slide is mirrored.

        `quick` allows a plainer filter, which is good enough to look at. `seconds` is a time limit.
        """
        # A slide with no pyramid is decoded at full size, however coarse the grid.
        source_pixels = grid.rows * grid.step_y * grid.columns * grid.step_x
        seconds = seconds or _PATIENCE_SECONDS + source_pixels / _SLOWEST_PIXELS_PER_SECOND
        pixels: Pixels = decode("read", self.path, self.scan, grid, quick, seconds=seconds)
        return pixels

    def reduction(self, grid: Grid) -> float:
        """How many stored pixels, each way, are decoded for one of the grid's."""
        ratio: float = decode("reduction", self.path, self.scan, grid, seconds=_PATIENCE_SECONDS)
        return ratio


def side_read_at_once(reduction: float) -> int:
    """A grid is resampled in squares of this many cells each way."""
    return max(1, int(_MOST_SOURCE_SIDE / max(reduction, 1)))


def scenes_of(path: Path, only: int | None = None) -> list[int]:
    """The numbers of a file's scenes, or of the one asked for: [0] if it has no others."""
    scenes: int = decode("count_scenes", path, seconds=_PATIENCE_SECONDS)
    if only is not None and only not in range(1, scenes + 1):
        raise SlideError(
            f"{path.name} has no scene {only}.\nIt has {count(scenes, 'scene')}, counted from 1."
        )
    return [0] if scenes == 1 else [only] if only else list(range(1, scenes + 1))


def pixel_size(path: Path, *candidates: float | None) -> float:
    """The first of the candidates that is known. A pixel size is never assumed."""
    size = next((size for size in candidates if size is not None), None)
    if size is None:
        raise SlideError(
            f"{path.name} does not record a plausible pixel size.\n"
            "Add a um_per_px column to the slide list, or pass --slide-um-per-px."
        )
    if not (size > 0 and math.isfinite(size)):
        raise HistoloopError(
            f"{path.name} was given a pixel size of {size}.\nGive µm per pixel, such as 0.5."
        )
    return size
