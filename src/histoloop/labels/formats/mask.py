"""Masks in PNG or TIFF, at any scale: class values with 255 for "not labelled", or colours."""

import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from histoloop.errors import LabelFileError
from histoloop.geometry import Box, Bytes, Grid
from histoloop.labels.classes import UNKNOWN
from histoloop.labels.formats.painted import REACH, Palette
from histoloop.labels.matching import Matcher
from histoloop.slides.slide import Slide


class _File(NamedTuple):
    width: int
    height: int
    read: Callable[[Box], NDArray[Any]]
    model: str | None
    colors: dict[int, str]  # Its palette, less the transparent entries.


class Mask:
    """A mask file stretched over its slide. A TIFF is read only where it is asked for.

    `model` is the id of the model that made it, if it is a map that histoloop wrote.
    """

    def __init__(self, path: Path, slide: Slide) -> None:
        self.path = path
        with self._reading():
            open_file = _open_png if path.suffix.lower() == ".png" else _open_tiff
            width, height, self._read, self.model, self._table = open_file(path)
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
        if self._read_by_color(matcher):
            names = {v: v if matcher.is_mapped(v) else self._colors.get(v) for v in values}
            matched = matcher.match([n for n in names.values() if n is not None], self.path)
            return {value: None if name is None else matched[name] for value, name in names.items()}
        matched = matcher.match(values, self.path)
        return {value: matched[value] for value in values}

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


def _same_shape(box: Box, width: int, height: int) -> bool:
    """True if one scale takes the box to this size, give or take a pixel of rounding."""
    across, down = width / box.width, height / box.height
    return abs(across - down) <= 1 / box.width + 1 / box.height


def _color_table(entries: Bytes) -> dict[int, str]:
    """From rows of RGB or RGBA. A palette that merely shows each value as its grey says nothing."""
    if (entries[:, :3] == np.arange(len(entries))[:, None]).all():
        return {}
    return {v: "#" + row[:3].tobytes().hex() for v, row in enumerate(entries) if row[3:].all()}


def _open_png(path: Path) -> _File:
    from histoloop.slides.backends.image import open_image

    with open_image(path) as image:
        if image.format != "PNG":
            raise ValueError("it is a JPEG, whose compression changes class values")
        samples, table = np.atleast_3d(np.asarray(image)), {}
        model = image.info.get("model") if "histoloop" in image.info else None
        if image.mode == "P":
            image.apply_transparency()
            table = _color_table(np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4))
    height, width, _ = samples.shape
    return _File(width, height, lambda b: samples[b.y : b.bottom, b.x : b.right], model, table)


def _open_tiff(path: Path) -> _File:
    import tifffile

    from histoloop.slides.tiff_plane import TiffPlane

    file = tifffile.TiffFile(path)
    try:
        if len(file.series[0].pages) > 1:
            raise ValueError("it has several planes or channels")
        page = file.series[0].keyframe
        plane = TiffPlane(page, fill=UNKNOWN)
        table = (
            {} if page.colormap is None else _color_table((page.colormap.T >> 8).astype(np.uint8))
        )
    except Exception:
        file.close()
        raise
    weakref.finalize(plane, file.close)
    notes = dict(re.findall(r'<M K="(\w+)">(\w+)', file.ome_metadata or ""))
    model = notes.get("model") if "histoloop" in notes else None
    return _File(plane.width, plane.height, plane.read, model, table)
