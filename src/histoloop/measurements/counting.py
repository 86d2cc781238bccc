"""Counting class values."""

import cv2
import numpy as np

from histoloop.geometry import Bytes, Flags, Integers


def counts_of(values: Bytes, where: Flags | None = None) -> Integers:
    """How often each of the 256 values occurs. It is exact up to 16 million."""
    mask = None if where is None else where.view(np.uint8)
    return cv2.calcHist([values], [0], mask, [256], [0, 256]).ravel().astype(np.int64)
