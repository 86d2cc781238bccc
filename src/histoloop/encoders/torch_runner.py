"""The encoder on a GPU: PyTorch in half precision."""

from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np
import torch

from histoloop.encoders.network import Network
from histoloop.encoders.weights import Weights
from histoloop.errors import HistoloopError
from histoloop.geometry import Bytes, Floats
from histoloop.parallel import core_count, map_ahead

_BATCH = 32


def best_gpu() -> str | None:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else None


def torch_device(name: str) -> torch.device:
    try:
        device = torch.device((best_gpu() or "cpu") if name == "auto" else name)
        torch.empty(1, device=device)
    except RuntimeError, AssertionError, ImportError:
        raise HistoloopError(
            f"PyTorch cannot use the device {name!r} here.\nChoose auto, cpu, cuda, cuda:N or mps."
        ) from None
    return device


class TorchRunner:
    precision = "float16"
    shallow = None  # A GPU waits for the slide's decoders, and would gain nothing.

    def __init__(self, weights: Weights, cells: int, device: str) -> None:
        self._device = torch_device(device)
        self._network = Network(weights.folder(), cells).to(self._device)
        self.side = self._network.side
        self.readers = min(8, max(1, core_count() - 1))

    def encode(self, tiles: Iterable[Bytes]) -> Iterator[Floats]:
        # On a thread, so that the GPU works on while a batch's features are stored.
        for features in map_ahead(self._encode, batched(tiles, _BATCH, strict=False), 1):
            yield from features

    def _encode(self, batch: tuple[Bytes, ...]) -> Floats:
        tiles, cuda = torch.from_numpy(np.stack(batch)), self._device.type == "cuda"
        with torch.inference_mode(), torch.autocast(self._device.type, torch.float16):
            tiles = (tiles.pin_memory() if cuda else tiles).to(self._device, non_blocking=cuda)
            # A copy from CUDA that does not block lands in pinned memory too.
            features = self._network(tiles).float().contiguous().to("cpu", non_blocking=cuda)
        if cuda:
            torch.cuda.synchronize(self._device)
        found: Floats = features.numpy()
        return found
