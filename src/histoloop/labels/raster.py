"""Class values on a grid: what masks, maps and painted labels have in common."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from histoloop.geometry import Bytes, Grid, overlapping
from histoloop.labels.classes import UNKNOWN
from histoloop.labels.coverage import Outline, runs
from histoloop.labels.patches import Polygons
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
        shown = {c: Polygons.of(layer[c]) for c in sorted(layer) if c in value_of}
        self._values = [value_of[c] for c in shown]
        self._outlines = [Outline(polygons) for polygons in shown.values()]
        self._bounds = [polygons.bounds for polygons in shown.values()]

    def reaches(self, grid: Grid) -> bool:
        return any(overlapping(bounds, grid).any() for bounds in self._bounds)

    def values(self, grid: Grid) -> Bytes:
        lengths, shares = runs(self._outlines, grid)
        values, largest = (
            np.full(len(lengths), UNKNOWN, np.uint8),
            np.zeros(len(lengths), np.float32),
        )
        for value, own in zip(self._values, shares, strict=True):
            values[own > largest] = value
            largest = np.maximum(largest, own)
        values[shares.sum(axis=0) < 0.5] = UNKNOWN
        return values.repeat(lengths).reshape(grid.shape)
