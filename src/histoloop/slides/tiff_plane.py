"""Reading part of one TIFF image without decoding the rest: slides and masks both need it."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffFrame, TiffPage

from histoloop.geometry import Box

_MOST_SEGMENT_BYTES = 2**31
_CACHE_BYTES = 2**26


class TiffPlane:
    """A TIFF page whose tiles or strips are decoded on demand."""

    def __init__(self, page: TiffPage | TiffFrame, fill: int) -> None:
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
        size = self._rows * self._columns * self._samples * self.dtype.itemsize
        if size > _MOST_SEGMENT_BYTES:
            raise ValueError("it is stored in one piece of over 2 GB; save it as a tiled TIFF")
        # Neighbouring reads share strips, so a few hundred rows of them must stay decoded.
        least = self._planes * (1 if key.is_tiled else 512 // self._rows + 2)
        self._segment = lru_cache(max(least, _CACHE_BYTES // size))(self._decode)

    def read(self, box: Box) -> NDArray[Any]:
        """Samples (height, width, channels) of a box inside the page."""
        out = np.full((box.height, box.width, self.channels), self._fill, self.dtype)
        across, down = -(-self.width // self._columns), -(-self.height // self._rows)
        for plane in range(self._planes):
            channels = slice(plane * self._samples, (plane + 1) * self._samples)
            for top in range(box.y - box.y % self._rows, box.bottom, self._rows):
                for left in range(box.x - box.x % self._columns, box.right, self._columns):
                    index = (plane * down + top // self._rows) * across + left // self._columns
                    if (segment := self._segment(index)) is None:
                        continue
                    y0, y1 = max(top, box.y), min(top + self._rows, box.bottom)
                    x0, x1 = max(left, box.x), min(left + self._columns, box.right)
                    out[y0 - box.y : y1 - box.y, x0 - box.x : x1 - box.x, channels] = segment[
                        y0 - top : y1 - top, x0 - left : x1 - left
                    ]
        return out

    def _decode(self, index: int) -> NDArray[Any] | None:
        size = self._page.databytecounts[index]
        if not size:
            return None
        file = self._key.parent.filehandle
        file.seek(self._page.dataoffsets[index])
        data = file.read(size)
        segment, _, _ = self._key.decode(
            data, index, jpegtables=self._page.jpegtables, jpegheader=self._key.jpegheader
        )
        return None if segment is None else segment[0]
