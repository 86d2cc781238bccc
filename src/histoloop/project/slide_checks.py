"""`doctor`'s check of each slide, and how much embedding is left."""

import threading
from dataclasses import dataclass

from histoloop.encoders.runners import Runner
from histoloop.encoders.space import FeatureSpace
from histoloop.encoders.tiling import TILE_CELLS, Tiling
from histoloop.encoders.timing import tile_seconds, try_reading
from histoloop.errors import SlideError, count
from histoloop.parallel import core_count, map_ahead
from histoloop.progress import progress
from histoloop.project.checkup import Check
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels
from histoloop.project.sight import Sight
from histoloop.project.workspace import Workspace
from histoloop.slides.slide import Scan
from histoloop.slides.tissue import TissueSlide

_BYTES_A_CELL, _USUAL_CELL_PIXELS = 128, 14
# Choosing the features encodes about this many samples, each in two views.
_FITTING_SAMPLES = 64
_MOST_AT_ONCE = 4


@dataclass
class Work:
    slides: int = 0
    passes: float = 0  # Of the encoder.
    seconds: float = 0
    bytes: float = 0


def check_slides(
    workspace: Workspace, runner: Runner | None, encoding: float
) -> tuple[list[Check], Work]:
    """`encoding` is the seconds that one pass of the encoder takes."""
    checker, checks = _Checker(workspace, runner, encoding), []
    entries = workspace.catalog.current()

    def attempt(slide: tuple[Entry, Sight]) -> Check:
        try:
            return checker.check(*slide)
        except SlideError as error:
            return Check(f"slide {slide[0].name}", "error", str(error))

    slides = ((entry, workspace.cohort.sight(entry, checker.labels)) for entry in entries)
    with progress("Checking slides", len(entries)) as advance:
        for check in map_ahead(attempt, slides, min(core_count(), _MOST_AT_ONCE)):
            checks.append(check)
            advance(1)
    work, scales = checker.work, workspace.settings.scales
    if checker.space is None:
        work.seconds += 2 * scales * min(_FITTING_SAMPLES * scales, work.passes) * encoding
    return checks, work


class _Checker:
    def __init__(self, workspace: Workspace, runner: Runner | None, encoding: float) -> None:
        self._workspace, self._runner, self._encoding = workspace, runner, encoding
        self.labels: Labels = workspace.log.snapshot()
        settings, fitted = workspace.settings, workspace.cohort.fitted_space()
        self.space: FeatureSpace | None = fitted[0] if fitted else None
        cell = runner.side // TILE_CELLS if runner else _USUAL_CELL_PIXELS
        fresh = Tiling.of(settings.um_per_px, cell, settings.scales)
        self._tiling = self.space.tiling if self.space else fresh
        self.work, self._counting = Work(), threading.Lock()

    def check(self, entry: Entry, sight: Sight) -> Check:
        slide, tiling, cohort = entry.slide, self._tiling, self._workspace.cohort
        Scan.of(slide.path, slide.scan.scene)  # It refuses whatever `add` would.
        if self.space:
            embedded = sight.with_features(self.space)
            tissue, left, unread = embedded.tiles, embedded.tiles_left(), embedded.unread_mm2 > 0
        else:
            skip_glass = self._workspace.settings.skip_glass
            skipped = TissueSlide(slide, tiling.cells(slide), cohort.cache, skip_glass).skipped
            tissue = tiling.tiles_with(~skipped)
            left, unread = int(tissue.sum()), False
        reading, decoded = try_reading(slide, tiling, tissue)
        with self._counting:
            self._count(entry, left, reading)
        concerns = {
            "Some of it cannot be decoded: copy it again.": unread or not decoded,
            "No tissue was found: if it is very pale, set skip_glass = false.": not tissue.any(),
            "Its labels were made on another scan, and are held out.": self.labels.held_out(entry),
        }
        found = [concern for concern, holds in concerns.items() if holds]
        size = f"{slide.box.width:,} × {slide.box.height:,} px at {slide.um_per_px:.3g} µm/px"
        detail = f"{size}, {count(left, 'tile')} to embed." if left else f"{size}."
        return Check(
            f"slide {entry.name}", "warning" if found else "ok", " ".join([detail, *found])
        )

    def _count(self, entry: Entry, tiles: int, reading: float) -> None:
        tiling, passes = self._tiling, 1.0
        if tiling.scales > 1:  # A coarse look, and a fine one at each quarter on the slide.
            cells, whole = tiling.cells(entry.slide), tiling.tiles(entry.slide)
            rows, columns = (-(-size * tiling.scales // tiling.core) for size in cells.shape)
            passes += rows * columns / (whole.rows * whole.columns)
        self.work.slides += tiles > 0
        self.work.passes += tiles * passes
        self.work.bytes += tiles * tiling.core**2 * _BYTES_A_CELL
        if self._runner:
            self.work.seconds += tiles * tile_seconds(
                passes * self._encoding, reading, self._runner
            )
