"""Learning curves: test scores by round, over strategies and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from histoloop.evaluation.metrics import Evaluation, Spread
from histoloop.tables import write_table


@dataclass(frozen=True)
class CurvePoint:
    strategy: str
    seed: int
    round: int
    regions: int
    labelled_mm2: float
    scores: Evaluation


@dataclass(frozen=True)
class RoundSummary:
    """Mean IoU after one round of one strategy, with its spread over the seeds."""

    strategy: str
    round: int
    regions: float
    pooled: Spread
    over_slides: Spread


def summarise_rounds(points: Sequence[CurvePoint]) -> list[RoundSummary]:
    groups: dict[tuple[str, int], list[CurvePoint]] = {}
    for point in points:
        groups.setdefault((point.strategy, point.round), []).append(point)
    return [
        RoundSummary(
            strategy,
            number,
            float(np.mean([p.regions for p in group])),
            Spread.of([p.scores.pooled.mean.iou for p in group]),
            Spread.of([p.scores.over_slides.mean.iou.mean for p in group]),
        )
        for (strategy, number), group in groups.items()
    ]


def write_curves(path: Path, points: Sequence[CurvePoint]) -> None:
    names = list(points[0].scores.pooled.classes)
    header = [
        *("strategy", "seed", "round", "regions", "labelled_mm2"),
        *("mean_iou_pooled", "mean_iou_over_slides", "mean_dice_pooled", "mean_dice_over_slides"),
        *(f"iou_{name}" for name in names),
    ]
    write_table(path, header, map(_row, points))


def plot_curves(path: Path, points: Sequence[CurvePoint], title: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.2), layout="constrained")
    pooled, over_slides = figure.subplots(1, 2, sharey=True)
    summaries = summarise_rounds(points)
    for strategy in dict.fromkeys(summary.strategy for summary in summaries):
        curve = [summary for summary in summaries if summary.strategy == strategy]
        regions = [summary.regions for summary in curve]
        for axes, spreads in (
            (pooled, [summary.pooled for summary in curve]),
            (over_slides, [summary.over_slides for summary in curve]),
        ):
            means, deviations = [s.mean or 0 for s in spreads], [s.sd or 0 for s in spreads]
            axes.errorbar(regions, means, deviations, marker="o", capsize=3, label=strategy)
    for axes, name in ((pooled, "all test pixels pooled"), (over_slides, "mean of test slides")):
        axes.set(title=name, xlabel="regions labelled")
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.grid(alpha=0.3)
    seeds = len({point.seed for point in points})
    pooled.set_ylabel("mean IoU" + f" (mean ± SD of {seeds} seeds)" * (seeds > 1))
    pooled.legend()
    figure.suptitle(title, parse_math=False)
    figure.savefig(path, format="png", dpi=120)


def _row(point: CurvePoint) -> list[object]:
    pooled, over_slides = point.scores.pooled, point.scores.over_slides.mean
    scores = [pooled.mean.iou, over_slides.iou.mean, pooled.mean.dice, over_slides.dice.mean]
    scores += [score.iou for score in pooled.classes.values()]
    return [
        *(point.strategy, point.seed, point.round, point.regions, round(point.labelled_mm2, 6)),
        *(None if score is None else round(score, 5) for score in scores),
    ]
