"""The shortest distance from each of many outlines to one."""

import numpy as np
from scipy.spatial import KDTree

from histoloop.geometry import Doubles, Integers

_SQUARES = 1024  # Along a side of all the points.


def distances_to(target: Doubles, points: Doubles, owners: Integers, count: int) -> Doubles:
    """For each of `count` owners, from the nearest of its (n, 2) points, which are not negative.

    A search from far away is slow. So one point stands for each small square of an outline, and
    the rest are searched from only where that one is nearly the nearest.
    """
    tree, nearest = KDTree(target, balanced_tree=False), np.full(count, np.inf)
    side = (points.max(initial=0) + 1) / _SQUARES
    columns, rows = (points / side).astype(np.int64).T
    squares = (owners * _SQUARES + rows) * _SQUARES + columns
    _, first, square = np.unique(squares, return_index=True, return_inverse=True)
    rough = np.asarray(tree.query(points[first])[0])
    np.minimum.at(nearest, owners[first], rough)
    near = rough[square] <= nearest[owners] + side * 2**0.5
    np.minimum.at(nearest, owners[near], tree.query(points[near])[0])
    return nearest
