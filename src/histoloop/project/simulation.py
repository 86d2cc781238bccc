"""Playing the reader from truth masks, in scratch copies of the project that have no labels."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from histoloop.errors import BatchError, HistoloopError, NoLabelsError, choose, some
from histoloop.evaluation.curves import (
    CurvePoint,
    RoundSummary,
    plot_curves,
    summarise_rounds,
    write_curves,
)
from histoloop.labels.history import Kind, Purpose
from histoloop.labels.shapes import rectangle
from histoloop.labels.tracing import trace
from histoloop.maps.outputs import OutputFolder
from histoloop.progress import progress
from histoloop.project.cohort import training_slides
from histoloop.project.database import DATABASE_FILE, Database, insert
from histoloop.project.editing import add_labels
from histoloop.project.entry import Entry
from histoloop.project.regions import Region, skip
from histoloop.project.scoring import evaluate, scored_slides
from histoloop.project.suggesting import suggest
from histoloop.project.training import train
from histoloop.project.truth import Truth
from histoloop.project.workspace import Workspace
from histoloop.strategies import STRATEGIES

log = logging.getLogger(__name__)

SIMULATED_READER = "simulated"
CURVES_TABLE, CURVES_PLOT = "curves.csv", "curves.png"


@dataclass(frozen=True)
class Simulation:
    points: list[CurvePoint]  # One for each strategy, seed and round.

    @property
    def summary(self) -> list[RoundSummary]:
        return summarise_rounds(self.points)

    def write(self, folder: OutputFolder, title: str) -> None:
        folder.write(CURVES_TABLE, write_curves, self.points)
        folder.write(CURVES_PLOT, plot_curves, self.points, title)


def simulate(
    workspace: Workspace, truth: Truth, rounds: int, n: int, strategies: Sequence[str], seeds: int
) -> Simulation:
    if rounds < 1 or seeds < 1:
        raise HistoloopError("There is nothing to simulate.\nGive at least one round and one seed.")
    strategies = list(dict.fromkeys(name.strip().lower() for name in strategies))
    for name in strategies:
        choose("strategy", name, STRATEGIES)
    tests, entries = scored_slides(workspace, truth), training_slides(workspace.catalog)
    blind = [entry for entry in entries if not truth.covers(entry)]
    if len(blind) == len(entries):
        raise HistoloopError(
            "There is no truth for any training slide, so no region could be labelled.\n"
            "Give --truth a folder with a mask or GeoJSON file named after each slide."
        )
    if blind:
        log.warning(
            "There is no truth for %s, so they take no part.", some([e.name for e in blind])
        )
    space, _ = workspace.cohort.space()
    wanted = [entry for entry in entries + tests if truth.covers(entry)]
    if failures := workspace.cohort.embed(wanted, space, workspace.log.snapshot(0))[1]:
        raise BatchError(failures)

    points = []
    with progress("Simulating", len(strategies) * seeds * rounds) as advance:
        for strategy in strategies:
            for seed in range(seeds):
                with _scratch_copy(workspace, blind) as scratch:
                    for point in _play(scratch, truth, tests, strategy, seed, rounds, n):
                        points.append(point)
                        advance(1)
    if not points:
        raise HistoloopError("The truth labels none of the suggested regions.\nCheck its files.")
    return Simulation(points)


def _play(
    workspace: Workspace,
    truth: Truth,
    tests: list[Entry],
    strategy: str,
    seed: int,
    rounds: int,
    n: int,
) -> Iterator[CurvePoint]:
    """The loop that a person follows, with `truth` for the person."""
    entries, asked = {entry.name: entry for entry in training_slides(workspace.catalog)}, 0
    for round in range(1, rounds + 1):
        regions = suggest(workspace, n, strategy, seed)
        asked += len(regions)
        blank = [r.number for r in regions if not reveal(workspace, truth, entries[r.slide], r)]
        try:
            model = train(workspace, None, seed)
        except NoLabelsError:  # The round stays open, so it must be given other regions.
            skip(workspace.database, blank)
            continue
        mm2 = sum(model.card.labelled_mm2.values())
        yield CurvePoint(
            strategy, seed, round, asked, mm2, evaluate(workspace, model, truth, tests)
        )


def reveal(workspace: Workspace, truth: Truth, entry: Entry, region: Region) -> bool:
    """Label the region and nothing else. False if the truth says nothing there."""
    if not truth.covers(entry):
        return False
    raster, frame = truth.of(entry), rectangle(region.box)
    names = {c.value: c.name for c in workspace.log.snapshot().classes}
    traced = trace(raster, raster.grid[raster.grid.window(region.box)])
    areas = [
        (names[value], inside)
        for value, polygons in traced.items()
        for polygon in polygons
        if (inside := polygon.intersection(frame)).area > 0
    ]
    if areas:
        add_labels(workspace, entry, areas, SIMULATED_READER, Purpose.TRAINING, None, None)
    return bool(areas)


@contextmanager
def _scratch_copy(workspace: Workspace, without: Sequence[Entry]) -> Iterator[Workspace]:
    """The project's slides, classes and features, with no labels, regions or rounds."""
    with TemporaryDirectory(prefix="histoloop-") as temporary:
        folder = Path(temporary)
        with Database.create(folder / DATABASE_FILE).transaction() as connection:
            for table in ("classes", "slides", "feature_spaces"):
                for row in workspace.database.query(f"SELECT * FROM {table}"):
                    insert(connection, table, dict(row))
            connection.execute("UPDATE slides SET relative_path = path")
            for edit in workspace.log.snapshot().edits:
                if edit.kind == Kind.MERGE:
                    insert(connection, "edits", asdict(edit))
        workspace.settings.model_copy(update={"cache": str(workspace.cohort.cache)}).save(folder)
        scratch = Workspace(folder)
        scratch.catalog.remove(without)
        yield scratch
