"""Test mean IoU on the real cohorts, with default settings and a simulated reader.

    python benchmarks/accuracy.py [brain lung colon] [--seeds 5] [--folds 3]

With --folds the test split is not touched: patients of the training split are held out in turn.
That is the mode for choosing between options. HISTOLOOP_TEST_DATA names the cohorts' folder.
"""

import argparse
import csv
import os
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory

from histoloop import Project
from histoloop.evaluation.study import CurvePoint
from histoloop.tables import write_table

# Region size in µm, rounds of 8, and whether the cohort's score is a mean over slides or pooled.
COHORTS = {"brain": (640, 3, True), "lung": (64, 6, False), "colon": (80, 6, False)}
STRATEGIES = ("coverage", "least-confidence", "random")


def cohort_folder(name: str) -> Path:
    return Path(os.environ["HISTOLOOP_TEST_DATA"]).resolve() / "cohorts" / name


def score(name: str, point: CurvePoint) -> float:
    scores = point.scores
    return scores.over_slides.mean.iou.mean if COHORTS[name][2] else scores.pooled.mean.iou


def fold_lists(cohort: Path, folds: int, work: Path) -> list[Path]:
    with (cohort / "slides.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    patients = sorted({row["patient"] or row["path"] for row in rows})
    lists = [work / f"fold-{fold}.csv" for fold in range(folds)]
    for fold, path in enumerate(lists):
        held = patients[fold::folds]
        sides = ["test" if (row["patient"] or row["path"]) in held else "train" for row in rows]
        write_table(
            path,
            ("path", "patient", "um_per_px", "split"),
            (
                (cohort / row["path"], row["patient"], row["um_per_px"], side)
                for row, side in zip(rows, sides, strict=True)
            ),
        )
    return lists


def run(name: str, seeds: int, folds: int, strategies: list[str]) -> None:
    cohort = cohort_folder(name)
    region_um, rounds, _ = COHORTS[name]
    scores = defaultdict(list)
    with TemporaryDirectory() as work:
        lists = fold_lists(cohort, folds, Path(work)) if folds else [cohort / "slides.csv"]
        for slides in lists:
            folder = Path(work, slides.stem)
            project = Project.create(folder, slides, cohort / "classes.csv", region_um=region_um)
            result = project.simulate(
                cohort / "truth", rounds=rounds, strategies=strategies, seeds=seeds
            )
            for point in result.points:
                if point.round == rounds:
                    scores[point.arm.strategy].append(score(name, point))
    split = f"{folds} folds of the training split" if folds else "test split"
    print(f"{name}, {8 * rounds} regions, {project.settings.um_per_px} µm/px, {split}")
    for strategy, values in scores.items():
        each = " ".join(f"{value:.3f}" for value in values)
        print(f"  {strategy:17} {fmean(values):.3f} ± {stdev(values):.3f}   ({each})", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", nargs="*", default=list(COHORTS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--folds", type=int, default=0)
    parser.add_argument("--strategy", action="append")
    arguments = parser.parse_args()
    for cohort_name in arguments.cohorts:
        run(cohort_name, arguments.seeds, arguments.folds, arguments.strategy or list(STRATEGIES))
