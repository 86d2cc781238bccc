"""Scanners' formats and tiled TIFF pyramids, through OpenSlide."""

import math
import re
from pathlib import Path

import numpy as np
import openslide
from PIL import Image

from histoloop.errors import some
from histoloop.geometry import Box, Bytes
from histoloop.slides import refusals
from histoloop.slides.backends import pyramid
from histoloop.slides.backends.tiff_headers import check_tiff
from histoloop.slides.companions import MOST_KEY_BYTES, head, mirax_keys, needed_by_keys, open_tiff

_TILES = openslide.OpenSlideCache(2**25)  # Or each open slide would have one of this size.


class ScannerBackend:
    shares_cache = True  # So it holds no pixels of its own, and many can stay open.

    def __init__(self, path: Path, scene: int) -> None:
        if scene:
            raise ValueError("OpenSlide does not tell scenes apart")
        self._slide = openslide.OpenSlide(path)
        self._slide.set_cache(_TILES)
        properties = self._slide.properties
        if properties["openslide.vendor"] == "generic-tiff":
            with open_tiff(path) as file:
                if file.is_ome or file.pages.first.subifds:
                    raise ValueError("OpenSlide would see only its first image, and no pyramid")
                if file.pages.first.dtype == np.uint16:
                    raise ValueError("OpenSlide would take its samples to fill all 16 bits")
        if properties.get("dicom.DimensionOrganizationType") == "TILED_FULL":
            # It is only the quicker at listing sparse frames, and trusts a wrong colour header.
            raise ValueError("OpenSlide may mistake its colours")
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
        if region.getchannel("A").getextrema() == (255, 255):
            packed = np.frombuffer(region.tobytes("raw", "RGB"), np.uint8)
            return packed.reshape(box.height, box.width, 3)
        # Unscanned areas are transparent, and would turn black.
        canvas = Image.new("RGB", region.size, self._background)
        canvas.paste(region, mask=region)
        return np.asarray(canvas)


def survey(path: Path) -> int:
    check_tiff(path)
    if path.suffix.lower() == ".mrxs":
        keys = head(mirax_keys(path), MOST_KEY_BYTES)
        if re.search(rb"SLIDE_TYPE *= *SLIDE_TYPE_FLUORESCENCE", keys):
            raise refusals.fluorescence(path, "its Slidedat.ini says so")
    if missing := {f"{f.parent.name}/{f.name}" for f in needed_by_keys(path) if not f.exists()}:
        raise refusals.incomplete(path, f"it lacks {some(sorted(missing))}")
    return 1


open_file = ScannerBackend
