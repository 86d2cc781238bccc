"""Label maps that were painted in colours, with the blended edges that paint programs leave."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from histoloop.errors import LabelFileError
from histoloop.geometry import Bytes, Flags
from histoloop.labels.classes import UNKNOWN

REACH = 2  # A pixel's value depends on its neighbours this far away.

_TRANSPARENT = -1
# A colour with less than this share of the paint may be a stray, or part of a soft edge.
_MINOR_SHARE = 0.001
_LEAST_FLAT_SHARE = 0.5


@dataclass(frozen=True)
class Palette:
    """The colours that fill areas. A colour's value is its place in the list."""

    colors: list[str]
    minor: set[str]

    @classmethod
    def of(cls, path: Path, strips: Iterable[Bytes]) -> Palette | None:
        """None for an image that is all greys, which holds class values."""
        counts, painted, colorful = Counter[int](), 0, False
        for samples in strips:
            codes = _codes(samples)
            seen = codes != _TRANSPARENT
            colorful |= bool((codes[seen] != (codes[seen] & 255) * 0x010101).any())
            found, numbers = np.unique(codes[_flat(codes) & seen], return_counts=True)
            counts.update(dict(zip(found.tolist(), numbers.tolist(), strict=True)))
            painted += int(seen.sum())
        if not colorful:
            return None
        common = dict(counts.most_common(UNKNOWN))
        if sum(common.values()) < _LEAST_FLAT_SHARE * painted:
            raise LabelFileError(
                f"{path.name} is a picture, or a blurred map: it has few areas of one colour.\n"
                "Paint each class in a solid colour, and save only that layer, as PNG."
            )
        # The commonest colour is often the empty canvas, and says nothing of how much was painted.
        least = _MINOR_SHARE * (sum(common.values()) - max(common.values()))
        names = {f"#{code:06x}": common[code] for code in sorted(common)}
        return cls(list(names), {name for name, number in names.items() if number < max(least, 64)})

    def values(self, samples: Bytes) -> Bytes:
        codes = _codes(samples)
        known = np.array([int(color[1:], 16) for color in self.colors])
        places = np.searchsorted(known, codes).clip(max=len(known) - 1)
        # A blend of two classes' colours can be exactly a third's.
        kept = (known[places] == codes) & (_flat(codes) | ~_blended(samples))
        return np.where(kept, places, UNKNOWN).astype(np.uint8)


def _codes(samples: Bytes) -> NDArray[np.int32]:
    red, green, blue = (samples[..., channel].astype(np.int32) for channel in range(3))
    codes: NDArray[np.int32] = red << 16 | green << 8 | blue
    if samples.shape[2] == 4:
        codes[samples[..., 3] == 0] = _TRANSPARENT
    return codes


def _flat(codes: NDArray[np.int32]) -> Flags:
    """The pixels that are part of a 2 × 2 square of one colour."""
    corner = codes[:-1, :-1]
    square = (corner == codes[1:, :-1]) & (corner == codes[:-1, 1:]) & (corner == codes[1:, 1:])
    padded = np.pad(square, 1)
    flat: Flags = padded[1:, 1:] | padded[:-1, 1:] | padded[1:, :-1] | padded[:-1, :-1]
    return flat


def _blended(samples: Bytes) -> Flags:
    """The pixels whose colour lies between those of two opposite neighbours."""
    padded = np.pad(samples[..., :3], ((1, 1), (1, 1), (0, 0)), mode="edge")
    own, blended = padded[1:-1, 1:-1], np.zeros(samples.shape[:2], bool)
    for one, other in (
        (padded[:-2, 1:-1], padded[2:, 1:-1]),
        (padded[1:-1, :-2], padded[1:-1, 2:]),
    ):
        between = ((np.minimum(one, other) <= own) & (own <= np.maximum(one, other))).all(axis=2)
        blended |= between & (own != one).any(axis=2) & (own != other).any(axis=2)
    return blended
