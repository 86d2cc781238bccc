"""Pictures of maps and labels, for many threads that ask for many at once."""

import threading
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from time import monotonic

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.errors import HistoloopError
from histoloop.geometry import Box, Bytes, Grid
from histoloop.labels.history import Purpose
from histoloop.maps.layers import LabelPicture
from histoloop.maps.map import Map
from histoloop.methods.glance import for_picture
from histoloop.project.agreeing import KINDS, differences
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels
from histoloop.project.mapping import reading_of, seen_by
from histoloop.project.overview import Outlook, outlook
from histoloop.project.regions import Region, regions_on
from histoloop.project.rounds import model_by_id
from histoloop.project.workspace import Workspace

_CHECK_FILES_SECONDS = 5
# A network maps pixels on demand, which is too slow for more than a region.
_MOST_NETWORK_PIXELS = 4096**2
_MOST_DRAWINGS = 32

Draw = Callable[[Map, Grid], Bytes]


class Viewer:
    """It never embeds: a slide with no features yet has an empty map."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.RLock()
        self._entries_lock = threading.Lock()  # Its own, so that images never wait for labels.
        self._entries: tuple[float, dict[int, Entry]] = 0, {}
        self._labels: tuple[object, Labels] = None, workspace.log.snapshot(0)
        self.missing: set[int] = set()  # Of `entries`, those whose file is not there.
        self._regions: tuple[object, list[Region]] = None, []
        self._drawings: dict[object, _Drawn] = {}  # The last used last.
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

    def regions(self) -> list[Region]:
        with self._lock:
            key = self._workspace.database.stamp(), self.entries()
            if key != self._regions[0]:
                self._regions = key, regions_on(self._workspace.database, [*key[1].values()])
            return self._regions[1]

    def label_layer(self, labels: Labels, entry: Entry, grid: Grid) -> Bytes:
        return self._drawn(labels, entry).picture.on(grid)

    def difference_layer(self, entry: Entry, grid: Grid) -> Bytes:
        return self._drawn(self.labels(), entry).differences.on(grid)

    def model_layer(
        self, draw: Draw, model: str, labels: Labels, entry: Entry, grid: Grid, hidden: list[Box]
    ) -> Bytes:
        """A reader who has seen the map of an audit or blind region tends to agree with it."""
        rgba = draw(self._map(model, labels, entry, grid), grid)
        for box in (*labels.audited(entry), *hidden):
            if box.overlaps(Box.around(grid)):
                rgba[grid.window(box)] = 0
        return rgba

    def _outlook(self, model_id: str, entry: Entry) -> Outlook:
        model = self._model(model_id)
        slide = seen_by(self._workspace, model, entry, self.labels())
        return outlook(model, slide) if isinstance(slide, EmbeddedSlide) else Outlook()

    def _map(self, model_id: str, labels: Labels, entry: Entry, grid: Grid) -> Map:
        with self._lock:
            model, reading = self._model(model_id), self._drawn(labels, entry).reading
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

    def _drawn(self, labels: Labels, entry: Entry) -> _Drawn:
        with self._lock:
            key = entry, labels.revision(entry), tuple(labels.classes)
            drawn = self._drawings.pop(key, None)
            # Under STAPLE, edits on other slides can change this one's labels.
            if not drawn or drawn.reading.labels != labels.on(entry, tuple(Purpose)):
                drawn = _Drawn(labels, entry)
            self._drawings = dict([*self._drawings.items()][-_MOST_DRAWINGS:]) | {key: drawn}
            return drawn


class _Drawn:
    """A slide's labels, ready to be drawn on any grid."""

    def __init__(self, labels: Labels, entry: Entry) -> None:
        self._labels, self._entry, self.reading = labels, entry, reading_of(labels, entry)

    @cached_property
    def picture(self) -> LabelPicture:
        labels, grid = self._labels, self._entry.slide.grid(0)
        accepted = labels.apart(self._entry, tuple(Purpose))[1]
        return LabelPicture(self.reading.labels, accepted, labels.classes, grid)

    @cached_property
    def differences(self) -> LabelPicture:
        layer = differences(self._labels, self._entry)
        return LabelPicture(layer, {}, KINDS, self._entry.slide.grid(0))
