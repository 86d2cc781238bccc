"""Olympus (Evident) VSI. Each scene's tiles are in an ETS file, in a folder beside the slide.

Libraries that pair those files with scenes by their sizes mix up similar sections, and so this
goes by their numbers.
"""

import math
import struct
from functools import lru_cache
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from histoloop.geometry import Box, Bytes
from histoloop.slides import refusals
from histoloop.slides.backends import Backend, Level
from histoloop.slides.backends.olympus_tags import VsiImage, vsi_images
from histoloop.slides.backends.ome import NOT_TISSUE
from histoloop.slides.backends.pasting import paste, tiles_under
from histoloop.slides.backends.tiff import TiffBackend
from histoloop.slides.backends.tiff_headers import check_tiff
from histoloop.slides.colors import eight_bit
from histoloop.slides.companions import olympus_folder, open_tiff
from histoloop.slides.sampling import camera_bits

_FILE_HEADER = struct.Struct("<4s8xIQ8xQI")
_TILE_HEADER = struct.Struct("<4s4xII4xI4xII112xiI")
_SAMPLE_TYPES = {2: "u1", 4: "<u2"}
_RAW, _BLUE_FIRST = 0, 1
_DECODERS = {2: "jpeg", 3: "jpeg2k", 5: "jpeg", 8: "png", 9: "bmp"}
_CACHED_TILES = 64


class Ets:
    """A file of tiles. Each has a place: column, row, any further axes, and then its level."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            mark, axes, details, index, count = _FILE_HEADER.unpack(file.read(_FILE_HEADER.size))
            file.seek(details)
            fields = _TILE_HEADER.unpack(file.read(_TILE_HEADER.size))
            if (mark, fields[0]) != (b"SIS\0", b"ETS\0") or not 2 <= axes <= 16:
                raise ValueError(f"{path.name} is not a file of tiles")
            entry = np.dtype(f"<u4, ({axes},)<i4, <u8, <u4, <u4")
            if not count or index + count * entry.itemsize > path.stat().st_size:
                raise EOFError
            file.seek(index)
            entries = np.fromfile(file, entry, count)
        places, offsets, sizes = entries["f1"], entries["f2"], entries["f3"]
        _, kind, self.channels, self._codec, self.width, self.height, self._order, pyramid = fields
        if kind not in _SAMPLE_TYPES or self._codec not in (_RAW, *_DECODERS):
            raise ValueError("its pixel type or compression is not supported")
        self.dtype = _SAMPLE_TYPES[kind]
        levels = places[:, -1] if pyramid else np.zeros(count, int)
        further = places[:, 2 : axes - bool(pyramid)]
        self.planes = math.prod(len(np.unique(axis)) for axis in further.T)
        self.levels = sorted(set(levels.tolist()))
        first = (further == further.min(axis=0)).all(axis=1)
        keys = zip(*np.c_[levels, places[:, :2]][first].T.tolist(), strict=True)
        self._stored = dict(zip(keys, np.c_[offsets, sizes][first].tolist(), strict=True))

    def tile(self, level: int, column: int, row: int) -> NDArray[Any] | None:
        """Of the first plane; None where nothing was scanned."""
        if not (stored := self._stored.get((level, column, row))):
            return None
        with self._path.open("rb") as file:
            file.seek(stored[0])
            data = file.read(stored[1])
        if self._codec != _RAW:
            decoded: NDArray[Any] = getattr(imagecodecs, f"{_DECODERS[self._codec]}_decode")(data)
            return decoded
        flat = np.frombuffer(data, self.dtype, self.height * self.width * self.channels)
        samples = flat.reshape(self.height, self.width, self.channels)
        return samples[..., ::-1] if self._order == _BLUE_FIRST else samples


class OlympusBackend:
    icc_profile: bytes | None = None

    def __init__(self, image: VsiImage, tiles: Ets) -> None:
        self._tiles, self._origin = tiles, image.tile_origin
        self._tile = lru_cache(_CACHED_TILES)(tiles.tile)
        width, height = image.size
        self.levels = [Level(-(-width >> n), -(-height >> n), 2**n) for n in tiles.levels[:16]]
        self.scanned = Box(0, 0, width, height)
        self.um_per_px = _pixel_size(image)
        self._bits = 8 if tiles.dtype == "u1" else camera_bits(self._samples, self.levels)

    def read(self, level: int, box: Box) -> Bytes:
        return eight_bit(self._samples(level, box), self._bits)

    def _samples(self, level: int, box: Box) -> NDArray[Any]:
        dtype = np.dtype(self._tiles.dtype)
        rgb = np.full((box.height, box.width, 3), np.iinfo(dtype).max, dtype)
        number, width, height = self._tiles.levels[level], self._tiles.width, self._tiles.height
        x, y = (round(start / 2**number) for start in self._origin)
        box = Box(box.x - x, box.y - y, box.width, box.height)
        for column, row in tiles_under(box, width, height):
            if (tile := self._tile(number, column, row)) is not None:
                paste(tile[..., :3], column * width, row * height, rgb, box)
        return rgb


def survey(path: Path) -> int:
    check_tiff(path)
    scenes = _scenes(path)
    if not any(image.pages or _tile_files(path, image) for image in scenes):
        raise refusals.incomplete(path, f"it lacks its pixels, in {olympus_folder(path).name}/")
    return len(scenes)


def open_file(path: Path, scene: int) -> Backend:
    image = _scenes(path)[max(0, scene - 1)]
    if not image.size:
        file = open_tiff(path)
        pages = [file.pages[number].aspage() for number in image.pages]
        _check_planes(path, image, pages[0].samplesperpixel, len(pages))
        return TiffBackend(file, [pages], _pixel_size(image))
    folder = f"{olympus_folder(path).name}/stack{image.number}"
    if not (files := _tile_files(path, image)):
        raise refusals.incomplete(path, f"it lacks a scene's pixels, in {folder}/")
    try:
        tiles = Ets(files[0])
    except EOFError, struct.error:
        raise refusals.cut_short(path, Path(folder, files[0].name)) from None
    if tiles.levels[0] != 0 or tiles.levels[-1] > 64:
        raise ValueError(f"the levels in {folder} are damaged")
    _check_planes(path, image, tiles.channels, tiles.planes)
    return OlympusBackend(image, tiles)


def _scenes(path: Path) -> list[VsiImage]:
    stored = [image for image in vsi_images(path) if image.size or image.pages]
    if scenes := [i for i in stored if i.is_scan and not NOT_TISSUE.search(i.name)]:
        return scenes
    raise refusals.no_tissue_image(path)


def _tile_files(path: Path, image: VsiImage) -> list[Path]:
    return sorted((olympus_folder(path) / f"stack{image.number}").glob("frame*.ets"))


def _check_planes(path: Path, image: VsiImage, channels: int, planes: int) -> None:
    if channels < 3:
        raise refusals.fluorescence(path, f"{image.name!r} has grey channels, and no colour")
    if planes > 1:
        raise refusals.stack(path, planes)


def _pixel_size(image: VsiImage) -> float | None:
    return math.sqrt(math.prod(image.um_per_px)) if len(image.um_per_px) == 2 else None
