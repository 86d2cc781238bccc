"""The bounded pool of candidate regions that strategies choose from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.encoders.remembering import remembered
from histoloop.errors import SlideError
from histoloop.files import key_of, replacing
from histoloop.geometry import Box, Flags, Floats, Integers, overlapping
from histoloop.slides.slide import Slide
from histoloop.strategies.view import POINTS, Pool, SlideView

_POOL_SIZE = 2000
_MOST_A_SLIDE = 1024
_LEAST_TISSUE = 0.5
_MOST_GLASS = 0.6  # The blank rim around tissue is not skipped, but is not worth labelling.
_SUMMARY_POINTS = 12  # Cells that are read each way across a region.
_RULE_VERSION = 2


def region_size(slide: Slide, region_um: float) -> tuple[int, int]:
    """In level-0 pixels. A region is never larger than its slide."""
    side = max(1, round(region_um / slide.um_per_px))
    return min(side, slide.box.width), min(side, slide.box.height)


def region_around(slide: Slide, region_um: float, x: float, y: float) -> Box:
    """The region centred on a point, or as nearly as the slide's edges allow."""
    width, height = region_size(slide, region_um)
    left = min(max(0, round(x - width / 2)), slide.box.width - width)
    return Box(left, min(max(0, round(y - height / 2)), slide.box.height - height), width, height)


def summaries(slide: EmbeddedSlide, boxes: Sequence[Box]) -> Floats:
    """(boxes, components): the mean features of each box, or zeros where it has none."""
    means = np.zeros((len(boxes), len(slide.space.projection.unit)), np.float32)
    for index, box in enumerate(boxes):
        window = slide.grid.window(box)
        usable = slide.store.present(window) & ~slide.glass[window]
        every = max(1, round(max(usable.shape) / _SUMMARY_POINTS))
        rows, columns = np.nonzero(usable[::every, ::every])
        if len(rows):
            cells = rows * every + window[0].start, columns * every + window[1].start
            means[index] = slide.store.at(*cells).mean(axis=0)
    return means


def candidates(slide: EmbeddedSlide, region_um: float) -> tuple[Integers, Floats, Floats]:
    """Corners (n, 4), summaries and flaws of a fixed sample of regions on tissue. It is cached."""
    size = region_size(slide.slide, region_um)
    if not (path := _candidates_file(slide, size)).exists():
        corners = _on_tissue(slide, size)
        boxes = [Box.between(*row) for row in corners]
        means = summaries(slide, boxes)
        try:
            flawed = slide.flaws()
        except SlideError:  # Its drive is away, but its features can still be chosen from.
            return corners, means, np.zeros(len(boxes), np.float32)
        blank = [slide.known_glass[slide.grid.window(box)].mean() > _MOST_GLASS for box in boxes]
        # A cell more all round, for the fringe of a flaw that fills no cell.
        near = [flawed[slide.grid.window(box, margin=1)].mean() for box in boxes]
        flaws = np.maximum(near, blank).astype(np.float32)
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, corners=corners, summaries=means.astype(np.float16), flaws=flaws)
    return _saved_candidates(slide, path)


@remembered
def _candidates_file(slide: EmbeddedSlide, size: tuple[int, int]) -> Path:
    counts = [int(np.count_nonzero(cells)) for cells in (slide.glass, slide.store.unread)]
    return slide.store.folder / f"regions-{key_of(size, counts, _RULE_VERSION)}.npz"


@remembered
def _saved_candidates(slide: EmbeddedSlide, path: Path) -> tuple[Integers, Floats, Floats]:
    """The summaries stay in half precision, since a round uses few of them."""
    with np.load(path) as saved:
        return saved["corners"], saved["summaries"], saved["flaws"]


def pool_of(slides: Sequence[EmbeddedSlide], places: Sequence[tuple[int, Box]]) -> Pool:
    """Of these boxes, each with its slide's index. People chose them, so none counts as flawed."""
    indices = np.array([index for index, _ in places], np.int64)
    corners = np.array([box.corners for _, box in places], np.int64).reshape(-1, 4)
    means = [summaries(slides[0], []), *(summaries(slides[index], [box]) for index, box in places)]
    points, flaws = _points(slides, indices, corners), np.zeros(len(places), np.float32)
    return Pool(indices, corners, np.vstack(means), points, flaws)


