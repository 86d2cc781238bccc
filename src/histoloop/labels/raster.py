"""Class values on a grid: what masks, maps and painted labels have in common."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
import shapely

from histoloop.geometry import Bytes, Grid, overlapping
from histoloop.labels.classes import UNKNOWN
from histoloop.labels.coverage import Outline
from histoloop.labels.shapes import Layer


class Raster(Protocol):
    """Something that has a class value, or 255, at every point of a slide."""

    @property
    def grid(self) -> Grid:
        """Its own resolution."""
        ...

    def values(self, grid: Grid) -> Bytes:
        """(rows, columns) on any grid. Values are never interpolated."""
        ...


class Painting:
    """Labels as a raster. A pixel that is at least half labelled takes its largest class."""

    def __init__(self, layer: Layer, value_of: Mapping[int, int], grid: Grid) -> None:
        self.grid = grid
        self._outlines = [(value_of[c], Outline(layer[c])) for c in sorted(layer) if c in value_of]
        polygons = [polygon for c in layer if c in value_of for polygon in layer[c]]
        self._bounds = shapely.bounds(np.array(polygons, object)).reshape(-1, 4)

    def reaches(self, grid: Grid) -> bool:
        return bool(overlapping(self._bounds, grid).any())

    def values(self, grid: Grid) -> Bytes:
        values = np.full(grid.shape, UNKNOWN, np.uint8)
        if len(near := self._bounds[overlapping(self._bounds, grid)]):
            (left, top), (right, bottom) = near[:, :2].min(axis=0), near[:, 2:].max(axis=0)
            window = grid.window(Grid(1, 1, right - left, bottom - top, left, top))
            values[window] = self._painted(grid[window])
        return values

    def _painted(self, grid: Grid) -> Bytes:
        values = np.full(grid.shape, UNKNOWN, np.uint8)
        largest, total = np.zeros((2, *grid.shape), np.float32)
        for value, outline in self._outlines:
            rows, shares = outline.shares_by_row(grid)
            values[rows] = np.where(shares > largest[rows], np.uint8(value), values[rows])
            largest[rows] = np.maximum(largest[rows], shares)
            total[rows] += shares
        values[total < 0.5] = UNKNOWN
        return values
