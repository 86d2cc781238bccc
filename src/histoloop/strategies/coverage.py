"""The default: regions that stand for as much unlabelled tissue as possible.

It is greedy facility location on regions' mean features. Once there is a model, the tissue to
stand for is the part that the model is least sure of.
"""

import numpy as np

from histoloop.geometry import Flags, Floats, doubt_of
from histoloop.strategies.view import CohortView, Pick

_UNSURE_SHARE = 0.2
_BANDWIDTH = 0.5  # Of the median squared distance between regions.
_REVISIT, _MOST_REVISITS = 0.5, 3


def coverage(cohort: CohortView, n: int, rng: np.random.Generator) -> list[Pick]:
    if not len(cohort.pool):
        return []
    cover, model, picks = _Cover(cohort), cohort.model, list[Pick]()
    if model:
        doubts = model.rate(cohort.pool, lambda probabilities: doubt_of(probabilities).mean())
        unsure = (doubts >= np.quantile(doubts, 1 - _UNSURE_SHARE)) & (doubts > 0)
        # A model has no doubts about a class that it has never seen: half the regions go looking.
        for index in cover.choose(unsure, n if model.knows_every_class else n // 2):
            slide, box, _ = cohort.pool.pick(index, "")
            picks.append(Pick(slide, box, model.doubt(model.probabilities(slide, box).values)))
    started = len(cohort.covered) > 0
    reason = "unlike anything labelled so far" if started else "typical of much of the tissue"
    rest = cover.choose(np.ones(len(cohort.pool), bool), n - len(picks))
    return picks + [cohort.pool.pick(index, reason) for index in rest]


class _Cover:
    """How well each candidate is stood for, from 0 to 1, as regions are chosen."""

    def __init__(self, cohort: CohortView) -> None:
        self._pool = cohort.pool
        summaries = self._pool.summaries
        distances = _squared_distances(summaries, summaries)
        bandwidth = max(_BANDWIDTH * float(np.median(distances[::8])), 1e-6)

        def likeness_to(others: Floats) -> Floats:
            nearest = _squared_distances(summaries, others).min(axis=1, initial=np.inf)
            likeness: Floats = np.exp(-nearest / bandwidth)
            return likeness

        self._likeness = np.exp(-distances / bandwidth)
        turned_down = likeness_to(cohort.skipped)
        self._covered = np.maximum(likeness_to(cohort.covered), turned_down)
        self._appeal = 1 - turned_down
        self._visits = np.array([len(slide.taken) for slide in cohort.slides])
        self._free = np.ones(len(self._pool), bool)

    def choose(self, among: Flags, n: int) -> list[int]:
        """Up to n of these candidates that together best stand for all of them."""
        members = np.flatnonzero(among)
        likeness = self._likeness[members][:, members]
        chosen: list[int] = []
        while len(chosen) < n and self._free[members].any():
            gains = np.maximum(likeness - self._covered[members], 0).sum(axis=1)
            # Slides differ in stain and patient, so one that has had regions must offer more.
            visits = self._visits[self._pool.slides[members]]
            gains *= _REVISIT ** np.minimum(visits - visits.min(), _MOST_REVISITS)
            gains = np.where(self._free[members], gains * self._appeal[members], -1)
            chosen.append(int(members[gains.argmax()]))
            self._covered = np.maximum(self._covered, self._likeness[chosen[-1]])
            self._visits[self._pool.slides[chosen[-1]]] += 1
            self._free &= ~self._pool.clashing(chosen[-1])
        return chosen


def _squared_distances(these: Floats, those: Floats) -> Floats:
    squares = np.square(these).sum(axis=1)[:, None] + np.square(those).sum(axis=1)
    distances: Floats = np.maximum(squares - 2 * these @ those.T, 0)
    return distances
