"""OME-TIFF, and the TIFF files that OpenSlide refuses, through tifffile."""

import math
import weakref
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT

from histoloop.geometry import Box, Bytes
from histoloop.slides.backends import pyramid
from histoloop.slides.companions import open_tiff
from histoloop.slides.tiff_plane import TiffPlane

_MICRONS: dict[object, float] = {
    "nm": 1e-3, "µm": 1, "um": 1, "mm": 1e3, "cm": 1e4, "m": 1e6,
    RESUNIT.CENTIMETER: 1e4, RESUNIT.INCH: 25400, RESUNIT.MILLIMETER: 1e3, RESUNIT.MICROMETER: 1,
}  # fmt: skip
_LAYOUTS = {"YX", "YXS", "SYX", "CYX"}


class TiffBackend:
    def __init__(self, path: Path) -> None:
        file = open_tiff(path)
        weakref.finalize(self, file.close)
        # The largest image is the tissue; the others are its label and overviews.
        index, series = max(enumerate(file.series), key=lambda pair: pair[1].size)
        self._key = key = series.keyframe
        self._planes = [
            [TiffPlane(page, fill=255) for page in level.pages if page] for level in series.levels
        ]
        channels = sum(plane.channels for plane in self._planes[0])
        if series.axes not in _LAYOUTS or (series.axes == "CYX" and channels != 3):
            raise ValueError(f"it is a stack ({series.axes} {series.shape}), not an RGB image")
        if series.dtype not in (np.uint8, np.uint16):
            raise ValueError(f"its pixels are {series.dtype}, not 8-bit or 16-bit")
        plain = (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE)
        decoded_to_rgb = key.photometric == PHOTOMETRIC.YCBCR and key.compression in (
            COMPRESSION.JPEG,
            COMPRESSION.OJPEG,
        )
        if key.photometric not in plain and not decoded_to_rgb:
            raise ValueError(f"its colours are {PHOTOMETRIC(key.photometric).name}, not RGB")
        self.levels = pyramid([(planes[0].width, planes[0].height) for planes in self._planes])
        self.scanned = Box(0, 0, key.imagewidth, key.imagelength)
        self.icc_profile = key.iccprofile
        self.um_per_px = _ome_pixel_size(file, index) if file.is_ome else _tag_pixel_size(file, key)

    def read(self, level: int, box: Box) -> Bytes:
        pixels = np.dstack([plane.read(box) for plane in self._planes[level]])
        if self._key.photometric == PHOTOMETRIC.PALETTE and self._key.colormap is not None:
            pixels = self._key.colormap.T[pixels[..., 0]]
        if pixels.dtype == np.uint16:
            pixels = pixels >> 8
        colours = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, axis=2)
        if self._key.extrasamples and self._key.extrasamples[0]:  # Alpha: composite on white.
            colours = np.rint(255 - (255 - colours) * (pixels[..., -1:] / 255))
        return colours.astype(np.uint8)


def _ome_pixel_size(file: tifffile.TiffFile, index: int) -> float | None:
    images = tifffile.xml2dict(file.ome_metadata or "")["OME"]["Image"]
    pixels = (images[index] if isinstance(images, list) else images)["Pixels"]
    across, down = (
        pixels.get(f"PhysicalSize{axis}", 0)
        * _MICRONS.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
        for axis in "XY"
    )
    return math.sqrt(across * down) or None


def _tag_pixel_size(file: tifffile.TiffFile, page: tifffile.TiffPage) -> float | None:
    unit = _MICRONS.get(page.resolutionunit, 0)
    if (file.imagej_metadata or {}).get("unit") in ("micron", "um", "\\u00B5m"):
        unit = 1
    per_unit = math.sqrt(math.prod(page.resolution))
    return unit / per_unit if unit and per_unit else None


open_file = TiffBackend
