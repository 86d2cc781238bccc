"""The default method: a small classifier on the stored features of a frozen encoder."""

from collections.abc import Mapping
from time import monotonic
from typing import Any

import cv2
import numpy as np

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.geometry import Box, Flags, Floats, Grid, Probabilities, within
from histoloop.methods import Fit, Loss, Stage, Training
from histoloop.methods.cells import labelled_cells, tissue_sample, unlabelled_cells
from histoloop.methods.familiarity import is_unfamiliar, usual_distance
from histoloop.methods.final_pass import search
from histoloop.methods.head import Head, Recipe, fit_head
from histoloop.methods.held_back import cross_entropy, held_back
from histoloop.methods.validation import held_back_iou
from histoloop.slides.preview import Preview

USES_FEATURES = True

_SMOOTHING_CELLS, _SMOOTHING_REACH = 0.5, 2
_MOST_CELLS, _MOST_VALIDATION_CELLS, _MOST_FINAL_CELLS = 12_000, 4000, 60_000
# What a model file means if it has only weights: a linear head, smoothed more, with plain edges.
_LINEAR: dict[str, Floats] = {
    "landmarks": np.zeros((0, 1), np.float32),
    "sharpness": np.ones(1, np.float32),
    "smoothing": np.ones(1, np.float32),
    "usual_distance": np.full(1, np.inf, np.float32),
}


class FrozenPredictor:
    block = 256

    def __init__(self, arrays: dict[str, Floats]) -> None:
        self._arrays, full = arrays, _LINEAR | arrays
        self.head = Head(arrays["weights"], full["landmarks"], full["sharpness"].item())
        self._smoothing, self._usual = full["smoothing"].item(), full["usual_distance"].item()
        self._follows_edges = "landmarks" in arrays

    def cells(self, slide: EmbeddedSlide) -> Grid:
        return slide.grid

    def on(self, device: str) -> FrozenPredictor:
        return self

    def probabilities(self, slide: EmbeddedSlide, area: Box | Grid) -> Probabilities:
        wanted, wider = slide.grid.window(area), slide.grid.window(area, _SMOOTHING_REACH)
        usable = slide.usable(wider)
        rows, columns = np.nonzero(usable)
        found = self.head.at(slide.store, rows + wider[0].start, columns + wider[1].start)
        values = self._placed(found, usable)[within(wanted, wider)]
        return Probabilities(slide.grid[wanted], values)

    def on_tile(self, features: Floats, usable: Flags) -> Floats:
        """Probabilities (rows, columns, classes) of features that are not stored."""
        return self._placed(self.head(features[usable]), usable)

    def _placed(self, found: Floats, usable: Flags) -> Floats:
        values = np.zeros((*usable.shape, found.shape[1]), np.float32)
        values[usable] = found
        values = _smoothed(values, self._smoothing)
        # Normalising again makes up for neighbours that were skipped.
        totals = np.maximum(values @ np.ones(values.shape[2], np.float32), 1e-9)
        values *= (usable / totals)[..., None]
        return values

    def guide(self, slide: EmbeddedSlide) -> Preview | None:
        return slide.make_preview() if self._follows_edges else None

    def is_unfamiliar(self, slide: EmbeddedSlide) -> bool:
        return self.finds_unfamiliar(tissue_sample(slide))

    def finds_unfamiliar(self, tissue: Floats) -> bool:
        return is_unfamiliar(self.head, self._usual, tissue)

    def arrays(self) -> dict[str, Floats]:
        return self._arrays


def fit(training: Training[EmbeddedSlide]) -> Fit:
    started, seed = monotonic(), training.seed
    cells = labelled_cells(training, _MOST_FINAL_CELLS if training.minutes else _MOST_CELLS)
    recipe, scores, unlabelled, stages = Recipe(), None, None, []
    if training.minutes:
        unlabelled = unlabelled_cells(training)
        recipe, scores, tried, planned = search(
            cells, unlabelled, seed, started + 60 * training.minutes
        )
        stages.append(Stage("final pass", tried, planned, []))
    elif training.validate:
        order = np.random.default_rng(seed).permutation(len(cells.slides))
        scores = held_back(cells.take(order[:_MOST_VALIDATION_CELLS]), recipe, seed)
    head = fit_head(cells.features, cells.targets, recipe, seed, unlabelled and unlabelled.features)
    labelled = cells.targets * cells.by_reader[:, None]
    loss = cross_entropy(head(cells.features), labelled) / float(labelled.sum())
    stages.append(Stage("regression", 1, 1, [Loss(1, loss, scores.loss if scores else None)]))
    numbers = {
        "sharpness": head.sharpness,
        "smoothing": _SMOOTHING_CELLS,
        "usual_distance": usual_distance(head, training),
    }
    arrays = {name: np.array([number], np.float32) for name, number in numbers.items()}
    predictor = FrozenPredictor({"weights": head.weights, "landmarks": head.landmarks} | arrays)
    iou = held_back_iou(scores.confusion, training.class_ids) if scores else {}
    return Fit(predictor, iou, stages)


def load(
    arrays: dict[str, Floats], settings: Mapping[str, Any], region_um: float
) -> FrozenPredictor:
    return FrozenPredictor(arrays)


def _smoothed(values: Floats, cells: float) -> Floats:
    size = (2 * _SMOOTHING_REACH + 1,) * 2
    # OpenCV takes at most 128 channels at once.
    parts = [
        cv2.GaussianBlur(values[..., i : i + 128], size, cells, None, 0, cv2.BORDER_CONSTANT)
        for i in range(0, values.shape[2], 128)
    ]
    return np.dstack(parts).astype(np.float32, copy=False)
