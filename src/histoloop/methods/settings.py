"""The tables of the settings file for the papers' methods. Defaults are the printed settings."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Share = Annotated[float, Field(ge=0, lt=1)]
_Steps = Annotated[int, Field(ge=0, le=10**9)]
_Batch = Annotated[int, Field(ge=1, le=4096)]
_Pixels = Annotated[int, Field(ge=32, le=8192)]

_SCALE = "The scale at which it looks."
_IMAGENET = "Start from ImageNet weights, and not from random ones."


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class NetworkSettings(Table):
    um_per_px: Positive = Field(default=0.5, description=_SCALE)
    learning_rate: Positive = Field(default=0.001, description="Adam's.")
    batch: _Batch = Field(default=32, description="Labelled pictures in a step.")
    validation_share: _Share = Field(
        default=0.1,
        description="The share of labelled regions that is held back, for the validation loss.",
    )
    checkpoint_seconds: float = Field(
        default=30, ge=0, description="An interrupted training resumes from its last checkpoint."
    )


class FixMatchSettings(NetworkSettings):
    region_patches: int = Field(default=5, ge=1, le=64, description="Patches across a region.")
    least_view_px: _Pixels = Field(
        default=64, description="A smaller patch is shown in surroundings of this size."
    )
    least_step_px: Positive = Field(
        default=8,
        description="Maps classify patches at least this many of the slide's own pixels apart.",
    )
    imagenet: bool = Field(default=False, description=_IMAGENET)
    simclr_steps: _Steps = Field(
        default=10_000, description="Of pretraining, once a project; 0 for none."
    )
    simclr_batch: int = Field(
        default=128, ge=2, le=4096, description="Patches in a step of pretraining."
    )
    simclr_temperature: Positive = Field(default=0.5, description="Of SimCLR's loss.")
    fine_tune_steps: _Steps = Field(default=500, description="On the labelled patches alone.")
    starting_regions: int = Field(
        default=2,
        ge=0,
        description="With no more labels than this, training ends after fine-tuning.",
    )
    steps: _Steps = Field(default=10_000, description="Of FixMatch, after fine-tuning.")
    threshold: float = Field(
        default=0.95, ge=0, le=1, description="τ: the least confidence that teaches."
    )
    unlabelled_weight: float = Field(
        default=1,
        ge=0,
        allow_inf_nan=False,
        description="λu: the unlabelled loss's weight; 0 for none.",
    )
    unlabelled_ratio: int = Field(
        default=2,
        ge=1,
        le=64,
        description="μ: unlabelled patches in a step, for each labelled one.",
    )
    strong: Literal["randaugment", "ctaugment"] = Field(
        default="randaugment", description="The strong views: randaugment or ctaugment."
    )


class DenseSettings(NetworkSettings):
    """Of the networks that classify every pixel."""

    region_px: _Pixels = Field(
        default=256, description="Larger labelled areas are cut to this side."
    )
    surroundings_px: int = Field(
        default=64, ge=0, le=4096, description="A smaller one is shown with this much around it."
    )
    epochs: int = Field(default=50, ge=1, le=10**6, description="Passes over the labelled areas.")
    flips: bool = Field(default=True, description="Flip each picture at random.")


class FcnSettings(DenseSettings):
    imagenet: bool = Field(default=False, description=_IMAGENET)


class UNetSettings(DenseSettings):
    um_per_px: Positive = Field(default=2.0, description=_SCALE)
    learning_rate: Positive = Field(default=0.0001, description="Adam's.")
    batch: _Batch = Field(default=1, description="Labelled pictures in a step.")
    region_px: _Pixels = Field(
        default=2000, description="Larger labelled areas are cut to this side."
    )
    epochs: int = Field(default=300, ge=1, le=10**6, description="Passes over the labelled areas.")
    dropout: _Share = Field(
        default=0.2, description="Dropped after each pooling, so that the printed 0.8 is kept."
    )
    width: int = Field(
        default=32, ge=1, le=256, description="Channels of the first block. Each doubles."
    )
