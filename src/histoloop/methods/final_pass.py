"""Spending minutes on a better head, which is kept only if held-back labels say that it is."""

import logging
from dataclasses import replace
from statistics import fmean
from time import monotonic
from typing import Any, NamedTuple

from histoloop.geometry import Doubles
from histoloop.methods.cells import Cells
from histoloop.methods.head import Recipe
from histoloop.methods.held_back import HeldBack, held_back
from histoloop.methods.validation import held_back_iou
from histoloop.progress import progress

log = logging.getLogger(__name__)

# Each is tried on the best recipe so far. None costs more than about twice the one before.
_CHANGES: tuple[dict[str, Any], ...] = (
    {"ridge": 0.3},
    {"ridge": 3.0},
    {"landmarks": 256, "sharpness": 2.0},
    {"pseudo_labels": 0.5},
    {"landmarks": 512, "sharpness": 1.0},
    {"landmarks": 512, "sharpness": 2.0, "ridge": 0.3},
    {"landmarks": 1024, "sharpness": 2.0},
    {"landmarks": 1024, "sharpness": 4.0, "ridge": 0.3},
)
# Of so many recipes one would win by chance, so it must win clearly, and in every fold.
_LEAST_GAIN = 0.005


class Search(NamedTuple):
    recipe: Recipe
    scores: HeldBack
    tried: int
    planned: int = len(_CHANGES)


def search(cells: Cells, unlabelled: Cells, seed: int, deadline: float) -> Search:
    """`deadline` is on the `monotonic` clock, and leaves time to fit the winner."""
    started, best = monotonic(), Recipe()
    usual = scores = held_back(cells, best, seed)
    if usual.loss is None:
        log.warning("The final pass needs a class with labels on two slides, so it was left out.")
        return Search(best, scores, 0, 0)
    tried, slowest = 0, monotonic() - started
    with progress("Trying other models", len(_CHANGES)) as advance:
        for change in _CHANGES:
            if (started := monotonic()) + 3 * slowest > deadline:
                break
            trial = held_back(cells, recipe := replace(best, **change), seed, unlabelled)
            if _is_better(trial, scores):
                best, scores = recipe, trial
            tried, slowest = tried + 1, max(slowest, monotonic() - started)
            advance(1)
    if not tried:
        return Search(best, scores, tried)
    before, after = _mean_iou(usual.confusion), _mean_iou(scores.confusion)
    outcome = (
        f"The best raised mean IoU on held-back labels from {before:.3f} to {after:.3f}."
        if scores is not usual
        else f"None clearly beat the usual one ({before:.3f} on held-back labels), which is kept."
    )
    log.info("The final pass tried %d of %d other models. %s", tried, len(_CHANGES), outcome)
    return Search(best, scores, tried)


def _is_better(trial: HeldBack, best: HeldBack) -> bool:
    folds = zip(trial.confusions, best.confusions, strict=True)
    gain = _mean_iou(trial.confusion) - _mean_iou(best.confusion)
    return gain >= _LEAST_GAIN and all(_mean_iou(new) >= _mean_iou(old) for new, old in folds)


def _mean_iou(confusion: Doubles) -> float:
    return fmean(held_back_iou(confusion, range(len(confusion))).values() or [0])
