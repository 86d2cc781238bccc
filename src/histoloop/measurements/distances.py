"""The shortest distance from each of many outlines to one."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import KDTree

from histoloop.geometry import Doubles, Integers

_SQUARES = 1024  # Along a side of all the points.


def distances_to(
    target: Doubles, parts: Iterable[tuple[Doubles, Integers]], count: int, extent: float
) -> Doubles:
    """For each of `count` owners, from the nearest of its points.

    Each part is (n, 2) points from 0 to `extent`, and their owners. A search from far away is slow.
    So one point stands for each small square of an outline, and the rest are searched from only
    where that one is nearly the nearest.
    """
    tree, nearest = KDTree(target, balanced_tree=False), np.full(count, np.inf)
    side = (extent + 1) / _SQUARES
    for points, owners in parts:
        columns, rows = (points / side).astype(np.int64).T
        squares = (owners * _SQUARES + rows) * _SQUARES + columns
        _, first, square = np.unique(squares, return_index=True, return_inverse=True)
        rough = np.asarray(tree.query(points[first])[0])
        np.minimum.at(nearest, owners[first], rough)
        near = rough[square] <= nearest[owners] + side * 2**0.5
        np.minimum.at(nearest, owners[near], tree.query(points[near])[0])
    return nearest
