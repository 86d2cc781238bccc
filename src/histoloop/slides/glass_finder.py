"""Finding what is surely bare glass. When in doubt it is tissue: that costs only time."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from histoloop.geometry import Bytes, Doubles
from histoloop.slides.glass import Glass, glass_grids
from histoloop.slides.overview import keep_overview, read_coarse
from histoloop.slides.slide import Pixels, Slide

# Grey levels. Glass is bright, colourless and flat, and close to the slide's brightest such tone.
_DIMMEST = 205
_MOST_COLOR = 24
_MOST_RIPPLE = 7
_TONE_TOLERANCE = 7
_FILL_TONE, _DIMMEST_BESIDE_FILL = 252, 228
# A speck of dust is not tissue, but the thin walls of fat cells are.
_NEIGHBOURHOOD_UM, _LEAST_MARKED_SHARE = 160, 0.04
_MARGIN_UM = 64
# A smaller blank patch may be a lumen, a vessel or fat.
_LEAST_MM2_ENCLOSED, _LEAST_MM2_AT_EDGE = 4.0, 0.1


def find_glass(slide: Slide, cache: Path) -> Glass:
    cells, shares = glass_grids(slide)[1], _marked_shares(slide, cache)
    cell_um = cells.step_x * slide.um_per_px
    near = _odd(_NEIGHBOURHOOD_UM / cell_um)
    tissue = (cv2.blur(shares, (near, near)) > 255 * _LEAST_MARKED_SHARE).astype(np.uint8)
    reach = _odd(2 * _MARGIN_UM / cell_um)
    blank = 1 - cv2.dilate(tissue, np.ones((reach, reach), np.uint8))

    _, patches, statistics, _ = cv2.connectedComponentsWithStats(blank, connectivity=4)
    least_mm2 = np.full(len(statistics), _LEAST_MM2_ENCLOSED)
    least_mm2[np.r_[patches[0], patches[-1], patches[:, 0], patches[:, -1]]] = _LEAST_MM2_AT_EDGE
    large = statistics[:, cv2.CC_STAT_AREA] * (cell_um / 1000) ** 2 >= least_mm2
    bare = large[np.asarray(patches, np.int32)] & (blank > 0)
    beside = cv2.dilate(bare.astype(np.uint8), np.ones((near + reach + 1,) * 2, np.uint8))
    return Glass(cells, bare, lambda: (beside > 0) & (shares == 0) & ~bare)


def _marked_shares(slide: Slide, cache: Path) -> Bytes:
    """How much of each cell, out of 255, is unlike the slide's glass."""
    keep_overview(slide, cache)
    (pixels, cells), counts = glass_grids(slide), np.zeros(256)
    # The tones wait on disk while strips are worked on, so that the two never add up in memory.
    with tempfile.TemporaryFile() as file:
        for window in pixels.strips():
            tones = _flat_tones(read_coarse(slide, pixels[window], cache))
            counts += cv2.calcHist([tones], [0], None, [256], [0, 256]).ravel()
            file.write(tones.data)
        file.seek(0)
        tones = np.fromfile(file, np.uint8).reshape(pixels.shape)
    least = np.array([_glass_tone(counts) - _TONE_TOLERANCE])
    marked = cv2.compare(tones, least, cv2.CMP_LT, dst=tones)
    shares = cv2.resize(marked, (cells.columns, cells.rows), interpolation=cv2.INTER_AREA)
    return np.asarray(shares, np.uint8)


def _flat_tones(pixels: Pixels) -> Bytes:
    """For each pixel its darkest channel, or 0 where it cannot be glass."""
    rgb, unread = pixels
    red, green, blue = cv2.split(rgb)
    darkest, brightest = cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)
    # How far a pixel lies below its neighbours. A closing ignores the step between two tones.
    ripple = cv2.morphologyEx(darkest, cv2.MORPH_BLACKHAT, np.ones((5, 5), np.uint8))
    flat = (brightest - darkest <= _MOST_COLOR) & (ripple <= _MOST_RIPPLE) & ~unread
    return np.asarray(darkest * flat, np.uint8)


def _glass_tone(histogram: Doubles) -> float:
    """The brightest common tone; or 300, which no pixel reaches, if there is none."""
    counts, total = histogram.copy(), histogram.sum()
    counts[:_DIMMEST] = 0
    # Scanners fill what they did not scan with pure white, beside slightly darker real glass.
    fill, counts[_FILL_TONE:] = counts[_FILL_TONE:].sum(), 0
    has_fill = fill > 0.01 * total
    if has_fill:
        counts[:_DIMMEST_BESIDE_FILL] = 0
    nearby = np.convolve(counts, np.ones(5), "same")
    peaks = [
        tone
        for tone in range(_DIMMEST, _FILL_TONE)
        if nearby[tone] == nearby[tone - 4 : tone + 5].max()
        and nearby[tone] > 0.02 * (total - fill)
    ]
    return max(peaks, default=_FILL_TONE if has_fill else 300)


def _odd(cells: float) -> int:
    return max(3, round(cells) // 2 * 2 + 1)
