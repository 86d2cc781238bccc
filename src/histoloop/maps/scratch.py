"""Arrays that grow with the slide, and so are kept in a scratch file once they are large."""

import math
import mmap
import weakref
from contextlib import suppress
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np

from histoloop.geometry import Bytes, Integers

_MOST_BYTES_IN_MEMORY = 2**22


class Scratch:
    """Indexed as an array is. A part takes up memory only for as long as it is held."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self._file = shape, TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        # Written out first: a full disk is an error here, but would be a crash in a mapped file.
        try:
            self._file.writelines(bytes(shape[-1]) for _ in range(math.prod(shape[:-1])))
            self._file.flush()
        except OSError as error:  # It may be another disk than the outputs', so it is named.
            with suppress(OSError):
                self._file.close()
            raise OSError(error.errno, error.strerror, gettempdir()) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return Scratch, (self.shape,), self[...]

    def __setstate__(self, values: Bytes) -> None:
        self[...] = values

    def __getitem__(self, index: Any) -> Bytes:
        part: Bytes = self._mapped()[index]
        return part

    def __setitem__(self, index: Any, values: Bytes) -> None:
        self._mapped()[index] = values

    def _mapped(self) -> Bytes:
        return np.frombuffer(mmap.mmap(self._file.fileno(), 0), np.uint8).reshape(self.shape)


type Stored = Bytes | Scratch


def stored_zeros(*shape: int) -> Stored:
    return Scratch(shape) if math.prod(shape) > _MOST_BYTES_IN_MEMORY else np.zeros(shape, np.uint8)


def picked(plane: Stored, rows: Integers, columns: Integers) -> Bytes:
    """`plane[rows, columns]` for what `Grid.nearest` gives, many times faster."""
    once, again = np.unique(rows[:, 0], return_inverse=True)
    left, right = int(columns[0]), int(columns[-1]) + 1
    return plane[once, left:right].take(columns - left, axis=1)[again]
