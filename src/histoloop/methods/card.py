"""What a model file says about its model."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from histoloop.labels.classes import TissueClass
from histoloop.methods import Stage

MODEL_FORMAT = 2


class Card(BaseModel):
    """It names no slide, patient or reader, so that the file can leave the lab."""

    model_config = ConfigDict(frozen=True)

    format: int = MODEL_FORMAT
    id: str
    histoloop: str
    method: str
    classes: list[TissueClass]
    glass_class: int | None
    skip_glass: bool
    um_per_px: float  # The scale at which it looks.
    features: dict[str, Any] | None  # The encoder, its revision and the tiling, if it uses them.
    settings: dict[str, Any]  # The method's own.
    region_um: float
    seed: int
    round: int
    log_position: int  # It learnt from the label log up to this edit.
    fitted_on: list[int]  # The project's ids of the slides behind its labels and its projection.
    labelled_mm2: dict[str, float]
    validation_iou: dict[str, float]  # On labels of training slides that were held back.
    stages: list[Stage]