def draw_pool(
    slides: Sequence[EmbeddedSlide],
    views: Sequence[SlideView],
    region_um: float,
    rng: np.random.Generator,
) -> Pool:
    """Free candidates, shared as evenly between the slides as their tissue allows."""
    drawn = np.sort(rng.permutation(len(slides))[:_POOL_SIZE])
    # Twice a slide's share, so that slides with much tissue can make up for those with little.
    most = 2 * -(-_POOL_SIZE // len(drawn))
    parts = []
    for index in drawn.tolist():
        found = candidates(slides[index], region_um)
        free = rng.permutation(np.flatnonzero(_free(found[0], views[index].taken)))[:most]
        parts.append((np.arange(len(free)), np.full(len(free), index), *(c[free] for c in found)))
    turns, *columns = (np.concatenate(column) for column in zip(*parts, strict=True))
    chosen = np.sort(np.argsort(turns, kind="stable")[:_POOL_SIZE])
    indices, corners, means, flaws = (column[chosen] for column in columns)
    return Pool(
        indices, corners, means.astype(np.float32), _points(slides, indices, corners), flaws
    )


def _points(slides: Sequence[EmbeddedSlide], indices: Integers, corners: Integers) -> Floats:
    components = len(slides[0].space.projection.unit)
    points = np.zeros((len(indices), POINTS, POINTS, components), np.float32)
    along = (np.arange(POINTS) + 0.5) / POINTS
    grids = [slides[index].grid for index in indices.tolist()]
    steps = np.array([grid.step_x for grid in grids]).reshape(-1, 1, 1)
    lasts = np.array([(g.columns - 1, g.rows - 1) for g in grids], np.int64).reshape(-1, 2, 1)
    start, end = corners[:, :2, None], corners[:, 2:, None]
    cells = ((start + along * (end - start)) / steps).astype(np.int64).clip(0, lasts)
    for index in np.unique(indices).tolist():
        slide, own = slides[index], np.flatnonzero(indices == index)
        rows, columns = cells[own, 1, :, None], cells[own, 0, None, :]
        usable = ~(slide.skipped[rows, columns] | slide.store.unread[rows, columns])
        points[own] = slide.store.at(rows, columns) * usable[..., None]
    return points.reshape(len(indices), POINTS**2, components)


def _free(corners: Integers, taken: Sequence[Box]) -> Flags:
    free = np.ones(len(corners), bool)
    for box in taken:
        free &= ~overlapping(corners, box)
    return free


def _on_tissue(slide: EmbeddedSlide, size: tuple[int, int]) -> Integers:
    """A sample of the regions, half a region apart, that are mostly tissue."""
    grid, whole, (width, height) = slide.grid, slide.slide.box, size
    starts, firsts, lasts = [], [], []
    for side, length, cells in (
        (height, whole.height, grid.rows),
        (width, whole.width, grid.columns),
    ):
        stride = max(side // 2 + side % 2, round(grid.step_x))
        start = np.unique(np.r_[np.arange(0, length - side, stride), length - side])
        starts.append(start)
        firsts.append(np.minimum(start // grid.step_x, cells - 1).astype(int))
        lasts.append(np.minimum(np.ceil((start + side) / grid.step_x), cells).astype(int))
    tissue = ~slide.glass & ~slide.store.unread
    sums = np.pad(tissue, (1, 0)).cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32)
    bands = sums[lasts[0]] - sums[firsts[0]]
    shares = (bands[:, lasts[1]] - bands[:, firsts[1]]) / np.outer(
        lasts[0] - firsts[0], lasts[1] - firsts[1]
    )
    # A thin biopsy fills no region by half.
    enough = (shares >= min(_LEAST_TISSUE, shares.max() / 2)) & (shares > 0)
    sample = np.random.default_rng(0).permutation(np.argwhere(enough))[:_MOST_A_SLIDE]
    ys, xs = starts[0][sample[:, 0]], starts[1][sample[:, 1]]
    return np.stack([xs, ys, xs + width, ys + height], axis=1)
