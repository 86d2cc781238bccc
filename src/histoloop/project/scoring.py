"""Scoring a model on the test slides."""

import logging
from collections.abc import Callable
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
from histoloop.labels.raster import Raster
from histoloop.progress import progress
from histoloop.project.entry import Entry
from histoloop.project.mapping import job_for
from histoloop.project.model import Model
from histoloop.project.splits import leaked
from histoloop.project.truth import Truth
from histoloop.project.workspace import Workspace

if TYPE_CHECKING:
    from histoloop.maps.map import Map

log = logging.getLogger(__name__)


def scored_slides(workspace: Workspace, truth: Truth) -> list[Entry]:
    """The test slides that have a truth."""
    tests = workspace.catalog.current("test")
    if not tests:
        raise HistoloopError(
            "The project has no test slides, and a score on training slides would flatter it.\n"
            "Give some patients the split 'test' in a slide list, and pass it to `histoloop add`."
        )
    lacking = [entry.name for entry in tests if not truth.covers(entry)]
    if len(lacking) == len(tests):
        raise HistoloopError(
            f"There is no truth for any test slide ({some(lacking)}).\n"
            "Give --truth a folder of masks or GeoJSON files named after them, or import labels."
        )
    if lacking:
        log.warning("There is no truth for %s, so the scores leave them out.", some(lacking))
    return [entry for entry in tests if truth.covers(entry)]


def evaluate(
    workspace: Workspace,
    model: Model,
    truth: Truth,
    tests: list[Entry],
    visit: Callable[[Entry, Raster, "Map"], None] | None = None,
) -> Evaluation:
    """`visit` is shown each slide's truth and map, which may have taken long to make."""
    if seen := leaked(model.card.fitted_on, workspace.catalog.all()):
        raise HistoloopError(
            f"The model was fitted on {some([entry.name for entry in seen])}, or on the same "
            "patients, before they became test slides.\nRun `histoloop train` again."
        )
    labels = workspace.log.snapshot()
    counts, failures = {}, []
    with progress("Scoring", len(tests)) as advance:
        for entry in tests:
            try:
                raster = truth.of(entry)
                slide_map = job_for(workspace, model, entry, labels, for_scoring=True).make(advance)
                pairs = confusion(raster, slide_map)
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
    return finish_batch(summarise(model.id, counts, labels.classes), failures)
