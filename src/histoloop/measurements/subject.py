"""What is measured: one slide's classes, and what readers excluded from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from histoloop.geometry import Bytes, Doubles, Flags, Grid
from histoloop.labels.classes import UNKNOWN, TissueClass
from histoloop.labels.raster import Painting, Raster
from histoloop.slides.slide import Slide


@dataclass(frozen=True)
class Subject:
    slide: Slide
    classes: Sequence[TissueClass]
    raster: Raster  # A map or labels, with nothing excluded yet.
    excluded: Painting
    glass: int | None  # The id of the class that is not tissue.
    unmapped: Callable[[Grid], Flags]  # Where 255 is meant, and is no sign of a damaged file.
    # A piece under this many square level-0 pixels is finer than the model can see. It is noise
    # along a boundary, and no island, unless it holds one of the (n, 2) labelled places.
    speck: float
    labelled: Doubles

    @property
    def tissue_classes(self) -> list[TissueClass]:
        return [c for c in self.classes if c.id != self.glass]

    def excluded_on(self, grid: Grid) -> Flags | None:
        return self.excluded.values(grid) != UNKNOWN if self.excluded.reaches(grid) else None

    def tissue_on(self, grid: Grid) -> Bytes:
        """Class values, with 255 for glass and for whatever is excluded."""
        values = self.raster.values(grid)
        if (excluded := self.excluded_on(grid)) is not None:
            values[excluded] = UNKNOWN
        for c in self.classes:
            if c.id == self.glass:
                np.copyto(values, UNKNOWN, where=values == c.value)
        return values
