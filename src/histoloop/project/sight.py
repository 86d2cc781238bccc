"""How a slide is looked at, with no database behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from shapely import Polygon

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.encoders.space import FeatureSpace
from histoloop.geometry import Flags, Grid
from histoloop.labels.coverage import Outline
from histoloop.slides.glass import glass_grids
from histoloop.slides.slide import Slide
from histoloop.slides.tissue import TissueSlide


@dataclass(frozen=True)
class Sight:
    """Making one reads nothing. Opening it may read the slide, to find its glass."""

    slide: Slide
    cache: Path
    skip_glass: bool
    tissue: Sequence[Sequence[Polygon]] = ()  # The labels of each class but glass: never skipped.

    def open(self, space: FeatureSpace | None) -> TissueSlide:
        """`space` is None for a method that uses no features."""
        if space:
            return self.with_features(space)
        grid = glass_grids(self.slide)[1]
        return TissueSlide(self.slide, grid, self.cache, self.skip_glass, self._tissue_on(grid))

    def with_features(self, space: FeatureSpace) -> EmbeddedSlide:
        labelled = self._tissue_on(space.tiling.cells(self.slide))
        return EmbeddedSlide(self.slide, space, self.cache, self.skip_glass, labelled)

    def _tissue_on(self, grid: Grid) -> Flags | None:
        if not self.tissue:
            return None
        cells = np.zeros(grid.shape, bool)
        cells.ravel()[Outline(*self.tissue).covered(grid)[0]] = True
        return cells
