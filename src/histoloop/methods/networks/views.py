"""Augmented views of patches: weak, strong (RandAugment or CTAugment), and SimCLR's."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from histoloop.geometry import Bytes, Doubles, Integers
from histoloop.parallel import core_count, map_ahead

_GREY = (127, 127, 127)
_DEPTH = 2  # Operations on a picture.
_BINS = 17
_DECAY, _LEAST_TRUST = 0.99, 0.8


def _affine(picture: Image.Image, a: float, b: float, x: float, y: float) -> Image.Image:
    """Shears about the centre, which is what the label speaks of, and shifts in pixels."""
    middle = picture.width / 2
    matrix = (1, a, x - a * middle, b, 1, y - b * middle)
    return picture.transform(picture.size, Image.Transform.AFFINE, matrix, fillcolor=_GREY)


# FixMatch's fourteen operations. Each takes a magnitude from 0 to 1, and a patch's side in pixels.
OPERATIONS: dict[str, Callable[[Image.Image, float, float], Image.Image]] = {
    "identity": lambda p, m, side: p,
    "autocontrast": lambda p, m, side: Image.blend(p, ImageOps.autocontrast(p), m),
    "equalise": lambda p, m, side: Image.blend(p, ImageOps.equalize(p), m),
    "brightness": lambda p, m, side: ImageEnhance.Brightness(p).enhance(0.05 + 1.9 * m),
    "colour": lambda p, m, side: ImageEnhance.Color(p).enhance(0.05 + 1.9 * m),
    "contrast": lambda p, m, side: ImageEnhance.Contrast(p).enhance(0.05 + 1.9 * m),
    "sharpness": lambda p, m, side: ImageEnhance.Sharpness(p).enhance(0.05 + 1.9 * m),
    "posterise": lambda p, m, side: ImageOps.posterize(p, 4 + int(4.99 * m)),
    "solarise": lambda p, m, side: ImageOps.solarize(p, int(256 * m)),
    "rotate": lambda p, m, side: p.rotate(60 * m - 30, fillcolor=_GREY),
    "shear x": lambda p, m, side: _affine(p, 0.6 * m - 0.3, 0, 0, 0),
    "shear y": lambda p, m, side: _affine(p, 0, 0.6 * m - 0.3, 0, 0),
    "shift x": lambda p, m, side: _affine(p, 0, 0, (0.6 * m - 0.3) * side, 0),
    "shift y": lambda p, m, side: _affine(p, 0, 0, 0, (0.6 * m - 0.3) * side),
}
_OPERATION_LIST = list(OPERATIONS.values())


class Policies(NamedTuple):
    """For each picture, its operations and the bins of their magnitudes: (n, depth) each."""

    operations: Integers
    bins: Integers


def weak(pictures: Bytes, rng: np.random.Generator) -> Bytes:
    """Flips and quarter turns."""
    kinds = rng.integers(8, size=len(pictures)).tolist()
    return np.stack(
        [
            np.rot90(p[::-1] if kind > 3 else p, kind)
            for p, kind in zip(pictures, kinds, strict=True)
        ]
    )


class StrongViews(torch.nn.Module):
    """RandAugment draws magnitudes evenly. So does this, until `learn` makes it CTAugment.

    CTAugment keeps, for each bin of magnitudes, how well labelled patches survive it.
    """

    trust: torch.Tensor

    def __init__(self, patch_share: float) -> None:
        super().__init__()
        self._patch_share = patch_share
        self.register_buffer("trust", torch.ones(len(OPERATIONS), _BINS))

    def policies(self, count: int, rng: np.random.Generator, probing: bool = False) -> Policies:
        """A probe tries any magnitude, so that one which was given up can come back."""
        operations = rng.integers(len(OPERATIONS), size=(count, _DEPTH))
        odds = self.trust.cpu().numpy() + (1 - _DECAY)
        odds = odds / odds.max(axis=1, keepdims=True)
        odds = np.ones_like(odds) if probing else np.where(odds >= _LEAST_TRUST, odds, 0)
        sums = odds.cumsum(axis=1)[operations]
        bins = (sums <= rng.random((count, _DEPTH, 1)) * sums[..., -1:]).sum(axis=2)
        return Policies(operations, bins)

    def views(
        self, pictures: Bytes, policies: Policies, rng: np.random.Generator, cutout: bool = True
    ) -> Bytes:
        magnitudes = (policies.bins + rng.random(policies.bins.shape)) / _BINS
        view = pictures.shape[1]
        side, holes = view * self._patch_share, rng.random((len(pictures), 3))

        def change(index: int, picture: Image.Image) -> Image.Image:
            for operation, magnitude in zip(
                policies.operations[index], magnitudes[index], strict=True
            ):
                picture = _OPERATION_LIST[operation](picture, float(magnitude), side)
            x, y, reach = (holes[index] * (view, view, side / 4)).astype(int).tolist()
            if cutout:
                picture.paste(_GREY, (x - reach, y - reach, x + reach, y + reach))
            return picture

        return _each(change, weak(pictures, rng))

    def learn(self, policies: Policies, right_probabilities: Doubles) -> None:
        """From the probability that the model gave each probed patch's own class."""
        trust = self.trust.cpu().numpy().copy()
        for operations, bins, match in zip(*policies, right_probabilities, strict=True):
            trust[operations, bins] += (1 - _DECAY) * (match - trust[operations, bins])
        self.trust.copy_(torch.from_numpy(trust))


def contrastive(pictures: Bytes, rng: np.random.Generator) -> Bytes:
    """SimCLR's: a crop, colour jitter, sometimes grey, sometimes blurred."""
    side, draws = pictures.shape[1], rng.random((len(pictures), 10)).tolist()

    def change(index: int, picture: Image.Image) -> Image.Image:
        area, x, y, jitter, grey, blur, hue, *strengths = draws[index]
        kept = side * (0.2 + 0.8 * area) ** 0.5
        left, top = x * (side - kept), y * (side - kept)
        box = (left, top, min(left + kept, side), min(top + kept, side))
        picture = picture.resize(picture.size, Image.Resampling.BILINEAR, box)
        if jitter < 0.8:
            enhancers = ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color
            for enhancer, strength in zip(enhancers, strengths, strict=True):
                picture = enhancer(picture).enhance(0.6 + 0.8 * strength)
            hsv = np.array(picture.convert("HSV"))
            hsv[..., 0] += round(256 * (0.2 * hue - 0.1)) % 256
            picture = Image.frombytes("HSV", picture.size, hsv.tobytes()).convert("RGB")
        if grey < 0.2:
            picture = picture.convert("L").convert("RGB")
        if blur < 0.5:
            picture = picture.filter(ImageFilter.GaussianBlur(4 * blur * side / 224))
        return picture

    return _each(change, weak(pictures, rng))


def _each(change: Callable[[int, Image.Image], Image.Image], pictures: Bytes) -> Bytes:
    def one(index: int) -> Bytes:
        return np.asarray(change(index, Image.fromarray(pictures[index])))

    # Pillow lets go of the interpreter's lock, which pays only on large pictures.
    threads = min(core_count(), 8) if pictures.shape[1] >= 128 else 1
    indices = range(len(pictures))
    return np.stack(list(map_ahead(one, indices, threads) if threads > 1 else map(one, indices)))
