"""The viewer's see-through layers, as RGBA pixels on any grid."""

from collections.abc import Sequence

import numpy as np

from histoloop.geometry import Bytes, Flags, Grid
from histoloop.labels.classes import EXCLUDED, UNKNOWN, UNSURE, TissueClass
from histoloop.labels.raster import Painting
from histoloop.labels.shapes import Layer
from histoloop.maps.map import Map

_MAP_FILL, _ACCEPTED_FILL = 130, 60
_DOUBT_COLOR = (5, 5, 50)  # A shade, so that the classes' colours still show.
_MARK_STRIPES = {UNSURE: ((255, 255, 255), (120, 120, 120)), EXCLUDED: ((0, 0, 0), (90, 90, 90))}


class LabelPicture:
    """Solid, with dark outlines. Marks are striped, and accepted maps are fainter."""

    def __init__(
        self, layer: Layer, accepted: Layer, classes: Sequence[TissueClass], grid: Grid
    ) -> None:
        self._colors = _colors(classes, 255)
        self._classes = Painting(layer, {c.id: c.value for c in classes}, grid)
        self._accepted = Painting(accepted, dict.fromkeys(accepted, 0), grid)
        self._marks = Painting(layer, {mark: -mark for mark in _MARK_STRIPES}, grid)

    def on(self, grid: Grid) -> Bytes:
        if not (self._classes.reaches(grid) or self._marks.reaches(grid)):
            return np.zeros((*grid.shape, 4), np.uint8)
        values, marks = self._classes.values(_with_rim(grid)), self._marks.values(grid)
        rgba = _looked_up(self._colors, values[1:-1, 1:-1])
        borders = _borders(values)
        rgba[borders, :3] //= 2
        if self._accepted.reaches(grid):
            rgba[(self._accepted.values(grid) == 0) & ~borders, 3] = _ACCEPTED_FILL
        for mark, colors in _MARK_STRIPES.items():
            rows, columns = np.nonzero(marks == -mark)
            rgba[rows, columns] = np.array([(*rgb, 255) for rgb in colors])[
                (rows + columns) // 8 % 2
            ]
        return rgba


def map_layer(slide_map: Map, grid: Grid) -> Bytes:
    """Faint, with strong outlines."""
    values = slide_map.values(_with_rim(grid))
    inner = values[1:-1, 1:-1]
    rgba = _looked_up(_colors(slide_map.classes, _MAP_FILL), inner)
    rgba[_borders(values) & (inner != UNKNOWN), 3] = 255
    return rgba


def doubt_layer(slide_map: Map, grid: Grid) -> Bytes:
    rgba = np.full((*grid.shape, 4), (*_DOUBT_COLOR, 0), np.uint8)
    rgba[..., 3] = slide_map.doubts(grid)
    return rgba


def _colors(classes: Sequence[TissueClass], alpha: int) -> Bytes:
    colors = np.zeros((256, 4), np.uint8)
    colors[[c.value for c in classes]] = [(*c.rgb, alpha) for c in classes]
    return colors


def _looked_up(colors: Bytes, values: Bytes) -> Bytes:
    """`colors[values]`, several times faster for moving a pixel as one word."""
    return colors.view(np.uint32).take(values)[..., None].view(np.uint8)


def _with_rim(grid: Grid) -> Grid:
    """One more pixel all round, so that outlines carry on from tile to tile."""
    return grid[-1 : grid.rows + 1, -1 : grid.columns + 1]


def _borders(values: Bytes) -> Flags:
    inner = values[1:-1, 1:-1]
    neighbours = values[:-2, 1:-1], values[2:, 1:-1], values[1:-1, :-2], values[1:-1, 2:]
    borders: Flags = np.logical_or.reduce([inner != other for other in neighbours])
    return borders
