"""Reading a slide through the encoder, with the reading overlapped with the computing."""

from collections.abc import Callable, Iterator, Sequence
from itertools import tee
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from histoloop.encoders.looking import Look, features_of
from histoloop.encoders.runners import Runner
from histoloop.encoders.store import FeatureStore
from histoloop.encoders.tiling import Tiling
from histoloop.geometry import Flags, Floats, Window, square_of
from histoloop.parallel import map_ahead
from histoloop.slides.slide import Slide

# Tiles are read in squares of this many each way, so that their margins are decoded once.
_READ_TILES = 4


class Tile(NamedTuple):
    row: int
    column: int
    look: Look
    unread: Flags  # (core, core)


def embed(
    store: FeatureStore,
    wanted: Flags,
    runner: Runner,
    retry_unread: bool,
    advance: Callable[[], object],
) -> None:
    """Add the wanted tiles that the store lacks. If the slide cannot be read, they stay missing."""

    def compressed(found: tuple[Tile, Floats]) -> tuple[Tile, NDArray[np.int8]]:
        return found[0], store.space.projection.compress(found[1])

    with store.writing() as writer:
        raw = encoded(store.slide, store.space.tiling, store.missing(wanted, retry_unread), runner)
        # One core cannot project as fast as a GPU encodes.
        for tile, stored in map_ahead(compressed, raw, runner.readers):
            writer.add(tile.row, tile.column, stored, tile.unread)
            advance()


def encoded(
    slide: Slide, tiling: Tiling, tiles: Flags, runner: Runner
) -> Iterator[tuple[Tile, Floats]]:
    """Each of these tiles with its raw features."""
    inputs, again = tee(read_tiles(slide, tiling, tiles, runner.readers))
    outputs = features_of((tile.look for tile in inputs), tiling, runner)
    # NumPy's idle threads would spin on the cores that the encoder needs.
    with threadpool_limits(1, "blas"):
        yield from zip(again, outputs, strict=True)


def read_tiles(slide: Slide, tiling: Tiling, tiles: Flags, readers: int) -> Iterator[Tile]:
    def read(window: Window) -> list[Tile]:
        return _read(slide, tiling, window, tiles[window])

    windows = [w for w in tiling.tiles(slide).blocks(_READ_TILES, _READ_TILES) if tiles[w].any()]
    return (tile for group in map_ahead(read, windows, readers) for tile in group)


def _read(slide: Slide, tiling: Tiling, window: Window, flags: Flags) -> list[Tile]:
    places: Sequence[list[int]] = (np.argwhere(flags) + [s.start for s in window]).tolist()
    grid, cells, cell = tiling.cells(slide), tiling.tile_cells, tiling.cell_pixels
    spans = [(tiling.span(r, grid.rows), tiling.span(c, grid.columns)) for r, c in places]
    starts = np.array([(down.start, across.start) for down, across in spans])
    (top, left), (bottom, right) = (
        starts.min(axis=0).tolist(),
        (starts.max(axis=0) + cells).tolist(),
    )
    rgb, unread = slide.read(tiling.pixels(slide, (slice(top, bottom), slice(left, right))))
    on_slide, tiles = np.broadcast_to(True, grid.shape), []
    for (row, column), (down, across) in zip(places, spans, strict=True):
        y, x = (down.start - top) * cell, (across.start - left) * cell
        part = slice(y, y + cells * cell), slice(x, x + cells * cell)
        lost = np.zeros((cells, cells), bool)
        if unread[part].any():
            lost |= unread[part].reshape(cells, cell, cells, cell).any(axis=(1, 3))
        look = Look(rgb[part], down, across, tiling.core_of(on_slide, row, column))
        tiles.append(Tile(row, column, look, square_of(lost, down.core, across.core, tiling.core)))
    return tiles
