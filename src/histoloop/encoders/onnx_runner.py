"""The encoder on a CPU: int8 ONNX Runtime, exported once for each user."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime

from histoloop.encoders.weights import Weights
from histoloop.errors import HistoloopError
from histoloop.files import key_of, locked, replacing, user_folder
from histoloop.geometry import Bytes, Floats
from histoloop.parallel import core_count, map_ahead

log = logging.getLogger(__name__)

_EXPORT_VERSION = 2
_MOST_TILES_AT_ONCE = 16


class OnnxRunner:
    precision = "int8"

    def __init__(self, weights: Weights, cells: int, shallow: bool = False) -> None:
        self._weights, self._cells = weights, cells
        onnxruntime.disable_telemetry_events()
        # A tile for each core is faster than every core on one tile.
        self._threads = min(core_count(), _MOST_TILES_AT_ONCE)
        self.readers = 1 + core_count() // 12
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = core_count() // self._threads
        self._session = onnxruntime.InferenceSession(
            exported(weights, cells, shallow), options, providers=["CPUExecutionProvider"]
        )
        self.side: int = self._session.get_inputs()[0].shape[1]

    @cached_property
    def shallow(self) -> OnnxRunner | None:
        is_transformer = self._session.get_modelmeta().graph_name == "transformer"
        return OnnxRunner(self._weights, self._cells, shallow=True) if is_transformer else None

    def encode(self, tiles: Iterable[Bytes]) -> Iterator[Floats]:
        return map_ahead(self._encode, tiles, self._threads)

    def _encode(self, tile: Bytes) -> Floats:
        # One at a time: quantisation spans a batch, so a tile's features would depend on others.
        batch = np.ascontiguousarray(tile[None])
        features: Floats = self._session.run(None, {"tiles": batch})[0][0]
        return features


def exported(weights: Weights, cells: int, shallow: bool) -> Path:
    key = key_of(weights.digest, cells, shallow, _EXPORT_VERSION)
    path = user_folder() / "encoders" / f"{key}.onnx"
    with locked(path.with_suffix(".lock"), "preparing the encoder"):
        if not path.exists():
            folder = weights.folder()
            log.info("Preparing the encoder for this processor. This happens once.")
            with replacing(path) as partial:
                command = ["-P", "-m", "histoloop.encoders.export", folder, cells, shallow, partial]
                finished = subprocess.run(
                    [sys.executable, *map(str, command)],
                    capture_output=True,
                    encoding="utf-8",
                    env={**os.environ, "PYTHONUTF8": "1"},
                )
                if finished.returncode:
                    cause = finished.stderr.strip().rpartition("\n")[2]
                    raise HistoloopError(
                        f"The encoder {weights.name} could not be prepared. {cause}\n"
                        "Choose another encoder in histoloop.toml."
                    )
    return path
