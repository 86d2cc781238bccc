"""One slide's features on disk: a byte for each component of each cell, memory-mapped.

Tiles are appended to `tiles.bin`, and `index.npz` says which tile is where. The index is replaced
only once its tiles are safely on disk, so a kill loses at most the last few seconds of work. The
mapped file is never renamed or shortened, which Windows would refuse.
"""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from time import monotonic
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from histoloop.encoders.space import FeatureSpace
from histoloop.files import key_of, locked, replacing
from histoloop.geometry import Flags, Floats, Integers, Window
from histoloop.slides.slide import Slide

_STORE_VERSION = 1
_COMMIT_SECONDS = 3
# What has been read through a map counts as the process's memory until the map is closed.
_OPEN_MAPS = 4


class FeatureStore:
    def __init__(self, cache: Path, slide: Slide, space: FeatureSpace, precision: str) -> None:
        key = key_of(slide.scan.fingerprint, slide.um_per_px, space.id, precision, _STORE_VERSION)
        self.folder = cache / "features" / key
        self._index = self.folder / "index.npz"
        self.slide, self.space = slide, space
        self.grid = space.tiling.cells(slide)
        self._core, self._components = space.tiling.core, len(space.projection.unit)
        self._tile_bytes = self._core**2 * self._components
        self._load_index()

    def is_current(self) -> bool:
        """False once another process has added to the store, or the cache has been deleted."""
        return self.version == self._version_on_disk()

    def missing(self, wanted: Flags, retry_unread: bool = False) -> Flags:
        """Which of the wanted tiles are still to be encoded."""
        absent = self._slots < 0
        if retry_unread and self.unread.any():
            absent = absent | self.space.tiling.tiles_with(self.unread)
        return wanted & absent

    def present(self, window: Window) -> Flags:
        """Which of these cells have features."""
        rows, columns = _indices(window)
        stored = self._slots[rows // self._core, columns // self._core] >= 0
        present: Flags = stored & ~self.unread[window]
        return present

    def at(self, rows: Integers, columns: Integers) -> Floats:
        """Features (..., components) of these cells; meaningless where they are not present."""
        core = self._core
        slots = self._slots[rows // core, columns // core]
        cells = np.maximum(slots, 0) * core**2 + (rows % core * core + columns % core)
        features: Floats = self._cells.take(cells, axis=0) * self.space.projection.unit
        return features

    def read(self, window: Window) -> Floats:
        return self.at(*_indices(window))

    @contextmanager
    def writing(self) -> Iterator[TileWriter]:
        """Become the store's one writer. What was added is kept even if the block fails."""
        with locked(self.folder / "lock", f"embedding {self.slide.name}"):
            self._load_index()
            (self.folder / "tiles.bin").touch()
            with (self.folder / "tiles.bin").open("rb+") as file:
                file.seek(self._stored * self._tile_bytes)
                writer = TileWriter(file, self._index, self._slots, self.unread)
                try:
                    yield writer
                finally:
                    try:
                        writer.commit()
                    finally:
                        self._load_index()

    @property
    def _cells(self) -> NDArray[np.int8]:
        if not self._stored:
            return np.zeros((self._core**2, self._components), np.int8)
        shape = (self._stored * self._core**2, self._components)
        return _mapped(self.folder, self.version, shape)

    def _version_on_disk(self) -> int | None:
        try:
            return self._index.stat().st_mtime_ns
        except FileNotFoundError:
            return None

    def _load_index(self) -> None:
        self.version, self._stored = self._version_on_disk(), 0
        self._slots: Integers = np.full(self.space.tiling.tiles(self.slide).shape, -1, np.int64)
        self.unread: Flags = np.zeros(self.grid.shape, bool)
        try:
            with np.load(self._index) as index:
                slots, unread = index["slots"], index["unread"]
            size = (self.folder / "tiles.bin").stat().st_size
        except FileNotFoundError:
            return
        if size >= (slots.max() + 1) * self._tile_bytes:  # Not so in a half-copied cache.
            self._slots, self._stored = slots, int(slots.max()) + 1
            self.unread.flat[unread] = True


class TileWriter:
    def __init__(self, file: BinaryIO, index: Path, slots: Integers, unread: Flags) -> None:
        self._file, self._index = file, index
        self._slots, self._unread = slots.copy(), unread.copy()
        self._next_slot = int(slots.max()) + 1
        self._committed = monotonic()

    def add(self, row: int, column: int, features: NDArray[np.int8], unread: Flags) -> None:
        core = len(unread)
        cells = self._unread[row * core : (row + 1) * core, column * core : (column + 1) * core]
        unread = unread[: cells.shape[0], : cells.shape[1]]
        if self._slots[row, column] >= 0 and (cells == unread).all():
            return  # A retry that read no more than before.
        self._file.write(features.tobytes())
        self._slots[row, column], cells[:] = self._next_slot, unread
        self._next_slot += 1
        if monotonic() - self._committed > _COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())
        with replacing(self._index) as partial, partial.open("wb") as file:
            np.savez(file, slots=self._slots, unread=np.flatnonzero(self._unread))
        self._committed = monotonic()


@lru_cache(_OPEN_MAPS)
def _mapped(folder: Path, version: int | None, shape: tuple[int, int]) -> NDArray[np.int8]:
    with (folder / "tiles.bin").open("rb", buffering=0) as file:
        mapped = mmap.mmap(file.fileno(), shape[0] * shape[1], access=mmap.ACCESS_READ)
    return np.frombuffer(mapped, np.int8).reshape(shape)


def release_maps() -> None:
    """Let go of the stores' files, so that Windows lets a cache be deleted."""
    _mapped.cache_clear()


def _indices(window: Window) -> tuple[Integers, Integers]:
    rows, columns = window
    return np.arange(rows.start, rows.stop)[:, None], np.arange(columns.start, columns.stop)
