"""Scores by class, counted a strip at a time at the truth's resolution."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from statistics import fmean, stdev

import numpy as np

from histoloop.evaluation.audit import Audit
from histoloop.geometry import Bytes, Grid, Integers
from histoloop.labels.classes import UNKNOWN, TissueClass
from histoloop.labels.raster import Raster

SITE_CAVEAT = "A site's score counts only what is labelled. From a few regions, it can be far off."


@dataclass(frozen=True)
class Score:
    """One class against the rest. A measure is None where it would be 0 / 0.

    All are None for a class that is in neither the truth nor the map.
    """

    iou: float | None
    dice: float | None
    accuracy: float | None
    recall: float | None
    specificity: float | None
    precision: float | None


MEASURES = [each.name for each in fields(Score)]


@dataclass(frozen=True)
class Spread:
    """Mean and sample standard deviation, over the `n` values that are known."""

    mean: float | None
    sd: float | None
    n: int

    @classmethod
    def of(cls, values: Sequence[float | None]) -> Spread:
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
    def of(cls, scores: Sequence[Score]) -> ScoreSpread:
        return cls(Spread.of([s.iou for s in scores]), Spread.of([s.dice for s in scores]))


@dataclass(frozen=True)
class OverSlides:
    classes: dict[str, ScoreSpread]
    mean: ScoreSpread


@dataclass(frozen=True)
class SiteScores:
    slides: list[str]
    pooled: Scores
    over_slides: OverSlides


@dataclass(frozen=True)
class Evaluation:
    """`pooled` counts all truth pixels together; `over_slides` gives each slide an equal say."""

    model: str
    pooled: Scores
    over_slides: OverSlides
    slides: dict[str, Scores]
    # These have defaults, since saved simulations may lack them.
    sites: dict[str, SiteScores] = field(default_factory=dict)
    audit: Audit | None = None


def labelled_strips(truth: Raster, grid: Grid | None = None) -> Iterator[tuple[Grid, Bytes]]:
    """The parts of the truth's grid, or of a part of it, that hold labels."""
    grid = grid or truth.grid
    for strip in grid.strips():
        if ((values := truth.values(grid[strip])) != UNKNOWN).any():
            yield grid[strip], values


def pair_counts(true_values: Bytes, other: Bytes) -> Integers:
    """(256, 256): how often each true value goes with each other byte."""
    pairs = true_values.astype(np.uint16) << 8 | other
    return np.bincount(pairs.ravel(), minlength=256 * 256).reshape(256, 256)


def confusion(truth: Raster, guess: Raster, grid: Grid | None = None) -> Integers:
    """Pixel counts (256, 256) by true value, then mapped value."""
    counts = np.zeros((256, 256), np.int64)
    for strip, true_values in labelled_strips(truth, grid):
        counts += pair_counts(true_values, guess.values(strip))
    return counts


def outcomes(counts: Integers, classes: Sequence[TissueClass]) -> Integers:
    """(classes, 4): true positives, false positives, false negatives and true negatives.

    Unlabelled truth is ignored. A map's 255 on labelled truth is a miss.
    """
    values = [c.value for c in classes]
    labelled, hits = counts[values], counts[values, values]
    wrong, missed = labelled[:, values].sum(axis=0) - hits, labelled.sum(axis=1) - hits
    return np.stack([hits, wrong, missed, labelled.sum() - hits - wrong - missed], axis=1)


def summarise(
    model: str,
    by_slide: Mapping[str, Integers],
    classes: Sequence[TissueClass],
    site_of: Mapping[str, str | None],
) -> Evaluation:
    """From each slide's `outcomes`."""
    slides = {name: scores_of(counts, classes) for name, counts in by_slide.items()}

    def together(names: Sequence[str]) -> tuple[Scores, OverSlides]:
        own = [slides[name] for name in names]
        over_slides = OverSlides(
            {c.name: ScoreSpread.of([s.classes[c.name] for s in own]) for c in classes},
            ScoreSpread.of([s.mean for s in own]),
        )
        return scores_of(np.sum([by_slide[name] for name in names], axis=0), classes), over_slides

    members = defaultdict(list)
    for name in slides:
        if site := site_of.get(name):
            members[site].append(name)
    sites = {site: SiteScores(members[site], *together(members[site])) for site in sorted(members)}
    return Evaluation(model, *together(list(slides)), slides, sites)


def scores_of(counts: Integers, classes: Sequence[TissueClass]) -> Scores:
    scores = {c.name: _score(*row) for c, row in zip(classes, counts.tolist(), strict=True)}
    means = (Spread.of([getattr(s, name) for s in scores.values()]).mean for name in MEASURES)
    return Scores(scores, Score(*means))


def _score(hits: int, wrong: int, missed: int, rest: int) -> Score:
    ratios = (
        (hits, hits + wrong + missed),
        (2 * hits, 2 * hits + wrong + missed),
        (hits + rest, hits + wrong + missed + rest),
        (hits, hits + missed),
        (rest, rest + wrong),
        (hits, hits + wrong),
    )
    return Score(
        *(part / whole if whole and hits + wrong + missed else None for part, whole in ratios)
    )
