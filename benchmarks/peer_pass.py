"""TIAToolbox's pass over one slide. `peer.py` runs this, in an environment that has it."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
import zarr
from tiatoolbox.models.engine.deep_feature_extractor import DeepFeatureExtractor
from tiatoolbox.models.models_abc import ModelABC

UM_PER_PX = 2.0


class Backbone(ModelABC):
    """A timm model that gives one vector for a patch.

    TIAToolbox's own `TimmBackbone` takes DINOv2 only at 518 px, and puts the channels first, which
    slows ResNet-18 by a fifth.
    """

    def __init__(self, weights: Path, side: int, precision: torch.dtype) -> None:
        super().__init__()
        config = json.loads((weights / "config.json").read_bytes())["pretrained_cfg"]
        size = {"img_size": side} if config.get("fixed_input_size") else {}
        network = timm.create_model(f"local-dir:{weights}", pretrained=True, num_classes=0, **size)
        self.network = network.eval().to(dtype=precision, memory_format=torch.channels_last)
        self.precision = precision
        self.mean, self.std = (255 * torch.tensor(config[key]) for key in ("mean", "std"))

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        pixels = ((patches - self.mean) / self.std).to(self.precision)
        return self.network(pixels.permute(0, 3, 1, 2)).float()

    @staticmethod
    def infer_batch(model: torch.nn.Module, batch: torch.Tensor, device: str) -> list[np.ndarray]:
        with torch.inference_mode():
            return [model(batch).numpy()]


def extract(
    slide: Path, weights: Path, out: Path, side: int, batch: int, workers: int, precision: str
) -> None:
    model = Backbone(weights, side, getattr(torch, precision))
    extractor = DeepFeatureExtractor(model, batch, workers, verbose=False)
    ready = time.time()
    written = extractor.run(
        [slide],
        patch_mode=False,
        input_resolutions=[{"units": "mpp", "resolution": UM_PER_PX}],
        patch_input_shape=(side, side),
        auto_get_mask=True,
        save_dir=out,
        output_type="zarr",
    )
    patches = zarr.open(written[slide], mode="r")["features"].shape[0]
    (out / "pass.json").write_text(json.dumps({"ready": ready, "mpx": patches * side**2 / 1e6}))


if __name__ == "__main__":
    *paths, settings = sys.argv[1:]
    extract(*map(Path, paths), **json.loads(settings))
