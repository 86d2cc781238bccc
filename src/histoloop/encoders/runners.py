"""Choosing how to run an encoder."""

import platform
import shutil
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Protocol

from histoloop.encoders.weights import Weights
from histoloop.geometry import Bytes, Floats

PRECISIONS = ("float16", "int8")


class Runner(Protocol):
    precision: str
    side: int  # Of a tile, in pixels.
    readers: int  # How many decoder processes keep it fed.

    @property
    def shallow(self) -> Runner | None:
        """The encoder's first blocks alone, where running only those can save time."""
        ...

    def encode(self, tiles: Iterable[Bytes]) -> Iterator[Floats]:
        """Features (cells, cells, n) of each RGB tile (side, side, 3), in order."""
        ...


@lru_cache(1)
def runner_for(weights: Weights, cells: int, device: str) -> Runner:
    """For tiles `cells` wide. `device` is auto, cpu, or a GPU as PyTorch names it."""
    # Asking PyTorch takes seconds, so it is asked only where a GPU is likely.
    apple = sys.platform == "darwin" and platform.machine() == "arm64"
    if device == "auto" and (apple or shutil.which("nvidia-smi")):
        from histoloop.encoders.torch_runner import best_gpu

        device = best_gpu() or "cpu"
    if device in ("auto", "cpu"):
        from histoloop.encoders.onnx_runner import OnnxRunner

        return OnnxRunner(weights, cells)
    from histoloop.encoders.torch_runner import TorchRunner

    return TorchRunner(weights, cells, device)
