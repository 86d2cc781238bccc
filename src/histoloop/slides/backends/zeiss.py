"""Zeiss CZI, through the maker's libCZI. Its headers are read without it, as it is an extra."""

import math
import struct
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np
from numpy.typing import NDArray

from histoloop.errors import SlideError, some
from histoloop.geometry import Box, Bytes
from histoloop.slides import refusals
from histoloop.slides.backends import Level
from histoloop.slides.colors import eight_bit
from histoloop.slides.companions import head, named_files
from histoloop.slides.sampling import camera_bits

# The file's number among its parts, and where its tile list, XML and attachment list start.
_FILE_HEADER = struct.Struct("<10s70xiqq4xq")
_SEGMENT_HEADER, _XML_HEADER = struct.Struct("<16xq8x"), struct.Struct("<i252x")
_MOST_XML_BYTES = 2**27
_CACHE_BYTES = 2**28
_IMAGE = "Metadata/Information/Image"


class ZeissBackend:
    icc_profile: bytes | None = None

    def __init__(self, path: Path, scene: int) -> None:
        from pylibCZIrw import czi

        self._file = czi.CziReader(
            str(path),
            cache_options=czi.CacheOptions(max_memory_usage=_CACHE_BYTES),
            reader_options=czi.ReaderOptions(enable_mask_awareness=True),
        )
        self._scene, bounds = None, self._file.total_bounding_rectangle_no_pyramid
        if scene:  # Scenes' boxes may overlap, so each is read from its own tiles alone.
            scenes = sorted(self._file.scenes_bounding_rectangle_no_pyramid.items())
            self._scene, bounds = scenes[scene - 1]
        self._corner, self.scanned = (bounds.x, bounds.y), Box(0, 0, bounds.w, bounds.h)
        steps = {1}

        def note_step(number: int, tile: Any) -> bool:
            if tile.physicalSize.w >= 16:  # A sliver's scale is mostly rounding.
                steps.add(max(1, round(tile.logicalRect.w / tile.physicalSize.w)))
            return True

        self._file.enumerate_subblocks(note_step)
        ratio = min(steps - {1}, default=2)
        steps &= {ratio**power for power in range(20)}
        self.levels = [Level(-(-bounds.w // n), -(-bounds.h // n), n) for n in sorted(steps)]
        xml = _xml(path)
        stated = int(xml.findtext(f"{_IMAGE}/ComponentBitCount") or 0)
        self._bits = camera_bits(self._samples, self.levels, stated)
        across, down = (
            float(xml.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") or 0)
            for axis in "XY"
        )
        self.um_per_px = 1e6 * math.sqrt(across * down) or None

    def read(self, level: int, box: Box) -> Bytes:
        return eight_bit(self._samples(level, box), self._bits)

    def _samples(self, level: int, box: Box) -> NDArray[Any]:
        step, (x, y) = int(self.levels[level].downsample), self._corner
        area = (x + box.x * step, y + box.y * step, box.width * step, box.height * step)
        bgr = self._file.read(area, scene=self._scene, zoom=1 / step, background_pixel=(1, 1, 1))
        rgb = bgr[: box.height, : box.width, ::-1]
        # The library may round the size down.
        short = ((0, box.height - rgb.shape[0]), (0, box.width - rgb.shape[1]), (0, 0))
        return np.pad(rgb, short, "edge")


def survey(path: Path) -> int:
    image = _xml(path).find(_IMAGE)
    if image is None:
        return 1
    channels = image.findall("Dimensions/Channels/Channel")
    lights = [c.findtext("ContrastMethod") or c.findtext("IlluminationType") for c in channels]
    grey = (image.findtext("PixelType") or "").startswith("Gray")
    if grey or {"Fluorescence", "Epifluorescence"} & set(lights):
        names = some([channel.get("Name", "unnamed") for channel in channels]) or "unnamed"
        raise refusals.fluorescence(
            path, f"its channels ({names}) are {'grey' if grey else 'dyes'}"
        )
    if (planes := math.prod(int(image.findtext(f"Size{axis}") or 1) for axis in "CZT")) > 1:
        raise refusals.stack(path, planes)
    return int(image.findtext("SizeS") or 1)


def _xml(path: Path) -> Element:
    """The file's description of itself, once it is seen to be whole."""
    start = head(path, _FILE_HEADER.size)
    if not start.startswith(b"ZISRAWFILE"):
        raise ValueError("it is not a CZI file")
    try:
        _, part, *segments = _FILE_HEADER.unpack(start)
        if part or named_files(path):
            raise SlideError(
                f"{path.name} is one part of a scan that was split over several files.\n"
                "Save the scan as one file in ZEN."
            )
        with path.open("rb") as file:
            for offset in filter(None, segments):
                file.seek(offset)
                (size,) = _SEGMENT_HEADER.unpack(file.read(_SEGMENT_HEADER.size))
                if file.tell() + size > path.stat().st_size:
                    raise refusals.cut_short(path)
            file.seek(segments[1] + _SEGMENT_HEADER.size)
            (size,) = _XML_HEADER.unpack(file.read(_XML_HEADER.size))
            return fromstring(file.read(max(0, min(size, _MOST_XML_BYTES))).rstrip(b"\0"))
    except struct.error:
        raise refusals.cut_short(path) from None


open_file = ZeissBackend
