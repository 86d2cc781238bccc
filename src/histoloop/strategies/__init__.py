"""Strategies choose regions to label. A new one is a file here and a line in `STRATEGIES`."""

from collections.abc import Callable

import numpy as np

from histoloop.strategies.coverage import coverage
from histoloop.strategies.graded import graded
from histoloop.strategies.least_confidence import least_confidence
from histoloop.strategies.random import random_regions
from histoloop.strategies.view import CohortView, Pick

# Up to n regions that overlap neither each other nor any slide's `taken`.
type Strategy = Callable[[CohortView, int, np.random.Generator], list[Pick]]

DEFAULT_STRATEGY = "coverage"
STRATEGIES: dict[str, Strategy] = {
    "coverage": coverage,
    "graded": graded,
    "least-confidence": least_confidence,
    "random": random_regions,
}
