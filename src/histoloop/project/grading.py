"""Readers' grades of the latest model's maps, which the strategy `graded` follows."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from histoloop.errors import HistoloopError, OutputError, SlideError, finish_batch, some
from histoloop.labels.classes import name_key
from histoloop.maps.outputs import OutputFolder
from histoloop.progress import progress
from histoloop.project.candidates import (
    Candidate,
    add_candidates,
    candidates_on,
    grades_of,
    save_grades,
    still_free,
)
from histoloop.project.cohort import training_slides
from histoloop.project.label_log import Labels
from histoloop.project.mapping import job_for
from histoloop.project.regions import regions_on
from histoloop.project.rounds import saved_model
from histoloop.project.slide_list import Sources, as_paths, same_name_key
from histoloop.project.suggesting import add_regions
from histoloop.project.survey import Survey
from histoloop.project.workspace import Workspace
from histoloop.strategies.graded import mean_grade
from histoloop.strategies.random import random_regions
from histoloop.tables import Row, read_table, write_table

log = logging.getLogger(__name__)

_COLUMNS = ("candidate", "slide", "x", "y", "width", "height", "round", "reader")
# A class's column starts with this, so that no class's name can clash with the columns above.
_GRADE = "grade"
_ABSENT = ("", "-", "–", "na", "n/a")  # noqa: RUF001


def free_candidates(workspace: Workspace) -> list[Candidate]:
    entries = training_slides(workspace.catalog)
    found = candidates_on(workspace.database, entries)
    regions = regions_on(workspace.database, entries)
    return still_free(found, regions, entries, workspace.log.snapshot())


def to_grade(
    workspace: Workspace, seed: int, only: Collection[int] | None = None
) -> list[Candidate]:
    """The free candidates. Where none were imported, random ones are drawn to make up a number."""
    database, wanted = workspace.database, workspace.settings.graded.candidates
    everything = candidates_on(database, training_slides(workspace.catalog))
    if not any(c.imported for c in everything) and len(free_candidates(workspace)) < wanted:
        survey = Survey(workspace, only)
        with workspace.lock("round", "training or suggesting"):
            free, round = free_candidates(workspace), workspace.rounds_done() + 1
            rng = np.random.default_rng([seed, round, len(everything), 1])
            view = survey.view(regions_on(database, survey.entries), round, rng, free)
            picks = random_regions(view, wanted - len(free), rng)
            add_candidates(database, [(survey.entries[i], box) for i, box, _ in picks], False)
    return free_candidates(workspace)


def write_sheet(workspace: Workspace, folder: OutputFolder, seed: int) -> Path:
    """A picture of each free candidate's map, and a table in which to grade them."""
    from histoloop.maps.overlay import write_side_by_side

    model, labels = saved_model(workspace), workspace.log.snapshot()
    round, entries = model.card.round, {e.name: e for e in training_slides(workspace.catalog)}
    folder.check(sheet := f"grades-round-{round}.csv")
    if not (candidates := to_grade(workspace, seed)):
        raise HistoloopError(
            "No candidate is left to grade.\n`histoloop candidates` imports or clears them."
        )
    rows, failures = [], []
    with progress("Mapping the candidates", len(candidates)) as advance:
        for c in sorted(candidates, key=lambda candidate: candidate.slide):
            try:
                found = job_for(workspace, model, entries[c.slide], labels, area=c.box).make(
                    advance
                )
                name = f"round-{round}-candidate-{c.number}.png"
                folder.write(
                    name, write_side_by_side, found, c.box, f"candidate {c.number}, round {round}"
                )
                rows.append((c.number, c.slide, c.box.x, c.box.y, c.box.width, c.box.height, round))
            except (SlideError, OutputError) as error:
                failures.append(str(error))
    header = [*_COLUMNS, *(f"{_GRADE} {c.name}" for c in labels.classes)]
    padded = [(*row, *[""] * (len(header) - len(row))) for row in sorted(rows)]
    return finish_batch(folder.write(sheet, write_table, header, padded), failures)


def grade(
    workspace: Workspace, number: int, grades: Mapping[int, float], reader: str, round: int | None
) -> None:
    """`grades` are by class id, of the map of this round, or of the last."""
    round, reader = (
        saved_model(workspace, round).card.round,
        workspace.log.snapshot().reader(reader),
    )
    _check(workspace, _by_number(workspace), number, grades)
    save_grades(workspace.database, round, [(number, reader, grades)])


