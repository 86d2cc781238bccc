"""Gathering a model's probabilities for a slide block by block, and reading them at any scale."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from tempfile import TemporaryFile

import cv2
import numpy as np

from histoloop.geometry import Box, Bytes, Floats, Grid
from histoloop.labels.classes import UNKNOWN, TissueClass
from histoloop.maps.edges import REACH, Edges
from histoloop.methods import Predictor
from histoloop.methods.card import Card
from histoloop.progress import Advance
from histoloop.slides.preview import Preview
from histoloop.slides.tissue import TissueSlide

_MOST_BYTES_IN_MEMORY = 2**28
_BLOCK = 520
# The likeliest of n classes has at least 255 / n. One that never nears that is left out.
_NEGLIGIBLE = 128


@dataclass(frozen=True)
class Stitched:
    """Skipped glass is wholly the glass class. A cell with no probabilities has the value 255."""

    grid: Grid  # The model's cells.
    class_values: Bytes  # Of each plane. Classes that were merged since training share one.
    planes: Bytes  # Probabilities (classes, rows, columns).
    winners: Bytes
    guide: Preview | None  # Boundaries follow its edges.

    def values(self, grid: Grid) -> Bytes:
        if grid.step_x > 0.99 * self.grid.step_x:
            return self.winners[self.grid.nearest(grid)]
        values = np.empty(grid.shape, np.uint8)
        for block in grid.blocks(_BLOCK, _BLOCK):
            values[block] = self._interpolate(grid[block])
        return values

    @staticmethod
    def spread(plane: Floats, cells: Grid, grid: Grid) -> Floats:
        """A plane on `cells`, interpolated between their centres onto another grid."""
        across, down = grid.step_x / cells.step_x, grid.step_y / cells.step_y
        to_cells = np.array(
            [
                [across, 0, (grid.x - cells.x) / cells.step_x + across / 2 - 0.5],
                [0, down, (grid.y - cells.y) / cells.step_y + down / 2 - 0.5],
            ]
        )
        spread = cv2.warpAffine(
            plane,
            to_cells,
            (grid.columns, grid.rows),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return np.asarray(spread, np.float32)

    def _interpolate(self, grid: Grid) -> Bytes | np.uint8:
        """Probabilities are interpolated, and the likeliest class wins."""
        window = self.grid.window(grid, _margin(self.guide))
        planes, cells = self.planes[:, window[0], window[1]], self.grid[window]
        winners = self.winners[window]
        if (winners == winners[0, 0]).all():
            return np.uint8(winners[0, 0])
        spread = self._spreader(cells, grid)
        likelihoods = (
            (value, spread(plane.astype(np.float32)))
            for value, plane in zip(self.class_values, planes, strict=True)
            if int(plane.max()) * len(planes) >= _NEGLIGIBLE
        )
        values = _likeliest(likelihoods, grid)
        if (winners == UNKNOWN).any():
            values[winners[cells.nearest(grid)] == UNKNOWN] = UNKNOWN
        return values

    def _spreader(self, cells: Grid, grid: Grid) -> Callable[[Floats], Floats]:
        if not self.guide:
            return lambda plane: self.spread(plane, cells, grid)
        window = self.guide.grid.window(cells)
        pixels = self.guide.grid[window]
        edges = Edges(self.guide.tones[window], cells.step_x / pixels.step_x)
        return lambda plane: self.spread(
            edges.followed(self.spread(plane, cells, pixels)), pixels, grid
        )


def stitch(
    slide: TissueSlide,
    predictor: Predictor,
    card: Card,
    classes: Sequence[TissueClass],
    merges: Mapping[int, int],
    area: Box | None,
    advance: Advance,
) -> Stitched:
    """In terms of `classes`, which may have been added to or merged since the model was trained."""
    cells, guide = predictor.cells(slide), predictor.guide(slide)
    cells = cells[cells.window(area, _margin(guide))] if area else cells
    value_of = {c.id: c.value for c in classes}
    values = np.array([value_of[merges.get(own.id, own.id)] for own in card.classes], np.uint8)
    glass = [255 * (own.id == card.glass_class) for own in card.classes]
    stored = _zeros((len(values) + 1, *cells.shape))
    planes, winners = stored[:-1], stored[-1]
    for rows, columns in cells.blocks(predictor.block, predictor.block):
        grid, probabilities = predictor.probabilities(slide, cells[rows, columns])
        block = np.rint(probabilities * 255).astype(np.uint8)
        block[slide.skipped_on(grid)] = glass
        planes[:, rows, columns] = block.transpose(2, 0, 1)
        winners[rows, columns] = _likeliest(
            zip(values, planes[:, rows, columns], strict=True), grid
        )
        advance(math.prod(grid.shape) / math.prod(cells.shape))
    return Stitched(cells, values, planes, winners, guide)


def _margin(guide: Preview | None) -> int:
    """How many cells away one can change the map."""
    return 1 + REACH * bool(guide)


def _likeliest(planes: Iterable[tuple[np.uint8, Bytes | Floats]], grid: Grid) -> Bytes:
    """The value of the highest plane in each cell, or 255 where all are zero."""
    # Plane by plane: `argmax` is slow along so short an axis.
    values, best = np.full(grid.shape, UNKNOWN, np.uint8), np.zeros(grid.shape, np.float32)
    for value, plane in planes:
        np.copyto(values, value, where=plane > best)
        np.maximum(best, plane, out=best)
    return values


def _zeros(shape: tuple[int, int, int]) -> Bytes:
    """A network that classifies pixels fills gigabytes a slide. Those go to a scratch file."""
    if math.prod(shape) <= _MOST_BYTES_IN_MEMORY:
        return np.zeros(shape, np.uint8)
    with TemporaryFile() as file:
        # Written out first: a full disk is an error here, but would be a crash in a mapped file.
        file.writelines(bytes(shape[2]) for _ in range(shape[0] * shape[1]))
        file.flush()
        return np.asarray(np.memmap(file, np.uint8, "r+", shape=shape))
