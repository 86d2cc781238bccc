"""Turning a raster into polygons that follow its pixels' edges, a strip at a time."""

from collections import defaultdict

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Polygon

from histoloop.errors import OutputError
from histoloop.geometry import Flags, Grid, Integers
from histoloop.labels.classes import UNKNOWN
from histoloop.labels.raster import Raster
from histoloop.labels.rings import Indices, polygons_between

_MOST_EDGES = 10_000_000
_OUTSIDE = -1


def trace(
    raster: Raster, grid: Grid, tolerance: float = 0, with_unknown: bool = False
) -> dict[int, list[Polygon]]:
    """Level-0 polygons by value; those of 255 only if they are asked for.

    Neighbours share their vertices, so simplifying by `tolerance` cells leaves no gap or overlap.
    """
    edges, below = _edges(raster, grid)
    faces, tops = polygons_between(edges)
    values = below[tops]
    del edges, below  # Simplifying needs the room.
    if tolerance:
        faces = shapely.coverage_simplify(faces, tolerance, simplify_boundary=False)
    step, origin = np.array([grid.step_x, grid.step_y]), np.array([grid.x, grid.y])
    faces = shapely.transform(faces, lambda corners: corners * step + origin)
    polygons = defaultdict(list)
    for value, polygon in zip(values.tolist(), faces, strict=True):
        if with_unknown or value != UNKNOWN:
            polygons[value].append(polygon)
    return dict(polygons)


def _edges(raster: Raster, grid: Grid) -> tuple[Indices, NDArray[np.int16]]:
    """Straight borders (n, 2 ends, x and y), cut wherever others meet them, and the value below."""
    edges, below, total = [], [], 0
    previous = np.full((1, grid.columns), _OUTSIDE, np.int16)
    for rows, columns in grid.strips():
        last = rows.stop == grid.rows
        values = np.vstack([previous, raster.values(grid[rows, columns])])
        previous = values[-1:]
        values = np.pad(values, ((0, int(last)), (1, 1)), constant_values=_OUTSIDE)
        level = values[:-1, 1:-1] != values[1:, 1:-1]  # (y, x): the edge above each pixel
        upright = values[:, :-1] != values[:, 1:]  # The edge left of each, from the row above on.

        y, left, right = _runs(level, upright[:-1, 1:-1] | upright[1:, 1:-1])
        below.append(values[y + 1, left + 1])
        edges.append(np.stack([left, y + rows.start, right, y + rows.start], 1, dtype=np.int32))

        height = rows.stop - rows.start
        meets = np.pad(level[1:height], ((0, 0), (1, 1)))
        x, top, bottom = _runs(upright[1 : height + 1].T, (meets[:, :-1] | meets[:, 1:]).T)
        below.append(np.zeros(len(x), np.int16))
        edges.append(np.stack([x, top + rows.start, x, bottom + rows.start], 1, dtype=np.int32))

        total += len(x) + len(y)
        if total > _MOST_EDGES:
            raise OutputError(
                f"The outlines have over {_MOST_EDGES:,} edges.\n"
                "Use a smaller or smoother mask, or for a map the format ome-tiff."
            )
    return np.concatenate(edges).reshape(-1, 2, 2), np.concatenate(below)


def _runs(present: Flags, cut: Flags) -> tuple[Integers, Integers, Integers]:
    """(row, start, stop) of each run along the rows. `cut` ends a run between two cells."""
    rows, cells = np.divmod(np.flatnonzero(present), present.shape[1])
    starts = np.ones(len(rows), bool)
    starts[1:] = (np.diff(rows) != 0) | (np.diff(cells) != 1)
    starts[~starts] = cut[rows[~starts], cells[~starts] - 1]
    return rows[starts], cells[starts], cells[np.roll(starts, -1)] + 1
