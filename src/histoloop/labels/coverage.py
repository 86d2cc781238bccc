"""The exact share of each grid cell that polygons cover.

Sampling cell centres would lose a scribble thinner than a cell. Instead each edge is cut at the
grid lines, and each piece adds the signed area to its right, as font rasterisers do.
"""

from collections.abc import Sequence

import numpy as np
import shapely
from shapely import Polygon

from histoloop.geometry import Doubles, Floats, Grid, Integers


class Outline:
    """The edges of polygons that do not overlap, ready to be laid on any grid."""

    def __init__(self, polygons: Sequence[Polygon]) -> None:
        rings = shapely.get_rings(shapely.orient_polygons(np.array(polygons, object)))
        points, ring = shapely.get_coordinates(rings, return_index=True)
        # Level edges enclose no area to their right.
        edges = (ring[:-1] == ring[1:]) & (points[:-1, 1] != points[1:, 1])
        self._starts, self._ends = points[:-1][edges], points[1:][edges]
        self._tops = np.minimum(self._starts[:, 1], self._ends[:, 1])
        self._bottoms = np.maximum(self._starts[:, 1], self._ends[:, 1])

    def shares(self, grid: Grid) -> Floats:
        """(rows, columns), from 0 to 1."""
        shares = np.zeros(grid.shape, np.float32)
        rows, covered = self.shares_by_row(grid)
        shares[rows] = covered
        return shares

    def shares_by_row(self, grid: Grid) -> tuple[Integers, Floats]:
        """The rows that the polygons reach, and the shares (those rows, columns) in them."""
        _, top, right, bottom = grid.corners
        near = (self._bottoms > top) & (self._tops < bottom)
        near &= np.minimum(self._starts[:, 0], self._ends[:, 0]) < right
        origin, step = np.array([grid.x, grid.y]), np.array([grid.step_x, grid.step_y])
        starts, ends = (self._starts[near] - origin) / step, (self._ends[near] - origin) / step
        starts, ends = _cut(starts, ends, axis=1, lines=grid.rows)
        starts, ends = _cut(starts, ends, axis=0, lines=grid.columns)

        middles = (starts + ends) / 2
        inside = (middles[:, 1] >= 0) & (middles[:, 1] < grid.rows)
        x, heights = middles[inside, 0].clip(0, grid.columns), (starts - ends)[inside, 1]
        rows, row = np.unique(middles[inside, 1].astype(np.int64), return_inverse=True)
        column, width = x.astype(np.int64), grid.columns + 2
        cell, beyond = row * width + column, heights * (x - column)
        steps = np.bincount(
            np.r_[cell, cell + 1], np.r_[heights - beyond, beyond], minlength=len(rows) * width
        )
        shares = steps.reshape(len(rows), width)[:, : grid.columns].cumsum(axis=1)
        return rows, np.where(shares > 1e-6, np.minimum(shares, 1), 0).astype(np.float32)


def _cut(starts: Doubles, ends: Doubles, axis: int, lines: int) -> tuple[Doubles, Doubles]:
    """Cut segments wherever they cross a whole number from 0 to `lines` on this axis."""
    a, b = starts[:, axis], ends[:, axis]
    low = np.clip(np.floor(np.minimum(a, b)) + 1, 0, lines + 1)
    high = np.clip(np.ceil(np.maximum(a, b)) - 1, -1, lines)
    pieces = np.maximum(high - low + 1, 0).astype(np.int64) + 1
    segment = np.repeat(np.arange(len(a)), pieces)
    number = np.arange(len(segment)) - (pieces.cumsum() - pieces)[segment]

    new_starts, new_ends = starts[segment], ends[segment]
    cuts = np.flatnonzero(number > 0)
    of, nth = segment[cuts], number[cuts] - 1
    line = np.where(b[of] > a[of], low[of] + nth, high[of] - nth)
    along = ((line - a[of]) / (b[of] - a[of]))[:, None]
    new_starts[cuts] = new_ends[cuts - 1] = starts[of] + along * (ends[of] - starts[of])
    return new_starts, new_ends
