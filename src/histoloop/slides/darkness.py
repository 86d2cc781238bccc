"""Telling fluorescence that was saved as a plain picture, where no header says so.

When in doubt, a picture is taken for brightfield.
"""

import numpy as np

from histoloop.geometry import Bytes
from histoloop.slides.backends import Backend
from histoloop.slides.sampling import sampled

# Grey levels. What a scanner fills unscanned areas with is darker than any camera's noise.
_FILL, _BLACK, _LIT, _PALE, _BRIGHT = 8, 40, 60, 100, 120
# Stains absorb part of each colour, whereas a dye shines in one or two.
_MOST_WHITENESS, _MOST_BRIGHT_WHITENESS = 0.35, 0.2
_LEAST_LIT_SHARE, _LEAST_TONES = 0.002, 48


def glows_on_black(backend: Backend) -> bool:
    samples, palest = [], 0.0
    for square in sampled(backend.read, backend.levels):
        palest = max(palest, (square.min(axis=1) > _PALE).mean())
        if palest > 0.5:
            return False
        samples.append(square[::3])
    if not samples:
        return False
    rgb = np.concatenate(samples)
    brightest, dimmest = rgb.max(axis=1), rgb.min(axis=1)
    if (brightest == dimmest).all():
        return _grey_glows(brightest[brightest > 2])  # Less any black padding.

    def pure(least: int, most_whiteness: float) -> bool:
        lit = brightest > least
        enough = lit.mean() > _LEAST_LIT_SHARE
        return bool(enough and np.median(dimmest[lit] / brightest[lit]) < most_whiteness)

    dark = brightest < _BLACK
    if (dark & (brightest >= _FILL)).mean() > 0.25 and pure(_BRIGHT, _MOST_BRIGHT_WHITENESS):
        return True
    shaded = len(np.unique(brightest)) >= _LEAST_TONES
    return bool(palest <= 0.25 and dark.mean() > 0.5 and shaded and pure(_LIT, _MOST_WHITENESS))


def _grey_glows(grey: Bytes) -> bool:
    """Whether most pixels lie near a dark floor, and each brighter band has fewer.

    Dark tissue has a tail of darker nuclei, and a peak where bare glass shows through.
    """
    if len(np.unique(grey)) < _LEAST_TONES:
        return False
    floor, low, top = np.quantile(grey, [0.01, 0.25, 0.999])
    shares = np.histogram(np.minimum(grey, top), 6, (0, top))[0] / len(grey)
    thinning = (np.diff(shares[1:]) < _LEAST_LIT_SHARE).all()
    return bool(shares[:2].sum() > 0.65 and low - floor < 0.06 * top and thinning)
