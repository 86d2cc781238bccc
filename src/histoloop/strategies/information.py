"""How much labelling each candidate would narrow a classifier's guesses over all the tissue.

It is V-optimal design for a linear model of the features, as in Ash et al.'s BAIT. A point
teaches more, and matters more, the less sure the model is of it.
"""

import numpy as np

from histoloop.geometry import Floats, doubt_of

_COMPONENTS = 32
# Variances of labels' noise: a point's own, at full doubt, and what a whole region shares.
_OWN_NOISE, _SHARED_NOISE = 0.1, 0.03
_LEAST_DOUBT, _LEAST_SHARE = 0.05, 0.01


class Information:
    """Features and probabilities are (regions, points, n): of the candidates, then the labelled.

    Without `probabilities` all points count alike, which favours what is least like the labels.
    """

    def __init__(
        self,
        candidates: Floats,
        labelled: Floats,
        appeal: Floats,
        probabilities: tuple[Floats, Floats] | None,
    ) -> None:
        points, known = _with_bias(candidates), _with_bias(labelled)
        size, weights = points.shape[2], appeal[:, None] * np.ones(points.shape[:2], np.float32)
        flat = points.reshape(-1, size)
        doubts, known_doubts = (np.ones(each.shape[:2], np.float32) for each in (points, known))
        if probabilities is not None:
            doubts, known_doubts = (doubt_of(each) + _LEAST_DOUBT for each in probabilities)
            rarity = (probabilities[0].mean(axis=(0, 1)) + _LEAST_SHARE) ** -0.5
            weights *= doubts * (probabilities[0] @ rarity)
        self._tissue = (flat * weights.reshape(-1, 1)).T @ flat
        self._lessons = _independent(points, doubts)
        known = _independent(known, known_doubts).reshape(-1, size)
        self._precision = np.eye(size) + known.T @ known

    def gains(self) -> Floats:
        lessons, (_, points, size) = self._lessons, self._lessons.shape
        shifts = lessons.reshape(-1, size) @ np.linalg.inv(self._precision).astype(np.float32)
        effects, shifts = (each.reshape(lessons.shape) for each in (shifts @ self._tissue, shifts))
        surprise = shifts @ lessons.transpose(0, 2, 1) + np.eye(points, dtype=np.float32)
        narrowing = effects @ shifts.transpose(0, 2, 1)
        gains: Floats = np.einsum("nij,nij->n", np.linalg.inv(surprise), narrowing)
        return gains

    def add(self, index: int) -> None:
        self._precision += self._lessons[index].T @ self._lessons[index]


def _with_bias(points: Floats) -> Floats:
    """A point with no features stays zero."""
    return np.dstack([points[..., :_COMPONENTS], points.any(axis=2)]).astype(np.float32)


def _independent(points: Floats, doubts: Floats) -> Floats:
    """Each region's points, mixed so that their labels' noise would be independent and 1."""
    trust = doubts[..., None] / _OWN_NOISE**0.5
    total = np.square(trust).sum(axis=1, keepdims=True)
    mean = (trust**2 * points).sum(axis=1, keepdims=True) / total
    mixed: Floats = trust * (points - (1 - (1 + _SHARED_NOISE * total) ** -0.5) * mean)
    return mixed
