"""Logistic regression on soft targets."""

from typing import Any

import numpy as np

from histoloop.geometry import Doubles, Floats

_MOST_STEPS = 100
_NEVER = -1e4  # The bias of a class that has no labels.


def softmax(logits: Floats) -> Floats:
    """Probabilities (n, classes)."""
    # NumPy reduces far faster across rows than along a short last axis.
    logits = np.ascontiguousarray(logits.T)
    odds = np.exp(logits - logits.max(axis=0))
    probabilities: Floats = (odds / odds.sum(axis=0)).T
    return probabilities


def balanced(targets: Floats) -> Floats:
    """Every class counts the same however little of it is labelled, so a scribble is enough."""
    totals = targets.sum(axis=0)
    weights: Floats = targets * (totals.sum() / int(np.count_nonzero(totals)) / totals.clip(1e-9))
    return weights


def fit_softmax(features: Floats, targets: Floats, ridge: float) -> Floats:
    """Weights (features + 1, classes), the bias last. `targets` is (n, classes)."""
    from scipy.optimize import minimize

    seen, total = targets.sum(axis=0) > 0, float(targets.sum())
    targets = targets[:, seen]
    cell_weights = targets.sum(axis=1, keepdims=True)
    shape = (features.shape[1] + 1, int(seen.sum()))

    def loss_and_gradient(flat: Doubles) -> tuple[float, Doubles]:
        weights = flat.reshape(shape).astype(np.float32)
        probabilities = softmax(features @ weights[:-1] + weights[-1])
        loss = -(targets * np.log(probabilities + 1e-30)).sum(dtype=np.float64)
        loss += ridge / 2 * np.square(weights[:-1]).sum(dtype=np.float64)
        errors = probabilities * cell_weights - targets
        gradient = np.vstack([(errors.T @ features).T + ridge * weights[:-1], errors.sum(axis=0)])
        return float(loss) / total, gradient.ravel().astype(np.float64) / total

    options: Any = {"maxiter": _MOST_STEPS, "ftol": 1e-6}
    start = np.zeros(shape[0] * shape[1])
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    weights = np.zeros((shape[0], len(seen)), np.float32)
    weights[-1] = _NEVER
    weights[:, seen] = best.x.reshape(shape)
    return weights
