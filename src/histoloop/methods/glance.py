"""A frozen model that looks at only some cells, for pictures too small to show them all."""

import math

import numpy as np

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.geometry import Box, Grid, Probabilities
from histoloop.methods import Predictor
from histoloop.methods.frozen import FrozenPredictor

_LEAST_PIXELS_A_SAMPLE = 2.5
_MOST_PIXELS_A_CELL = 4  # In smaller cells, following edges moves an outline by about a pixel.


class Glance(FrozenPredictor):
    """Each of its cells is `every` of the slide's each way, and is as the middle one."""

    def __init__(self, predictor: FrozenPredictor, every: int) -> None:
        super().__init__(predictor.arrays())
        self._every = every

    def cells(self, slide: EmbeddedSlide) -> Grid:
        return Grid.of_cells(slide.slide.box, slide.grid.step_x * self._every)

    def probabilities(self, slide: EmbeddedSlide, area: Box | Grid) -> Probabilities:
        if self._every == 1:
            return super().probabilities(slide, area)
        cells = self.cells(slide)
        cells = cells[cells.window(area)]
        window, (rows, columns) = slide.grid.window(cells), slide.grid.nearest(cells)
        usable = slide.usable(window)[rows - window[0].start, columns - window[1].start]
        values = np.zeros((*cells.shape, self.head.weights.shape[1]), np.float32)
        down, across = usable.nonzero()
        values[usable] = self.head.at(slide.store, rows[down, 0], columns[across])
        return Probabilities(cells, values)

    def guide(self, slide: EmbeddedSlide) -> None:
        return None


def for_picture(predictor: Predictor, slide: EmbeddedSlide, pixels: Grid) -> Predictor:
    pixels_a_cell = slide.grid.step_x / pixels.step_x
    if pixels_a_cell <= _MOST_PIXELS_A_CELL and isinstance(predictor, FrozenPredictor):
        return Glance(predictor, math.ceil(_LEAST_PIXELS_A_SAMPLE / pixels_a_cell))
    return predictor
