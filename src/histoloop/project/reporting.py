"""Gathering what a report shows: the project's own rounds, and its simulations."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path

from histoloop.errors import HistoloopError
from histoloop.evaluation.audit import Audit
from histoloop.evaluation.report import Report
from histoloop.evaluation.study import Arm, Study
from histoloop.files import PathLike
from histoloop.progress import progress
from histoloop.project.agreeing import measure_agreement
from histoloop.project.audit_scoring import score_audit
from histoloop.project.dispute_pictures import illustrate
from histoloop.project.mapping import output_folder
from histoloop.project.model import Model, read_card
from histoloop.project.recording import Recorder
from histoloop.project.regions import regions_on
from histoloop.project.rounds import chosen_file, saved_model
from histoloop.project.scoring import scored_slides
from histoloop.project.simulation import saved_simulations
from histoloop.project.splits import leaked
from histoloop.project.truth import Truth
from histoloop.project.workspace import Workspace
from histoloop.strategies.random import RANDOM_REASON
from histoloop.tables import write_table

log = logging.getLogger(__name__)


def write_report(
    workspace: Workspace,
    path: Path,
    truth: PathLike | None,
    mapping: Mapping[str, str],
    overwrite: bool,
) -> Path:
    """The page, and beside it a folder of its tables."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise HistoloopError(f"A report cannot be saved as {path.name}.\nEnd the name in .html.")
    folder = output_folder(workspace, path.parent, overwrite)
    folder.check(path.name)
    studies = saved_simulations(workspace)
    if workspace.rounds_done():
        studies.insert(0, _own_rounds(workspace, Truth(workspace, truth, mapping), truth is None))
    labels, entries = workspace.log.snapshot(), workspace.catalog.current()
    agreement = measure_agreement(workspace, labels, entries)
    if not studies and not agreement.pairs:
        raise HistoloopError(
            "There is nothing to report yet.\nRun `histoloop train` or `histoloop simulate` first."
        )
    pictures = illustrate(agreement.disputes, labels, entries)
    report = Report(workspace.folder.name, studies, _audit(workspace), agreement, pictures)
    tables = output_folder(workspace, path.with_name(f"{path.stem}-tables"), overwrite)
    written = [tables.write(t.file_name, write_table, *t.as_rows()) for t in report.tables]
    for file in tables.path.glob("*.csv"):  # Those of an earlier report would mislead.
        if file not in written and tables.is_ours(file.name):
            file.unlink()
    return folder.write(path.name, Path.write_text, report.html(), "utf-8")


def _audit(workspace: Workspace) -> Audit | None:
    file = chosen_file(workspace)
    if not file or leaked(read_card(file).fitted_on, workspace.catalog.all()):
        return None
    return score_audit(workspace, Model.load(file))


def _own_rounds(workspace: Workspace, truth: Truth, truth_optional: bool) -> Study:
    database, rounds = workspace.database, workspace.rounds_done()
    if truth_optional and not any(map(truth.covers, workspace.catalog.current("test"))):
        log.warning("No test slide has labels, so the project's rounds get no scores. See --truth.")
        tests = []
    else:
        tests = scored_slides(workspace, truth)
    grades = database.query(
        "SELECT round, grades, max(number) FROM grades GROUP BY candidate, round, lower(reader)"
    )
    last = saved_model(workspace).card.log_position
    strategy = " and ".join(dict.fromkeys(_followed(workspace, last))) or "readers' choice"
    protocol = (
        "The labels are the project's own, as they stood when each round closed. Regions are the "
        "suggested ones that were labelled; the labelled area counts all other labels too."
    )
    recorder = Recorder(workspace, truth, tests, "The project's rounds", protocol)
    with progress("Scoring each round", rounds) as advance:
        for round in range(1, rounds + 1):
            model = saved_model(workspace, round)
            if unfair := leaked(model.card.fitted_on, workspace.catalog.all()):
                log.warning(
                    "Round %d saw a patient who is now a test one. It is not scored.", round
                )
            asked = len(_followed(workspace, model.card.log_position))
            given = sum(len(json.loads(row["grades"])) for row in grades if row["round"] < round)
            arm = Arm(model.card.method, strategy, False)
            recorder.record(workspace, model, arm, (0, round), asked, given, not unfair)
            advance(1)
    return recorder.study


def _followed(workspace: Workspace, position: int) -> list[str]:
    """The strategy behind each suggested region that had been labelled by this point in the log."""
    labels, entries = workspace.log.snapshot(position), workspace.catalog.current("train")
    layers = {entry.name: labels.on(entry) for entry in entries}
    asked_of = dict(map(tuple, workspace.database.query("SELECT number, strategy FROM regions")))
    return [
        "random" if region.reason == RANDOM_REASON else asked_of[region.number]
        for region in regions_on(workspace.database, entries)
        if not region.skipped and region.is_labelled(layers[region.slide])
    ]
