"""Runs of the loop with a simulated reader, each in an unlabelled copy of the project."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydantic import TypeAdapter, ValidationError

from histoloop.errors import BatchError, HistoloopError, NoLabelsError, count, some
from histoloop.evaluation.study import Arm, Study
from histoloop.files import key_of, replacing
from histoloop.geometry import Box
from histoloop.labels.history import Kind
from histoloop.methods import DEFAULT_METHOD
from histoloop.progress import progress
from histoloop.project import simulated_reader as reader
from histoloop.project.candidates import candidates_on, read_regions
from histoloop.project.cohort import training_slides
from histoloop.project.database import DATABASE_FILE, Database, insert
from histoloop.project.entry import Entry
from histoloop.project.protocol import Protocol
from histoloop.project.recording import Recorder
from histoloop.project.regions import regions_on, skip
from histoloop.project.scoring import scored_slides
from histoloop.project.suggesting import issue, suggest
from histoloop.project.survey import Survey
from histoloop.project.training import train
from histoloop.project.truth import Truth
from histoloop.project.workspace import SIMULATIONS_FOLDER, Workspace
from histoloop.strategies.random import random_regions

log = logging.getLogger(__name__)


def simulate(workspace: Workspace, truth: Truth, protocol: Protocol) -> Study:
    """The study is kept in the project, in place of any earlier one of the same kind."""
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
    # Done here, so that every run shares one projection and a bad slide stops the first.
    frozen = DEFAULT_METHOD in protocol.methods
    if frozen or not protocol.slides:
        wanted = [entry for entry in entries + tests * frozen if truth.covers(entry)]
        space, _ = workspace.cohort.space()
        if failures := workspace.cohort.embed(wanted, space, workspace.log.snapshot(0))[1]:
            raise BatchError(failures)

    with scratch_copy(workspace, blind) as scratch:
        start = _starting_regions(scratch, truth, protocol)
        title = f"Simulation of {datetime.now():%Y-%m-%d %H:%M}"
        recorder = Recorder(
            scratch, truth, tests, title, str(protocol) + _chosen_among(scratch, protocol)
        )
    key = key_of(asdict(protocol), workspace.settings.model_dump())
    runs = [(arm, seed) for arm in protocol.arms for seed in range(protocol.seeds)]
    # A network's training has a bar of its own.
    with progress("Simulating", len(runs) * (protocol.methods == (DEFAULT_METHOD,))) as advance:
        for number, (arm, seed) in enumerate(runs, 1):
            if arm.method != DEFAULT_METHOD:
                log.info("Run %d of %d: %s, seed %d.", number, len(runs), arm, seed)
            with scratch_copy(workspace, blind) as scratch:
                _play(scratch, truth, protocol, start, arm, seed, recorder)
            if recorder.study.points:
                with replacing(workspace.folder / SIMULATIONS_FOLDER / f"{key}.json") as partial:
                    partial.write_bytes(TypeAdapter(Study).dump_json(recorder.study))
            advance(1)
    if not recorder.study.points:
        raise HistoloopError("The truth labels none of the suggested regions.\nCheck its files.")
    return recorder.study


def saved_simulations(workspace: Workspace) -> list[Study]:
    """Oldest first."""
    studies = []
    for file in sorted(
        (workspace.folder / SIMULATIONS_FOLDER).glob("*.json"), key=lambda f: f.stat().st_mtime
    ):
        try:
            studies.append(TypeAdapter(Study).validate_json(file.read_bytes()))
        except ValidationError:
            raise HistoloopError(f"{file} is damaged.\nDelete it, and simulate again.") from None
    return studies


def _chosen_among(workspace: Workspace, protocol: Protocol) -> str:
    given = candidates_on(workspace.database, training_slides(workspace.catalog))
    if not given or protocol.slides:
        return ""
    text = (
        f" Regions were chosen among the project's {count(len(given), 'imported candidate')}, at "
        "their own sizes, and a run ended early if those ran out."
    )
    log.info(text.strip())
    return text


def _starting_regions(
    workspace: Workspace, truth: Truth, protocol: Protocol
) -> list[tuple[Entry, Box]]:
    if not protocol.start:
        return []
    if not protocol.start_rule:
        if not Path(protocol.start).exists():
            raise HistoloopError(
                f"--start {protocol.start} is neither a rule nor a file.\n"
                "Give random:N, boundary:N, or regions as GeoJSON or a CSV list."
            )
        return read_regions(protocol.start, workspace.catalog.current())
    (rule, n), survey, rng = protocol.start_rule, Survey(workspace), np.random.default_rng(0)
    view = survey.view([], 1, rng)
    if rule == "boundary":
        return reader.boundary_regions(truth, survey.entries, view.pool, n)
    return [(survey.entries[index], box) for index, box, _ in random_regions(view, n, rng)]


def _play(
    workspace: Workspace,
    truth: Truth,
    protocol: Protocol,
    start: Sequence[tuple[Entry, Box]],
    arm: Arm,
    seed: int,
    recorder: Recorder,
) -> None:
    """The loop that a person follows, with `truth` for the person."""
    entries, asked, grades = training_slides(workspace.catalog), 0, 0
    by_name = {entry.name: entry for entry in entries}
    for round in [1] if protocol.slides else range(0 if start else 1, protocol.rounds + 1):
        regions = []
        if protocol.slides:
            _reveal_slides(workspace, truth, protocol, entries, seed)
        elif round == 0:
            issue(workspace, [(*place, "a starting region") for place in start], "start", seed)
            regions = regions_on(workspace.database, entries)
        else:
            if arm.strategy == "graded" and workspace.rounds_done():
                if not (given := reader.grade_candidates(workspace, truth, seed)):
                    log.warning("No candidate with a truth is left to grade, so the run ends.")
                    return
                grades += given
            if not (regions := suggest(workspace, protocol.n, arm.strategy, seed)):
                return
        asked += len(regions)
        blank = [r for r in regions if not reader.reveal(workspace, truth, by_name[r.slide], r.box)]
        try:
            model = train(workspace, arm.method, seed, protocol.minutes)
        except NoLabelsError:  # The round stays open, so it must be given other regions.
            skip(workspace.database, [region.number for region in blank])
            continue
        recorder.record(workspace, model, arm, (seed, round), asked, grades)


def _reveal_slides(
    workspace: Workspace, truth: Truth, protocol: Protocol, entries: Sequence[Entry], seed: int
) -> None:
    rng = np.random.default_rng(seed)
    most = protocol.slides if isinstance(protocol.slides, int) else len(entries)
    for entry in reader.some_slides(entries, most, rng):
        if protocol.patches:
            reader.reveal_patches(workspace, truth, entry, protocol.patches, rng)
        else:
            reader.reveal(workspace, truth, entry, entry.slide.box)


@contextmanager
def scratch_copy(workspace: Workspace, without: Sequence[Entry]) -> Iterator[Workspace]:
    """The project's slides, classes, features and imported candidates, with no labels or rounds."""
    with TemporaryDirectory(prefix="histoloop-") as temporary:
        folder = Path(temporary)
        with Database.create(folder / DATABASE_FILE).transaction() as connection:
            for table in ("classes", "slides", "feature_spaces"):
                for row in workspace.database.query(f"SELECT * FROM {table}"):
                    insert(connection, table, dict(row))
            for row in workspace.database.query("SELECT * FROM candidates WHERE imported"):
                insert(connection, "candidates", dict(row))
            connection.execute("UPDATE slides SET relative_path = path")
            for edit in workspace.log.snapshot().edits:
                if edit.kind == Kind.MERGE:
                    insert(connection, "edits", asdict(edit))
        workspace.settings.model_copy(update={"cache": str(workspace.cohort.cache)}).save(folder)
        scratch = Workspace(folder)
        scratch.catalog.remove(without)
        yield scratch
