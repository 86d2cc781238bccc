"""Any timm model as a function from RGB tiles to a grid of features."""

import json
import math
from pathlib import Path
from typing import Any

import timm
import torch

from histoloop.encoders.converting import MODEL_TYPES, from_transformers
from histoloop.encoders.presets import Normalisation, preset_of
from histoloop.encoders.weights import PREPROCESSING, weight_file
from histoloop.errors import HistoloopError

# Features nearest to this many pixels apart: a transformer's patches, or a CNN's third stage.
_CELL_PIXELS = 16
_SHALLOW_SHARE = 0.25


class Network(torch.nn.Module):
    """uint8 (batch, side, side, 3) to (batch, cells, cells, features).

    Texture shows best halfway through a network and structure at its end, so both are kept.
    A `shallow` one, which must be a transformer, gives only what its first blocks make of a tile.
    """

    def __init__(self, folder: Path, cells: int, shallow: bool = False) -> None:
        super().__init__()
        config = json.loads((folder / "config.json").read_bytes())
        preset = preset_of(str(folder.absolute()))
        if "architecture" in config:
            self.model: Any = _from_timm(folder, cells, dict(preset.arguments if preset else {}))
        elif config.get("model_type") in MODEL_TYPES:
            self.model = from_transformers(
                weight_file(folder), config, cells * config["patch_size"]
            )
        else:
            raise HistoloopError(
                f"The encoder in {folder} is not a timm model, nor a plain ViT or DINOv2.\n"
                "Use a preset, or one that timm.create_model loads."
            )
        strides = _strides(self.model)
        self.cells, self.side = cells, cells * _cell_pixels(self.model)
        halfway = (len(strides) - 1) // 2 - len(strides)
        self.architecture, self.is_transformer = config.get("architecture"), len(set(strides)) == 1
        self._stages = [halfway if self.is_transformer else -2, -1]
        if shallow:
            self._stages = [math.ceil(_SHALLOW_SHARE * len(strides)) - 1]
        normalisation = preset.normalisation if preset else _normalisation(folder, self.model)
        for key, values in normalisation._asdict().items():
            self.register_buffer(key, (torch.tensor(values) * 255).repeat(self.side))
        self.eval()

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        # Row by row: arithmetic along an axis of three is ten times slower.
        rows = (tiles.flatten(2).float() - self.get_buffer("mean")) / self.get_buffer("std")
        stages = self.model.forward_intermediates(
            rows.view(tiles.shape).permute(0, 3, 1, 2),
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


def _from_timm(folder: Path, cells: int, arguments: dict[str, Any]) -> Any:
    name = f"local-dir:{folder}"
    if "mlp_layer" in arguments:
        arguments["mlp_layer"] = getattr(timm.layers, arguments["mlp_layer"])
    with torch.device("meta"):  # Only its shape is needed, and it may have a billion weights.
        outline: Any = timm.create_model(name, **arguments)
    # Positions are resampled once, on loading: ONNX cannot do it for each tile.
    if getattr(outline, "dynamic_img_size", False):
        arguments["dynamic_img_size"] = False
    if "dynamic_img_size" in arguments or outline.pretrained_cfg.get("fixed_input_size"):
        arguments["img_size"] = cells * _cell_pixels(outline)
    try:
        return timm.create_model(name, pretrained=True, **arguments)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:200]
        raise HistoloopError(
            f"The weights in {folder} do not fit its config.json ({cause}).\n"
            "If they are a preset's, name the folder after the preset."
        ) from None


def _strides(model: Any) -> list[int]:
    return [stage["reduction"] for stage in model.feature_info]


def _cell_pixels(model: Any) -> int:
    return min(_strides(model), key=lambda stride: abs(stride - _CELL_PIXELS))


def _normalisation(folder: Path, model: Any) -> Normalisation:
    if hasattr(model, "pretrained_cfg"):
        return Normalisation(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    if not (folder / PREPROCESSING).exists():
        raise HistoloopError(
            f"The encoder in {folder} does not say how its colours are normalised.\n"
            f"Copy its {PREPROCESSING} there too."
        )
    stated = json.loads((folder / PREPROCESSING).read_bytes())
    return Normalisation(stated["image_mean"], stated["image_std"])
