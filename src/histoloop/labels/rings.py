"""Joining the straight borders of a raster's pieces into polygons.

Shapely's `polygonize` gives the same, but takes a kilobyte of memory for each edge. Here edge `n`
has two sides, each with its piece on the right when y points up. Side `2n` runs towards greater x
or y, and side `2n + 1` runs back.
"""

from array import array
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from histoloop.geometry import Integers

type Indices = NDArray[np.int32]


class _Rings(NamedTuple):
    sides: Indices  # Ring after ring, each from its lowest side round to the same again.
    starts: Integers  # Of each ring in `sides`, and then the end of the last.

    def of_sides(self) -> Indices:
        """The ring that each side is in."""
        count = len(self.starts) - 1
        rings = np.empty(len(self.sides) - count, np.int32)
        rings[self.sides] = np.repeat(np.arange(count, dtype=np.int32), np.diff(self.starts))
        return rings


def polygons_between(edges: Indices) -> tuple[NDArray[np.object_], Indices]:
    """The pieces that edges (n, 2 ends, x and y) enclose, and an edge along the top of each.

    Edges meet only at their ends, and the first of every ring is the leftmost along its top.
    """
    rings = _simple_rings(edges)
    firsts = rings.sides[rings.starts[:-1]]
    is_shell = firsts % 2 == 1
    # The first ring is the outside of the whole raster.
    order = np.argsort(_shells(edges, rings), kind="stable")[1:]
    lengths = np.diff(rings.starts)[order]
    sides = rings.sides[_ranges(rings.starts[order], lengths)]
    offsets = np.r_[0, lengths.cumsum()], np.flatnonzero(np.r_[is_shell[order], True])
    corners = edges.reshape(-1, 2).take(sides, axis=0).astype(float)
    polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, corners, offsets)
    return polygons, firsts[is_shell] // 2


def _simple_rings(edges: Indices) -> _Rings:
    following, crossings = _turns(edges)
    ring = _walked(following).of_sides()
    # No ring may touch itself, so one that meets a crossing twice turns the other way there.
    for pairs in (crossings[:, 0::2], crossings[:, 1::2]):
        twice = pairs[ring[pairs[:, 0]] == ring[pairs[:, 1]]]
        following[twice] = following[twice[:, ::-1]]
    return _walked(following)


def _turns(edges: Indices) -> tuple[Indices, Indices]:
    """The side that follows each by turning farthest right, and the four that end at crossings."""
    upright = edges[:, 0, 0] == edges[:, 1, 0]
    keys = (4 * _places(edges) + upright[:, None] + (0, 2)).ravel()
    leaving = np.argsort(keys, kind="stable").astype(np.int32)  # By corner, then anticlockwise.
    firsts = np.flatnonzero(np.diff(keys[leaving] // 4, prepend=-1))
    counts = np.diff(firsts, append=len(keys))
    turned = np.roll(leaving, -1)
    turned[firsts + counts - 1] = leaving[firsts]
    following = np.empty_like(leaving)
    following[leaving ^ 1] = turned
    return following, leaving[firsts[counts == 4, None] + np.arange(4)] ^ 1


def _walked(following: Indices) -> _Rings:
    after, sides, starts = following.data, array("i"), [0]
    seen, first = bytearray(len(following)), 0
    while (first := seen.find(0, first)) >= 0:
        side = first
        while not seen[side]:
            seen[side] = 1
            sides.append(side)
            side = after[side]
        sides.append(first)
        starts.append(len(sides))
    return _Rings(np.frombuffer(sides, np.int32), np.array(starts))


def _shells(edges: Indices, rings: _Rings) -> Integers:
    """The shell of each ring's piece. Left of a hole's first corner is an earlier ring of it."""
    upright = np.flatnonzero(edges[:, 0, 0] == edges[:, 1, 0])
    (x, top), (_, bottom) = edges[upright].transpose(1, 2, 0)
    owners = np.repeat(upright, bottom - top)
    places = _places(np.c_[np.repeat(x, bottom - top), _ranges(top, bottom - top)])
    order, firsts = np.argsort(places), rings.sides[rings.starts[:-1]]
    holes = np.flatnonzero(firsts % 2 == 0)[1:]
    before = np.searchsorted(places, _places(edges[firsts[holes] // 2, 0]), sorter=order) - 1
    shells = np.arange(len(firsts))
    shells[holes] = rings.of_sides()[2 * owners[order[before]]]
    while (shells != shells[shells]).any():
        shells = shells[shells]
    return shells


def _places(corners: Indices | Integers) -> Integers:
    """Numbers that sort corners by row, then by column."""
    places: Integers = corners[..., 1].astype(np.int64) << 30 | corners[..., 0]
    return places


def _ranges(starts: Indices | Integers, lengths: Indices | Integers) -> Integers:
    """Each range of whole numbers in turn."""
    numbers = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
    numbers += np.arange(len(numbers))
    return numbers
