"""A slide as every method sees it: its pixels, and what of it is skipped as glass."""

from functools import cached_property
from pathlib import Path

import numpy as np

from histoloop.geometry import Flags, Grid
from histoloop.slides.glass import cached_glass
from histoloop.slides.slide import Slide


class TissueSlide:
    """Flags are for the cells of `grid`.

    `labelled` flags cells that hold tissue by a reader's word, and so are never skipped.
    """

    def __init__(
        self, slide: Slide, grid: Grid, cache: Path, skip_glass: bool, labelled: Flags | None = None
    ) -> None:
        self.slide, self.grid, self.cache, self._labelled = slide, grid, cache, labelled
        self.glass = (
            cached_glass(slide, cache).on(grid) if skip_glass else np.zeros(grid.shape, bool)
        )
        self.skipped = self.glass if labelled is None else self.glass & ~labelled

    def skipped_on(self, grid: Grid) -> Flags:
        """Which cells of another grid are skipped."""
        return self.skipped[self.grid.nearest(grid)]

    @cached_property
    def known_glass(self) -> Flags:
        """The skipped cells, and the blank ones between them and the tissue."""
        if not self.glass.any():
            return self.glass
        blank = self.glass | cached_glass(self.slide, self.cache).rim_on(self.grid)
        return blank if self._labelled is None else blank & ~self._labelled
