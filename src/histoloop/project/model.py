"""A trained model: all that it takes to map a slide, in one file with no pickle."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import safetensors.numpy
from numpy.typing import NDArray

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.encoders.space import FeatureSpace
from histoloop.encoders.store import release_maps
from histoloop.errors import HistoloopError
from histoloop.files import PathLike, key_of
from histoloop.geometry import Box
from histoloop.labels.classes import TissueClass
from histoloop.maps.cleaning import CleanUp
from histoloop.maps.outputs import OutputFolder
from histoloop.methods import Predictor, method_named
from histoloop.methods.card import MODEL_FORMAT, Card
from histoloop.progress import Advance, part_of, progress
from histoloop.project.batches import workers_at
from histoloop.project.opening import open_slides
from histoloop.project.segmenting import Job, Segmented, warn_of_unfamiliar, write_maps
from histoloop.project.sight import Sight
from histoloop.project.slide_list import Sources, list_slides
from histoloop.project.tasks import Needs
from histoloop.slides.slide import Slide
from histoloop.slides.tissue import TissueSlide

if TYPE_CHECKING:
    from histoloop.maps.map import Map, Reading

log = logging.getLogger(__name__)

_PREFIX = "method."


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    card: Card
    space: FeatureSpace | None  # None where its method uses no features.
    predictor: Predictor

    def __repr__(self) -> str:
        return f"<Model {self.id} of round {self.card.round}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels as it is saved, with no tie to this computer's GPU."""
        return _assembled, (self.card, self.space, self.predictor.arrays())

    @property
    def id(self) -> str:
        return self.card.id

    @property
    def classes(self) -> list[TissueClass]:
        return self.card.classes

    @property
    def unlabelled_classes(self) -> list[str]:
        """The classes that had no labels when it was trained."""
        return [name for name, mm2 in self.card.labelled_mm2.items() if not mm2]

    @classmethod
    def load(cls, path: PathLike) -> Model:
        with _opened(Path(path)) as (card, file):
            arrays: dict[str, NDArray[Any]] = {k: file.get_tensor(k) for k in file.keys()}  # noqa: SIM118
            space = FeatureSpace.from_saved(card.features, arrays) if card.features else None
            own = {k.removeprefix(_PREFIX): a for k, a in arrays.items() if k.startswith(_PREFIX)}
            if card.id != model_id(space, card.settings, own):
                raise ValueError("its weights are damaged")
            return _assembled(card, space, own)

    def to_bytes(self) -> bytes:
        arrays = self.space.to_saved()[1] if self.space else {}
        arrays |= {_PREFIX + name: array for name, array in self.predictor.arrays().items()}
        return safetensors.numpy.save(arrays, {"histoloop": self.card.model_dump_json()})

    def save(self, path: PathLike, overwrite: bool = False, slides: Sequence[Path] = ()) -> Path:
        """Write the model's file. `slides` are files that even `overwrite` must not replace."""
        path = Path(path)
        folder = OutputFolder(path.parent, overwrite, slides)
        return folder.write(path.name, Path.write_bytes, self.to_bytes())

    def segment(
        self,
        slide: PathLike | Slide,
        slide_um_per_px: float | None = None,
        device: str = "auto",
        shortcut: bool = True,
    ) -> "Map":
        """Map any slide. `slide_um_per_px` is for a file that lacks a plausible pixel size.

        Without the `shortcut`, plain tissue too goes through the whole encoder.
        """
        slide = slide if isinstance(slide, Slide) else Slide.open(slide, slide_um_per_px)
        with progress(f"Mapping {slide.name}", 1) as advance:
            slide_map = self._map_alone(slide, device, shortcut, advance)
        warn_of_unfamiliar([slide.name] * slide_map.is_unfamiliar)
        return slide_map

    def segment_to(
        self,
        out: PathLike,
        slides: Sources,
        *,
        formats: Sequence[str] = ("ome-tiff",),
        slide_um_per_px: float | None = None,
        device: str = "auto",
        smallest_island_um2: float = 0,
        smallest_hole_um2: float = 0,
        overwrite: bool = False,
        cluster: str | None = None,
        shortcut: bool = True,
    ) -> Segmented:
        """Write maps, overlays and areas.csv for slide files, folders or lists."""
        clean_up = CleanUp(smallest_island_um2, smallest_hole_um2)
        with workers_at(cluster) as workers:
            opened, failures = open_slides(list_slides(slides), slide_um_per_px)
            jobs = [
                Job(o.slide, partial(self._map_alone, o.slide, device, shortcut)) for o in opened
            ]
            folder = OutputFolder(out, overwrite, [job.slide.path for job in jobs])
            needs = Needs(folder, None, self.space)
            return write_maps(workers, jobs, needs, formats, failures, clean_up)

    def view(self, slide: Slide, cache: Path, skip_glass: bool) -> TissueSlide:
        """A slide with no labels, as this model's method sees it."""
        return Sight(slide, cache, skip_glass).open(self.space)

    def map_of(
        self,
        slide: TissueSlide,
        device: str,
        advance: Advance,
        reading: "Reading | None" = None,
        area: Box | None = None,
    ) -> "Map":
        """Map a slide, or only an area of it. The calls to `advance` add up to 1."""
        from histoloop.maps.map import Map

        if isinstance(slide, EmbeddedSlide):  # Its time all goes on embedding.
            slide.embed(device, True, advance)
            advance = part_of(advance, 0)
        return Map(slide, self.predictor.on(device), self.card, advance, reading, area)

    def map_by_shortcut(
        self, slide: TissueSlide, device: str, advance: Advance, reading: "Reading | None" = None
    ) -> "Map":
        """Like `map_of`, for a slide whose features no other model will need."""
        from histoloop.methods.frozen import FrozenPredictor
        from histoloop.methods.shortcut import embed_for

        if not (isinstance(slide, EmbeddedSlide) and isinstance(self.predictor, FrozenPredictor)):
            return self.map_of(slide, device, advance, reading)
        with _scratch() as scratch:
            share = embed_for(self.predictor, slide, device, scratch, advance)
            slide_map = self.map_of(slide, device, part_of(advance, 0), reading)
        if share:
            slide_map.provenance["shortcut"] = f"{share:.0%} of the tissue"
            log.info("The shortcut guessed %.0f%% of %s.", 100 * share, slide.slide.name)
        return slide_map

    def _map_alone(self, slide: Slide, device: str, shortcut: bool, advance: Advance) -> "Map":
        # With no project there is nowhere that features of a patient's slide should stay.
        with _scratch() as cache:
            seen = self.view(slide, cache, self.card.skip_glass)
            return (self.map_by_shortcut if shortcut else self.map_of)(seen, device, advance)


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="histoloop-") as folder:
        try:
            yield Path(folder)
        finally:
            release_maps()


def _assembled(card: Card, space: FeatureSpace | None, arrays: dict[str, NDArray[Any]]) -> Model:
    return Model(card, space, method_named(card.method).load(arrays, card.settings, card.region_um))


def read_card(path: Path) -> Card:
    with _opened(path) as (card, _):
        return card


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Card, Any]]:
    path.stat()  # A missing file is the system's error to report.
    try:
        with safetensors.safe_open(path, "numpy") as file:
            saved = json.loads(file.metadata()["histoloop"])
            if saved["format"] > MODEL_FORMAT:
                raise HistoloopError(
                    f"{path.name} was saved by a newer histoloop.\nUpgrade histoloop to use it."
                )
            yield Card.model_validate(saved), file
    except safetensors.SafetensorError, ValueError, KeyError, TypeError:
        raise HistoloopError(
            f"{path.name} is not a histoloop model, or is damaged.\n"
            "Write it again with `histoloop export PROJECT --model FILE`."
        ) from None


def model_id(
    space: FeatureSpace | None, settings: dict[str, Any], arrays: dict[str, NDArray[Any]]
) -> str:
    """The same for models that give the same probabilities."""
    return key_of(
        space and space.id, settings, *(arrays[name].tobytes() for name in sorted(arrays))
    )
