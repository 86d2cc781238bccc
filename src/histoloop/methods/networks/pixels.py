"""Reading a slide at a network's scale."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from histoloop.geometry import Grid, Window, mirrored
from histoloop.parallel import core_count
from histoloop.slides.slide import Pixels, Slide

READERS = min(8, core_count())
_SMALL_PIXELS = 2e6
_KEPT_BYTES = 1e9


def working_grid(slide: Slide, um_per_px: float) -> Grid:
    return Grid.of_cells(slide.box, um_per_px / slide.um_per_px)


def is_small(grid: Grid) -> bool:
    """Whether it is cheaper to handle this many pixels whole than in overlapping pieces."""
    return grid.rows * grid.columns <= _SMALL_PIXELS


def read(slide: Slide, um_per_px: float, window: Window) -> Pixels:
    """Some of the working grid's pixels. Past its edges the slide is mirrored."""
    grid = working_grid(slide, um_per_px)
    if not is_small(grid):
        return slide.read(grid[window])
    rgb, unread = _whole(slide, grid)
    rows, columns = window
    if min(rows.start, columns.start, grid.rows - rows.stop, grid.columns - columns.stop) >= 0:
        return Pixels(rgb[window], unread[window])
    index = np.ix_(*(mirrored(s.start, s.stop, n) for s, n in zip(window, grid.shape, strict=True)))
    return Pixels(rgb[index], unread[index])


def window_around(y: float, x: float, height: int, width: int) -> Window:
    top, left = round(y - height / 2), round(x - width / 2)
    return slice(top, top + height), slice(left, left + width)


def remembering[T](make: Callable[[int], T], bytes_each: int) -> Callable[[int], T]:
    """`make`, with as many of its results kept as fit in a fixed amount of memory."""
    return lru_cache(max(1, int(_KEPT_BYTES / bytes_each)))(make)


@lru_cache(160)
def _whole(slide: Slide, grid: Grid) -> Pixels:
    return slide.read(grid)
