"""95% intervals for pooled IoU, from a small random sample of regions.

A Bayesian bootstrap reweights the regions. Alone it is too sure of itself, because a small sample
often lacks the few regions that hold most of the errors, or a rare class. So, as in Clopper and
Pearson's interval, each lower end imagines a little more tissue that the map gets all wrong, and
each upper end a little that it gets all right.
"""

from dataclasses import dataclass

import numpy as np

from histoloop.geometry import Doubles, Flags

_DRAWS, _TAIL = 2000, 0.025
# The imagined tissue in regions: for one class, for all classes, and for each model of a pair.
_FOR_CLASS, _FOR_MEAN, _FOR_GAIN = 0.5, 1.0, 0.5


@dataclass(frozen=True)
class Interval:
    """`estimate` is None for a class that is in neither the sample's labels nor their maps."""

    estimate: float | None
    low: float
    high: float

    def __str__(self) -> str:
        estimate = "not met" if self.estimate is None else f"{self.estimate:z.2f}"
        return f"{estimate} ({self.low:z.2f} to {self.high:z.2f})"


class Bootstrap:
    """One model's `outcomes` (regions, classes, 4), reweighted.

    The weights depend only on the number of regions, so two models' draws are paired.
    """

    def __init__(self, outcomes: Doubles) -> None:
        hits, unions = outcomes[..., 0], outcomes[..., :3].sum(axis=2)
        weights = np.random.default_rng(0).exponential(size=(_DRAWS, len(outcomes)))
        self._hits, self._unions = weights @ hits, weights @ unions
        areas = outcomes[:, 0].sum(axis=1)
        self._region = areas[areas > 0].mean()
        self.met: Flags = np.asarray(unions.any(axis=0))
        self._ious = hits.sum(axis=0) / np.where(self.met, unions.sum(axis=0), np.nan)

    def classes(self) -> list[Interval]:
        lows, highs = self._ends(_FOR_CLASS)
        return [_interval(*each) for each in zip(self._ious, lows.T, highs.T, strict=True)]

    def mean(self, expected: Flags) -> Interval:
        """Over the classes met. The interval also allows any IoU for others that are `expected`."""
        return _interval(*self._means(expected | self.met, _FOR_MEAN))

    def gain_over(self, earlier: Bootstrap, expected: Flags) -> Interval:
        counted = expected | self.met | earlier.met
        now, lows, highs = self._means(counted, _FOR_GAIN)
        then, old_lows, old_highs = earlier._means(counted, _FOR_GAIN)
        return _interval(now - then, lows - old_highs, highs - old_lows)

    def _means(self, counted: Flags, imagined: float) -> tuple[float, Doubles, Doubles]:
        lows, highs = (end[:, counted].mean(axis=1) for end in self._ends(imagined / counted.sum()))
        return float(self._ious[self.met].mean()), lows, highs

    def _ends(self, imagined: float) -> tuple[Doubles, Doubles]:
        """(draws, classes) of IoU, with this many regions more that are wrong, and right."""
        draws = np.random.default_rng(1).gamma(imagined, size=self._hits.shape)
        more = self._region * np.maximum(draws, 1e-12)
        return self._hits / (self._unions + more), (self._hits + more) / (self._unions + more)


def _interval(estimate: float, lows: Doubles, highs: Doubles) -> Interval:
    low, high = float(np.quantile(lows, _TAIL)), float(np.quantile(highs, 1 - _TAIL))
    if np.isnan(estimate):
        return Interval(None, low, high)
    return Interval(float(estimate), min(low, float(estimate)), max(high, float(estimate)))