def queue_worst(workspace: Workspace, only: Collection[int] | None) -> None:
    """Add the candidates with the lowest grades to the open round, unless they are perfect."""
    survey, settings = Survey(workspace, only), workspace.settings.graded
    given = grades_of(workspace.database, workspace.rounds_done(), survey.labels)
    means = [mean_grade(given[c.number]) for c in free_candidates(workspace) if c.number in given]
    if not (n := min(settings.regions_a_round, sum(mean < settings.top_grade for mean in means))):
        raise HistoloopError("No graded map is less than perfect.\nGrade some more.")
    with workspace.lock("round", "training or suggesting"):
        add_regions(workspace, survey, "graded", n, seed=0)


def import_grades(workspace: Workspace, sources: Sources, reader: str) -> int:
    """All the files' grades are saved, or none. Returns how many rows had any."""
    labels, round = workspace.log.snapshot(), saved_model(workspace).card.round
    known, saved = _by_number(workspace), dict[tuple[int, str], dict[int, float]]()
    spellings: dict[str, str] = {}
    for file in as_paths(sources):
        rows = [(row, _row_grades(row, labels)) for row in read_table(file, "candidate")]
        if not any(grades for _, grades in rows):
            raise HistoloopError(f"{file.name} has no grades.\nFill in the classes' columns.")
        for row, grades in (each for each in rows if each[1]):
            number, name = int(row.number("candidate") or 0), labels.reader(row["reader"] or reader)
            if row.number("round") not in (None, round):
                raise row.error(
                    f"it grades a map of round {row['round']}, but the latest is {round}.\n"
                    "`histoloop grade PROJECT --out DIR` writes the new maps."
                )
            try:
                _check(workspace, known, number, grades, row.cells.get("slide", ""))
            except HistoloopError as error:
                raise row.error(str(error)) from None
            name = spellings.setdefault(name.casefold(), name)
            if saved.setdefault((number, name), grades) != grades:
                raise row.error(
                    f"{name} has already graded candidate {number}, differently.\n"
                    "Fill in the reader column, or import each file with its own --reader."
                )
    if taken := {number for number, _ in saved} - {c.number for c in free_candidates(workspace)}:
        listed = some([str(number) for number in sorted(taken)])
        log.warning("These were already suggested or labelled, and will not be again: %s.", listed)
    save_grades(workspace.database, round, [(*key, grades) for key, grades in saved.items()])
    return len(saved)


def _by_number(workspace: Workspace) -> dict[int, Candidate]:
    found = candidates_on(workspace.database, training_slides(workspace.catalog))
    return {candidate.number: candidate for candidate in found}


def _check(
    workspace: Workspace,
    known: Mapping[int, Candidate],
    number: int,
    grades: Mapping[int, float],
    slide: str = "",
) -> None:
    top = workspace.settings.graded.top_grade
    if number not in known:
        raise HistoloopError(f"There is no candidate {number}.\n`histoloop candidates` lists them.")
    # Spreadsheets turn a name such as 007 or 3-12 into a number or a date, which is let pass.
    names = {same_name_key(c.slide) for c in known.values()}
    if same_name_key(slide) in names and same_name_key(slide) != same_name_key(known[number].slide):
        raise HistoloopError(
            f"Candidate {number} is on {known[number].slide}, not {slide}.\nCheck its number."
        )
    if not grades or not all(0 <= grade <= top for grade in grades.values()):
        raise HistoloopError(
            f"Grades run from 0 to {top}.\nGive one for each class that is present, and no other."
        )


def _row_grades(row: Row, labels: Labels) -> dict[int, float]:
    by_key = {name_key(c.name): labels.merges.get(c.id, c.id) for c in labels.all_classes}
    by_key |= {_GRADE + key: class_id for key, class_id in by_key.items()}
    grades: dict[int, float] = {}
    for column, text in row.cells.items():
        if column in _COLUMNS or text.casefold() in _ABSENT:
            continue
        if name_key(column) in by_key:
            given = row.number(column) or 0
            if grades.setdefault(by_key[name_key(column)], given) != given:
                raise row.error(f"{column!r} and another column grade one class.\nKeep one.")
        elif text[0].isdigit() and len(text) <= 3:  # Other columns may hold notes or dates.
            raise row.error(
                f"the column {column!r} holds a grade, but is not a class.\n"
                f"Name it after one of: {', '.join(c.name for c in labels.classes)}."
            )
    return grades
