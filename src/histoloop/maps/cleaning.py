"""Taking small islands and holes out of a map, where the user asks for it."""

import math
from dataclasses import dataclass

import numpy as np

from histoloop.errors import HistoloopError
from histoloop.geometry import Bytes, Grid
from histoloop.labels.classes import UNKNOWN
from histoloop.labels.raster import Raster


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
        present = np.flatnonzero(cv2.calcHist([values], [0], None, [256], [0, 256])).tolist()
        small = np.zeros(grid.shape, bool)
        for value in set(present) - {UNKNOWN}:
            own = (values == value).view(np.uint8)
            _, found, statistics, _ = cv2.connectedComponentsWithStats(own, connectivity=4)
            pieces = np.asarray(found, np.int32)
            least = clean_up.hole_um2 if value == glass else clean_up.island_um2
            too_small = statistics[:, cv2.CC_STAT_AREA] * point_um2 < least
            too_small[0] = False  # The other classes.
            if value == glass:
                too_small[np.r_[pieces[0], pieces[-1], pieces[:, 0], pieces[:, -1]]] = False
            small |= too_small[pieces]

        # By steps along rows and columns, so that what is filled is joined to its new piece.
        self._now, nearest = values.copy(), np.full(grid.shape, np.inf, np.float32)
        for value in present if small.any() else ():
            if (kept := (values == value) & ~small).any():
                distances = cv2.distanceTransform((~kept).view("u1"), cv2.DIST_L1, 3)
                np.copyto(self._now, value, where=distances < nearest)
                np.minimum(nearest, distances, out=nearest)
        # One point wider, for the fringe that a piece has on a finer grid.
        self._was = cv2.erode(np.where(small, values, UNKNOWN), np.ones((3, 3), np.uint8))
        np.copyto(self._was, values, where=small)
        self._small, self.changed = small, int(np.count_nonzero(self._now != values))

    def values(self, grid: Grid) -> Bytes:
        values, (rows, columns) = self._raster.values(grid), self.grid.nearest(grid)
        was = self._was[rows[:, 0]].take(columns, axis=1)
        near = np.nonzero(was != UNKNOWN)
        points = rows[near[0], 0], columns[near[1]]
        gone = (values[near] == was[near]) | self._small[points]
        values[near] = np.where(gone, self._now[points], values[near])
        return values
