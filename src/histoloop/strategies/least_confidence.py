"""Region-based least confidence (Lai et al. 2021, section 3.3).

Each cell's top class probability goes through a mean filter the size of a region, and the lowest
places on any slide are taken greedily. Unlike the other strategies, this scans every slide.
"""

import numpy as np

from histoloop.geometry import Box, Doubles, Flags, Floats, Probabilities
from histoloop.progress import progress
from histoloop.strategies.random import random_regions
from histoloop.strategies.view import CohortView, Pick, SlideView


def least_confidence(cohort: CohortView, n: int, rng: np.random.Generator) -> list[Pick]:
    model = cohort.model
    if model is None:
        return random_regions(cohort, n, rng)
    ranked = []
    with progress("Scanning every slide", len(cohort.slides)) as advance:
        for index, slide in enumerate(cohort.slides):
            lowest = _lowest(slide, model.probabilities(index, slide.box), n)
            ranked += [(confidence, index, box) for confidence, box in lowest]
            advance(1)
    return [
        Pick(index, box, model.doubt(model.probabilities(index, box).values))
        for _, index, box in sorted(ranked, key=lambda entry: entry[:2])[:n]
    ]


def _lowest(slide: SlideView, probabilities: Probabilities, n: int) -> list[tuple[float, Box]]:
    grid, (width, height) = probabilities.grid, slide.region_size
    top = np.maximum.reduce(list(probabilities.values.transpose(2, 0, 1)))
    size = (
        min(grid.rows, max(1, round(height / grid.step_y))),
        min(grid.columns, max(1, round(width / grid.step_x))),
    )
    # There is nothing to learn on skipped glass, so it counts as certain.
    means = _mean_filter(np.where(top > 0, top, 1), size)
    means[_mean_filter(top > 0, size) == 0] = np.inf
    ys = np.minimum(np.rint(np.arange(means.shape[0]) * grid.step_y), slide.box.height - height)
    xs = np.minimum(np.rint(np.arange(means.shape[1]) * grid.step_x), slide.box.width - width)

    def exclude(box: Box) -> None:
        rows, columns = (
            (ys < box.bottom) & (box.y < ys + height),
            (xs < box.right) & (box.x < xs + width),
        )
        means[np.ix_(rows, columns)] = np.inf

    for box in slide.taken:
        exclude(box)
    found: list[tuple[float, Box]] = []
    while len(found) < n:
        row, column = np.unravel_index(means.argmin(), means.shape)
        if np.isinf(means[row, column]):
            break
        found.append((float(means[row, column]), Box(int(xs[column]), int(ys[row]), width, height)))
        exclude(found[-1][1])
    return found


def _mean_filter(values: Floats | Flags, size: tuple[int, int]) -> Doubles:
    """The mean of each window that fits, at the window's top left cell."""
    sums = np.pad(values, (1, 0)).cumsum(axis=0, dtype=np.float64).cumsum(axis=1)
    h, w = size
    means: Doubles = (sums[h:, w:] - sums[:-h, w:] - sums[h:, :-w] + sums[:-h, :-w]) / (h * w)
    return means
