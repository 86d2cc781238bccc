"""One pass over a map: its areas, its islands, and the class under each point."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from histoloop.geometry import Bytes, Doubles, Floats, Grid, Integers, Window
from histoloop.labels.classes import UNKNOWN
from histoloop.measurements.counting import counts_of
from histoloop.measurements.islands import Island, IslandFinder
from histoloop.measurements.subject import Subject
from histoloop.parallel import core_count, map_ahead
from histoloop.progress import Advance

_MOST_THREADS = 4  # Each holds a few strips, and more would only wait for the islands.


@dataclass(frozen=True)
class Census:
    """By class value. Areas are in square level-0 pixels."""

    areas: Doubles  # Less what is excluded.
    excluded: Doubles
    unread: float  # What has no class because the file is damaged there.
    island_areas: dict[int, Doubles]
    islands: dict[int, list[Island]]
    under_points: Bytes  # 255 for a point that is off the slide, or in no class.


def take_census(
    subject: Subject, chosen: Collection[int], points: Floats, advance: Advance
) -> Census:
    """`chosen` values have their islands described. `points` are level-0 (n, 2)."""
    grid = subject.raster.grid

    def look(window: Window) -> tuple[Window, Bytes, Integers]:
        strip, counts = grid[window], np.zeros((3, 256), np.int64)
        values = subject.raster.values(strip)
        unread = values == UNKNOWN
        if (excluded := subject.excluded_on(strip)) is not None:
            counts[1] = counts_of(values, excluded)
            values[excluded], unread[excluded] = UNKNOWN, False
        counts[0] = counts_of(values)
        if unread.any():
            counts[2, UNKNOWN] = np.count_nonzero(unread & ~subject.unmapped(strip))
        return window, values, counts

    places, labelled = _Places(points, grid), _Places(subject.labelled, grid)
    totals, finder = np.zeros((3, 256)), IslandFinder(grid, chosen)
    under = np.full(len(points), UNKNOWN, np.uint8)
    threads = min(core_count(), _MOST_THREADS)
    for (span, _), values, counts in map_ahead(look, grid.strips(), threads):
        totals += counts * grid.step_x * grid.step_y
        finder.add(values, labelled.within(span)[1])
        which, pixels = places.within(span)
        under[which] = values[pixels[:, 0], pixels[:, 1]]
        advance(len(values) / grid.rows)
    island_areas, islands = finder.finish(subject.speck)
    return Census(totals[0], totals[1], float(totals[2].sum()), island_areas, islands, under)


class _Places:
    def __init__(self, points: Floats | Doubles, grid: Grid) -> None:
        pixels = np.floor(points[:, ::-1] / np.array([grid.step_y, grid.step_x])).astype(np.int64)
        on_grid = np.flatnonzero(((pixels >= 0) & (pixels < grid.shape)).all(axis=1))
        self._order = on_grid[np.argsort(pixels[on_grid, 0])]
        self._pixels = pixels[self._order]

    def within(self, rows: slice) -> tuple[Integers, Integers]:
        """Which of the points are in a strip, and the (row, column) of each there."""
        span = slice(*np.searchsorted(self._pixels[:, 0], [rows.start, rows.stop]))
        return self._order[span], self._pixels[span] - (rows.start, 0)
