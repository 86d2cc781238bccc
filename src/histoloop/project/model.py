"""A trained model: all that it takes to map a slide, in one file with no pickle."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import safetensors.numpy
from shapely import Polygon

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.encoders.space import FeatureSpace
from histoloop.encoders.store import release_maps
from histoloop.errors import HistoloopError
from histoloop.files import PathLike, key_of
from histoloop.geometry import Floats
from histoloop.labels.classes import TissueClass
from histoloop.maps.outputs import OutputFolder
from histoloop.methods import Predictor, method_named
from histoloop.progress import Advance, progress
from histoloop.project.model_card import MODEL_FORMAT, Card
from histoloop.project.opening import open_slides
from histoloop.project.segmenting import Job, Segmented, write_maps
from histoloop.project.slide_list import Sources, list_slides
from histoloop.slides.slide import Slide

if TYPE_CHECKING:
    from histoloop.maps.map import Map

_PREFIX = "method."


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    card: Card
    space: FeatureSpace
    predictor: Predictor

    def __repr__(self) -> str:
        return f"<Model {self.id} of round {self.card.round}>"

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
    def load(cls, path: PathLike) -> "Model":
        path = Path(path)
        path.stat()  # A missing file is the system's error to report.
        try:
            with safetensors.safe_open(path, "numpy") as file:
                saved = json.loads(file.metadata()["histoloop"])
                arrays: dict[str, Floats] = {k: file.get_tensor(k) for k in file.keys()}  # noqa: SIM118
            if saved["format"] > MODEL_FORMAT:
                raise HistoloopError(
                    f"{path.name} was saved by a newer histoloop.\nUpgrade histoloop to use it."
                )
            card = Card.model_validate(saved)
            space = FeatureSpace.from_saved(card.features, arrays)
            own = {k.removeprefix(_PREFIX): a for k, a in arrays.items() if k.startswith(_PREFIX)}
            if card.id != model_id(space, own):
                raise ValueError("its weights are damaged")
            return cls(card, space, method_named(card.method).load(own))
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError):
            raise HistoloopError(
                f"{path.name} is not a histoloop model, or is damaged.\n"
                "Write it again with `histoloop export PROJECT --model FILE`."
            ) from None

    def to_bytes(self) -> bytes:
        arrays = self.space.to_saved()[1]
        arrays |= {_PREFIX + name: array for name, array in self.predictor.arrays().items()}
        return safetensors.numpy.save(arrays, {"histoloop": self.card.model_dump_json()})

    def save(self, path: PathLike, overwrite: bool = False, slides: Sequence[Path] = ()) -> Path:
        """Write the model's file. `slides` are files that even `overwrite` must not replace."""
        path = Path(path)
        folder = OutputFolder(path.parent, overwrite, slides)
        return folder.write(path.name, Path.write_bytes, self.to_bytes())

    def segment(
        self, slide: PathLike | Slide, slide_um_per_px: float | None = None, device: str = "auto"
    ) -> "Map":
        """Map any slide. `slide_um_per_px` is for a file that lacks a plausible pixel size."""
        slide = slide if isinstance(slide, Slide) else Slide.open(slide, slide_um_per_px)
        with progress(f"Embedding {slide.name}", 1) as advance:
            return self._job(slide, device).make(advance)

    def segment_to(
        self,
        out: PathLike,
        slides: Sources,
        *,
        formats: Sequence[str] = ("ome-tiff",),
        slide_um_per_px: float | None = None,
        device: str = "auto",
        overwrite: bool = False,
    ) -> Segmented:
        """Write maps, overlays and areas.csv for slide files, folders or lists."""
        opened, failures = open_slides(list_slides(slides), slide_um_per_px)
        jobs = [self._job(item.slide, device) for item in opened]
        folder = OutputFolder(out, overwrite, [job.slide.path for job in jobs])
        return write_maps(jobs, folder, formats, failures)

    def map_of(self, slide: EmbeddedSlide, excluded: Sequence[Polygon] = ()) -> "Map":
        """Map a slide that is already embedded in this model's space."""
        from histoloop.maps.map import Map

        card = self.card
        provenance = {"model": card.id, "round": str(card.round), "histoloop": card.histoloop}
        return Map(slide, self.predictor, card.classes, card.glass_class, provenance, excluded)

    def _job(self, slide: Slide, device: str) -> Job:
        def make(advance: Advance) -> "Map":
            # With no project there is nowhere that features of a patient's slide should stay.
            with TemporaryDirectory(prefix="histoloop-") as cache:
                try:
                    embedded = EmbeddedSlide(slide, self.space, Path(cache), self.card.skip_glass)
                    embedded.embed(device, False, advance)
                    return self.map_of(embedded)
                finally:
                    release_maps()

        return Job(slide, make)


def model_id(space: FeatureSpace, arrays: dict[str, Floats]) -> str:
    """The same for models that give the same probabilities."""
    return key_of(space.id, *(arrays[name].tobytes() for name in sorted(arrays)))
