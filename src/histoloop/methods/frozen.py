"""The default method: a linear classifier on the stored features of a frozen encoder."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.geometry import Box, Floats, Grid, Probabilities, within
from histoloop.methods import Fit, Loss, Stage, Training
from histoloop.methods.cells import Cells, labelled_cells
from histoloop.methods.softmax import fit_softmax, softmax
from histoloop.methods.validation import held_back_iou

USES_FEATURES = True

_SMOOTHING_CELLS, _SMOOTHING_REACH = 1.0, 2
_FOLDS = 3
_MOST_VALIDATION_CELLS = 6000


class LinearHead:
    """`weights` is (components + 1, classes); its last row is the bias."""

    block = 256

    def __init__(self, weights: Floats) -> None:
        self._weights = weights

    def cells(self, slide: EmbeddedSlide) -> Grid:
        return slide.grid

    def on(self, device: str) -> "LinearHead":
        return self

    def probabilities(self, slide: EmbeddedSlide, area: Box | Grid) -> Probabilities:
        wanted, wider = slide.grid.window(area), slide.grid.window(area, _SMOOTHING_REACH)
        usable = slide.usable(wider)
        rows, columns = np.nonzero(usable)
        values = np.zeros((*usable.shape, self._weights.shape[1]), np.float32)
        for start in range(0, len(rows), 4096):  # Batches that stay in the processor's cache.
            r, c = rows[start : start + 4096], columns[start : start + 4096]
            features = slide.store.at(r + wider[0].start, c + wider[1].start)
            values[r, c] = softmax(features, self._weights)
        inner = within(wanted, wider)
        values = _smoothed(values)[inner]
        # Normalising again makes up for neighbours that were skipped.
        totals = np.maximum(values @ np.ones(values.shape[2], np.float32), 1e-9)
        values *= (usable[inner] / totals)[..., None]
        return Probabilities(slide.grid[wanted], values)

    def arrays(self) -> dict[str, Floats]:
        return {"weights": self._weights}


def fit(training: Training[EmbeddedSlide]) -> Fit:
    cells = labelled_cells(training)
    weights = fit_softmax(cells.features, cells.targets)
    iou, held_back_loss = _validate(cells, training) if training.validate else ({}, None)
    labelled = cells.targets * cells.by_reader[:, None]
    loss = _cross_entropy(softmax(cells.features, weights), labelled) / float(labelled.sum())
    stage = Stage("regression", 1, 1, [Loss(1, loss, held_back_loss)])
    return Fit(LinearHead(weights), iou, [stage])


def load(arrays: dict[str, Floats], settings: Mapping[str, Any], region_um: float) -> LinearHead:
    return LinearHead(arrays["weights"])


def _smoothed(values: Floats) -> Floats:
    size = (2 * _SMOOTHING_REACH + 1,) * 2
    # OpenCV takes at most 128 channels at once.
    parts = [
        cv2.GaussianBlur(
            values[..., i : i + 128], size, _SMOOTHING_CELLS, None, 0, cv2.BORDER_CONSTANT
        )
        for i in range(0, values.shape[2], 128)
    ]
    return np.dstack(parts).astype(np.float32, copy=False)


def _cross_entropy(probabilities: Floats, targets: Floats) -> float:
    return -float((targets * np.log(probabilities + 1e-30)).sum())


def _validate(cells: Cells, training: Training[Any]) -> tuple[dict[int, float], float | None]:
    """IoU and loss, holding back whole slides: neighbouring cells are too alike to split."""
    order = np.random.default_rng(training.seed).permutation(len(cells.slides))
    sample = cells.take(order[:_MOST_VALIDATION_CELLS])
    folds = np.unique(sample.slides, return_inverse=True)[1] % _FOLDS
    classes = len(training.class_ids)
    confusion, loss = np.zeros((classes, classes)), 0.0
    for fold in np.unique(folds) if folds.any() else ():
        kept, held = sample.take(folds != fold), sample.take(folds == fold)
        weights = fit_softmax(kept.features, kept.targets)
        # A class that is labelled only on the held-back slides cannot be judged.
        truth = held.targets * held.by_reader[:, None] * kept.targets.any(axis=0)
        probabilities = softmax(held.features, weights)
        confusion += truth.T @ np.eye(classes)[probabilities.argmax(axis=1)]
        loss += _cross_entropy(probabilities, truth)
    mean_loss = loss / float(confusion.sum()) if confusion.any() else None
    return held_back_iou(confusion, training.class_ids), mean_loss
