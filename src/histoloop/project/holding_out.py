"""Giving test slides to a project that began with none."""

import json
import logging

import numpy as np

from histoloop.errors import HistoloopError, some
from histoloop.project.rounds import saved_cards
from histoloop.project.splits import patients_of
from histoloop.project.workspace import Workspace

log = logging.getLogger(__name__)

_SHARE = 0.2


def hold_out(workspace: Workspace, seed: int, only_unseen: bool) -> list[str]:
    """Make test patients of up to a fifth, among those with no labels. Returns their slides.

    Patients who shaped the features or a model are a last resort: both must be made again.
    """
    if workspace.catalog.current("test"):
        return []
    with workspace.lock("round", "training or suggesting"):
        labels, seen = workspace.log.snapshot(), _fitted_on(workspace)
        everyone = patients_of(workspace.catalog.all())
        patients = [slides for slides in everyone if not all(e.removed for e in slides)]
        unlabelled = [slides for slides in patients if not any(map(labels.edits_on, slides))]
        if not unlabelled or len(patients) < 2:
            raise HistoloopError(
                "No patient can be held out: that takes two patients, and one with no labels.\n"
                "Add new patients' slides with `histoloop add`, from a list with the split 'test'."
            )
        unseen = [slides for slides in unlabelled if not any(e.id in seen for e in slides)]
        if only_unseen and not unseen:
            raise HistoloopError(
                "Every patient has already shaped the model, so none can test it.\n"
                "Stop the workbench, run `histoloop audit PROJECT --hold-out` and then `histoloop "
                "train PROJECT`, and start it again. That reads the slides anew, and keeps every "
                "label."
            )
        free, wanted = unseen or unlabelled, max(1, round(_SHARE * len(patients)))
        drawn = np.random.default_rng(seed).permutation(len(free))[:wanted]
        held = [entry for index in drawn for entry in free[index]]
        workspace.catalog.hold_out(held)
    names = sorted(entry.name for entry in held if not entry.removed)
    log.info("Held out as test slides: %s.", some(names))
    if not unseen:
        log.warning("They had shaped the features or a model. Run `histoloop train` again.")
    return names


def _fitted_on(workspace: Workspace) -> set[int]:
    spaces = workspace.database.query("SELECT fitted_on FROM feature_spaces")
    cards = saved_cards(workspace)
    return set().union(*(json.loads(row[0]) for row in spaces), *(c.fitted_on for c in cards))
