"""What a person would do, done from the truth: labelling, grading and choosing where to start."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from histoloop.errors import HistoloopError
from histoloop.evaluation.metrics import confusion, outcomes, scores_of
from histoloop.geometry import Box, Grid
from histoloop.labels.classes import UNKNOWN
from histoloop.labels.history import Purpose
from histoloop.labels.shapes import rectangle
from histoloop.labels.tracing import trace
from histoloop.progress import progress
from histoloop.project.candidates import save_grades
from histoloop.project.cohort import training_slides
from histoloop.project.editing import add_labels
from histoloop.project.entry import Entry
from histoloop.project.grading import to_grade
from histoloop.project.mapping import job_for
from histoloop.project.rounds import saved_model
from histoloop.project.truth import Truth
from histoloop.project.workspace import Workspace
from histoloop.strategies.view import Pool

SIMULATED_READER = "simulated"

_POINTS = 8  # Looked at each way, to find what a patch or a region mostly is.


def reveal(workspace: Workspace, truth: Truth, entry: Entry, box: Box) -> bool:
    """Label the box and nothing else. False if the truth says nothing there."""
    if not truth.covers(entry):
        return False
    raster, frame = truth.of(entry), rectangle(box)
    traced = trace(raster, raster.grid[raster.grid.window(box)])
    pieces = (
        (v, p if frame.covers(p) else p.intersection(frame)) for v in traced for p in traced[v]
    )
    return _label(workspace, entry, [(value, piece) for value, piece in pieces if piece.area > 0])


def reveal_patches(
    workspace: Workspace, truth: Truth, entry: Entry, each: int, rng: np.random.Generator
) -> None:
    """Label `each` random patches of every class, whole, with their majority class."""
    settings, raster = workspace.settings, truth.of(entry)
    side = settings.region_um / settings.fixmatch.region_patches / entry.slide.um_per_px
    whole = entry.slide.box
    rows, columns = max(1, int(whole.height / side)), max(1, int(whole.width / side))
    points = Grid(rows * _POINTS, columns * _POINTS, side / _POINTS, side / _POINTS)
    values = np.array([c.value for c in workspace.log.snapshot().classes] + [UNKNOWN], np.uint8)
    majority = []
    for strip in points.blocks(_POINTS, points.columns):
        seen = raster.values(points[strip]).reshape(_POINTS, columns, _POINTS)
        majority.append(values[np.argmax([(seen == v).sum(axis=(0, 2)) for v in values], axis=0)])
    areas: list[tuple[int, BaseGeometry]] = [
        (value, shapely.box(column * side, row * side, (column + 1) * side, (row + 1) * side))
        for value in values[:-1].tolist()
        for row, column in rng.permutation(np.argwhere(np.array(majority) == value))[:each].tolist()
    ]
    _label(workspace, entry, areas)


def some_slides(entries: Sequence[Entry], most: int, rng: np.random.Generator) -> list[Entry]:
    """Random slides, taken from each group in turn."""
    groups = defaultdict(list)
    for index in rng.permutation(len(entries)).tolist():
        groups[entries[index].group].append(entries[index])
    return [entry for turn in zip_longest(*groups.values()) for entry in turn if entry][:most]


def boundary_regions(
    truth: Truth, entries: Sequence[Entry], pool: Pool, n: int
) -> list[tuple[Entry, Box]]:
    """Regions across a boundary, which together hold the classes as evenly as they can."""
    counts = np.zeros((len(pool), UNKNOWN))
    for slide in np.unique(pool.slides).tolist():
        raster = truth.of(entries[slide])
        for index in np.flatnonzero(pool.slides == slide).tolist():
            values = raster.values(Grid.fitting(pool.box(index), _POINTS, _POINTS))
            counts[index] = np.bincount(values.ravel(), minlength=256)[:UNKNOWN]
    free, held = (counts > 0).sum(axis=1) > 1, np.zeros(UNKNOWN)
    if not free.any():
        raise HistoloopError("No candidate region holds two classes.\nUse --start random:N.")
    chosen: list[tuple[Entry, Box]] = []
    while len(chosen) < n and free.any():
        evenness = np.sqrt(held + counts).sum(axis=1) + np.sqrt(counts).sum(axis=1)
        best = int(np.where(free, evenness, -1).argmax())
        chosen.append((entries[pool.slides[best]], pool.box(best)))
        held, free = held + counts[best], free & ~pool.clashing(best)
    return chosen


def grade_candidates(workspace: Workspace, truth: Truth, seed: int) -> int:
    """Grade each class in each free candidate's truth by its Dice. Returns how many grades."""
    model, labels = saved_model(workspace), workspace.log.snapshot()
    entries, rows = {e.name: e for e in training_slides(workspace.catalog)}, []
    candidates, top = to_grade(workspace, seed), workspace.settings.graded.top_grade
    with progress("Grading", len(candidates)) as advance:
        for c in sorted(candidates, key=lambda candidate: candidate.slide):
            raster = truth.of(entries[c.slide])
            job = job_for(workspace, model, entries[c.slide], labels, for_scoring=True, area=c.box)
            pairs = confusion(raster, job.make(advance), raster.grid[raster.grid.window(c.box)])
            scores = scores_of(outcomes(pairs, labels.classes), labels.classes).classes
            present = (each for each in labels.classes if pairs[each.value].any())
            if grades := {p.id: round(top * (scores[p.name].dice or 0)) for p in present}:
                rows.append((c.number, SIMULATED_READER, grades))
    save_grades(workspace.database, model.card.round, rows)
    return sum(len(grades) for _, _, grades in rows)


def _label(workspace: Workspace, entry: Entry, areas: Sequence[tuple[int, BaseGeometry]]) -> bool:
    names = {c.value: c.name for c in workspace.log.snapshot().classes}
    if named := [(names[value], area) for value, area in areas]:
        add_labels(workspace, entry, named, SIMULATED_READER, Purpose.TRAINING, None, None)
    return bool(named)
