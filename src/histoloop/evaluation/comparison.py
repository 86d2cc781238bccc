"""Whether one set of runs scored higher than another by more than their seeds explain."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean


@dataclass(frozen=True)
class Comparison:
    """The difference of the means, its 95% interval, and a two-sided p, by Welch's t-test.

    The last three are None with under two runs a side, or if no run differs from its fellows.
    """

    difference: float
    low: float | None
    high: float | None
    p: float | None


def compare(runs: Sequence[float], controls: Sequence[float]) -> Comparison:
    from scipy.stats import ttest_ind

    difference = fmean(runs) - fmean(controls)
    if min(len(runs), len(controls)) < 2 or len(set(runs)) == len(set(controls)) == 1:
        return Comparison(difference, None, None, None)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # One side is constant.
        test = ttest_ind(runs, controls, equal_var=False)
    low, high = test.confidence_interval(0.95)
    return Comparison(difference, float(low), float(high), float(test.pvalue))
