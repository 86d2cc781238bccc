"""What a few fixed places of a slide say about all of it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histoloop.geometry import Box
from histoloop.slides.backends import Level

Read = Callable[[int, Box], NDArray[Any]]

_SIDE, _SAMPLES_ACROSS = 256, 4
_CAMERA_BITS = (8, 10, 12, 14, 16)


def sampled(read: Read, levels: Sequence[Level]) -> Iterator[NDArray[Any]]:
    """The (pixels, channels) of squares that are spread over the coarsest level."""
    level = levels[-1]
    width, height = min(_SIDE, level.width), min(_SIDE, level.height)
    tops, lefts = (
        np.unique(np.linspace(0, last, _SAMPLES_ACROSS, dtype=int)).tolist()
        for last in (level.height - height, level.width - width)
    )
    for y, x in product(tops, lefts):
        try:
            square = read(len(levels) - 1, Box(x, y, width, height))
        except Exception as error:  # A damaged tile is reported when the slide is embedded.
            if isinstance(error, OSError) and error.errno:  # It may pass, and the answer change.
                raise
            continue
        yield square.reshape(width * height, -1)


def camera_bits(read: Read, levels: Sequence[Level], stated: int = 0) -> int:
    """How many bits of its samples a slide fills. Writers state 16 when they do not know.

    A brightfield camera is exposed so that glass is near the top of its range.
    """
    if 8 <= stated < 16:
        return stated
    # Unscanned areas are filled with one extreme or the other.
    values = [square[(square > 0) & (square < 2**16 - 1)] for square in sampled(read, levels)]
    if not any(map(len, values)):
        return 16
    brightest = np.quantile(np.concatenate(values), 0.999)  # Less any hot pixels.
    return next(bits for bits in _CAMERA_BITS if brightest < 2**bits)
