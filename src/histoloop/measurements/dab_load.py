"""Counting DAB-positive pixels by class, a block of the slide at a time."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from histoloop.geometry import Bytes, Doubles, Flags, Grid, Integers, Window
from histoloop.labels.classes import UNKNOWN
from histoloop.measurements.counting import counts_of
from histoloop.measurements.dab import Dab, has_color
from histoloop.measurements.subject import Subject
from histoloop.parallel import core_count, map_ahead
from histoloop.progress import Advance

_BLOCK = 1024
_MOST_OVERVIEW_CELLS = 2048  # Along a side.
_SAMPLED = (slice(None, None, 8),) * 2
# Residual density over DAB's. Eosin stops more green than the two stains can, which makes it -0.3
# or less. Brown and grey are near 0 or above.
_EOSIN_RESIDUAL = -0.2


@dataclass(frozen=True)
class Load:
    """Counts of the pixels of `grid`, by class value."""

    grid: Grid
    pixels: Integers
    unread: Integers
    positive: Integers
    is_eosin: bool  # Whether the positive pixels are, on the whole, pink and not brown.
    is_grey: bool  # Whether what was read has no colour, so that `positive` means nothing.
    overview: Grid
    shares: Bytes  # How much of each cell of the overview is positive, from 0 to 255.


class _Block(NamedTuple):
    counts: Integers  # (pixels, unread, positive; value)
    colors: Doubles  # The DAB and the residual in a sample of the positive pixels.
    shares: Bytes
    has_color: bool


def measure_load(subject: Subject, dab: Dab, advance: Advance) -> Load:
    """Blocks with no tissue are never read."""
    grid, cell = dab.grid_on(subject.slide), 1
    while max(grid.shape) > cell * _MOST_OVERVIEW_CELLS and cell < _BLOCK:
        cell *= 2
    overview = Grid(-(-grid.rows // cell), -(-grid.columns // cell), *[grid.step_x * cell] * 2)
    counts, colors = np.zeros((3, 256), np.int64), np.zeros(2)
    is_colored = False
    shares, windows = np.zeros(overview.shape, np.uint8), list(grid.blocks(_BLOCK, _BLOCK))

    def count(window: Window) -> _Block | None:
        return _count(subject, dab, grid[window], cell)

    for window, block in zip(windows, map_ahead(count, windows, core_count()), strict=True):
        if block:
            counts += block.counts
            colors += block.colors
            is_colored |= block.has_color
            top, left = (span.start // cell for span in window)
            shares[top : top + _BLOCK // cell, left : left + _BLOCK // cell] = block.shares
        advance(1 / len(windows))
    is_eosin = bool(colors[1] < _EOSIN_RESIDUAL * colors[0])
    is_grey = not is_colored and bool((counts[0] > counts[1]).any())
    return Load(grid, counts[0], counts[1], counts[2], is_eosin, is_grey, overview, shares)


def tissue_under(subject: Subject, pixels: Grid) -> Bytes | None:
    """The class of each pixel, as in the map whose areas are reported; None if none is tissue."""
    own = subject.raster.grid
    cells = own[own.window(pixels)] if own.step_x > pixels.step_x else pixels
    values = subject.tissue_on(cells)
    if values.min() == UNKNOWN:
        return None
    rows, columns = cells.nearest(pixels)
    return values.take(columns, axis=1)[rows[:, 0]]


def _count(subject: Subject, dab: Dab, pixels: Grid, cell: int) -> _Block | None:
    if (values := tissue_under(subject, pixels)) is None:
        return None
    # The quick filter is the plain mean of whole pixels, which has no ringing at a stain's edge.
    rgb, unread = subject.slide.read(pixels, quick=True)
    positive = dab.positive(rgb) & (values != UNKNOWN) & ~unread
    counts = [counts_of(values, where) for where in (None, unread, positive)]
    sample, chosen = np.ascontiguousarray(rgb[_SAMPLED]), positive[_SAMPLED]
    colors = [stain(sample)[chosen].sum() for stain in (dab.densities, dab.residuals)]
    shares = _shrunk(positive, cell)
    return _Block(np.array(counts), np.array(colors, float), shares, has_color(sample))


def _shrunk(flags: Flags, cell: int) -> Bytes:
    whole = np.pad(flags, [(0, -size % cell) for size in flags.shape]).view(np.uint8) * 255
    size = whole.shape[1] // cell, whole.shape[0] // cell
    return np.asarray(cv2.resize(whole, size, interpolation=cv2.INTER_AREA), np.uint8)
