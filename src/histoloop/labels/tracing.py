"""Turning a raster into polygons that follow its pixels' edges, a strip at a time."""

from collections import defaultdict

import numpy as np
import shapely
from shapely import Polygon

from histoloop.errors import OutputError
from histoloop.geometry import Flags, Grid, Integers
from histoloop.labels.classes import UNKNOWN
from histoloop.labels.raster import Raster

_MOST_EDGES = 10_000_000
_OUTSIDE = -1


def trace(
    raster: Raster, grid: Grid, tolerance: float = 0, with_unknown: bool = False
) -> dict[int, list[Polygon]]:
    """Level-0 polygons by value; those of 255 only if they are asked for.

    Neighbours share their vertices, so simplifying by `tolerance` cells leaves no gap or overlap.
    """
    edges, below = _edges(raster, grid)
    faces = shapely.get_parts(shapely.polygonize(np.asarray(shapely.linestrings(edges))))
    # A face's topmost, leftmost corner starts a level edge, and the face lies just below that.
    points, face = shapely.get_coordinates(faces, return_index=True)
    corners = np.minimum.reduceat(
        _corner_key(points.astype(np.int64), grid), np.flatnonzero(np.diff(face, prepend=-1))
    )
    level = edges[:, 0, 1] == edges[:, 1, 1]
    values = below[level][np.searchsorted(_corner_key(edges[level, 0], grid), corners)]
    if tolerance:
        faces = shapely.coverage_simplify(faces, tolerance, simplify_boundary=False)
    step, origin = np.array([grid.step_x, grid.step_y]), np.array([grid.x, grid.y])
    faces = shapely.transform(faces, lambda corners: corners * step + origin)
    polygons = defaultdict(list)
    for value, polygon in zip(values.tolist(), faces, strict=True):
        if with_unknown or value != UNKNOWN:
            polygons[value].append(polygon)
    return dict(polygons)


def _edges(raster: Raster, grid: Grid) -> tuple[Integers, Integers]:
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
        below.append(values[y + 1, left + 1].astype(np.int64))
        edges.append(np.stack([left, y + rows.start, right, y + rows.start], axis=1))

        height = rows.stop - rows.start
        meets = np.pad(level[1:height], ((0, 0), (1, 1)))
        x, top, bottom = _runs(upright[1 : height + 1].T, (meets[:, :-1] | meets[:, 1:]).T)
        below.append(np.zeros(len(x), np.int64))
        edges.append(np.stack([x, top + rows.start, x, bottom + rows.start], axis=1))

        total += len(x) + len(y)
        if total > _MOST_EDGES:
            raise OutputError(
                f"The outlines have over {_MOST_EDGES:,} edges.\n"
                "Use a smaller or smoother mask, or for a map the format ome-tiff."
            )
    return np.concatenate(edges).reshape(-1, 2, 2), np.concatenate(below)


def _runs(present: Flags, cut: Flags) -> tuple[Integers, Integers, Integers]:
    """(row, start, stop) of each run along the rows. `cut` ends a run between two cells."""
    rows, cells = np.nonzero(present)
    starts = np.ones(len(rows), bool)
    starts[1:] = (np.diff(rows) != 0) | (np.diff(cells) != 1)
    starts[~starts] = cut[rows[~starts], cells[~starts] - 1]
    return rows[starts], cells[starts], cells[np.roll(starts, -1)] + 1


def _corner_key(points: Integers, grid: Grid) -> Integers:
    keys: Integers = points[:, 1] * (grid.columns + 1) + points[:, 0]
    return keys
