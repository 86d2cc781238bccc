"""Giving a tile to the encoder: as it is, or in quarters and whole at half that resolution."""

from collections.abc import Iterable, Iterator
from itertools import product, tee
from typing import NamedTuple

import cv2
import numpy as np

from histoloop.encoders.runners import Runner
from histoloop.encoders.tiling import Span, Tiling
from histoloop.geometry import Bytes, Flags, Floats, Window, square_of


class Look(NamedTuple):
    rgb: Bytes  # A tile, with its margin.
    down: Span
    across: Span
    wanted: Flags  # (core, core). The features of other cells may mean nothing.


def features_of(looks: Iterable[Look], tiling: Tiling, runner: Runner) -> Iterator[Floats]:
    """Raw features (core, core, n) of each tile, in order. With two scales, the fine come first."""
    inputs, again = tee(looks)
    outputs = runner.encode(part for look in inputs for part in _parts(look, tiling, runner.side))
    for whole, look in zip(outputs, again, strict=True):
        if tiling.scales == 1:
            yield square_of(whole, look.down.core, look.across.core, tiling.core)
            continue
        fine = np.zeros((tiling.core, tiling.core, whole.shape[2]), np.float32)
        for (rows, columns), (y, x) in _quarters(look, tiling):
            top, left = look.down.core + rows.start - y, look.across.core + columns.start - x
            fine[rows, columns] = square_of(next(outputs), top, left, tiling.core // 2)
        coarse = _doubled(_doubled(whole, 0), 1)
        yield np.dstack([fine, square_of(coarse, look.down.core, look.across.core, tiling.core)])


def _quarters(look: Look, tiling: Tiling) -> Iterator[tuple[Window, tuple[int, int]]]:
    """The wanted quarters of the core, each with the tile's cell at which its picture starts."""
    half = tiling.core // 2

    def start(span: Span, part: slice) -> int:
        last = span.usable - tiling.tile_cells // 2
        return max(0, min(span.core + int(part.start) - tiling.margin // 2, last))

    for rows, columns in product((slice(0, half), slice(half, 2 * half)), repeat=2):
        if look.wanted[rows, columns].any():
            yield (rows, columns), (start(look.down, rows), start(look.across, columns))


def _parts(look: Look, tiling: Tiling, side: int) -> Iterator[Bytes]:
    if tiling.scales == 1:
        yield look.rgb
        return
    yield np.asarray(cv2.resize(look.rgb, (side, side), interpolation=cv2.INTER_AREA), np.uint8)
    for _, (y, x) in _quarters(look, tiling):
        yield look.rgb[y * tiling.cell_pixels :, x * tiling.cell_pixels :][:side, :side]


def _doubled(features: Floats, axis: int) -> Floats:
    """Linear interpolation to cells half the size."""
    size = features.shape[axis]
    own = np.arange(2 * size) // 2
    neighbour = np.clip(own + np.resize([-1, 1], 2 * size), 0, size - 1)
    doubled: Floats = 0.75 * features.take(own, axis) + 0.25 * features.take(neighbour, axis)
    return doubled
