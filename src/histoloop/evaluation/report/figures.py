"""The report's plots, as data URLs."""

import base64
import io
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from histoloop.evaluation.curves import learning_curves
from histoloop.evaluation.report.tables import MEAN, class_spread, labelled_pixels, last_scored
from histoloop.evaluation.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMNS = 4


def curves(study: Study) -> str:
    return _data_url(learning_curves(study))


def dice(study: Study) -> str:
    names = [*(c.name for c in study.classes), MEAN]
    figure, panels = _panels(names, "round", "Dice")
    for name, axes in zip(names, panels, strict=True):
        for arm, rounds in study.by_arm().items():
            spreads = [class_spread(points, name, "dice") for points in rounds.values()]
            means = np.array([spread.mean for spread in spreads], float)
            deviations = [spread.sd or 0 for spread in spreads]
            axes.errorbar(list(rounds), means, deviations, marker="o", capsize=2, label=str(arm))
        axes.set(ylim=(-0.02, 1.02))
        axes.locator_params("x", integer=True, min_n_ticks=1)
    return _with_legend(figure)


def roc(study: Study) -> str:
    """After the last round, averaged over the runs."""
    names, rates = [c.name for c in study.classes], np.linspace(0, 1, 401)
    figure, panels = _panels(names, "false positive rate", "true positive rate")
    for name, axes in zip(names, panels, strict=True):
        for index, (arm, points) in enumerate(last_scored(study).items()):
            if own := [point.roc[name] for point in points if name in point.roc]:
                runs = [
                    np.interp(rates, r.false_positive_rates, r.true_positive_rates) for r in own
                ]
                axes.plot([0, *rates], [0, *np.mean(runs, axis=0)], f"C{index}", label=str(arm))
        axes.plot([0, 1], [0, 1], ":", color="grey")
    return _with_legend(figure)


def loss(study: Study) -> str:
    """For each arm's first run: a network's last stage by step, or a regression by round."""
    arms = study.by_arm()
    figure, panels = _panels([str(arm) for arm in arms], "", "loss")
    for rounds, axes in zip(arms.values(), panels, strict=True):
        stages = {round: points[0].card.stages[-1] for round, points in rounds.items()}
        if all(stage.planned == 1 for stage in stages.values()):
            lines = [("", list(stages), [stage.losses[-1] for stage in stages.values()])]
        else:
            lines = [
                (f"round {round}, ", [each.step for each in stage.losses], stage.losses)
                for round, stage in stages.items()
            ]
        for index, (prefix, xs, losses) in enumerate(lines):
            for kind, style in (("training", "-"), ("validation", "--")):
                if np.isfinite(
                    ys := np.array([getattr(each, kind) for each in losses], float)
                ).any():
                    axes.plot(xs, ys, f"C{index % 10}.{style}", markersize=3, label=prefix + kind)
        axes.set(xlabel="step" if lines[0][0] else "round", ylim=0)
        axes.locator_params("x", integer=True, min_n_ticks=1, nbins=5)
        axes.legend(fontsize="x-small")
    return _data_url(figure)


def labelled(study: Study) -> str:
    arms = study.by_arm()
    figure, panels = _panels([str(arm) for arm in arms], "round", "pixels")
    for rounds, axes in zip(arms.values(), panels, strict=True):
        below = np.zeros(len(rounds))
        for c in study.classes:
            heights = [labelled_pixels(points, c.name).mean or 0 for points in rounds.values()]
            axes.bar(list(rounds), heights, bottom=below, color=c.color, label=f" {_plain(c.name)}")
            below = below + heights
        axes.locator_params("x", integer=True, min_n_ticks=1)
    return _with_legend(figure)


def _panels(titles: Sequence[str], x: str, y: str) -> tuple[Figure, Iterator[Axes]]:
    from matplotlib.figure import Figure

    columns = min(len(titles), _COLUMNS)
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(max(3.1 * columns, 6), 2.9 * rows + 0.5), layout="constrained")
    for index, title in enumerate(titles):
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.set(xlabel=x, ylabel="" if index % columns else y, axisbelow=True)
        axes.set_title(_plain(title), fontsize="medium")
        axes.grid(alpha=0.3)
    return figure, iter(figure.axes)


def _plain(text: str) -> str:
    """Matplotlib would read what lies between dollar signs as a formula."""
    return text.replace("$", r"\$")


def _with_legend(figure: Figure) -> str:
    keys = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=4, frameon=False)
    return _data_url(figure)


def _data_url(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
