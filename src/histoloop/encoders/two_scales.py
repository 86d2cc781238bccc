"""Looking at a tile twice: in quarters at the working scale, and whole at half that resolution."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import cv2
import numpy as np

from histoloop.encoders.tiling import Tiling
from histoloop.geometry import Bytes, Floats

if TYPE_CHECKING:
    from histoloop.encoders.runners import Runner


class TwoScales:
    """A runner for tiles twice as wide as those of the one it wraps, with twice the features."""

    def __init__(self, runner: "Runner", tiling: Tiling) -> None:
        self._runner, self._tiling = runner, tiling
        self.precision, self.readers, self.side = runner.precision, runner.readers, 2 * runner.side
        # Where each quarter's core starts. Its own margin is half the tile's.
        starts = (tiling.margin, tiling.margin + tiling.core // 2)
        self._quarters = [(top, left) for top in starts for left in starts]

    def encode(self, tiles: Iterable[Bytes]) -> Iterator[Floats]:
        outputs = self._runner.encode(view for tile in tiles for view in self._views(tile))
        cells, core, margin = (
            self._tiling.tile_cells,
            self._tiling.core // 2,
            self._tiling.margin // 2,
        )
        for coarse in outputs:
            fine = np.zeros((cells, cells, coarse.shape[2]), np.float32)
            for top, left in self._quarters:
                kept = next(outputs)[margin : margin + core, margin : margin + core]
                fine[top : top + core, left : left + core] = kept
            yield np.concatenate([fine, _doubled(_doubled(coarse, 0), 1)], axis=2)

    def _views(self, tile: Bytes) -> Iterator[Bytes]:
        side, margin = self._runner.side, self._tiling.margin // 2
        yield np.asarray(cv2.resize(tile, (side, side), interpolation=cv2.INTER_AREA), np.uint8)
        for corner in self._quarters:
            y, x = ((start - margin) * self._tiling.cell_pixels for start in corner)
            yield tile[y : y + side, x : x + side]


def _doubled(features: Floats, axis: int) -> Floats:
    """Linear interpolation to cells half the size."""
    size = features.shape[axis]
    own = np.arange(2 * size) // 2
    neighbour = np.clip(own + np.resize([-1, 1], 2 * size), 0, size - 1)
    doubled: Floats = 0.75 * features.take(own, axis) + 0.25 * features.take(neighbour, axis)
    return doubled
