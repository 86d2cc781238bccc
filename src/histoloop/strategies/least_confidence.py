"""Region-based least confidence (Lai et al. 2021, section 3.3).

Each cell's top class probability goes through a mean filter the size of a region, and the lowest
places on any slide are taken greedily. Unlike the other strategies, this scans every slide.
"""

from functools import partial

import numpy as np

from histoloop.geometry import Box, Doubles, Flags, Floats, Grid
from histoloop.parallel import core_count, map_ahead
from histoloop.progress import Advance, progress
from histoloop.strategies.random import random_regions
from histoloop.strategies.view import CohortView, ModelView, Pick, SlideView

_LEAST_CELLS_ACROSS = 32
_MOST_THREADS = 4


def least_confidence(cohort: CohortView, n: int, rng: np.random.Generator) -> list[Pick]:
    model = cohort.model
    if model is None:
        return random_regions(cohort, n, rng)
    find = _among_pool if cohort.pool_only else _anywhere
    return [
        Pick(index, box, model.doubt(model.probabilities(index, box).values))
        for index, box in find(cohort, model, n)
    ]


def _among_pool(cohort: CohortView, model: ModelView, n: int) -> list[tuple[int, Box]]:
    pool, found = cohort.pool, list[tuple[int, Box]]()
    free = np.ones(len(pool), bool)
    ratings = model.rate(pool, lambda p: float(_confidence(p).mean()))
    for index in np.argsort(ratings, kind="stable").tolist():
        if free[index] and len(found) < n:
            found.append((int(pool.slides[index]), pool.box(index)))
            free &= ~pool.clashing(index)
    return found


def _anywhere(cohort: CohortView, model: ModelView, n: int) -> list[tuple[int, Box]]:
    from threadpoolctl import threadpool_limits

    # A network takes every core by itself.
    each = partial(map_ahead, threads=min(core_count(), _MOST_THREADS)) if model.head else map
    with (
        progress("Scanning every slide", len(cohort.slides)) as advance,
        threadpool_limits(1 if model.head else None, "blas"),
    ):

        def lowest_on(index: int) -> list[tuple[float, int, Box]]:
            slide = cohort.slides[index]
            lowest = _lowest(slide, *_scan(model, index, slide, advance), n)
            return [(confidence, index, box) for confidence, box in lowest]

        ranked = [place for found in each(lowest_on, range(len(cohort.slides))) for place in found]
    return [(index, box) for _, index, box in sorted(ranked, key=lambda entry: entry[:2])[:n]]


def _confidence(probabilities: Floats) -> Floats:
    """There is nothing to learn on skipped glass, so it counts as certain."""
    top = np.maximum.reduce(list(probabilities.transpose(2, 0, 1)))
    return np.where(top > 0, top, np.float32(1))


def _scan(
    model: ModelView, index: int, slide: SlideView, advance: Advance
) -> tuple[Grid, Floats, Flags]:
    """A grid, each of its cells' confidence, and whether the model looked at it."""
    cells = model.cells(index)
    # A map of pixels is averaged down first, or a slide's would not fit in memory.
    across = max(slide.region_size) / cells.step_x
    k = min(model.block, 2 ** int(np.log2(max(1, across / _LEAST_CELLS_ACROSS))))
    grid = Grid(-(-cells.rows // k), -(-cells.columns // k), cells.step_x * k, cells.step_y * k)
    confidence, seen = np.ones(grid.shape, np.float32), np.zeros(grid.shape, bool)
    for window in cells.blocks(model.block, model.block):
        values = model.probabilities(index, cells[window]).values
        part = grid.window(cells[window])
        confidence[part] = _pooled(_confidence(values), k)
        seen[part] = _pooled(values @ np.ones(values.shape[2], np.float32), k) > 0
        advance(values[..., 0].size / (cells.rows * cells.columns))
    return grid, confidence, seen


def _pooled(values: Floats, k: int) -> Floats:
    if k == 1:
        return values
    whole = np.pad(values, [(0, -size % k) for size in values.shape], mode="edge")
    means: Floats = whole.reshape(len(whole) // k, k, -1, k).mean(axis=(1, 3))
    return means


def _lowest(
    slide: SlideView, grid: Grid, confidence: Floats, seen: Flags, n: int
) -> list[tuple[float, Box]]:
    width, height = slide.region_size
    size = (
        min(grid.rows, max(1, round(height / grid.step_y))),
        min(grid.columns, max(1, round(width / grid.step_x))),
    )
    means = _mean_filter(confidence, size)
    means[_mean_filter(seen, size) == 0] = np.inf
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
    sums = np.pad(values.astype(np.float64), (1, 0)).cumsum(axis=0).cumsum(axis=1)
    h, w = size
    means: Doubles = (sums[h:, w:] - sums[:-h, w:] - sums[h:, :-w] + sums[:-h, :-w]) / (h * w)
    return means
