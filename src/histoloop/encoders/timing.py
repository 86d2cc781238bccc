"""Timing the encoder and a slide's decoder, to say how long embedding will take."""

from time import perf_counter

import numpy as np

from histoloop.encoders.embedding import read_tiles
from histoloop.encoders.runners import Runner
from histoloop.encoders.tiling import Tiling
from histoloop.geometry import Flags
from histoloop.parallel import core_count
from histoloop.slides.slide import Slide

_TIMED_SECONDS = 1.5
_GPU_BATCH = 32


def encoding_seconds(runner: Runner) -> float:
    """For one pass of the encoder, when it is kept busy."""
    tile = np.random.default_rng(0).integers(0, 256, (runner.side, runner.side, 3), np.uint8)
    tiles = [tile] * (core_count() if runner.precision == "int8" else _GPU_BATCH)
    list(runner.encode(tiles))  # The first pass sets everything up.
    start, passes = perf_counter(), 0
    while not passes or perf_counter() - start < _TIMED_SECONDS:
        passes += len(list(runner.encode(tiles)))
    return (perf_counter() - start) / passes


def try_reading(slide: Slide, tiling: Tiling, tiles: Flags) -> tuple[float, bool]:
    """The seconds that a tile takes to read, and whether a few could be decoded."""
    places = np.argwhere(tiles)
    if not len(places):
        return 0, True
    row, column = places[len(places) // 2]
    few = np.zeros_like(tiles)
    few[row : row + 2, column : column + 2] = True
    start = perf_counter()
    read = list(read_tiles(slide, tiling, few, 1))
    return (perf_counter() - start) / len(read), not any(tile.unread.any() for tile in read)


def tile_seconds(encoding: float, reading: float, runner: Runner) -> float:
    """A GPU works while the next tiles are read. On a CPU the two share its cores."""
    if runner.precision == "int8":
        return max(encoding + reading / core_count(), reading / runner.readers)
    return max(encoding, reading / runner.readers)
