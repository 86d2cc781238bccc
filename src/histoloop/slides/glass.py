"""Where a slide is bare glass, found once and cached."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from histoloop.files import key_of, replacing
from histoloop.geometry import Flags, Grid
from histoloop.slides.overview import OVERVIEW_UM_PER_PX
from histoloop.slides.slide import Slide

_RULE_VERSION = 2

_CELL_PIXELS = 4


@dataclass(frozen=True)
class Glass:
    grid: Grid
    bare: Flags
    # Blank cells between bare glass and tissue, which are not skipped, to be safe. Few need them.
    rim: Callable[[], Flags]

    def on(self, grid: Grid) -> Flags:
        """Which cells of another grid have their centre on bare glass."""
        return self._resampled(self.bare, grid)

    def rim_on(self, grid: Grid) -> Flags:
        return self._resampled(self.rim(), grid)

    def _resampled(self, flags: Flags, grid: Grid) -> Flags:
        rows, columns = self.grid.nearest(grid)
        return flags[rows[:, 0]].take(columns, axis=1)


def glass_file(slide: Slide, cache: Path) -> Path:
    return cache / "glass" / f"{key_of(slide.scan.fingerprint, slide.um_per_px, _RULE_VERSION)}.npz"


def cached_glass(slide: Slide, cache: Path) -> Glass:
    path = glass_file(slide, cache)
    if path.exists():
        return Glass(glass_grids(slide)[1], _saved(path, "bare"), lambda: _saved(path, "rim"))
    from histoloop.slides.glass_finder import find_glass

    glass = find_glass(slide, cache)
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, bare=glass.bare, rim=glass.rim())
    return glass


def _saved(path: Path, name: str) -> Flags:
    with np.load(path) as saved:
        flags: Flags = saved[name]
    return flags


def glass_grids(slide: Slide) -> tuple[Grid, Grid]:
    """The pixels that are looked at, and the cells that are judged."""
    pixels = slide.grid(OVERVIEW_UM_PER_PX)
    # On a coarse image a pixel is already as large as a cell needs to be.
    step = max(pixels.step_x, _CELL_PIXELS * OVERVIEW_UM_PER_PX / slide.um_per_px)
    return pixels, Grid.about(slide.box, step)
