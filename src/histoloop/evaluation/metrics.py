"""IoU and Dice, counted a strip at a time at the truth's resolution."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import numpy as np

from histoloop.geometry import Integers
from histoloop.labels.classes import UNKNOWN, TissueClass
from histoloop.labels.raster import Raster


@dataclass(frozen=True)
class Score:
    """Both are None for a class that is in neither the truth nor the map."""

    iou: float | None
    dice: float | None


@dataclass(frozen=True)
class Spread:
    """Mean and sample standard deviation, over the slides that have a score."""

    mean: float | None
    sd: float | None
    n: int

    @classmethod
    def of(cls, values: Sequence[float | None]) -> "Spread":
        known = [value for value in values if value is not None]
        mean = fmean(known) if known else None
        return cls(mean, stdev(known) if len(known) > 1 else None, len(known))


@dataclass(frozen=True)
class Scores:
    classes: dict[str, Score]
    mean: Score


@dataclass(frozen=True)
class ScoreSpread:
    iou: Spread
    dice: Spread

    @classmethod
    def of(cls, scores: Sequence[Score]) -> "ScoreSpread":
        return cls(Spread.of([s.iou for s in scores]), Spread.of([s.dice for s in scores]))


@dataclass(frozen=True)
class OverSlides:
    classes: dict[str, ScoreSpread]
    mean: ScoreSpread


@dataclass(frozen=True)
class Evaluation:
    """`pooled` counts all truth pixels together; `over_slides` gives each slide an equal say."""

    model: str
    pooled: Scores
    over_slides: OverSlides
    slides: dict[str, Scores]


def confusion(truth: Raster, guess: Raster) -> Integers:
    """Pixel counts (256, 256) by true value, then mapped value."""
    counts = np.zeros(256 * 256, np.int64)
    for strip in truth.grid.strips():
        grid = truth.grid[strip]
        true_values = truth.values(grid)
        if (true_values != UNKNOWN).any():
            pairs = true_values.astype(np.uint16) << 8 | guess.values(grid)
            counts += np.bincount(pairs.ravel(), minlength=len(counts))
    return counts.reshape(256, 256)


def overlaps(counts: Integers, classes: Sequence[TissueClass]) -> Integers:
    """(classes, 2): each class's hits, and its true and mapped pixels together.

    Unlabelled truth is ignored. A map's 255 on labelled truth is a miss.
    """
    values = [c.value for c in classes]
    labelled = counts[values]
    return np.stack(
        [counts[values, values], labelled.sum(axis=1) + labelled[:, values].sum(axis=0)], axis=1
    )


def summarise(
    model: str, by_slide: Mapping[str, Integers], classes: Sequence[TissueClass]
) -> Evaluation:
    """From each slide's `overlaps`."""
    slides = {name: _scores(counts, classes) for name, counts in by_slide.items()}
    over_slides = OverSlides(
        {c.name: ScoreSpread.of([s.classes[c.name] for s in slides.values()]) for c in classes},
        ScoreSpread.of([s.mean for s in slides.values()]),
    )
    pooled = _scores(np.sum(list(by_slide.values()), axis=0), classes)
    return Evaluation(model, pooled, over_slides, slides)


def _scores(counts: Integers, classes: Sequence[TissueClass]) -> Scores:
    scores = {
        c.name: Score(hits / (both - hits), 2 * hits / both) if both else Score(None, None)
        for c, (hits, both) in zip(classes, counts.tolist(), strict=True)
    }
    spread = ScoreSpread.of(list(scores.values()))
    return Scores(scores, Score(spread.iou.mean, spread.dice.mean))
