"""Reading part of one TIFF image without decoding the rest: slides and masks both need it."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, TiffFrame, TiffPage

from histoloop.geometry import Box

_MOST_SEGMENT_BYTES = 2**31
_CACHE_BYTES, _MOST_CACHE_BYTES = 2**26, 2**29
# Reads come in rows of squares of up to this height, and each square needs the same strips.
_SHARED_ROWS = 2600


class TiffPlane:
    """A TIFF page whose tiles or strips are decoded on demand."""

    def __init__(self, page: TiffPage | TiffFrame, fill: int | tuple[int, ...]) -> None:
        key = page.keyframe
        assert key is not None
        if key.dtype is None:
            raise ValueError("its pixel type is not supported")
        self._page, self._key, self._fill, self.dtype = page, key, fill, key.dtype
        self.width, self.height = key.imagewidth, key.imagelength
        self._planes, self._samples = key.shaped[0], key.shaped[-1]
        self.channels = self._planes * self._samples
        self._rows = key.tilelength or min(key.rowsperstrip, self.height)
        self._columns = key.tilewidth or self.width
        # Uncompressed strips are read in place, however large they are.
        self._in_place = (
            not key.is_tiled
            and key.compression == COMPRESSION.NONE
            and key.bitspersample == 8 * self.dtype.itemsize
            and (key.predictor, key.fillorder, key.is_subsampled) == (1, 1, False)
        )
        size = self._rows * self._columns * self._samples * self.dtype.itemsize
        if size > _MOST_SEGMENT_BYTES and not self._in_place:
            raise ValueError("it is compressed in one piece of over 2 GB; save it as a tiled TIFF")
        kept = max(self._planes, _CACHE_BYTES // size)
        if not key.is_tiled:
            least, wanted = (self._planes * (n // self._rows + 2) for n in (512, _SHARED_ROWS))
            kept = max(kept, least, min(wanted, _MOST_CACHE_BYTES // size))
        self._segment = lru_cache(kept)(self._decode)

    def read(self, box: Box) -> NDArray[Any]:
        """Samples (height, width, channels) of a box inside the page."""
        out = np.full((box.height, box.width, self.channels), self._fill, self.dtype)
        across, down = -(-self.width // self._columns), -(-self.height // self._rows)
        for plane in range(self._planes):
            channels = slice(plane * self._samples, (plane + 1) * self._samples)
            for top in range(box.y - box.y % self._rows, box.bottom, self._rows):
                for left in range(box.x - box.x % self._columns, box.right, self._columns):
                    index = (plane * down + top // self._rows) * across + left // self._columns
                    if not self._page.databytecounts[index]:
                        continue
                    y0, y1 = max(top, box.y), min(top + self._rows, box.bottom)
                    x0, x1 = max(left, box.x), min(left + self._columns, box.right)
                    part = Box(x0 - left, y0 - top, x1 - x0, y1 - y0)
                    target = slice(y0 - box.y, y1 - box.y), slice(x0 - box.x, x1 - box.x), channels
                    out[target] = self._part_of(index, part)
        return out

    def stored(self, index: int, start: int = 0, size: int | None = None) -> bytes:
        """Bytes of a tile or strip as they lie in the file."""
        file = self._page.parent.filehandle
        if file.closed:  # As are the further files of an OME-TIFF.
            file.open()
        file.seek(self._page.dataoffsets[index] + start)
        return file.read(self._page.databytecounts[index] if size is None else size)

    def _part_of(self, index: int, part: Box) -> NDArray[Any]:
        if not self._in_place:
            return self._segment(index)[part.y : part.bottom, part.x : part.right]
        pixel = self._samples * self.dtype.itemsize
        starts = ((y * self.width + part.x) * pixel for y in range(part.y, part.bottom))
        data = b"".join(self.stored(index, start, part.width * pixel) for start in starts)
        samples = np.frombuffer(data, self.dtype.newbyteorder(self._page.parent.byteorder))
        return samples.reshape(part.height, part.width, self._samples)

    def _decode(self, index: int) -> NDArray[Any]:
        tables, header = self._page.jpegtables, self._key.jpegheader
        segment, _, _ = self._key.decode(
            self.stored(index), index, jpegtables=tables, jpegheader=header
        )
        assert segment is not None
        decoded: NDArray[Any] = segment[0]
        return decoded
