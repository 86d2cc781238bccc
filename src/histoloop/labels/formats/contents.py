"""What readers give and what writers take."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from shapely.geometry.base import BaseGeometry

from histoloop.geometry import Bytes, Grid
from histoloop.labels.classes import UNKNOWN, TissueClass
from histoloop.labels.matching import FRAME, Names
from histoloop.labels.raster import Raster
from histoloop.labels.shapes import Layer
from histoloop.slides.slide import Slide


class Place(NamedTuple):
    """Where a crop lies on its slide."""

    x: float
    y: float
    downsample: float  # Level-0 pixels to one of its own.


@dataclass
class Drawing:
    """A file's areas in level-0 pixels, each under the file's own names for its class."""

    areas: list[tuple[Names, BaseGeometry]] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    model: str | None = None  # Its id, if the file is a map that histoloop wrote.

    @property
    def frames(self) -> list[BaseGeometry]:
        """The areas that mark regions, not tissue."""
        return [area for names, area in self.areas if FRAME in names]


class Segmentation(Raster, Protocol):
    """A slide's map or labels, as pixels and as polygons."""

    @property
    def slide(self) -> Slide: ...

    @property
    def classes(self) -> Sequence[TissueClass]: ...

    @property
    def provenance(self) -> Mapping[str, str]:
        """What made it, to be recorded in the file."""
        ...

    def polygons(self) -> Layer: ...


class Prediction(Segmentation, Protocol):
    """A map, which also has its model's probabilities."""

    def likelihoods(self, index: int, grid: Grid) -> Bytes: ...


def notes(segmentation: Segmentation) -> dict[str, str]:
    """The provenance and the meaning of each value, for an image file's metadata."""
    legend = {f"value {c.value}": c.name for c in segmentation.classes}
    return {**segmentation.provenance, **legend, "value 255": "none"}


def legend_in(notes: Mapping[str, str]) -> dict[int, str]:
    """The class names that `notes` gave, by value."""
    return {v: notes[f"value {v}"] for v in range(UNKNOWN) if f"value {v}" in notes}
