"""One pass over a map: its areas, its islands, and the class under each point."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from histoloop.geometry import Bytes, Doubles, Floats, Integers, Window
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

    columns, rows = np.floor(points / np.array([grid.step_x, grid.step_y])).astype(np.int64).T
    rows[(columns < 0) | (columns >= grid.columns)] = -1
    by_row, under = np.argsort(rows), np.full(len(points), UNKNOWN, np.uint8)
    sorted_rows, totals, finder = rows[by_row], np.zeros((3, 256)), IslandFinder(grid, chosen)
    threads = min(core_count(), _MOST_THREADS)
    for (span, _), values, counts in map_ahead(look, grid.strips(), threads):
        totals += counts * grid.step_x * grid.step_y
        finder.add(values)
        here = by_row[slice(*np.searchsorted(sorted_rows, [span.start, span.stop]))]
        under[here] = values[rows[here] - span.start, columns[here]]
        advance(len(values) / grid.rows)
    return Census(totals[0], totals[1], float(totals[2].sum()), *finder.finish(), under)
