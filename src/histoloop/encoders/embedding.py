"""Reading a slide through the encoder, with the reading overlapped with the computing."""

from collections.abc import Callable, Iterator, Sequence
from itertools import tee
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from histoloop.encoders.runners import Runner
from histoloop.encoders.store import FeatureStore
from histoloop.encoders.tiling import Tiling
from histoloop.geometry import Bytes, Flags, Floats, Window
from histoloop.parallel import map_ahead
from histoloop.slides.slide import Slide

# Tiles are read in squares of this many each way, so that their margins are decoded once.
_READ_TILES = 4


class EncodedTile(NamedTuple):
    row: int
    column: int
    features: Floats  # Raw, (core, core, n).
    unread: Flags  # (core, core)


class _Tile(NamedTuple):
    row: int
    column: int
    rgb: Bytes
    unread: Flags


def embed(
    store: FeatureStore,
    wanted: Flags,
    runner: Runner,
    retry_unread: bool,
    advance: Callable[[], object],
) -> None:
    """Add the wanted tiles that the store lacks. If the slide cannot be read, they stay missing."""
    # NumPy's idle threads would spin on the cores that the encoder needs.
    with store.writing() as writer, threadpool_limits(1, "blas"):
        missing = store.missing(wanted, retry_unread)
        for tile in encode_tiles(store.slide, store.space.tiling, missing, runner):
            stored = store.space.projection.compress(tile.features)
            writer.add(tile.row, tile.column, stored, tile.unread)
            advance()


def encode_tiles(
    slide: Slide, tiling: Tiling, tiles: Flags, runner: Runner
) -> Iterator[EncodedTile]:
    def read(window: Window) -> list[_Tile]:
        return _read(slide, tiling, window, tiles[window])

    windows = [w for w in tiling.tiles(slide).blocks(_READ_TILES, _READ_TILES) if tiles[w].any()]
    stream = (tile for group in map_ahead(read, windows, runner.readers) for tile in group)
    inputs, places = tee(stream)
    core = slice(tiling.margin, tiling.tile_cells - tiling.margin)
    for features, tile in zip(runner.encode(t.rgb for t in inputs), places, strict=True):
        yield EncodedTile(tile.row, tile.column, features[core, core], tile.unread[core, core])


def _read(slide: Slide, tiling: Tiling, window: Window, flags: Flags) -> list[_Tile]:
    places: Sequence[list[int]] = (np.argwhere(flags) + [s.start for s in window]).tolist()
    rows, columns = zip(*places, strict=True)
    top, left = min(rows), min(columns)
    tight = slice(top, max(rows) + 1), slice(left, max(columns) + 1)
    rgb, unread = slide.read(tiling.pixels(slide, tight))
    cells, cell = tiling.tile_cells, tiling.cell_pixels
    tiles = []
    for row, column in places:
        y, x = (row - top) * tiling.core * cell, (column - left) * tiling.core * cell
        part = slice(y, y + cells * cell), slice(x, x + cells * cell)
        unread_cells = np.zeros((cells, cells), bool)
        if unread[part].any():
            unread_cells |= unread[part].reshape(cells, cell, cells, cell).any(axis=(1, 3))
        tiles.append(_Tile(row, column, rgb[part], unread_cells))
    return tiles
