"""Class-balanced logistic regression on soft targets."""

import numpy as np

from histoloop.geometry import Doubles, Floats

_RIDGE = 1.0
_MOST_STEPS = 100
_NEVER = -1e4  # The bias of a class that has no labels.


def softmax(features: Floats, weights: Floats) -> Floats:
    """Probabilities (n, classes). The last row of `weights` is the bias."""
    # NumPy reduces far faster across rows than along a short last axis.
    logits = np.ascontiguousarray((features @ weights[:-1] + weights[-1]).T)
    odds = np.exp(logits - logits.max(axis=0))
    probabilities: Floats = (odds / odds.sum(axis=0)).T
    return probabilities


def fit_softmax(features: Floats, targets: Floats) -> Floats:
    """Weights (components + 1, classes). `targets` (n, classes) is each class's weight in a cell.

    Every class counts the same however little of it is labelled, so a scribble is enough.
    """
    from scipy.optimize import minimize
    from threadpoolctl import threadpool_limits

    totals = targets.sum(axis=0)
    seen = totals > 0
    total = float(totals.sum())
    balanced = targets[:, seen] * (total / int(seen.sum()) / totals[seen])
    cell_weights = balanced.sum(axis=1, keepdims=True)
    shape = (features.shape[1] + 1, int(seen.sum()))

    def loss_and_gradient(flat: Doubles) -> tuple[float, Doubles]:
        weights = flat.reshape(shape).astype(np.float32)
        probabilities = softmax(features, weights)
        loss = -(balanced * np.log(probabilities + 1e-30)).sum(dtype=np.float64)
        loss += _RIDGE / 2 * np.square(weights[:-1]).sum(dtype=np.float64)
        errors = probabilities * cell_weights - balanced
        gradient = np.vstack([(errors.T @ features).T + _RIDGE * weights[:-1], errors.sum(axis=0)])
        return float(loss) / total, gradient.ravel().astype(np.float64) / total

    # One thread is as fast at this size, and adds up in the same order on any number of cores.
    with threadpool_limits(1, "blas"):
        start = np.zeros(shape[0] * shape[1])
        best = minimize(
            loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": _MOST_STEPS}
        )
    weights = np.zeros((shape[0], len(seen)), np.float32)
    weights[-1] = _NEVER
    weights[:, seen] = best.x.reshape(shape)
    return weights
