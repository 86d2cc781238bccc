"""Mean IoU on the real cohorts, with default settings and a simulated reader, beside baselines.

    python benchmarks/accuracy.py [brain lung colon] [--seeds 10] [--folds 3] [--work DIR]

With --folds the test split is not touched: patients of the training split are held out in turn,
and a seed's score is the mean over the folds. That is the mode for choosing between options.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
from forest import forest_scores
from playing import (
    BATCH,
    budget,
    cohort_folder,
    copy_of,
    embedded,
    label,
    label_everything,
    paired,
    parser_for,
    score,
    scored,
    spread,
)

from histoloop import Project

STRATEGIES = ("coverage", "least-confidence", "random")
MOST_SEEDS_WITH_EVERY_PIXEL = 3


def measure(name: str, base: Project, seeds: int, fold: tuple[int, int] | None) -> dict:
    """Each row's score for each seed."""
    rows, half, random_runs = defaultdict(list), budget(name) // 2, []
    for strategy in STRATEGIES:
        for seed in range(seeds):
            # Where half the budget ends within a round, it needs a run of its own.
            for stages in [[half, half]] if half % BATCH == 0 else [[half], [2 * half]]:
                with copy_of(base, fold) as project:
                    regions = []
                    for n in stages:
                        regions += label(project, name, n, strategy, seed)
                        if len(regions) > half or strategy == "coverage":
                            rows[strategy, len(regions)].append(scored(project, name))
            random_runs += [regions] * (strategy == "random")
    with copy_of(base, fold) as project:
        forests = forest_scores(project, cohort_folder(name) / "truth", random_runs)
        rows["filters and forest", 2 * half] = [score(name, each) for each in forests]
        label_everything(project, name)
        for seed in range(min(seeds, MOST_SEEDS_WITH_EVERY_PIXEL)):
            project.train(seed=seed)
            rows["every pixel labelled", "all"].append(scored(project, name))
    return rows


def run(name: str, seeds: int, folds: int, work: Path) -> None:
    base = embedded(name, work)
    parts = [(fold, folds) for fold in range(folds)] or [None]
    results = [measure(name, base, seeds, fold) for fold in parts]
    rows = {key: np.mean([each[key] for each in results], axis=0).tolist() for key in results[0]}
    split = f"{folds} folds of the training split" if folds else "test split"
    print(f"{name}, {base.settings.um_per_px} µm/px, {split}, {seeds} seeds")
    print(f"  {'':22}{'regions':>8}  {'mean IoU ± SD':16}points above random (95% interval)")
    for (title, regions), values in rows.items():
        lead = paired(values, rows["random", budget(name)]) if regions != "all" else ""
        print(
            f"  {title:22}{regions:>8}  {spread(values):16}{lead * (title != 'random')}", flush=True
        )


if __name__ == "__main__":
    parser = parser_for(__doc__, seeds=10)
    parser.add_argument("--folds", type=int, default=0)
    given = parser.parse_args()
    for cohort in given.cohorts:
        run(cohort, given.seeds, given.folds, given.work.resolve())
