"""What readers give and what writers take."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from shapely.geometry.base import BaseGeometry

from histoloop.labels.classes import TissueClass
from histoloop.labels.raster import Raster
from histoloop.labels.shapes import Layer
from histoloop.slides.slide import Slide

UNCLASSIFIED = "unclassified"


@dataclass
class Drawing:
    """A file's areas in level-0 pixels, each under the file's own name for its class."""

    areas: list[tuple[str, BaseGeometry]] = field(default_factory=list)
    frames: list[BaseGeometry] = field(default_factory=list)  # They mark regions, not tissue.
    skipped: Counter[str] = field(default_factory=Counter)
    model: str | None = None  # Its id, if the file is a map that histoloop wrote.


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


def notes(segmentation: Segmentation) -> dict[str, str]:
    """The provenance and the meaning of each value, for an image file's metadata."""
    legend = {f"value {c.value}": c.name for c in segmentation.classes}
    return {**segmentation.provenance, **legend, "value 255": "none"}
