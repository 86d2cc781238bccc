"""Taking small islands and holes out of a map, where the user asks for it."""

import math
from dataclasses import dataclass

import numpy as np

from histoloop.errors import HistoloopError
from histoloop.geometry import Bytes, Flags, Grid, Window, within
from histoloop.labels.classes import UNKNOWN
from histoloop.labels.raster import Raster
from histoloop.maps.scratch import picked, stored_zeros
from histoloop.parallel import core_count, map_ahead, one_thread_each

_STRIP_POINTS, _FILLED_AT_ONCE = 2**21, 2**16
_MOST_THREADS = 4  # Each holds a strip.


@dataclass(frozen=True)
class CleanUp:
    """A hole is a piece of the glass class within tissue. An island is a piece of any other."""

    island_um2: float = 0
    hole_um2: float = 0

    def __post_init__(self) -> None:
        for area in (self.island_um2, self.hole_um2):
            if not 0 <= area < math.inf:
                raise HistoloopError(f"{area} µm² is no area to clean up to.\nGive 0 or more.")

    def __bool__(self) -> bool:
        return bool(self.island_um2 or self.hole_um2)

    def __str__(self) -> str:
        return f"islands under {self.island_um2:g} um2, holes under {self.hole_um2:g} um2"


class Cleaned:
    """Pieces are measured on `grid`. Each point of a small one takes the nearest class left."""

    def __init__(
        self, raster: Raster, grid: Grid, clean_up: CleanUp, glass: int | None, um_per_px: float
    ) -> None:
        import cv2

        self._raster, self.grid = raster, grid
        values, point_um2 = raster.values(grid), grid.step_x * grid.step_y * um_per_px**2
        # A piece that reaches this far out of a strip is too large already.
        reach = math.ceil(max(clean_up.island_um2, clean_up.hole_um2) / point_um2)
        strips = list(grid.strips(max(_STRIP_POINTS, 4 * reach * grid.columns)))
        small = np.empty(grid.shape, bool)

        def mark(strip: Window) -> None:
            wider = grid.window(grid[strip], reach)
            found = _small_pieces(values[wider], clean_up, glass, point_um2)
            small[strip] = found[within(strip, wider)]

        with one_thread_each():
            list(map_ahead(mark, strips, min(core_count(), _MOST_THREADS)))
        self._small, self._was, self._now = (stored_zeros(*grid.shape) for _ in range(3))
        for strip in grid.strips(_STRIP_POINTS):
            wider = grid.window(grid[strip], 1)
            # One point wider, for the fringe that a piece has on a finer grid.
            was = cv2.erode(np.where(small[wider], values[wider], UNKNOWN), np.ones((3, 3), "u1"))
            self._was[strip] = np.where(small[strip], values[strip], was[within(strip, wider)])
            self._small[strip] = small[strip].view(np.uint8)
        self.changed = _fill(values, small)
        for strip in grid.strips(_STRIP_POINTS):
            self._now[strip] = values[strip]

    def values(self, grid: Grid) -> Bytes:
        values, (rows, columns) = self._raster.values(grid), self.grid.nearest(grid)
        was = picked(self._was, rows, columns)
        near = np.divmod(np.flatnonzero(was != UNKNOWN), grid.columns)
        points = rows[near[0], 0], columns[near[1]]
        gone = (values[near] == was[near]) | self._small[points].view(bool)
        values[near] = np.where(gone, self._now[points], values[near])
        return values


def _small_pieces(values: Bytes, clean_up: CleanUp, glass: int | None, point_um2: float) -> Flags:
    import cv2

    small = np.zeros(values.shape, bool)
    for value in np.flatnonzero(cv2.calcHist([values], [0], None, [UNKNOWN], [0, UNKNOWN])):
        if least := clean_up.hole_um2 if value == glass else clean_up.island_um2:
            own = values == np.uint8(value)
            pieces = np.asarray(cv2.connectedComponents(own.view("u1"), connectivity=4)[1], "i4")
            of_points = pieces[own]
            too_small = np.bincount(of_points) * point_um2 < least
            if value == glass:
                too_small[np.r_[pieces[0], pieces[-1], pieces[:, 0], pieces[:, -1]]] = False
            small[own] = too_small[of_points]
    return small


def _fill(values: Bytes, empty: Flags) -> int:
    """Give each empty point the nearest value, or the lowest of several, and count the changes.

    It goes by steps along rows and columns, so that what is filled is joined to its new piece.
    """
    (height, width), changed = values.shape, 0
    front = np.flatnonzero(empty)
    while len(front):
        onward, filled = [], []
        for part in np.array_split(front, 1 + len(front) // _FILLED_AT_ONCE):
            rows, columns = np.divmod(part, width)
            steps = np.array([rows > 0, columns > 0, columns < width - 1, rows < height - 1])
            around = part + steps * np.array([[-width], [-1], [1], [width]])
            waiting = empty.take(around)
            reached = ~waiting.all(axis=0)
            nearest = np.where(waiting, UNKNOWN, values.take(around)).min(axis=0)[reached]
            changed += int(np.count_nonzero(nearest != values.take(part[reached])))
            values.put(part[reached], nearest)
            filled.append(part[reached])
            onward.append(around[waiting & reached])
        empty.put(np.concatenate(filled), False)
        front = np.concatenate(onward)
        front = np.unique(front[empty.take(front)])
    return changed
