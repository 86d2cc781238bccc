"""The papers' networks."""

from typing import Any, cast

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from histoloop.encoders.weights import Weights

RESNET_FEATURES = 512
_NEVER = -1e4


class Classifier(nn.Module):
    """From uint8 pictures (n, height, width, 3) to the logits (n, classes, ...) of `body`.

    Pictures are standardised first, and a class that had no labels is never guessed.
    """

    mean: Tensor
    spread: Tensor
    known: Tensor

    def __init__(self, body: nn.Module, classes: int) -> None:
        super().__init__()
        self.body = body
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]) * 255)  # ImageNet's.
        self.register_buffer("spread", torch.tensor([0.229, 0.224, 0.225]) * 255)
        self.register_buffer("known", torch.ones(classes, dtype=torch.bool))

    def forward(self, pictures: Tensor) -> Tensor:
        pixels = (pictures.to(self.mean.device) - self.mean) / self.spread
        logits: Tensor = self.body(pixels.permute(0, 3, 1, 2)).float()
        return logits.masked_fill(~self.known.view(-1, *[1] * (logits.ndim - 2)), _NEVER)


def resnet18(imagenet: bool, outputs: int) -> Any:
    """With no outputs, it gives its pooled features."""
    name = f"local-dir:{Weights.latest('resnet18').folder()}" if imagenet else "resnet18"
    return timm.create_model(name, pretrained=imagenet, num_classes=outputs)


class UNet(nn.Module):
    """Folmsbee et al.'s: four blocks down and four up, with one convolution in each."""

    stride, reach = 16, 64  # A pixel's logits depend on nothing further away than `reach`.

    def __init__(self, classes: int, width: int, dropout: float) -> None:
        super().__init__()
        widths = [width, 2 * width, 4 * width, 8 * width]
        self.down = nn.ModuleList(map(_block, [3, *widths[:-1]], widths, strict=True))
        self.dropout = nn.Dropout(dropout)
        self.up = nn.ModuleList(
            map(_block, [2 * w for w in widths[::-1]], [*widths[2::-1], width], strict=True)
        )
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = self.dropout(functional.max_pool2d(skips[-1], 2))
        for block in self.up:
            skip = skips.pop()
            x = block(torch.cat([_resized(x, skip), skip], dim=1))
        return cast(Tensor, self.head(x))


class Fcn(nn.Module):
    """FCN-8s on ResNet-18: class scores from the last three stages, added up coarse to fine."""

    stride, reach = 32, 288

    def __init__(self, classes: int, imagenet: bool) -> None:
        super().__init__()
        self.resnet = resnet18(imagenet, 0)
        self.scores = nn.ModuleList(nn.Conv2d(RESNET_FEATURES >> n, classes, 1) for n in range(3))

    def forward(self, x: Tensor) -> Tensor:
        stages = self.resnet.forward_intermediates(x, indices=3, intermediates_only=True)
        total, *finer = (
            score(stage) for score, stage in zip(self.scores, stages[::-1], strict=True)
        )
        for scores in finer:
            total = _resized(total, scores) + scores
        return _resized(total, x)


def _block(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _resized(x: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(x, like.shape[2:], mode="bilinear")
