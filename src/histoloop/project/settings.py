"""The project's settings: a TOML file that people may edit."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, ValidationError

from histoloop.encoders.weights import DEFAULT_ENCODER
from histoloop.errors import HistoloopError
from histoloop.files import replacing
from histoloop.methods import DEFAULT_METHOD
from histoloop.methods.settings import FcnSettings, FixMatchSettings, Positive, Table, UNetSettings
from histoloop.strategies import DEFAULT_STRATEGY

SETTINGS_FILE = "histoloop.toml"
DEFAULT_REGION_UM = 640.0

MOST_REGIONS = 1000

_Name = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class GradedSettings(Table):
    regions_a_round: int = Field(
        default=4, ge=1, le=MOST_REGIONS, description="Where -n is not given."
    )
    candidates: int = Field(
        default=20,
        ge=1,
        le=MOST_REGIONS,
        description="Regions drawn for grading, if none are imported.",
    )
    top_grade: int = Field(
        default=5, ge=1, le=100, description="A perfect map's grade. The worst is 0."
    )


class SharingSettings(Table):
    blind_share: float = Field(
        default=0.2, ge=0, le=1, description="The share of regions that several readers label."
    )
    blind_readers: int = Field(default=3, ge=2, le=100, description="How many label each of them.")
    largest_upload_gb: float = Field(
        default=30, ge=0, le=1000, description="Of one upload. 0 turns uploads off."
    )


class Settings(Table):
    um_per_px: Positive = Field(
        description="The scale at which the encoder looks. A change embeds the slides anew."
    )
    scales: Literal[1, 2] = Field(
        default=1,
        description="2 adds a look at half that resolution. A change embeds the slides anew.",
    )
    region_um: Positive = Field(
        default=DEFAULT_REGION_UM, description="The side of a suggested region."
    )
    regions_a_round: int = Field(
        default=8, ge=1, le=MOST_REGIONS, description="Where -n is not given."
    )
    encoder: str = Field(
        default=DEFAULT_ENCODER,
        description="A preset, timm name, hub id or folder. A change embeds the slides anew.",
    )
    method: _Name = Field(default=DEFAULT_METHOD, description="How `train` learns.")
    strategy: _Name = Field(default=DEFAULT_STRATEGY, description="How `suggest` chooses regions.")
    skip_glass: bool = Field(
        default=True, description="Whether bare glass is left out, to save time."
    )
    glass_class: str = Field(
        default="", description='The class that skipped glass takes; "" for none.'
    )
    avoid_color: str = Field(
        default="",
        pattern="^(#[0-9a-fA-F]{6})?$",
        description='In painted label maps, the colour that is never trained on; "" for none.',
    )
    device: str = Field(
        default="auto", description="Where networks run: auto, cpu, cuda, cuda:N, mps."
    )
    cache: str = Field(
        default="cache",
        description="Features, which can be made again. On a network share, name a local folder.",
    )
    fixmatch: FixMatchSettings = Field(default_factory=FixMatchSettings, description="Lai et al.")
    fcn: FcnSettings = Field(default_factory=FcnSettings, description="Lai et al.'s baseline.")
    unet: UNetSettings = Field(default_factory=UNetSettings, description="Folmsbee et al.")
    graded: GradedSettings = Field(default_factory=GradedSettings, description="The strategy.")
    sharing: SharingSettings = Field(default_factory=SharingSettings, description="The server.")

    def of_method(self, method: str) -> dict[str, Any]:
        """The method's own table, which is empty if it has none."""
        return dict(getattr(self, method, {}))

    def scale_of(self, method: str) -> float:
        """The working scale, in µm/px."""
        return float(self.of_method(method).get("um_per_px", self.um_per_px))

    def round_size(self, *strategies: str) -> int:
        return (self.graded if "graded" in strategies else self).regions_a_round

    def changed(self, **changes: Any) -> Self:
        """A checked copy. For a table, give a dict of only the settings that change."""
        values = self.model_dump()
        for name, value in changes.items():
            values[name] = {**values.get(name, {}), **value} if isinstance(value, dict) else value
        return self.checked(values, "The project")

    @classmethod
    def checked(cls, values: dict[str, Any], where: str) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            *tables, name = problem["loc"]
            where += "".join(f", under [{table}]," for table in tables)
            if problem["type"] == "extra_forbidden":
                table: Any = cls.model_fields[str(tables[0])].annotation if tables else cls
                raise HistoloopError(
                    f"{where} has no setting called {name!r}.\n"
                    f"Choose from: {', '.join(table.model_fields)}."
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
                f"{path} cannot be read: {error}.\nSave it as UTF-8, with decimal points, true and "
                "false in lower case, text in quotes, and Windows paths in 'single quotes'."
            ) from None

    def save(self, folder: Path) -> None:
        with replacing(folder / SETTINGS_FILE) as partial:
            partial.write_text("\n".join(_entries(self)), "utf-8")


def _entries(table: Table) -> Iterator[str]:
    for name, value in table:
        comment = f"# {type(table).model_fields[name].description}\n"
        if isinstance(value, Table):
            yield f"\n{comment}[{name}]\n"
            yield from _entries(value)
        else:  # For these types, JSON's spelling is TOML's.
            yield f"{comment}{name} = {json.dumps(value, ensure_ascii=False)}\n"
