"""Pictures of one size that cover the labelled regions, with a target for every pixel."""

import math
from collections.abc import Sequence

import numpy as np

from histoloop.geometry import Bytes, Grid, Window
from histoloop.methods.networks.pixels import (
    READERS,
    read,
    remembering,
    window_around,
    working_grid,
)
from histoloop.methods.networks.regions import NO_CLASS, LabelledRegion
from histoloop.methods.settings import DenseSettings
from histoloop.parallel import map_ahead

_LEAST_SIDE = 64
# A region may be this much larger than a picture before it takes two.
_SLACK = 0.02


def crop_shape(
    regions: Sequence[LabelledRegion], settings: DenseSettings, stride: int
) -> tuple[int, int]:
    """The median region with its surroundings, but no more than `region_px`."""
    extents = np.median([_extent(region, settings.um_per_px)[1] for region in regions], axis=0)
    sides = np.maximum(extents + 2 * settings.surroundings_px, _LEAST_SIDE)
    height, width = (
        stride * math.ceil(min(side, settings.region_px) / stride - _SLACK) for side in sides
    )
    return height, width


class Crops:
    def __init__(
        self,
        regions: Sequence[LabelledRegion],
        shape: tuple[int, int],
        um_per_px: float,
        outputs: int,
    ) -> None:
        self._um_per_px, self._outputs = um_per_px, outputs
        self._places = [(r, window) for r in regions for window in self._windows(r, shape)]
        self._crop = remembering(self._read, 4 * math.prod(shape))

    def __len__(self) -> int:
        return len(self._places)

    def batch(self, indices: Sequence[int]) -> tuple[Bytes, Bytes]:
        """Pictures (n, height, width, 3) and targets (n, height, width)."""
        pictures, targets = zip(*map_ahead(self._crop, indices, READERS), strict=True)
        return np.stack(pictures), np.stack(targets)

    def _windows(self, region: LabelledRegion, shape: tuple[int, int]) -> list[Window]:
        (top, left), (height, width) = _extent(region, self._um_per_px)
        rows, columns = (
            max(1, math.ceil(extent / side - _SLACK))
            for extent, side in zip((height, width), shape, strict=True)
        )
        step = self._um_per_px / region.slide.um_per_px
        down, across = height / rows, width / columns
        parts = Grid(rows, columns, across * step, down * step, left * step, top * step)
        return [
            window_around(top + (row + 0.5) * down, left + (column + 0.5) * across, *shape)
            for row, column in np.argwhere(region.shares(parts, self._outputs).any(axis=0)).tolist()
        ]

    def _read(self, index: int) -> tuple[Bytes, Bytes]:
        region, window = self._places[index]
        rgb, unread = read(region.slide, self._um_per_px, window)
        shares = region.shares(working_grid(region.slide, self._um_per_px)[window], self._outputs)
        labelled = shares.sum(axis=0)
        # A stroke thinner than a pixel still counts.
        enough = (labelled >= labelled.max() / 2) & (labelled > 0) & ~unread
        return rgb, np.where(enough, shares.argmax(axis=0), NO_CLASS).astype(np.uint8)


def _extent(
    region: LabelledRegion, um_per_px: float
) -> tuple[tuple[float, float], tuple[float, float]]:
    """(top, left) and (height, width), in working pixels."""
    left, top, right, bottom = (c * region.slide.um_per_px / um_per_px for c in region.corners)
    return (top, left), (bottom - top, right - left)
