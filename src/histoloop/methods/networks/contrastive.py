"""SimCLR's views of patches. They are made on the network's device, which would else sit idle."""

import math

import numpy as np
import torch
from torch import Tensor

from histoloop.geometry import Bytes
from histoloop.methods.networks.views import weak

_LUMA = (0.299, 0.587, 0.114)


def contrastive(pictures: Bytes, rng: np.random.Generator, device: torch.device) -> Tensor:
    """A crop, colour jitter, sometimes grey, sometimes blurred. Shape and range stay the same."""
    side, draws = pictures.shape[1], rng.random((10, len(pictures), 1, 1, 1), np.float32)
    area, x, y, jitter, grey, blur, hue, *strengths = torch.from_numpy(draws).to(device)
    views = torch.from_numpy(weak(pictures, rng)).to(device).permute(0, 3, 1, 2).float()
    places = torch.arange(side, device=device, dtype=torch.float32)
    with torch.autocast(device.type, enabled=False):
        # Cropping and blurring each mix rows, and then columns, by a matrix for each picture.
        kept = (0.2 + 0.8 * area).sqrt()
        down, across = (
            ((places[:, None] + 0.5) * kept + start * side * (1 - kept) - 0.5).clamp(0, side - 1)
            for start in (y, x)
        )
        views = (1 - (down - places).abs()).relu() @ views @ (1 - (across - places).abs()).relu().mT

        views = torch.where(jitter < 0.8, _jittered(views, hue, *strengths), views)
        views = torch.where(grey < 0.2, _grey(views), views)

        sigma = (4 * blur * side / 224).clamp(min=0.01)
        gaussian = (-0.5 * ((places[:, None] - places) / sigma).square()).softmax(dim=-1)
        gaussian = torch.threshold(gaussian, 1e-6, 0)  # Processors are slow on tiny numbers.
        views = torch.where(blur < 0.5, gaussian @ views @ gaussian.mT, views)
    return views.permute(0, 2, 3, 1)


def _jittered(views: Tensor, hue: Tensor, light: Tensor, contrast: Tensor, tint: Tensor) -> Tensor:
    def scaled(views: Tensor, about: Tensor | float, strength: Tensor) -> Tensor:
        return (about + (views - about) * (0.6 + 0.8 * strength)).clamp(0, 255)

    views = scaled(views, 0, light)
    views = scaled(views, _grey(views).mean(dim=(2, 3), keepdim=True), contrast)
    views = scaled(views, _grey(views), tint)
    # A turn about the axis of greys, by up to a tenth of the circle.
    angle, axis = math.tau * (0.2 * hue - 0.1), views.mean(dim=1, keepdim=True)
    sideways = (views.roll(1, 1) - views.roll(-1, 1)) / math.sqrt(3)
    return (axis + (views - axis) * angle.cos() + sideways * angle.sin()).clamp(0, 255)


def _grey(views: Tensor) -> Tensor:
    red, green, blue = views.split(1, dim=1)  # type: ignore[no-untyped-call]
    grey: Tensor = _LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue
    return grey
