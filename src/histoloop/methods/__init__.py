"""Methods turn labels into a model. A new method is a file here and a line in `METHODS`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from numpy.typing import NDArray

from histoloop.errors import choose
from histoloop.geometry import Box, Grid, Probabilities
from histoloop.labels.shapes import Layer
from histoloop.slides.preview import Preview
from histoloop.slides.tissue import TissueSlide

DEFAULT_METHOD = "frozen"
# Modules, imported when they are used: some need PyTorch. Their settings are in `settings.py`.
METHODS = {name: f"{__name__}.{name}" for name in ("frozen", "fixmatch", "unet", "fcn")}


class Example[S: TissueSlide](NamedTuple):
    slide: S
    labels: Layer


@dataclass(frozen=True)
class Training[S: TissueSlide]:
    """All that a method may learn from. Test slides and audit labels never reach it.

    A method that uses features is given `EmbeddedSlide`s.
    """

    examples: Sequence[Example[S]]
    class_ids: Sequence[int]  # In the order of the model's outputs.
    glass_class: int | None
    seed: int
    settings: Mapping[str, Any]  # The method's own table of the settings file.
    region_um: float
    device: str
    minutes: float | None  # A time budget.
    validate: bool  # False where a quick model matters more than scores on held-back labels.
    cache: Path
    # Every training slide. The model counts as fitted on them all if this is called.
    all_slides: Callable[[], Sequence[TissueSlide]]


class Predictor(Protocol):
    block: int  # How many cells each way to ask for at once, when scanning: a power of two.

    def cells(self, slide: Any) -> Grid:
        """The grid of its probabilities. `slide` is of the kind that the method trains on."""
        ...

    def probabilities(self, slide: Any, area: Box | Grid) -> Probabilities:
        """For the cells that the area touches."""
        ...

    def guide(self, slide: Any) -> Preview | None:
        """The picture whose edges its maps follow, if they follow any."""
        ...

    def is_unfamiliar(self, slide: Any) -> bool:
        """True if it can tell that the slide is unlike those that it learnt from."""
        ...

    def on(self, device: str) -> Predictor:
        """Itself, computing on this device."""
        ...

    def arrays(self) -> dict[str, NDArray[Any]]:
        """What `Method.load` needs to make it again, besides the settings."""
        ...


@dataclass(frozen=True)
class Loss:
    """The mean training loss since the last such point, and the loss on held-back labels."""

    step: int
    training: float
    validation: float | None


@dataclass(frozen=True)
class Stage:
    """How one part of a training went. A time budget may stop it short of `planned` steps."""

    name: str
    steps: int
    planned: int
    losses: list[Loss]


@dataclass(frozen=True)
class Fit:
    predictor: Predictor
    # IoU on held-back training labels, by class id, for the classes that have enough of them.
    validation: dict[int, float]
    stages: list[Stage]


class Method(Protocol):
    USES_FEATURES: bool

    def fit(self, training: Training[Any]) -> Fit: ...

    def load(
        self, arrays: dict[str, NDArray[Any]], settings: Mapping[str, Any], region_um: float
    ) -> Predictor: ...


def method_named(name: str) -> Method:
    return cast(Method, import_module(choose("method", name, METHODS)))
