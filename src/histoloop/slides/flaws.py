"""Finding pen marks and folds, which are not worth a reader's time. They are still mapped."""

import cv2
import numpy as np

from histoloop.geometry import Bytes, Flags, Floats, Grid

_LEAST_TISSUE_DENSITY = 0.06
# Black ink is dark in every colour, and grey.
_BRIGHTEST_BLACK, _MOST_COLOR_IN_BLACK = 80, 28
# Green and blue inks stop red light most. Haematoxylin, eosin and DAB all stop green or blue more.
_LEAST_RED_EXCESS, _LEAST_RED_RATIO = 0.15, 1.2
# Over eosin, blue ink stops no more red than green, but it stops nearly all.
_DARK_RED_DENSITY, _DARK_RED_RATIO = 1.6, 0.85
# More of a colour than this is a stain, as in a trichrome.
_MOST_INK_SHARE = 0.25
# A fold is two or three layers of the tissue around it: denser, but in the same proportions.
_SURROUNDINGS_UM, _LEAST_FOLD_RATIO, _LEAST_COSINE = 700, 1.7, 0.994
_LEAST_FOLD_UM, _FOLD_REACH_UM = 400, 300
_STRIP_PIXELS = 2**16


def find_flaws(rgb: Bytes, um_per_px: float) -> Flags:
    """From a picture whose pixels each average many nuclei."""
    reach = int(np.clip(_SURROUNDINGS_UM / um_per_px / 2, 2, 127))
    around = np.asarray(cv2.medianBlur(rgb, 2 * reach + 1), np.uint8)
    signs = np.empty((5, *rgb.shape[:2]), bool)
    for rows, _ in Grid(len(rgb), rgb.shape[1], 1, 1).strips(_STRIP_PIXELS):
        # Sums over the colours are far quicker when each has a plane of its own.
        planes = (each[rows].transpose(2, 0, 1).copy() for each in (rgb, around))
        signs[:, rows] = _signs(*planes)
    tissue, colored, black, thick, alike = signs
    flaws: Flags = thick & _near_folds(alike, um_per_px)
    for ink in (colored, black):
        if np.count_nonzero(ink) <= _MOST_INK_SHARE * np.count_nonzero(tissue):
            flaws |= ink
    return flaws


def _signs(rgb: Bytes, surroundings: Bytes) -> tuple[Flags, ...]:
    """Which pixels are tissue, coloured ink, black ink, thick, and thick in the usual colour.

    Both pictures are (3, rows, columns).
    """
    densities, around = _densities(rgb), _densities(surroundings)
    tissue = densities.mean(axis=0) > _LEAST_TISSUE_DENSITY
    red, green = densities[:2]
    colored = (red - green > _LEAST_RED_EXCESS) & (red > _LEAST_RED_RATIO * green)
    colored |= red > np.maximum(_DARK_RED_RATIO * green, _DARK_RED_DENSITY)
    black = (rgb.max(axis=0) < _BRIGHTEST_BLACK) & (np.ptp(rgb, axis=0) < _MOST_COLOR_IN_BLACK)
    own, usual = np.linalg.norm(densities, axis=0), np.linalg.norm(around, axis=0)
    thick = (own > _LEAST_FOLD_RATIO * usual) & (around.mean(axis=0) > _LEAST_TISSUE_DENSITY)
    alike = thick & ((densities * around).sum(axis=0) > _LEAST_COSINE * own * usual)
    return tissue, colored, black, thick, alike


def _near_folds(alike: Flags, um_per_px: float) -> Flags:
    _, patches, statistics, _ = cv2.connectedComponentsWithStats(alike.astype(np.uint8))
    width, height, area = statistics[:, cv2.CC_STAT_WIDTH : cv2.CC_STAT_AREA + 1].T
    length = np.hypot(width, height)
    # A round patch is more likely a follicle or a nest.
    long = (length * um_per_px >= _LEAST_FOLD_UM) & (length**2 >= 5 * area)
    folds = (alike & long[np.asarray(patches, np.int32)]).astype(np.uint8)
    # Where it crosses other tissue, a fold is still thick, but of another colour.
    near: Flags = cv2.distanceTransform(1 - folds, cv2.DIST_L2, 3) <= _FOLD_REACH_UM / um_per_px
    return near


def _densities(rgb: Bytes) -> Floats:
    densities: Floats = -np.log((rgb + np.float32(1)) / 256)
    return densities
