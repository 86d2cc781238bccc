"""Generated, seamless textures that look like H&E tissue."""

import cv2
import numpy as np

from histoloop.geometry import Bytes, Floats

PERIOD_UM = 1024
CLASSES = ("background", "tumor", "stroma", "lymphocytes", "necrosis")

# Optical density of each stain in red, green and blue.
_HAEMATOXYLIN, _EOSIN = np.array([0.65, 0.80, 0.28]), np.array([0.10, 0.85, 0.35])
_GLASS = np.array([243, 242, 245])
# Nuclei in a square mm, their long and short radius in µm, and how dark they are.
_NUCLEI = {
    "tumor": (3800, 6.0, 4.8, 1.0),
    "stroma": (800, 7.0, 1.8, 1.3),
    "lymphocytes": (11000, 3.3, 3.0, 1.7),
    "necrosis": (1500, 1.7, 1.3, 1.5),
}
# Haematoxylin and eosin between the nuclei, and the grain in µm, across and along the fibres.
_MATRIX = {
    "tumor": (0.28, 0.42, 5.0, 5.0),
    "stroma": (0.05, 0.50, 1.6, 16.0),
    "lymphocytes": (0.16, 0.30, 3.0, 3.0),
    "necrosis": (0.10, 0.62, 2.5, 2.5),
}


def textures(um_per_px: float, rng: np.random.Generator) -> Bytes:
    """(classes, side, side, 3) for one slide, with its own strength of each stain."""
    side = round(PERIOD_UM / um_per_px)
    strength = rng.uniform(0.75, 1.25, 2)
    images = [_GLASS + rng.normal(0, 0.7, (side, side, 1))]
    for name in CLASSES[1:]:
        blue, pink, across, along = _MATRIX[name]
        grain = _swirled(noise((side, side), across / um_per_px, along / um_per_px, rng), rng)
        patchy = 1 + 0.15 * noise((side, side), 40 / um_per_px, 40 / um_per_px, rng)
        matrix = np.clip(1 + 0.45 * grain, 0.05, None) * patchy
        haematoxylin = blue * matrix + _nuclei(name, side, um_per_px, rng)
        stains = np.stack([haematoxylin, pink * matrix], axis=2) * strength
        images.append(_GLASS * np.exp(-stains @ np.array([_HAEMATOXYLIN, _EOSIN])))
    stacked: Bytes = np.clip(images, 0, 255).astype(np.uint8)
    return stacked


def noise(shape: tuple[int, int], down: float, across: float, rng: np.random.Generator) -> Floats:
    """Smooth noise of standard deviation 1 that wraps round. Its grain is in pixels."""
    rows, columns = np.fft.fftfreq(shape[0])[:, None] * down, np.fft.rfftfreq(shape[1]) * across
    spectrum = np.fft.rfft2(rng.standard_normal(shape, np.float32))
    smooth = np.fft.irfft2(spectrum * np.exp(-20 * (rows**2 + columns**2)), shape)
    scaled: Floats = ((smooth - smooth.mean()) / smooth.std()).astype(np.float32)
    return scaled


def _swirled(image: Floats, rng: np.random.Generator) -> Floats:
    side = len(image)
    y, x = np.meshgrid(*[np.arange(side, dtype=np.float32)] * 2, indexing="ij")
    y += side / 16 * noise((side, side), side / 12, side / 12, rng)
    swirled = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return swirled.astype(np.float32)


def _nuclei(name: str, side: int, um_per_px: float, rng: np.random.Generator) -> Floats:
    density, long, short, darkness = _NUCLEI[name]
    canvas, fine = np.zeros((side, side), np.uint8), 16  # OpenCV draws in sixteenths of a pixel.
    for _ in range(round(density * (PERIOD_UM / 1000) ** 2)):
        x, y = rng.integers(0, side * fine, 2).tolist()
        size = rng.uniform(0.7, 1.3) * fine / um_per_px
        angle = rng.normal(0, 25) if name == "stroma" else rng.uniform(0, 180)
        axes, shade = (round(long * size), round(short * size)), (rng.uniform(150, 255),)
        cv2.ellipse(canvas, (x, y), axes, angle, 0, 360, shade, -1, cv2.LINE_AA, 4)
    nuclei: Floats = canvas * np.float32(darkness / 255)
    return nuclei
