"""What each part of the default gives: the same runs with one part changed.

    python benchmarks/ablation.py [brain lung colon] [--seeds 5] [--arm NAME] [--work DIR]

Scores are means over 3 folds of the training split, paired by seed. All arms but the first learn
from the regions that the default chose. "no consistency" embeds the training slides again.
"""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from playing import (
    budget,
    cohort_folder,
    copy_of,
    embedded,
    label,
    paired,
    parser_for,
    scored,
    spread,
)

from histoloop.encoders import components
from histoloop.methods import frozen
from histoloop.methods.head import Recipe
from histoloop.strategies import STRATEGIES
from histoloop.strategies.coverage import coverage

FOLDS = 3
ARMS = (
    "coverage without the model",
    "no consistency",
    "no landmarks",
    "plain edges",
    "with pseudo-labels",
    "with a final pass",
)


def without_model(cohort, n, rng):
    return coverage(replace(cohort, model=None), n, rng)


def with_pseudo_labels(fit, training):
    unlabelled = frozen.unlabelled_cells(training).features
    head = frozen.fit_head

    def fit_head(features, targets, recipe, seed, none):
        return head(features, targets, Recipe(pseudo_labels=0.5), seed, unlabelled)

    with patch.object(frozen, "fit_head", fit_head):
        return fit(training)


PATCHES = {
    "no landmarks": (frozen, "Recipe", partial(Recipe, landmarks=0)),
    "plain edges": (frozen.FrozenPredictor, "guide", lambda self, slide: None),
    "with pseudo-labels": (frozen, "fit", partial(with_pseudo_labels, frozen.fit)),
}


def run(name: str, seeds: int, arms: list[str], work: Path) -> None:
    base, bases, scores = embedded(name, work), {}, defaultdict(lambda: defaultdict(list))
    if "no consistency" in arms:
        with patch.object(components, "_TOLERATED_CHANGE", float("inf")):
            bases["no consistency"] = embedded(name, work / "no-consistency", training_only=True)
    for seed in range(seeds):
        for fold in range(FOLDS):
            with copy_of(base, (fold, FOLDS)) as project:
                regions = label(project, name, budget(name), "coverage", seed)
                scores["default"][seed].append(scored(project, name))
            for arm in arms:
                with ExitStack() as stack:
                    project = stack.enter_context(copy_of(bases.get(arm, base), (fold, FOLDS)))
                    if arm in PATCHES:
                        stack.enter_context(patch.object(*PATCHES[arm]))
                    if arm == "coverage without the model":
                        stack.enter_context(patch.dict(STRATEGIES, coverage=without_model))
                        label(project, name, budget(name), "coverage", seed)
                    else:
                        project.reveal(regions, cohort_folder(name) / "truth")
                        project.train(seed=seed, minutes=1 if arm == "with a final pass" else None)
                    scores[arm][seed].append(scored(project, name))
    means = {arm: [fmean(folds) for folds in own.values()] for arm, own in scores.items()}
    print(f"{name}, {budget(name)} regions, {seeds} seeds: {spread(means['default'])}")
    for arm in arms:
        print(f"  {arm:28}{paired(means[arm], means['default'])}", flush=True)


if __name__ == "__main__":
    parser = parser_for(__doc__, seeds=5)
    parser.add_argument("--arm", action="append", choices=ARMS)
    given = parser.parse_args()
    for cohort in given.cohorts:
        run(cohort, given.seeds, given.arm or list(ARMS), given.work.resolve())
