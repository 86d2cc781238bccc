"""The classifier on frozen features: logistic regression on them and on likeness to landmarks.

The features alone carry a class over to tissue that is unlike the labels. Landmarks, which are a
sample of the labelled cells, let a class have several looks.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from histoloop.encoders.store import FeatureStore
from histoloop.geometry import Floats, Integers, squared_distances
from histoloop.methods.softmax import balanced, fit_softmax, softmax

_LANDMARK_COMPONENTS = 64
# Neighbouring cells are alike, so their evidence grows more slowly than their number.
_CELLS_AT_UNIT_RIDGE, _LEAST_RIDGE = 300, 0.5
_BATCH = 512  # Cells that stay in the processor's cache.
_SURE = 0.8


@dataclass(frozen=True)
class Recipe:
    landmarks: int = 128
    sharpness: float = 1.0  # Likeness is exp(-sharpness × squared distance).
    ridge: float = 1.0  # Times the usual.
    pseudo_labels: float = 0.0  # Their weight, where the labels' is 1.


@dataclass(frozen=True, eq=False)
class Head:
    weights: Floats  # (components + landmarks + 1, classes). The last row is the bias.
    landmarks: Floats  # (landmarks, leading components)
    sharpness: float

    def __call__(self, features: Floats) -> Floats:
        """Probabilities (n, classes) of cells (n, components)."""
        return self._batched(len(features), features.__getitem__)

    def at(self, store: FeatureStore, rows: Integers, columns: Integers) -> Floats:
        """Probabilities (n, classes) of stored cells."""
        return self._batched(len(rows), lambda part: store.at(rows[part], columns[part]))

    def _batched(self, n: int, read: Callable[[slice], Floats]) -> Floats:
        linear, kernel, bias = np.split(self.weights, [-1 - len(self.landmarks), -1])
        logits = np.empty((n, self.weights.shape[1]), np.float32)
        for start in range(0, n, _BATCH):
            cells = read(part := slice(start, start + _BATCH))
            logits[part] = cells @ linear + self.likeness(cells) @ kernel
        return softmax(logits + bias)

    def distances(self, features: Floats) -> Floats:
        """Squared, (n, landmarks)."""
        return squared_distances(features[:, : self.landmarks.shape[1]], self.landmarks)

    def likeness(self, features: Floats) -> Floats:
        exponents = self.distances(features)
        exponents *= -self.sharpness
        return np.asarray(cv2.exp(exponents)) if exponents.size else exponents  # 5× NumPy's speed.


def fit_head(
    features: Floats, targets: Floats, recipe: Recipe, seed: int, unlabelled: Floats | None = None
) -> Head:
    """`targets` (n, classes) is each class's weight in a cell."""
    from threadpoolctl import threadpool_limits

    targets, rng = balanced(targets), np.random.default_rng(seed)
    order = np.argsort(rng.exponential(size=len(targets)) / (targets.sum(axis=1) + 1e-12))
    landmarks = np.ascontiguousarray(features[order[: recipe.landmarks], :_LANDMARK_COMPONENTS])
    blank = Head(np.zeros(0, np.float32), landmarks, recipe.sharpness)
    ridge = recipe.ridge * max(_LEAST_RIDGE, (float(targets.sum()) / _CELLS_AT_UNIT_RIDGE) ** 0.5)

    # One thread is as fast at this size, and adds up in the same order on any number of cores.
    with threadpool_limits(1, "blas"):
        # Nyström's basis, in which a plain ridge is the kernel's own penalty.
        values, vectors = np.linalg.eigh(blank.likeness(landmarks).astype(np.float64))
        basis = (vectors[:, values > 1e-3] / np.sqrt(values[values > 1e-3])).astype(np.float32)

        def fitted(cells: Floats, weights: Floats) -> Head:
            found = fit_softmax(np.hstack([cells, blank.likeness(cells) @ basis]), weights, ridge)
            linear, kernel, bias = np.split(found, [cells.shape[1], len(found) - 1])
            return Head(np.vstack([linear, basis @ kernel, bias]), landmarks, recipe.sharpness)

        head = fitted(features, targets)
        if recipe.pseudo_labels and unlabelled is not None:
            guesses = (head(unlabelled) > _SURE).astype(np.float32)
            guesses *= recipe.pseudo_labels * targets.sum(axis=0) / guesses.sum(axis=0).clip(1)
            head = fitted(np.vstack([features, unlabelled]), np.vstack([targets, guesses]))
    return head
