"""Any timm model as a function from RGB tiles to a grid of features."""

import json
from pathlib import Path
from typing import Any

import timm
import torch

from histoloop.errors import HistoloopError

# Features nearest to this many pixels apart: a transformer's patches, or a CNN's third stage.
_CELL_PIXELS = 16


class Network(torch.nn.Module):
    """uint8 (batch, side, side, 3) to (batch, cells, cells, features).

    Texture shows best halfway through a network and structure at its end, so both are kept.
    """

    def __init__(self, folder: Path, cells: int) -> None:
        super().__init__()
        config = json.loads((folder / "config.json").read_bytes())
        if "architecture" not in config:
            raise HistoloopError(
                f"The encoder in {folder} is not a timm model.\n"
                "Use one that timm.create_model loads, such as those under huggingface.co/timm."
            )
        name = f"local-dir:{folder}"
        model: Any = timm.create_model(name)
        strides = [stage["reduction"] for stage in model.feature_info]
        cell = min(strides, key=lambda stride: abs(stride - _CELL_PIXELS))
        self.cells, self.side = cells, cells * cell
        if len(set(strides)) == 1:
            self._stages = [(len(strides) - 1) // 2, len(strides) - 1]
        else:
            self._stages = [len(strides) - 2, len(strides) - 1]
        sized: dict[str, Any] = {"img_size": self.side}
        sized = sized if model.pretrained_cfg.get("fixed_input_size") else {}
        self.model: Any = timm.create_model(name, pretrained=True, **sized)
        self._stages = [stage - len(strides) for stage in self._stages]
        for key in ("mean", "std"):
            values = torch.tensor(model.pretrained_cfg[key]) * 255
            self.register_buffer(key, values.view(1, 3, 1, 1))
        self.eval()

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        pixels = tiles.permute(0, 3, 1, 2).float()
        stages = self.model.forward_intermediates(
            (pixels - self.get_buffer("mean")) / self.get_buffer("std"),
            indices=self._stages,
            norm=True,
            intermediates_only=True,
        )
        size = (self.cells, self.cells)
        stages = [
            stage
            if stage.shape[2:] == size
            else torch.nn.functional.interpolate(stage, size, mode="bilinear")
            for stage in stages
        ]
        return torch.cat(stages, dim=1).permute(0, 2, 3, 1)
