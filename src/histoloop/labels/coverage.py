"""The exact share of each grid cell that polygons cover.

Sampling cell centres would lose a scribble thinner than a cell. Instead each edge is cut at the
grid lines, and each piece adds the signed area to its right, as font rasterisers do.
"""

from collections.abc import Sequence

import numpy as np
from shapely import Polygon

from histoloop.geometry import Doubles, Floats, Grid, Integers, overlapping
from histoloop.labels.patches import Patch, Polygons, Rings

type _Ends = list[Doubles]  # One coordinate of segments' starts, and of their ends.

# So that the steps that a patch keeps take at most twice the memory of its points.
_KEPT_GRIDS, _KEPT_STEPS_A_POINT = 16, 2


class Outline:
    """Polygons that do not overlap, ready to be laid on any grid."""

    def __init__(self, *groups: Sequence[Polygon]) -> None:
        self._patches = [patch for group in groups for patch in Polygons.of(group).patches]
        self._bounds = np.array([patch.bounds for patch in self._patches]).reshape(-1, 4)

    def shares(self, grid: Grid) -> Floats:
        """(rows, columns), from 0 to 1."""
        lengths, shares = runs([self], grid)
        return shares.repeat(lengths, axis=1).reshape(grid.shape)

    def covered(self, grid: Grid) -> tuple[Integers, Floats]:
        """The flat indices of the cells that have a share, in order, and their shares."""
        lengths, (shares,) = runs([self], grid)
        held = shares > 0
        passed = np.where(held, 0, lengths).cumsum()[held].repeat(lengths[held])
        return passed + np.arange(len(passed)), shares[held].repeat(lengths[held])

    def steps(self, grid: Grid) -> list[tuple[Integers, Doubles]]:
        """For each patch, flat indices of cells, and by how much the share changes at each."""
        near = np.flatnonzero(overlapping(self._bounds, grid))
        return [_kept_steps(self._patches[index], grid) for index in near]


def runs(outlines: Sequence[Outline], grid: Grid) -> tuple[Integers, Floats]:
    """The grid, row after row, as runs of like cells: their lengths, and shares (outlines, runs).

    So the work grows with the outlines' length, and not with the grid's area.
    """
    steps = [(n, *each) for n, outline in enumerate(outlines) for each in outline.steps(grid)]
    owners, cells, changes = zip((0, np.zeros(1, np.int64), np.zeros(1)), *steps, strict=True)
    order = np.argsort(starts := np.concatenate(cells), kind="stable")
    lengths = np.diff(starts[order], append=grid.rows * grid.columns)
    owner, change = np.repeat(owners, list(map(len, cells)))[order], np.concatenate(changes)[order]
    kept = np.flatnonzero(lengths)
    shares = np.zeros((len(outlines), len(kept)), np.float32)
    for number in {number for number, *_ in steps}:
        own = (change * (owner == number)).cumsum()[kept]
        shares[number] = own.clip(0, 1) * (own > 1e-6)
    return lengths[kept], shares


def _kept_steps(patch: Patch, grid: Grid) -> tuple[Integers, Doubles]:
    found = patch.steps.get(grid) or _steps(patch.rings, grid)
    kept, room = {}, _KEPT_STEPS_A_POINT * len(patch.rings.points)
    for each, steps in [*({grid: found} | patch.steps).items()][:_KEPT_GRIDS]:
        if len(steps[0]) <= room:
            kept[each], room = steps, room - len(steps[0])
    patch.steps = kept  # In one go, since other threads draw it too.
    return found


def _steps(rings: Rings, grid: Grid) -> tuple[Integers, Doubles]:
    """A ring takes back in each row what it added, at the latest in the next row's first cell."""
    (_, top, _, bottom), near = grid.corners, overlapping(rings.bounds, grid)
    begins = near.repeat(rings.sizes)
    begins[rings.sizes.cumsum() - 1] = False
    first = np.flatnonzero(begins)
    a, b = rings.points[first, 1], rings.points[first + 1, 1]
    # Level edges enclose no area to their right.
    first = first[(a != b) & (np.maximum(a, b) > top) & (np.minimum(a, b) < bottom)]
    xs = [(rings.points[first + end, 0] - grid.x) / grid.step_x for end in (0, 1)]
    ys = [(rings.points[first + end, 1] - grid.y) / grid.step_y for end in (0, 1)]
    ys, xs = _cut(ys, xs, grid.rows)
    xs, ys = _cut(xs, ys, grid.columns)

    x, y = (xs[0] + xs[1]) / 2, (ys[0] + ys[1]) / 2
    inside = (y >= 0) & (y < grid.rows)
    x, heights = x[inside].clip(0, grid.columns), (ys[0] - ys[1])[inside]
    row, column = y[inside].astype(np.int64) * grid.columns, x.astype(np.int64)
    beyond = heights * (x - column)
    cells = np.concatenate([row + column, row + np.minimum(column + 1, grid.columns)])
    cells, which = np.unique(cells, return_inverse=True)
    return cells, np.bincount(which, np.concatenate([heights - beyond, beyond])).astype(np.float64)


def _cut(own: _Ends, other: _Ends, lines: int) -> tuple[_Ends, _Ends]:
    """Cut segments wherever their `own` coordinate crosses a whole number from 0 to `lines`."""
    a, b = own
    low = np.maximum(np.floor(np.minimum(a, b)) + 1, 0)
    high = np.minimum(np.ceil(np.maximum(a, b)) - 1, lines)
    counts = np.maximum(high - low + 1, 0).astype(np.int64)
    of = np.arange(len(a)).repeat(counts)
    nth = np.arange(len(of)) - (counts.cumsum() - counts)[of]
    line = np.where(b[of] > a[of], low[of] + nth, high[of] - nth)
    along, before = (line - a[of]) / (b[of] - a[of]), of + np.arange(len(of))

    def pieces(starts: Doubles, ends: Doubles) -> _Ends:
        new_starts, new_ends = starts.repeat(counts + 1), ends.repeat(counts + 1)
        new_starts[before + 1] = new_ends[before] = starts[of] + along * (ends - starts)[of]
        return [new_starts, new_ends]

    return pieces(*own), pieces(*other)
