"""The default: regions that say most about the rest of the tissue.

Until there is a model, they stand for as much tissue as they can: greedy facility location on
regions' mean features. After that, they are the ones that would teach the model most.
"""

from typing import Protocol

import numpy as np

from histoloop.geometry import Doubles, Floats, Integers, squared_distances
from histoloop.strategies.information import Information
from histoloop.strategies.view import CohortView, Pick

_BANDWIDTH = 0.5  # Of the median squared distance between regions.
_REVISIT, _MOST_REVISITS = 0.5, 3
_MOST_FLAWED_SHARE, _FLAWED_APPEAL = 0.02, 1e-4


class _Gains(Protocol):
    def gains(self) -> Floats:
        """What each candidate would add now."""
        ...

    def add(self, index: int) -> None: ...


def coverage(cohort: CohortView, n: int, rng: np.random.Generator) -> list[Pick]:
    pool, model, picks = cohort.pool, cohort.model, list[Pick]()
    if not len(pool):
        return []
    chooser = _Chooser(cohort)
    started = len(cohort.covered) > 0
    reason = "unlike anything labelled so far" if started else "typical of much of the tissue"
    if model is None:
        return [pool.pick(i, reason) for i in chooser.choose(_Cover(cohort, chooser), n, True)]
    # A model has no doubts about a class that it has never seen: half the regions go looking.
    looking = 0 if model.knows_every_class else n - n // 2
    covered = cohort.covered.points
    seen = model.at_points(pool), model.at_points(cohort.covered)
    for index in chooser.choose(
        Information(pool.points, covered, chooser.appeal, seen), n - looking
    ):
        slide, box, _ = pool.pick(index, "")
        picks.append(Pick(slide, box, model.doubt(model.probabilities(slide, box).values)))
    if looking:
        covered = np.vstack([covered, pool.points[chooser.chosen]])
        found = chooser.choose(Information(pool.points, covered, chooser.appeal, None), looking)
        picks += [pool.pick(index, reason) for index in found]
    return picks


class _Chooser:
    """It takes the best free candidates in turn, less keenly where they are unwelcome."""

    def __init__(self, cohort: CohortView) -> None:
        self._pool = pool = cohort.pool
        spread = np.median(squared_distances(pool.summaries[::8], pool.summaries))
        self._bandwidth = max(_BANDWIDTH * float(spread), 1e-6)
        self.appeal = 1 - self.likeness(cohort.skipped.summaries).max(axis=1, initial=0).clip(0, 1)
        self.appeal[pool.flaws > _MOST_FLAWED_SHARE] *= _FLAWED_APPEAL
        self.chosen: list[int] = []
        self._free = np.ones(len(pool), bool)
        self._visits = np.array([len(slide.taken) for slide in cohort.slides])
        self._sites = np.unique([slide.site for slide in cohort.slides], return_inverse=True)[1]

    def likeness(self, summaries: Floats) -> Floats:
        """From 0 to 1, of each candidate to each of these."""
        distances = squared_distances(self._pool.summaries, summaries)
        likeness: Floats = np.exp(-distances / self._bandwidth)
        return likeness

    def choose(self, source: _Gains, n: int, over_slides: bool = False) -> list[int]:
        start, slides = len(self.chosen), self._pool.slides
        while len(self.chosen) < start + n and self._free.any():
            # A site is due regions by the root of its slides, so that a small one is not passed by.
            due = np.sqrt(np.bincount(self._sites))
            ahead = np.bincount(self._sites, self._visits) - due / due.sum() * self._visits.sum()
            gains = source.gains() * self.appeal * _reluctance(ahead[self._sites[slides]])
            if over_slides:  # Slides differ in stain and patient.
                gains *= _reluctance(self._visits[slides])
            best = int(np.where(self._free, gains, -1).argmax())
            source.add(best)
            self.chosen.append(best)
            self._visits[slides[best]] += 1
            self._free &= ~self._pool.clashing(best)
        return self.chosen[start:]


class _Cover:
    """How well each candidate is stood for, from 0 to 1, as regions are chosen."""

    def __init__(self, cohort: CohortView, chooser: _Chooser) -> None:
        self._likeness, self._weights = chooser.likeness(cohort.pool.summaries), chooser.appeal
        settled = np.vstack([cohort.covered.summaries, cohort.skipped.summaries])
        self._covered = chooser.likeness(settled).max(axis=1, initial=0)

    def gains(self) -> Floats:
        gains: Floats = np.maximum(self._likeness - self._covered, 0) @ self._weights
        return gains

    def add(self, index: int) -> None:
        self._covered = np.maximum(self._covered, self._likeness[index])


def _reluctance(visits: Doubles | Integers) -> Doubles:
    factors: Doubles = _REVISIT ** np.minimum(visits - visits.min(), _MOST_REVISITS)
    return factors
