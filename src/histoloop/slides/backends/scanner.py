"""Scanners' formats and tiled TIFF pyramids, through OpenSlide."""

import math
from pathlib import Path

import numpy as np
import openslide
from PIL import Image

from histoloop.geometry import Box, Bytes
from histoloop.slides.backends import pyramid


class ScannerBackend:
    def __init__(self, path: Path) -> None:
        self._slide = openslide.OpenSlide(path)
        properties = self._slide.properties
        self._downsamples = list(self._slide.level_downsamples)
        self.levels = pyramid(list(self._slide.level_dimensions), self._downsamples)
        across, down = (float(properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
        self.um_per_px = math.sqrt(across * down) or None
        width, height = self._slide.dimensions
        whole = {"x": 0, "y": 0, "width": width, "height": height}
        self.scanned = Box(
            **{key: int(properties.get(f"openslide.bounds-{key}", whole[key])) for key in whole}
        )
        profile = self._slide.color_profile
        self.icc_profile = profile.tobytes() if profile else None
        self._background = "#" + properties.get("openslide.background-color", "ffffff")

    def read(self, level: int, box: Box) -> Bytes:
        # OpenSlide takes a level-0 corner and divides it by its own downsample.
        corner = round(box.x * self._downsamples[level]), round(box.y * self._downsamples[level])
        region = self._slide.read_region(corner, level, (box.width, box.height))
        # Unscanned areas are transparent, and would turn black.
        canvas = Image.new("RGB", region.size, self._background)
        canvas.paste(region, mask=region)
        return np.asarray(canvas)


open_file = ScannerBackend
