"""How often the blind audit's intervals cover the true score, and its verdict is wrong.

    python benchmarks/audit.py [brain lung colon] [--work DIR] [--audits 300] [--folds 3]

A simulated reader labels a project, doubling the labels in each round. Every model but the first is
audited against the one before it. With --folds the test split is not touched: patients of the
training split are held out in turn, though the projection, which sees no labels, is not refitted.
"""

from collections import defaultdict
from itertools import islice, pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
from playing import cohort_folder, copy_of, embedded, parser_for

from histoloop import Project
from histoloop.evaluation.audit import WORTHWHILE_GAIN, Sample, Tally, judge
from histoloop.evaluation.metrics import scores_of
from histoloop.project.audit_sample import Squares
from histoloop.project.audit_scoring import region_outcomes
from histoloop.project.mapping import job_for
from histoloop.project.truth import Truth
from histoloop.project.workspace import Workspace

ROUNDS, SIZES = (8, 8, 16, 32, 64), (20, 40, 60)


def census(workspace: Workspace, truth: Truth, squares: Squares, models: list) -> dict:
    """Every square's outcomes for each model, as if a reader had labelled them all."""
    labels, boxes, found = workspace.log.snapshot(), defaultdict(list), {}
    for entry, box in squares.shuffled(0):
        boxes[entry].append(box)
    for entry, own in boxes.items():
        raster = truth.of(entry)
        jobs = [job_for(workspace, model, entry, labels, for_scoring=True) for model in models]
        maps = [job.make(lambda share: None) for job in jobs]
        for box in own:
            found[entry.name, box] = np.array([region_outcomes(raster, m, box) for m in maps])
    return found


def play(workspace: Workspace, truth: Path, audits: int, results: dict) -> None:
    project, models = Project(workspace.folder), []
    for n in ROUNDS:
        project.reveal(project.suggest(n), truth)
        models.append(project.train())
    squares = Squares(workspace, workspace.catalog.current("test"), project.settings.region_um)
    counts = census(workspace, Truth(workspace, truth, {}), squares, models)
    classes = project.classes
    true = [scores_of(total, classes) for total in sum(counts.values())]
    print(f"  true mean IoU by round: {' '.join(f'{s.mean.iou:.3f}' for s in true)}", flush=True)
    for seed in range(audits):
        drawn = [(entry.name, box) for entry, box in islice(squares.shuffled(seed), max(SIZES))]
        for n in SIZES:
            outcomes = np.array([counts[place] for place in drawn[:n]])
            scored = int(outcomes.any(axis=(1, 2, 3)).sum())
            sample = Sample(scored, n, len({name for name, _ in drawn[:n]}), 0, 0)
            for pair in pairwise(range(len(models))):
                audit = judge(
                    [Tally(models[i].card, outcomes[:, i]) for i in pair], classes, sample
                )
                note(results[n], audit, *true[pair[0] : pair[0] + 3])


def note(results: dict, audit, before, now, later=None) -> None:
    gain = now.mean.iou - before.mean.iou
    pairs = {name: (own, now.classes[name].iou) for name, own in audit.classes.items()}
    pairs |= {"(mean)": (audit.mean, now.mean.iou), "(gain)": (audit.earlier[0].gain, gain)}
    for name, (interval, true) in pairs.items():
        if true is not None:
            covers = interval.low <= true <= interval.high
            results["intervals"][name].append((covers, interval.high - interval.low))
    results["verdicts"]["true gain", gain > WORTHWHILE_GAIN].append(audit.verdict)
    # The verdict speaks of the last doubling, but a reader will take it for a forecast.
    if later and later.mean.iou - now.mean.iou > WORTHWHILE_GAIN:
        results["verdicts"]["next doubling's gain", True].append(audit.verdict)


def show(results: dict) -> None:
    for n, own in results.items():
        print(f"  {n} regions")
        for name, rows in own["intervals"].items():
            covered, width = np.mean(rows, axis=0)
            print(f"    {name:14} covered {covered:6.1%}   mean width {width:.3f}")
        for (gain, large), verdicts in sorted(own["verdicts"].items(), reverse=True):
            shares = ", ".join(
                f"{verdict} {fmean(v == verdict for v in verdicts):.1%}"
                for verdict in ("stopped helping", "still helping", "cannot tell yet")
            )
            side = "above" if large else "up to"
            print(f"    {gain} {side} {WORTHWHILE_GAIN}, {len(verdicts)} verdicts: {shares}")


def run(name: str, work: Path, audits: int, folds: int) -> None:
    base = embedded(name, work)
    results = {n: {"intervals": defaultdict(list), "verdicts": defaultdict(list)} for n in SIZES}
    split = f"{folds} folds of the training split" if folds else "test split"
    print(f"{name}, {split}, {audits} audits of each of {len(ROUNDS) - 1} models")
    for fold in [(fold, folds) for fold in range(folds)] or [None]:
        with copy_of(base, fold) as project:
            play(Workspace(project.folder), cohort_folder(name) / "truth", audits, results)
    show(results)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--audits", type=int, default=300)
    parser.add_argument("--folds", type=int, default=0)
    given = parser.parse_args()
    for cohort in given.cohorts:
        run(cohort, given.work.resolve(), given.audits, given.folds)
