"""The feature cells of a training set, bounded in number."""

from typing import NamedTuple

import numpy as np

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.encoders.remembering import remembered
from histoloop.errors import NoLabelsError
from histoloop.geometry import Flags, Floats, Integers
from histoloop.labels.coverage import Outline
from histoloop.methods import Example, Training

_UNLABELLED_CELLS, _SAMPLE_CELLS = 6000, 400
# Bare glass teaches the glass class for free, at this share of the labels' weight. Without the
# glass right beside it, tissue gets a halo: the encoder sees the tissue from there.
_GLASS_CELLS, _GLASS_WEIGHT = 256, 0.05


class Cells(NamedTuple):
    features: Floats  # (n, components)
    targets: Floats  # (n, classes): each class's weight in the cell.
    slides: Integers  # (n,): which example each came from.
    by_reader: Flags  # (n,): false for bare glass that nobody labelled.

    def take(self, which: Integers | Flags) -> Cells:
        return Cells(
            self.features[which], self.targets[which], self.slides[which], self.by_reader[which]
        )


def labelled_cells(training: Training[EmbeddedSlide], most_cells: int) -> Cells:
    rng = np.random.default_rng(training.seed)
    examples, classes = training.examples, training.class_ids
    most = max(1, most_cells // sum(c in e.labels for e in examples for c in classes))
    parts = []
    for index, example in enumerate(examples):
        cells, targets = _targets(example, training, most, rng)
        parts.append(_cells(example.slide, index, cells, targets, by_reader=True))
    weight = sum(float(part.targets.sum()) for part in parts)
    if not weight:
        raise NoLabelsError(
            "Every label lies on bare glass or on a part of its slide that cannot be read.\n"
            "Label some tissue, then train again."
        )
    if training.glass_class is not None:
        each = -(-_GLASS_CELLS // len(examples))
        for index, (slide, _) in enumerate(examples):
            cells = _at_most(_encoded_glass(slide), each, rng)
            targets = np.zeros((len(cells), len(classes)), np.float32)
            targets[:, classes.index(training.glass_class)] = _GLASS_WEIGHT * weight / _GLASS_CELLS
            parts.append(_cells(slide, index, cells, targets, by_reader=False))
    return _joined(parts)


def unlabelled_cells(training: Training[EmbeddedSlide]) -> Cells:
    """A sample of all the tissue on the labelled slides, with no targets."""
    rng, parts = np.random.default_rng(training.seed), []
    for index, (slide, _) in enumerate(training.examples):
        cells = _tissue(slide, -(-_UNLABELLED_CELLS // len(training.examples)), rng)
        parts.append(_cells(slide, index, cells, np.zeros((len(cells), 0), np.float32), False))
    return _joined(parts)


def tissue_sample(slide: EmbeddedSlide) -> Floats:
    """The features of the same few cells each time."""
    return slide.store.at(*np.divmod(_sampled_cells(slide), slide.grid.columns))


@remembered
def _sampled_cells(slide: EmbeddedSlide) -> Integers:
    return _tissue(slide, _SAMPLE_CELLS, np.random.default_rng(0))


@remembered
def _encoded_glass(slide: EmbeddedSlide) -> Integers:
    return np.flatnonzero(_encoded(slide) & slide.known_glass)


def _tissue(slide: EmbeddedSlide, most: int, rng: np.random.Generator) -> Integers:
    return _at_most(np.flatnonzero(~(slide.glass | slide.store.unread)), most, rng)


def _joined(parts: list[Cells]) -> Cells:
    return Cells(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _targets(
    example: Example[EmbeddedSlide],
    training: Training[EmbeddedSlide],
    most: int,
    rng: np.random.Generator,
) -> tuple[Integers, Floats]:
    """A sample of up to `most` flat cell indices for each class, and their targets."""
    grid, encoded = example.slide.grid, _encoded(example.slide)
    found: dict[int, tuple[Integers, Floats]] = {}
    for output, class_id in enumerate(training.class_ids):
        if class_id in example.labels:
            cells, shares = Outline(example.labels[class_id]).covered(grid)
            if (usable := encoded.ravel()[cells]).any():
                found[output] = cells[usable], shares[usable]
    samples = [_at_most(cells, most, rng) for cells, _ in found.values()]
    chosen = np.unique(np.concatenate([np.zeros(0, np.int64), *samples]))
    targets = np.zeros((len(chosen), len(training.class_ids)), np.float32)
    for output, (cells, shares) in found.items():
        place = np.searchsorted(cells, chosen).clip(max=len(cells) - 1)
        targets[:, output] = shares[place] * (cells[place] == chosen)
    # A thin stroke says more about its cell than its area does.
    return chosen, targets / np.sqrt(targets.sum(axis=1, keepdims=True))


def _encoded(slide: EmbeddedSlide) -> Flags:
    """The cells of the tiles that this slide needs, whatever else the cache happens to hold."""
    core, (rows, columns) = slide.space.tiling.core, slide.grid.shape
    in_tiles = slide.tiles.repeat(core, axis=1).repeat(core, axis=0)[:rows, :columns]
    return in_tiles & ~slide.store.unread


def _cells(
    slide: EmbeddedSlide, index: int, cells: Integers, targets: Floats, by_reader: bool
) -> Cells:
    features = slide.store.at(*np.divmod(cells, slide.grid.columns))
    return Cells(features, targets, np.full(len(cells), index), np.full(len(cells), by_reader))


def _at_most(cells: Integers, most: int, rng: np.random.Generator) -> Integers:
    return cells if len(cells) <= most else rng.choice(cells, most, replace=False)
