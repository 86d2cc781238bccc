"""Gathering a model's probabilities for a slide block by block, and reading them at any scale."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.geometry import Box, Bytes, Floats, Grid, Window, within
from histoloop.labels.classes import UNKNOWN, TissueClass
from histoloop.maps.edges import REACH, Edges
from histoloop.maps.scratch import Stored, picked, stored_zeros
from histoloop.methods import Predictor
from histoloop.methods.card import Card
from histoloop.parallel import core_count, map_ahead, one_thread_each
from histoloop.progress import Advance
from histoloop.slides.preview import Preview
from histoloop.slides.tissue import TissueSlide

_BLOCK = 520
# The likeliest of n classes has at least 255 / n. One that never nears that is left out.
_NEGLIGIBLE = 128
_COARSEST_GUIDED = 1.9  # In the guide's pixels. Edges move by less than a coarser grid shows.


class _OwnGuide(NamedTuple):
    """A copy of a preview, for a whole map may outlive the cache."""

    grid: Grid
    tones: Stored

    @classmethod
    def of(cls, preview: Preview) -> _OwnGuide:
        tones = stored_zeros(*preview.grid.shape)
        for strip in preview.grid.strips():
            tones[strip] = preview.tones[strip]
        return cls(preview.grid, tones)


type Guide = Preview | _OwnGuide


@dataclass(frozen=True)
class Stitched:
    """Skipped glass is wholly the glass class. A cell with no probabilities has the value 255."""

    grid: Grid  # The model's cells.
    class_values: Bytes  # Of each plane. Classes that were merged since training share one.
    planes: Stored  # Probabilities (classes, rows, columns).
    winners: Stored
    guide: Guide | None  # Boundaries follow its edges.

    def values(self, grid: Grid) -> Bytes:
        if grid.step_x > 0.99 * self.grid.step_x:
            return picked(self.winners, *self.grid.nearest(grid))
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
        winners, cells = self.winners[window], self.grid[window]
        if (winners == winners[0, 0]).all():
            return np.uint8(int(winners[0, 0]))
        planes = self.planes[:, window[0], window[1]]
        likely = planes.max(axis=(1, 2)) >= min(_NEGLIGIBLE / len(planes), float(planes.max()))
        classes, fields, on = self.class_values[likely], list(planes[likely].astype("f4")), cells
        if self.guide and grid.step_x < _COARSEST_GUIDED * self.guide.grid.step_x:
            fields, on = _along_edges(fields, cells, self.guide, grid)
            # Only the classes that win somewhere are worth enlarging further.
            leaders = np.bincount(_likeliest(enumerate(fields), on).ravel())[:UNKNOWN].nonzero()[0]
            classes, fields = classes[leaders], [fields[index] for index in leaders]
        if len(classes) == 1:
            values = np.full(grid.shape, classes[0])
        else:
            enlarged = (self.spread(field, on, grid) for field in fields)
            values = _likeliest(zip(classes, enlarged, strict=True), grid)
        if (winners == UNKNOWN).any():
            values[picked(winners, *cells.nearest(grid)) == UNKNOWN] = UNKNOWN
        return values


def _along_edges(
    planes: Sequence[Floats], cells: Grid, guide: Guide, area: Grid
) -> tuple[list[Floats], Grid]:
    """Each plane's lead over the first, plus 512, on the guide's pixels around the area."""
    window, inner = guide.grid.window(cells), guide.grid.window(area, margin=1)
    pixels = guide.grid[window]
    edges = Edges(guide.tones[window], cells.step_x / pixels.step_x)
    leads = (edges.followed(Stitched.spread(p - planes[0], cells, pixels)) for p in planes[1:])
    level = np.full(guide.grid[inner].shape, 512, np.float32)
    return [level, *(level + lead[within(inner, window)] for lead in leads)], guide.grid[inner]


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
    cells = predictor.cells(slide)
    guide: Guide | None = predictor.guide(slide)
    if isinstance(guide, Preview) and not area:
        guide = _OwnGuide.of(guide)
    cells = cells[cells.window(area, _margin(guide))] if area else cells
    value_of = {c.id: c.value for c in classes}
    values = np.array([value_of[merges.get(own.id, own.id)] for own in card.classes], np.uint8)
    glass = [255 * (own.id == card.glass_class) for own in card.classes]
    planes, winners = stored_zeros(len(values), *cells.shape), stored_zeros(*cells.shape)

    def fill(window: Window) -> float:
        grid, probabilities = predictor.probabilities(slide, cells[window])
        block = np.rint(probabilities * 255).astype(np.uint8)
        block[slide.skipped_on(grid)] = glass
        planes[:, *window] = block = np.ascontiguousarray(block.transpose(2, 0, 1))
        winners[window] = _likeliest(zip(values, block, strict=True), grid)
        return math.prod(grid.shape) / math.prod(cells.shape)

    blocks = list(cells.blocks(predictor.block, predictor.block))
    # Areas are asked for many at once, and a network uses every core by itself.
    if area or len(blocks) == 1 or not isinstance(slide, EmbeddedSlide):
        for window in blocks:
            advance(fill(window))
    else:
        with one_thread_each():
            for share in map_ahead(fill, blocks, core_count()):
                advance(share)
    return Stitched(cells, values, planes, winners, guide)


def _margin(guide: Guide | None) -> int:
    """How many cells away one can change the map."""
    return 1 + REACH * bool(guide)


def _likeliest(planes: Iterable[tuple[np.uint8 | int, Bytes | Floats]], grid: Grid) -> Bytes:
    """The value of the highest plane in each cell, or 255 where all are zero."""
    # Plane by plane: `argmax` is slow along so short an axis.
    values, best = np.full(grid.shape, UNKNOWN, np.uint8), np.zeros(grid.shape, np.float32)
    for value, plane in planes:
        # Bytes wrap round, so this is a masked copy, and is several times faster than one.
        values += (plane > best).view(np.uint8) * (np.uint8(value) - values)
        np.maximum(best, plane, out=best)
    return values
