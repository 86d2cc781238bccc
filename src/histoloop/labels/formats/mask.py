"""Index masks in PNG or TIFF: class values, with 255 for "not labelled", at any scale."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histoloop.errors import LabelFileError
from histoloop.geometry import Box, Bytes, Grid
from histoloop.labels.classes import UNKNOWN
from histoloop.slides.slide import Slide

_Read = Callable[[Box], NDArray[Any]]


class Mask:
    """A mask file stretched over its slide. A TIFF is read only where it is asked for."""

    def __init__(self, path: Path, slide: Slide) -> None:
        self.path = path
        with self._reading():
            open_file = _open_png if path.suffix.lower() == ".png" else _open_tiff
            width, height, self._read = open_file(path)
        # QuPath's masks cover only the scanned area.
        frames = (slide.box, slide.scan.scanned)
        frame = next((box for box in frames if _same_shape(box, width, height)), None)
        if frame is None:
            raise LabelFileError(
                f"{path.name} is {width} × {height} px, which is not the shape of {slide.name} "
                f"({slide.box.width} × {slide.box.height} px).\n"
                "Export a mask of the whole slide, at any scale."
            )
        self.grid = Grid.fitting(frame, height, width)

    def values(self, grid: Grid) -> Bytes:
        rows, columns = self.grid.nearest(grid)
        top, left = int(rows[0, 0]), int(columns[0])
        box = Box(left, top, int(columns[-1]) + 1 - left, int(rows[-1, 0]) + 1 - top)
        with self._reading():
            samples = self._read(box)
        if samples.shape[:2] != grid.shape:
            samples = samples[rows - top, columns - left]
        values = samples[..., 0]
        if samples.shape[2] >= 3 and (samples[..., 1:3] != samples[..., :1]).any():
            raise self._not_values("it is painted in colours")
        if values.dtype != np.uint8 and (values != values.astype(np.uint8)).any():
            raise self._not_values("it holds numbers other than 0 to 255")
        if samples.shape[2] in (2, 4):  # Transparent is not labelled.
            values = np.where(samples[..., -1] == 0, UNKNOWN, values)
        return values.astype(np.uint8)

    def _not_values(self, cause: str) -> LabelFileError:
        return LabelFileError(
            f"{self.path.name} is not an index mask: {cause}.\n"
            "Save it with one channel that holds class values, and 255 for not labelled."
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Decoders raise anything at all for a damaged file.
            raise LabelFileError(
                f"{self.path.name} cannot be read as a mask: {error}.\n"
                "Export it again as an 8-bit PNG or TIFF."
            ) from None


def _same_shape(box: Box, width: int, height: int) -> bool:
    """True if one scale takes the box to this size, give or take a pixel of rounding."""
    across, down = width / box.width, height / box.height
    return abs(across - down) <= 1 / box.width + 1 / box.height


def _open_png(path: Path) -> tuple[int, int, _Read]:
    from histoloop.slides.backends.image import open_image

    with open_image(path) as image:
        if image.format != "PNG":
            raise ValueError("it is a JPEG, whose compression changes class values")
        samples = np.atleast_3d(np.asarray(image))
    height, width, _ = samples.shape
    return width, height, lambda box: samples[box.y : box.bottom, box.x : box.right]


def _open_tiff(path: Path) -> tuple[int, int, _Read]:
    import tifffile

    from histoloop.slides.tiff_plane import TiffPlane

    file = tifffile.TiffFile(path)
    try:
        if len(file.series[0].pages) > 1:
            raise ValueError("it has several planes or channels")
        plane = TiffPlane(file.series[0].keyframe, fill=UNKNOWN)
    except Exception:
        file.close()
        raise
    weakref.finalize(plane, file.close)
    return plane.width, plane.height, plane.read
