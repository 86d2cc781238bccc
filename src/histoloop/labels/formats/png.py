"""Greyscale PNG of class values. Image libraries want the whole image; this streams it."""

import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np

from histoloop.labels.formats.contents import Segmentation, notes


def write(path: Path, segmentation: Segmentation) -> None:
    grid = segmentation.grid
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        _chunk(file, b"IHDR", struct.pack(">IIBBBBB", grid.columns, grid.rows, 8, 0, 0, 0, 0))
        for keyword, text in notes(segmentation).items():
            _chunk(file, b"iTXt", keyword.encode("latin-1") + bytes(5) + text.encode())
        for strip in grid.strips():
            # Each row starts with its filter type: 0, none.
            rows = np.pad(segmentation.values(grid[strip]), ((0, 0), (1, 0)))
            _chunk(file, b"IDAT", compressor.compress(rows.tobytes()))
        _chunk(file, b"IDAT", compressor.flush())
        _chunk(file, b"IEND", b"")


def _chunk(file: BinaryIO, kind: bytes, data: bytes) -> None:
    checksum = zlib.crc32(kind + data)
    file.write(struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum))
