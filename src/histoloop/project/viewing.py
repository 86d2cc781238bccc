"""Pictures of slides, maps and labels, for many threads that ask for many at once."""

import threading
from functools import lru_cache, partial
from time import monotonic

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.errors import HistoloopError
from histoloop.geometry import Box, Bytes, Grid
from histoloop.labels.history import Purpose
from histoloop.maps.layers import LabelPicture, doubt_layer, map_layer
from histoloop.maps.map import Map, Reading
from histoloop.methods.glance import for_picture
from histoloop.parallel import core_count
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels
from histoloop.project.mapping import reading_of, seen_by
from histoloop.project.overview import Outlook, outlook
from histoloop.project.rounds import model_by_id
from histoloop.project.workspace import Workspace

_CHECK_FILES_SECONDS = 5
# A network maps pixels on demand, which is too slow for more than a region.
_MOST_NETWORK_PIXELS = 4096**2


class Viewer:
    """It never embeds: a slide with no features yet has an empty map."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.RLock()
        self._entries_lock = threading.Lock()  # Its own, so that images never wait for labels.
        self._entries: tuple[float, dict[int, Entry]] = 0, {}
        self._labels: tuple[object, Labels] = None, workspace.log.snapshot(0)
        self.missing: set[int] = set()  # Of `entries`, those whose file is not there.
        self._drawn: tuple[object, Reading, LabelPicture] | None = None
        # Each read at once takes a decoder process, which is slow to start and has its own cache.
        self._decoders = threading.Semaphore(core_count() + 1)
        self._model = lru_cache(4)(partial(model_by_id, workspace))
        self.outlook = lru_cache(20_000)(self._outlook)

    def entries(self) -> dict[int, Entry]:
        with self._entries_lock:
            if monotonic() > self._entries[0]:
                found = {entry.id: entry for entry in self._workspace.catalog.current()}
                self.missing = {id for id, entry in found.items() if not entry.slide.path.exists()}
                self._entries = monotonic() + _CHECK_FILES_SECONDS, found
            return self._entries[1]

    def forget_entries(self) -> None:
        with self._entries_lock:
            self._entries = 0, {}

    def entry(self, id: int, scan: str | None = None) -> Entry:
        """`scan` is the fingerprint that the client has, in case the file has changed since."""
        entry = self.entries().get(id)
        if entry is None or scan not in (None, entry.slide.scan.fingerprint):
            raise HistoloopError(
                "That slide was removed from the project, or scanned again.\nAdd it back first."
            )
        return entry

    def labels(self) -> Labels:
        with self._lock:
            if (stamp := self._workspace.database.stamp()) != self._labels[0]:
                self._labels = stamp, self._workspace.log.snapshot()
            return self._labels[1]

    def image(self, entry: Entry, grid: Grid) -> Bytes:
        with self._decoders:
            return entry.slide.read(grid, quick=True).rgb

    def label_layer(self, entry: Entry, grid: Grid) -> Bytes:
        return self._labelled(entry)[1].on(grid)

    def map_layer(self, model: str, entry: Entry, grid: Grid) -> Bytes:
        return self._blinded(map_layer(self._map(model, entry, grid), grid), entry, grid)

    def doubt_layer(self, model: str, entry: Entry, grid: Grid) -> Bytes:
        return self._blinded(doubt_layer(self._map(model, entry, grid), grid), entry, grid)

    def _blinded(self, rgba: Bytes, entry: Entry, grid: Grid) -> Bytes:
        """A reader who has seen the map of an audit region tends to agree with it."""
        for box in self.labels().audited(entry):
            if box.overlaps(Box.around(grid)):
                rgba[grid.window(box)] = 0
        return rgba

    def _outlook(self, model_id: str, entry: Entry) -> Outlook:
        model = self._model(model_id)
        slide = seen_by(self._workspace, model, entry, self.labels())
        return outlook(model, slide) if isinstance(slide, EmbeddedSlide) else Outlook()

    def _map(self, model_id: str, entry: Entry, grid: Grid) -> Map:
        with self._lock:
            model, reading = self._model(model_id), self._labelled(entry)[0]
            slide = seen_by(self._workspace, model, entry, self.labels())
        area = Box.around(grid[-1 : grid.rows + 1, -1 : grid.columns + 1])
        pixels = area.width * area.height * (entry.slide.um_per_px / model.card.um_per_px) ** 2
        if not model.space and pixels > _MOST_NETWORK_PIXELS:
            raise HistoloopError(
                "That area is too large to map on demand.\nUse `histoloop segment`."
            )
        predictor = model.predictor.on(self._workspace.settings.device)
        if isinstance(slide, EmbeddedSlide):
            predictor = for_picture(predictor, slide, grid)
        return Map(slide, predictor, model.card, lambda share: None, reading, area)

    def _labelled(self, entry: Entry) -> tuple[Reading, LabelPicture]:
        with self._lock:
            labels = self.labels()
            key = entry, labels.revision(entry), labels.classes
            if not self._drawn or self._drawn[0] != key:
                layer, grid = labels.on(entry, tuple(Purpose)), entry.slide.grid(0)
                picture = LabelPicture(
                    layer, labels.apart(entry, tuple(Purpose))[1], labels.classes, grid
                )
                self._drawn = key, reading_of(labels, entry), picture
            return self._drawn[1:]
