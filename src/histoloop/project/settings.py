"""The project's settings: a TOML file that people may edit."""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from histoloop.encoders.weights import DEFAULT_ENCODER
from histoloop.errors import HistoloopError
from histoloop.files import replacing
from histoloop.methods import DEFAULT_METHOD
from histoloop.strategies import DEFAULT_STRATEGY

SETTINGS_FILE = "histoloop.toml"
DEFAULT_REGION_UM = 640.0

_Length = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    um_per_px: _Length = Field(
        description="The working scale, at which the model looks. A change embeds the slides anew."
    )
    scales: Literal[1, 2] = Field(
        1, description="2 adds a look at half that resolution. A change embeds the slides anew."
    )
    region_um: _Length = Field(DEFAULT_REGION_UM, description="The side of a suggested region.")
    encoder: str = Field(
        DEFAULT_ENCODER,
        description="A preset, timm name, hub id or folder. A change embeds the slides anew.",
    )
    method: str = Field(DEFAULT_METHOD, description="How `train` learns.")
    strategy: str = Field(DEFAULT_STRATEGY, description="How `suggest` chooses regions.")
    skip_glass: bool = Field(True, description="Whether bare glass is left out, to save time.")
    glass_class: str = Field("", description='The class that skipped glass takes; "" for none.')
    device: str = Field("auto", description="Where the encoder runs: auto, cpu, cuda, cuda:N, mps.")
    cache: str = Field(
        "cache",
        description="Features, which can be made again. On a network share, name a local folder.",
    )

    @classmethod
    def checked(cls, values: dict[str, Any], where: str) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = problem["loc"][0]
            if problem["type"] == "extra_forbidden":
                raise HistoloopError(
                    f"{where} has no setting called {name!r}.\n"
                    f"Choose from: {', '.join(cls.model_fields)}."
                ) from None
            raise HistoloopError(
                f"{where} has a bad value for {name}.\n{problem['msg']}."
            ) from None

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / SETTINGS_FILE
        try:
            return cls.checked(tomllib.loads(path.read_text("utf-8-sig")), str(path))
        except ValueError as error:
            raise HistoloopError(
                f"{path} cannot be read: {error}.\nSave it as UTF-8, with decimal points, text in "
                "quotes, and Windows paths in 'single quotes'."
            ) from None

    def save(self, folder: Path) -> None:
        # For these types, JSON's spelling is TOML's.
        spelt = {name: json.dumps(value, ensure_ascii=False) for name, value in self}
        entries = (
            f"# {field.description}\n{name} = {spelt[name]}\n"
            for name, field in type(self).model_fields.items()
        )
        with replacing(folder / SETTINGS_FILE) as partial:
            partial.write_text("\n".join(entries), "utf-8")
