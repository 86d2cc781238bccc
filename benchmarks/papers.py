"""The papers' methods at their printed length, beside the default, on the real cohorts.

    python benchmarks/papers.py [brain lung colon] [--arm NAME] [--seeds 3] [--jobs 1]

Every arm gets the same random regions, in one round. It needs a GPU, which --jobs runs can share:
on two cores it takes days. `--set steps=200` changes a setting of the chosen arms' methods.
"""

import json
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from itertools import product
from multiprocessing import get_context
from pathlib import Path

from playing import budget, cohort_folder, copy_of, embedded, parser_for, scored, spread

from histoloop import Project

ARMS = {
    "fixmatch": ("fixmatch", {}),
    "no-simclr": ("fixmatch", {"simclr_steps": 0}),
    "no-unlabelled-loss": ("fixmatch", {"unlabelled_weight": 0}),
    "labels-alone": ("fixmatch", {"simclr_steps": 0, "unlabelled_weight": 0}),
    "unet": ("unet", {}),
    "unet-dropping-0.8": ("unet", {"dropout": 0.8}),
    "fcn": ("fcn", {}),
    "frozen": ("frozen", {}),
}


def play(folder: Path, name: str, arm: str, changes: dict, seed: int) -> tuple[float, float]:
    """The test score, and the seconds of training."""
    method, own = ARMS[arm]
    with copy_of(Project(folder)) as copy:
        if method != "frozen":
            copy.settings.changed(**{method: own | changes}).save(copy.folder)
        project = Project(copy.folder)
        regions = project.suggest(budget(name), strategy="random", seed=seed)
        project.reveal(regions, cohort_folder(name) / "truth")
        started = time.perf_counter()
        project.train(method, seed=seed)
        seconds = time.perf_counter() - started
        return scored(project, name), seconds


if __name__ == "__main__":
    parser = parser_for(__doc__, seeds=3)
    parser.add_argument("--arm", action="append", choices=ARMS)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    given = parser.parse_args()
    changes = {name: json.loads(value) for name, value in (s.split("=") for s in given.set)}
    folders = {name: embedded(name, given.work.resolve()).folder for name in given.cohorts}
    scores = {key: [] for key in product(given.arm or ARMS, given.cohorts)}
    with ProcessPoolExecutor(given.jobs, get_context("spawn")) as pool:
        runs = {
            pool.submit(play, folders[name], name, arm, changes, seed): (arm, name, seed)
            for arm, name in scores
            for seed in range(given.seeds)
        }
        for run in as_completed(runs):
            (arm, name, seed), (score, seconds) = runs[run], run.result()
            scores[arm, name].append(score)
            print(f"{name}, {arm}, seed {seed}: {score:.4f} after {seconds:.0f} s", flush=True)
    for arm in given.arm or ARMS:
        print(f"| {arm} | {' | '.join(spread(scores[arm, name]) for name in given.cohorts)} |")
