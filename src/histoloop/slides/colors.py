"""Turning the samples that files store into 8-bit RGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from histoloop.geometry import Bytes

_SIZE_MARKER, _CODING_MARKER = b"\xff\x4f\xff\x51", b"\xff\x52"


def eight_bit(samples: NDArray[Any], bits: int | None = None) -> Bytes:
    """`bits` is how many of a 16-bit sample's the camera filled."""
    if samples.dtype.itemsize > 1:
        samples = np.minimum(samples >> (bits - 8 if bits and 8 <= bits <= 16 else 8), 255)
    return samples.astype(np.uint8, copy=False)


def rgb_of_ycbcr(samples: Bytes) -> Bytes:
    size = samples.shape[1::-1]
    return np.asarray(Image.frombytes("YCbCr", size, samples.tobytes()).convert("RGB"))


def jpeg2000_decoder_converts(data: bytes) -> bool:
    """Whether a tile that is said to be YCbCr comes out of the decoder as RGB all the same.

    It does if it has a colour box of its own, subsampled chroma, or the codec's own transform.
    """
    if not data.startswith(_SIZE_MARKER):
        return True
    coding = data.find(_CODING_MARKER, 4 + int.from_bytes(data[4:6]))
    second_channel_step, transformed = data[46], data[coding + 8]
    return second_channel_step > 1 or bool(transformed)
