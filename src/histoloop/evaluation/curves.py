"""Learning curves: test scores by round, over methods, strategies and seeds."""

from pathlib import Path
from typing import TYPE_CHECKING

from histoloop.evaluation.study import CurvePoint, Study
from histoloop.tables import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVES_TABLE, CURVES_PLOT = "curves.csv", "curves.png"


def write_curves(path: Path, study: Study) -> None:
    header = [
        *("method", "strategy", "oracle", "seed", "round", "regions", "labelled_mm2", "grades"),
        *("mean_iou_pooled", "mean_iou_over_slides", "mean_dice_pooled", "mean_dice_over_slides"),
        *(f"iou_{c.name}" for c in study.classes),
    ]
    write_table(path, header, map(_row, study.points))


def plot_curves(path: Path, study: Study, title: str) -> None:
    figure = learning_curves(study)
    figure.suptitle(title, parse_math=False)
    figure.savefig(path, format="png", dpi=120)


def learning_curves(study: Study) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.2), layout="constrained")
    pooled, over_slides = figure.subplots(1, 2, sharey=True)
    summaries = [summary for summary in study.summary if summary.pooled.n]
    by_regions = all(summary.regions for summary in summaries)
    for arm in dict.fromkeys(summary.arm for summary in summaries):
        curve = [summary for summary in summaries if summary.arm == arm]
        budgets = [summary.regions if by_regions else summary.labelled_mm2 for summary in curve]
        for axes, spreads in (
            (pooled, [summary.pooled for summary in curve]),
            (over_slides, [summary.over_slides for summary in curve]),
        ):
            means, deviations = [s.mean or 0 for s in spreads], [s.sd or 0 for s in spreads]
            axes.errorbar(budgets, means, deviations, marker="o", capsize=3, label=str(arm))
    for axes, name in ((pooled, "all test pixels pooled"), (over_slides, "mean of test slides")):
        axes.set(title=name, xlabel="regions labelled" if by_regions else "mm² labelled")
        axes.xaxis.get_major_locator().set_params(integer=by_regions)
        axes.grid(alpha=0.3)
    runs = max(summary.pooled.n for summary in summaries)
    pooled.set_ylabel("mean IoU" + f" (mean ± SD of {runs} seeds)" * (runs > 1))
    pooled.legend()
    return figure


def _row(point: CurvePoint) -> list[object]:
    assert point.scores
    pooled, over_slides = point.scores.pooled, point.scores.over_slides.mean
    scores = [pooled.mean.iou, over_slides.iou.mean, pooled.mean.dice, over_slides.dice.mean]
    scores += [score.iou for score in pooled.classes.values()]
    return [
        *point.arm,
        *(point.seed, point.round, point.regions, round(point.labelled_mm2, 6), point.grades),
        *(None if score is None else round(score, 5) for score in scores),
    ]
