"""The islands of a map, found a strip at a time from its runs of equal values.

An island is a piece of one class whose pixels share edges, not only corners.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from histoloop.geometry import Bytes, Doubles, Grid, Integers
from histoloop.labels.classes import UNKNOWN
from histoloop.measurements.distances import distances_to


@dataclass(frozen=True)
class Island:
    """In level-0 pixels."""

    area: float
    x: float  # Of its centroid.
    y: float
    distance: float  # The shortest, from its edge to that of the largest island of its class.
    borders: dict[int, float]  # The share of its outline that meets each value.


class _Runs(NamedTuple):
    """Of a strip, with the row above it and a rim of 255, read as one line."""

    starts: Integers
    lengths: Integers
    values: Bytes
    pieces: Integers  # A piece is as much of an island as hangs together within the strip.


class _Stretches(NamedTuple):
    """Of the lines between rows, each with one run above it and one below."""

    starts: Integers
    lengths: Integers
    above: Integers
    below: Integers


class _Contacts(NamedTuple):
    """How far each piece's outline runs along each value that it meets."""

    pieces: Integers
    values: Integers
    lengths: Doubles

    @classmethod
    def summed(cls, parts: Iterable[_Contacts]) -> _Contacts:
        pieces, values, lengths = map(np.concatenate, zip(*parts, strict=True))
        pairs, pair = np.unique(pieces * 256 + values, return_inverse=True)
        return cls(pairs // 256, pairs % 256, np.bincount(pair, lengths).astype(float))


class IslandFinder:
    """`add` each strip of the grid from the top, then `finish`.

    Only the `chosen` values have their outlines kept, which distances and borders need.
    """

    def __init__(self, grid: Grid, chosen: Collection[int]) -> None:
        self._grid, self._chosen, self._width = grid, list(chosen), grid.columns + 2
        self._above = np.full(self._width, UNKNOWN, np.uint8)
        self._pieces_above = np.zeros(0, np.int64)
        self._top = self._count = 0
        self._values: list[Bytes] = []
        self._sums: list[Doubles] = []  # For each piece its pixels, and the sums of x and y.
        self._vouched = [np.zeros(0, np.int64)]  # Pieces.
        self._links: list[Integers] = []  # Pairs of pieces of one island.
        self._contacts: list[_Contacts] = []
        self._corners: list[NDArray[np.int32]] = []  # A piece, and x and y of a point of its rim.

    def add(self, values: Bytes, vouched: Integers | None = None) -> None:
        """Islands that hold a `vouched` pixel, as (row, column) in the strip, are never specks."""
        width = self._width
        rimmed = np.pad(values, ((1, 0), (1, 1)), constant_values=UNKNOWN)
        rimmed[0], self._above = self._above, rimmed[-1].copy()
        line = rimmed.ravel()
        starts = np.r_[0, np.flatnonzero(line[1:] != line[:-1]) + 1]
        kinds, last_row = line[starts], len(line) - width
        # Merging two sorted lists is many times faster than `union1d`.
        both = np.r_[starts[starts < last_row], starts[starts >= width] - width]
        both.sort(kind="stable")
        cuts = both[np.diff(both, prepend=-1) > 0]
        above, below = (np.searchsorted(starts, at, "right") - 1 for at in (cuts, cuts + width))
        same = kinds[above] == kinds[below]
        count, pieces = _components(len(starts), above[same], below[same])
        runs = _Runs(starts, np.diff(starts, append=len(line)), kinds, pieces + self._count)

        known = kinds != UNKNOWN
        self._links.append(np.stack([self._pieces_above, runs.pieces[known & (starts < width)]]))
        self._pieces_above = runs.pieces[known & (starts >= last_row)]
        self._values.append(kinds[np.unique(pieces, return_index=True)[1]])
        x, y = self._place(starts)
        weights = runs.lengths * (starts >= width)
        moments = weights, weights * (x + runs.lengths / 2), weights * (y - 0.5)
        self._sums.append(np.array([np.bincount(pieces, m, count) for m in moments], float))
        if vouched is not None:
            places = (vouched + 1) @ np.array([width, 1])
            self._vouched.append(runs.pieces[np.searchsorted(starts, places, "right") - 1])
        if self._chosen:
            spans = np.diff(cuts, append=last_row)
            self._outline(runs, _Stretches(*(a[~same] for a in (cuts, spans, above, below))))
        self._top, self._count = self._top + len(values), self._count + count

    def finish(self, speck: float = 0) -> tuple[dict[int, Doubles], dict[int, list[Island]]]:
        """By value and from the largest down: the areas of all islands, and the chosen islands.

        Those with an area under `speck` are left out.
        """
        grid = self._grid
        self.add(np.full((1, grid.columns), UNKNOWN, np.uint8))
        count, island_of = _components(self._count, *np.hstack(self._links))
        values = np.empty(count, np.uint8)
        values[island_of] = np.concatenate(self._values)
        pixels, xs, ys = (np.bincount(island_of, sums, count) for sums in np.hstack(self._sums))
        by_size, areas = np.argsort(-pixels, kind="stable"), pixels * grid.step_x * grid.step_y
        counted = areas >= speck
        counted[island_of[np.concatenate(self._vouched)]] = True
        by_size = by_size[counted[by_size]]
        present = set(np.unique(values[by_size]).tolist()) - {UNKNOWN}
        members = {v: by_size[values[by_size] == v] for v in present}
        chosen: dict[int, list[Island]] = {}
        borders = self._borders(island_of) if self._chosen else {}
        for value in members.keys() & self._chosen:
            own = members[value]
            distances = self._distances(island_of, own)
            x = grid.x + xs[own] / pixels[own] * grid.step_x
            y = grid.y + ys[own] / pixels[own] * grid.step_y
            numbers = np.stack([areas[own], x, y, distances], axis=1).tolist()
            chosen[value] = [
                Island(area, x, y, distance, borders[island])
                for island, (area, x, y, distance) in zip(own.tolist(), numbers, strict=True)
            ]
        return {value: areas[own] for value, own in members.items()}, chosen

    def _place(self, positions: Integers) -> tuple[Integers, Integers]:
        """The lower left corner, in the whole grid, of pixels of the strip's line."""
        rows, columns = np.divmod(positions, self._width)
        return columns - 1, rows + self._top

    def _outline(self, runs: _Runs, level: _Stretches) -> None:
        chosen = np.isin(runs.values, self._chosen)
        own = np.flatnonzero(chosen & (runs.starts >= self._width))
        x, y = self._place(runs.starts[own])
        values, contacts, corners = runs.values.astype(np.int64), [], []
        for beside, at in ((own - 1, x), (own + 1, x + runs.lengths[own])):
            heights = np.full(len(own), self._grid.step_y)
            contacts.append(_Contacts(runs.pieces[own], values[beside], heights))
            corners.append(np.stack([runs.pieces[own], at, y]))
        for run, other in ((level.above, level.below), (level.below, level.above)):
            kept = chosen[run]
            pieces, lengths = runs.pieces[run[kept]], level.lengths[kept]
            widths = (lengths * self._grid.step_x).astype(np.float64)
            contacts.append(_Contacts(pieces, values[other[kept]], widths))
            x, y = self._place(level.starts[kept])
            of = np.repeat(np.arange(len(lengths)), lengths + 1)
            along = np.arange(len(of)) - np.searchsorted(of, of)
            corners.append(np.stack([pieces[of], x[of] + along, y[of]]))
        self._contacts.append(_Contacts.summed(contacts))
        self._corners.append(np.concatenate(corners, axis=1, dtype=np.int32))

    def _distances(self, island_of: Integers, islands: Integers) -> Doubles:
        """From each to the first. Outlines along pixels' edges are nearest at pixels' corners."""
        step = np.array([self._grid.step_x, self._grid.step_y])

        def outlines(some: Integers) -> Iterator[tuple[Doubles, Integers]]:
            wanted = np.isin(island_of, some)
            for corners in self._corners:
                own = corners[:, wanted[corners[0]]]
                yield own[1:].T * step, island_of[own[0]]

        main = np.concatenate([points for points, _ in outlines(islands[:1])])
        extent = max(self._grid.columns * step[0], self._grid.rows * step[1])
        nearest = distances_to(main, outlines(islands[1:]), len(island_of), extent)
        nearest[islands[0]] = 0
        return nearest[islands]

    def _borders(self, island_of: Integers) -> dict[int, dict[int, float]]:
        by_island = (part._replace(pieces=island_of[part.pieces]) for part in self._contacts)
        owners, values, lengths = _Contacts.summed(by_island)
        shares = lengths / np.bincount(owners, lengths)[owners]
        borders: dict[int, dict[int, float]] = defaultdict(dict)
        for owner, value, share in zip(
            *(a.tolist() for a in (owners, values, shares)), strict=True
        ):
            borders[owner][value] = share
        return borders


def _components(count: int, these: Integers, those: Integers) -> tuple[int, Integers]:
    """How many sets the links between `count` things make, and which each thing is in."""
    links = coo_array((np.ones(len(these), bool), (these, those)), shape=(count, count))
    sets, members = connected_components(links, directed=False)
    return int(sets), members.astype(np.int64)
