"""Telling fluorescence that was saved as a colour picture, where no header says so."""

from contextlib import suppress

import numpy as np

from histoloop.geometry import Box
from histoloop.slides.backends import Backend

_SIDE, _SAMPLES_ACROSS = 256, 4
# Grey levels.
_BLACK, _LIT, _PALE = 40, 60, 100
# Stains absorb part of each colour, whereas a dye shines in one or two.
_MOST_WHITENESS = 0.35
_LEAST_LIT_SHARE, _LEAST_TONES = 0.002, 48


def glows_on_black(backend: Backend) -> bool:
    """Whether the picture is pure colours of many brightnesses on black, with nothing pale."""
    index, level = len(backend.levels) - 1, backend.levels[-1]
    width, height = min(_SIDE, level.width), min(_SIDE, level.height)
    samples = []
    for y in np.unique(np.linspace(0, level.height - height, _SAMPLES_ACROSS, dtype=int)):
        for x in np.unique(np.linspace(0, level.width - width, _SAMPLES_ACROSS, dtype=int)):
            with suppress(Exception):  # A damaged tile is reported when the slide is embedded.
                rgb = backend.read(index, Box(int(x), int(y), width, height)).reshape(-1, 3)
                if (rgb.min(axis=1) > _PALE).mean() > 0.25:
                    return False
                samples.append(rgb[::3])
    if not samples:
        return False
    rgb = np.concatenate(samples)
    brightest, dimmest = rgb.max(axis=1), rgb.min(axis=1)
    lit = brightest > _LIT
    return bool(
        (brightest < _BLACK).mean() > 0.5
        and lit.mean() > _LEAST_LIT_SHARE
        and len(np.unique(brightest)) >= _LEAST_TONES
        and np.median(dimmest[lit] / brightest[lit]) < _MOST_WHITENESS
    )
