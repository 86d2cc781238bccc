"""Methods turn labels into a model. A new method is a file here and a line in `METHODS`."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple, Protocol, cast

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.errors import choose
from histoloop.geometry import Box, Floats, Probabilities
from histoloop.labels.shapes import Layer
from histoloop.slides.slide import Slide

DEFAULT_METHOD = "frozen"
# Modules, imported when they are used: some need PyTorch.
METHODS = {"frozen": "histoloop.methods.frozen"}


class Example(NamedTuple):
    slide: EmbeddedSlide
    labels: Layer


@dataclass(frozen=True)
class Training:
    """All that a method may learn from. Test slides and audit labels never reach it."""

    examples: Sequence[Example]
    class_ids: Sequence[int]  # In the order of the model's outputs.
    glass_class: int | None
    seed: int


class Predictor(Protocol):
    def probabilities(self, slide: EmbeddedSlide, box: Box) -> Probabilities:
        """For the cells that the box touches, of one grid that starts at the slide's corner."""
        ...

    def arrays(self) -> dict[str, Floats]:
        """All that `Method.load` needs to make it again."""
        ...


class Fit(NamedTuple):
    predictor: Predictor
    # IoU on held-back training labels, by class id, for the classes that have enough of them.
    validation: dict[int, float]


class Method(Protocol):
    def working_scale(self, slides: Sequence[Slide], region_um: float) -> float:
        """The µm/px to use where the user gives none."""
        ...

    def fit(self, training: Training) -> Fit: ...

    def load(self, arrays: dict[str, Floats]) -> Predictor: ...


def method_named(name: str) -> Method:
    return cast(Method, import_module(choose("method", name, METHODS)))
