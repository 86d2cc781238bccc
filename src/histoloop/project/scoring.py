"""Scoring a model on the test slides."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from histoloop.errors import (
    BatchError,
    HistoloopError,
    LabelFileError,
    SlideError,
    finish_batch,
    some,
)
from histoloop.evaluation.metrics import Evaluation, confusion, outcomes, summarise
from histoloop.geometry import Box, Integers
from histoloop.labels.raster import Painting, Raster
from histoloop.progress import progress
from histoloop.project.audit_scoring import score_audit
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels
from histoloop.project.mapping import job_for
from histoloop.project.model import Model
from histoloop.project.splits import refuse_leaked
from histoloop.project.truth import Truth
from histoloop.project.workspace import Workspace

if TYPE_CHECKING:
    from histoloop.maps.map import Map

log = logging.getLogger(__name__)

_BLOCK = 512


def scored_slides(workspace: Workspace, truth: Truth) -> list[Entry]:
    """The test slides that have a truth."""
    tests = workspace.catalog.current("test")
    if not tests:
        raise HistoloopError(
            "The project has no test slides, and a score on training slides would flatter it.\n"
            "Give some patients the split 'test' in a slide list, and pass it to `histoloop add`."
        )
    lacking = [entry.name for entry in tests if not truth.covers(entry)]
    if len(lacking) == len(tests) and truth.is_audit:
        raise HistoloopError(
            "No audit region has labels yet.\n"
            "Label them in the workbench, or import labels for those of `histoloop audit --out`."
        )
    if len(lacking) == len(tests):
        raise HistoloopError(
            f"There is no truth for any test slide ({some(lacking)}).\n"
            "Give --truth a folder of masks or GeoJSON files named after them, or import labels. "
            "`histoloop audit` gives a few regions to label."
        )
    if lacking and not truth.is_audit:
        log.warning("There is no truth for %s, so the scores leave them out.", some(lacking))
    return [entry for entry in tests if truth.covers(entry)]


def evaluate(
    workspace: Workspace,
    model: Model,
    truth: Truth,
    tests: list[Entry],
    visit: Callable[[Entry, Raster, Map], None] | None = None,
) -> Evaluation:
    """`visit` is shown each slide's truth and map, which may have taken long to make."""
    refuse_leaked(model.card.fitted_on, workspace.catalog.all())
    labels = workspace.log.snapshot()
    counts, failures = {}, []
    with progress("Scoring", len(tests)) as advance:
        for entry in tests:
            try:
                raster = truth.of(entry)
                if truth.is_audit and isinstance(raster, Painting) and not visit:
                    pairs = _where_labelled(workspace, model, entry, raster, labels)
                    advance(1)
                else:
                    job = job_for(workspace, model, entry, labels, for_scoring=True)
                    pairs = confusion(raster, slide_map := job.make(advance))
                    if visit:
                        visit(entry, raster, slide_map)
            except (SlideError, LabelFileError) as error:
                failures.append(str(error))
                continue
            counts[entry.name] = outcomes(pairs, labels.classes)
    if not counts:
        raise BatchError(failures)
    if not np.any(list(counts.values())):
        raise HistoloopError("The truth labels no pixel of a test slide.\nCheck its files.")
    sites = {entry.name: entry.site for entry in tests}
    return finish_batch(summarise(model.id, counts, labels.classes, sites), failures)


def evaluate_with_audit(workspace: Workspace, model: Model, truth: Truth) -> Evaluation:
    """A batch that lost a slide has no audit: the rest of its sample would not be fair."""
    scores = evaluate(workspace, model, truth, scored_slides(workspace, truth))
    try:
        return replace(scores, audit=score_audit(workspace, model))
    except SlideError as error:
        raise BatchError([str(error)], scores) from None


def _where_labelled(
    workspace: Workspace, model: Model, entry: Entry, truth: Painting, labels: Labels
) -> Integers:
    """The `confusion` of a slide, from maps of only the blocks that labels reach."""
    pairs = np.zeros((256, 256), np.int64)
    for window in truth.grid.blocks(_BLOCK, _BLOCK):
        if truth.reaches(block := truth.grid[window]):
            job = job_for(workspace, model, entry, labels, for_scoring=True, area=Box.around(block))
            pairs += confusion(truth, job.make(lambda share: None), block)
    return pairs
