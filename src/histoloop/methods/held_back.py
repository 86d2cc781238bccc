"""Judging a recipe on labelled cells, holding back whole slides: neighbours are too alike."""

from dataclasses import dataclass

import numpy as np

from histoloop.geometry import Doubles, Floats
from histoloop.methods.cells import Cells
from histoloop.methods.head import Recipe, fit_head

_FOLDS = 3


@dataclass(frozen=True)
class HeldBack:
    confusions: Doubles  # (folds, true class, guessed class). There are no folds with one slide.
    loss: float | None

    @property
    def confusion(self) -> Doubles:
        total: Doubles = self.confusions.sum(axis=0)
        return total


def cross_entropy(probabilities: Floats, targets: Floats) -> float:
    return -float((targets * np.log(probabilities + 1e-30)).sum())


def held_back(cells: Cells, recipe: Recipe, seed: int, unlabelled: Cells | None = None) -> HeldBack:
    fold_of = np.zeros(cells.slides.max() + 1, np.int64)
    present = np.unique(cells.slides)
    fold_of[present] = np.arange(len(present)) % _FOLDS
    folds, classes = fold_of[cells.slides], cells.targets.shape[1]
    confusions, loss = [], 0.0
    for fold in np.unique(folds) if folds.any() else ():
        kept, held = cells.take(folds != fold), cells.take(folds == fold)
        others = unlabelled and unlabelled.features[np.isin(unlabelled.slides, kept.slides)]
        probabilities = fit_head(kept.features, kept.targets, recipe, seed, others)(held.features)
        # A class that is labelled only on the held-back slides cannot be judged.
        truth = held.targets * held.by_reader[:, None] * kept.targets.any(axis=0)
        confusions.append(truth.T @ np.eye(classes)[probabilities.argmax(axis=1)])
        loss += cross_entropy(probabilities, truth)
    total = float(np.sum(confusions))
    return HeldBack(np.reshape(confusions, (-1, classes, classes)), loss / total if total else None)
