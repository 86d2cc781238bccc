"""Embedding a project's slides, in the feature space that its training slides define."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

import safetensors.numpy

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.encoders.space import FeatureSpace
from histoloop.errors import HistoloopError, SlideError, count
from histoloop.files import locked
from histoloop.labels.shapes import Layer
from histoloop.progress import part_of, progress
from histoloop.project.catalog import Catalog
from histoloop.project.database import Database, insert
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels
from histoloop.project.settings import SETTINGS_FILE, Settings
from histoloop.project.sight import Sight
from histoloop.project.splits import leaked, spread
from histoloop.slides.glass import glass_file
from histoloop.slides.tissue import TissueSlide

log = logging.getLogger(__name__)


class Cohort:
    def __init__(self, database: Database, catalog: Catalog, settings: Settings) -> None:
        self._database, self._catalog, self._settings = database, catalog, settings
        self._folder = database.path.parent
        self.cache = self._folder / Path(settings.cache).expanduser()
        self._opened: dict[int, tuple[object, Layer, EmbeddedSlide]] = {}

    def glass_class(self, labels: Labels) -> int | None:
        name = self._settings.glass_class
        if not name:
            return None
        try:
            return labels.matcher().class_id(name)
        except HistoloopError:
            raise HistoloopError(
                f"glass_class in {SETTINGS_FILE} is {name!r}, which is not a class.\n"
                f"Choose from: {', '.join(c.name for c in labels.classes)}."
            ) from None

    def fitted_space(self) -> tuple[FeatureSpace, list[int]] | None:
        """The space for today's settings and split, and the slides that it was fitted on."""
        rows = self._database.query(
            "SELECT * FROM feature_spaces WHERE (encoder, um_per_px, scales) = (?, ?, ?) "
            "ORDER BY number DESC",
            *(self._settings.encoder, self._settings.um_per_px, self._settings.scales),
        )
        entries = self._catalog.all()
        for row in rows:
            if not leaked(fitted_on := json.loads(row["fitted_on"]), entries):
                arrays = safetensors.numpy.load(row["arrays"])
                return FeatureSpace.from_saved(json.loads(row["details"]), arrays), fitted_on
        return None

    def space(
        self, device: str | None = None, anew: bool = False
    ) -> tuple[FeatureSpace, list[int]]:
        """Like `fitted_space`, but it fits one if there is none, or if asked to."""
        if not anew and (found := self.fitted_space()):
            return found
        with locked(self._folder / ".locks" / "space", "sampling the tissue"):
            if not anew and (found := self.fitted_space()):
                return found
            if not anew and self._database.query("SELECT 1 FROM feature_spaces LIMIT 1"):
                log.warning(
                    "The encoder or scale has changed, or a slide that shaped the features is now "
                    "a test slide. Every slide will be embedded anew."
                )
            return self._fit_space(device or self._settings.device)

    def sight(self, entry: Entry, labels: Labels, skip_glass: bool | None = None) -> Sight:
        skip_glass = self._settings.skip_glass if skip_glass is None else skip_glass
        glass, layer = self.glass_class(labels), _trained_on(entry, labels)
        tissue = [polygons for c, polygons in layer.items() if c > 0 and c != glass]
        return Sight(entry.slide, self.cache, skip_glass, tissue)

    def open(
        self, entry: Entry, space: FeatureSpace, labels: Labels, skip_glass: bool | None = None
    ) -> EmbeddedSlide:
        """The slide with whatever features it has so far. This may read it, to find its glass."""
        skip_glass = self._settings.skip_glass if skip_glass is None else skip_glass
        if not (slide := self._still_open(entry, space, labels, skip_glass)):
            slide = self.sight(entry, labels, skip_glass).with_features(space)
            key = entry.slide, space.id, skip_glass
            self._opened[entry.id] = key, _trained_on(entry, labels), slide
        return slide

    def tissue(self, entry: Entry, labels: Labels, skip_glass: bool | None = None) -> TissueSlide:
        """Like `open`, for a method that uses no features."""
        return self.sight(entry, labels, skip_glass).open(None)

    def peek(self, entry: Entry, space: FeatureSpace, labels: Labels) -> EmbeddedSlide | None:
        """Like `open`, but None where that would read the slide. It is not kept open."""
        if slide := self._still_open(entry, space, labels, self._settings.skip_glass):
            return slide
        return None if self._is_unseen(entry) else self.sight(entry, labels).with_features(space)

    def is_finished(
        self, entry: Entry, space: FeatureSpace, labels: Labels, retry_unread: bool
    ) -> bool:
        """True if the slide has no tiles left to encode."""
        slide = self.peek(entry, space, labels)
        return bool(slide and not slide.tiles_left(retry_unread))

    def embed(
        self,
        entries: Sequence[Entry],
        space: FeatureSpace,
        labels: Labels,
        device: str | None = None,
    ) -> tuple[dict[int, EmbeddedSlide], list[str]]:
        """The finished slides by id, and a message for each that could not be finished."""
        finished, waiting, failures = {}, [], []
        for entry in entries:
            slide = self._still_open(entry, space, labels, self._settings.skip_glass)
            if not (slide or self._is_unseen(entry)):
                slide = self.open(entry, space, labels)
            if slide and not slide.tiles_left():
                finished[entry.id] = slide
            else:
                waiting.append(entry)
        waiting = embedding_order(waiting)
        weights = [embedding_weight(entry, space) for entry in waiting]
        with progress(f"Embedding {count(len(waiting), 'slide')}", sum(weights)) as advance:
            for entry, weight in zip(waiting, weights, strict=True):
                try:
                    slide = self.open(entry, space, labels)
                    slide.embed(device or self._settings.device, False, part_of(advance, weight))
                    finished[entry.id] = slide
                except SlideError as error:
                    failures.append(str(error))
        return finished, failures

    def _still_open(
        self, entry: Entry, space: FeatureSpace, labels: Labels, skip_glass: bool
    ) -> EmbeddedSlide | None:
        if entry.id not in self._opened:
            return None
        (key, old_layer, slide), layer = self._opened[entry.id], _trained_on(entry, labels)
        same_labels = old_layer is layer or not (layer or old_layer)
        same = same_labels and key == (entry.slide, space.id, skip_glass)
        return slide if same and slide.store.is_current() else None

    def _is_unseen(self, entry: Entry) -> bool:
        return self._settings.skip_glass and not glass_file(entry.slide, self.cache).exists()

    def _fit_space(self, device: str) -> tuple[FeatureSpace, list[int]]:
        from histoloop.encoders.fitting import fit_space

        settings, entries = self._settings, spread(training_slides(self._catalog))
        slides = [entry.slide for entry in entries]
        space, used = fit_space(
            slides,
            settings.encoder,
            settings.um_per_px,
            settings.scales,
            self.cache,
            settings.skip_glass,
            device,
        )
        fitted_on = sorted(entry.id for entry in entries if entry.slide in used)
        details, arrays = space.to_saved()
        row = {
            "encoder": settings.encoder,
            "um_per_px": settings.um_per_px,
            "scales": settings.scales,
            "fitted_on": json.dumps(fitted_on),
            "details": json.dumps(details),
            "arrays": safetensors.numpy.save(arrays),
        }
        with self._database.transaction() as connection:
            insert(connection, "feature_spaces", row)
        return space, fitted_on


def embedding_order(entries: Sequence[Entry]) -> list[Entry]:
    """Training slides go first: labelling can begin without the others."""
    return sorted(spread(entries), key=lambda entry: entry.split == "test")


def embedding_weight(entry: Entry, space: FeatureSpace) -> int:
    """A slide's part of a progress bar."""
    grid = space.tiling.cells(entry.slide)
    return grid.rows * grid.columns


def training_slides(catalog: Catalog) -> list[Entry]:
    if entries := catalog.current("train"):
        return entries
    raise HistoloopError(
        "The project has no training slides.\nAdd some, or give some the split 'train' in a list."
    )


def _trained_on(entry: Entry, labels: Labels) -> Layer:
    """Labels on a test slide must not change its map."""
    return labels.on(entry) if entry.split == "train" and labels.edits_on(entry) else {}
