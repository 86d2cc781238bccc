"""Plain PNG and JPEG images, decoded whole by Pillow."""

from pathlib import Path

import numpy as np
from PIL import Image

from histoloop.geometry import Box, Bytes
from histoloop.slides.backends import Level
from histoloop.slides.colors import eight_bit
from histoloop.slides.sampling import camera_bits

MOST_PIXELS = 500_000_000

# Pillow's own limit is below the size of real images; `open_image` applies ours.
Image.MAX_IMAGE_PIXELS = None


def open_image(path: Path) -> Image.Image:
    """Open a PNG or JPEG without decoding it."""
    image = Image.open(path, formats=("PNG", "JPEG"))
    if image.width * image.height > MOST_PIXELS:
        image.close()
        raise ValueError(
            f"it has more than {MOST_PIXELS // 10**6} megapixels; save it as a tiled TIFF"
        )
    return image


class ImageBackend:
    def __init__(self, path: Path, scene: int) -> None:
        with open_image(path) as image:
            self.levels = [Level(image.width, image.height, 1)]
            self.scanned = Box(0, 0, image.width, image.height)
            # Dots per inch describe a print, not the tissue.
            self.um_per_px: float | None = None
            self.icc_profile = image.info.get("icc_profile")
            if image.mode.startswith("I"):
                self._pixels = np.asarray(image)
                bits = camera_bits(self.read, self.levels)
                image = Image.fromarray(eight_bit(self._pixels, bits))
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            self._pixels = np.asarray(image.convert("RGB"))

    def read(self, level: int, box: Box) -> Bytes:
        return self._pixels[box.y : box.bottom, box.x : box.right]


def survey(path: Path) -> int:
    return 1


open_file = ImageBackend
