"""One-against-rest ROC curves, from counts of pixels at each of a map's 256 likelihoods."""

from dataclasses import dataclass

import numpy as np

from histoloop.evaluation.metrics import pair_counts
from histoloop.geometry import Bytes, Integers
from histoloop.labels.classes import UNKNOWN


@dataclass(frozen=True)
class Roc:
    false_positive_rates: list[float]
    true_positive_rates: list[float]
    auc: float

    @classmethod
    def of(cls, counts: Integers) -> Roc | None:
        """From the sum of `tally`s. None unless the truth has both the class and another."""
        if not counts.sum(axis=1).all():
            return None
        above = np.pad(counts[:, counts.any(axis=0)][:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))
        false, true = above / above[:, -1:]
        auc = float(np.trapezoid(true, false))
        return cls(false.round(4).tolist(), true.round(4).tolist(), auc)


def tally(true_values: Bytes, likelihoods: Bytes, value: int) -> Integers:
    """(2, 256): pixels of other classes, then of the class `value`, by their likelihood of it."""
    counts = pair_counts(true_values, likelihoods)
    return np.stack([counts[:UNKNOWN].sum(axis=0) - counts[value], counts[value]])
