"""Masks in PNG or TIFF, at any scale: class values with 255 for "not labelled", or colours."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histoloop.errors import LabelFileError
from histoloop.geometry import Box, Bytes, Grid
from histoloop.labels.classes import UNKNOWN
from histoloop.labels.formats.contents import Place, legend_in
from histoloop.labels.formats.mask_file import open_mask
from histoloop.labels.formats.painted import REACH, Palette
from histoloop.labels.matching import Matcher
from histoloop.slides.slide import Slide

log = logging.getLogger(__name__)

_TILE = 128  # The usual sizes of tile are multiples of it.


class Mask:
    """A mask file stretched over its slide, or laid at a crop's place.

    A TIFF is read only where it is asked for. `model` is the id of the model that made it, if it
    is a map that histoloop wrote. `legend` has the class names that such a file records.
    """

    def __init__(self, path: Path, slide: Slide, place: Place | None = None) -> None:
        self.path = path
        with self._reading():
            width, height, self._read, notes, self._table = open_mask(path)
        self.model, self.legend = notes.get("model"), legend_in(notes)
        if place:
            self.grid = Grid(height, width, place.downsample, place.downsample, place.x, place.y)
        else:
            self.grid = Grid.fitting(_frame_of(path, width, height, slide), height, width)
        corner = self._samples(Box(0, 0, 1, 1))
        self._is_rgb, self._palette = corner.shape[2] >= 3, None
        if self._is_rgb and corner.dtype == np.uint8:
            self._palette = Palette.of(path, map(self._samples, self._strips()))

    @property
    def is_painted(self) -> bool:
        return self._palette is not None

    def reads_255(self, matcher: Matcher) -> bool:
        """Whether the user has made 255 a class, as it is in a black and white mask."""
        if self.is_painted or not matcher.is_mapped(UNKNOWN):
            return False
        if any(
            s.shape[2] in (2, 4) and not s[..., -1].all()
            for s in map(self._samples, self._strips())
        ):
            raise self._not_values("it is partly transparent, so 255 cannot be a class")
        return True

    def meanings(self, values: Sequence[int], matcher: Matcher) -> dict[int, int | None]:
        """The class id or mark of some of its values; None for those that are left out."""
        if self._palette:
            colors = [self._palette.colors[value] for value in values]
            matched = matcher.match(colors, self.path, self._palette.minor)
            return {value: matched[color] for value, color in zip(values, colors, strict=True)}
        said: dict[int, str | int | None]
        if not self.legend and self._read_by_color(matcher):
            said = {v: self._colors.get(v) for v in values}
        else:  # Names come before values, which another project may have given otherwise.
            said = {v: self.legend.get(v, v) for v in values}
        said |= {v: v for v in values if matcher.is_mapped(v)}
        matched = matcher.match([name for name in said.values() if name is not None], self.path)
        return {value: None if name is None else matched[name] for value, name in said.items()}

    def _read_by_color(self, matcher: Matcher) -> bool:
        """A palette's entry, or a grey, is both a number and a colour. Which of them was meant?"""
        unsaid = {v: color for v, color in self._colors.items() if not matcher.is_mapped(v)}
        known = {v for v, c in unsaid.items() if matcher.is_mapped(c) or matcher.by_color(c)}
        clashes = sorted(v for v in known if matcher.by_color(unsaid[v]) != matcher.by_value(v))
        if self._is_rgb and all(matcher.by_value(value) for value in unsaid):
            # Low values are all blackish, so only a map of black alone is in doubt.
            if list(self._colors) != [0]:
                return False
        elif known == set(unsaid):
            return bool(known)
        if clashes:
            raise LabelFileError(
                f"{self.path.name} may hold class values or colours, and they disagree: the value "
                f"{clashes[0]} is {unsaid[clashes[0]]}.\n"
                f'Say which class it is with --map "{clashes[0]}=CLASS", or save the map as RGB.'
            )
        return False

    @cached_property
    def _colors(self) -> dict[int, str]:
        """Of the values that it holds and shows, if it has a palette or is RGB."""
        table = {v: "#" + f"{v:02x}" * 3 for v in range(UNKNOWN)} if self._is_rgb else self._table
        if not table:
            return {}
        found = {
            v for s in self.grid.strips() for v in np.unique(self.values(self.grid[s])).tolist()
        }
        return {value: table[value] for value in sorted(found - {UNKNOWN}) if value in table}

    def values(self, grid: Grid) -> Bytes:
        rows, columns = self.grid.nearest(grid)
        top, left = int(rows[0, 0]), int(columns[0])
        box = Box(left, top, int(columns[-1]) + 1 - left, int(rows[-1, 0]) + 1 - top)
        if self._palette:  # A blended pixel is told by its neighbours.
            ys, xs = self.grid.window(self.grid[top : box.bottom, left : box.right], REACH)
            values = self._palette.values(
                self._samples(Box.between(xs.start, ys.start, xs.stop, ys.stop))
            )
            return np.asarray(values[rows - ys.start, columns - xs.start])
        samples = self._samples(box)
        if samples.shape[:2] != grid.shape:
            samples = samples[rows - top, columns - left]
        values = samples[..., 0]
        if self._is_rgb and (samples[..., 1:3] != samples[..., :1]).any():
            raise self._not_values("its colours have more than 8 bits")
        if values.dtype != np.uint8 and (values != values.astype(np.uint8)).any():
            raise self._not_values("it holds numbers other than 0 to 255")
        if samples.shape[2] in (2, 4):  # Transparent is not labelled.
            values = np.where(samples[..., -1] == 0, UNKNOWN, values)
        return values.astype(np.uint8)

    def _samples(self, box: Box) -> NDArray[Any]:
        with self._reading():
            return self._read(box)

    def _strips(self) -> Iterator[Box]:
        return (Box.between(0, y.start, x.stop, y.stop) for y, x in self.grid.strips())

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


def _frame_of(path: Path, width: int, height: int, slide: Slide) -> Box:
    for frame in (slide.box, slide.scan.scanned):  # QuPath's masks cover only the scanned area.
        if _same_shape(frame, width, height):
            if min(width - frame.width, height - frame.height) > 1:
                _doubt_padding(path, width, height, frame)
            return frame
    raise LabelFileError(
        f"{path.name} is {width} × {height} px, which is not the shape of {slide.name} "
        f"({slide.box.width} × {slide.box.height} px).\n"
        "Export a mask of the whole slide, at any scale. If it is of a crop, import a CSV list "
        "with its path, slide, x, y and um_per_px."
    )


def _doubt_padding(path: Path, width: int, height: int, frame: Box) -> None:
    """A mask with more pixels than its slide is either finer, or has a margin."""
    cause = (
        f"{path.name} is {width} × {height} px, which is larger than its slide "
        f"({frame.width} × {frame.height} px)"
    )
    if width % _TILE == height % _TILE == 0 and width % frame.width:
        raise LabelFileError(
            f"{cause}, and looks padded to whole tiles.\nCut the padding off, or import a CSV "
            "list with its path, slide, x, y and um_per_px."
        )
    log.warning("%s, and is shrunk to fit. If it has padding, cut that off first.", cause)


def _same_shape(box: Box, width: int, height: int) -> bool:
    """True if one scale takes the box to this size, give or take a pixel of rounding."""
    across, down = width / box.width, height / box.height
    return abs(across - down) <= 1 / box.width + 1 / box.height
