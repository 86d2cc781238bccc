"""The papers' methods beside the default, at equal label budgets on the real cohorts.

    python benchmarks/papers.py compare brain [--method unet] [--seeds 3]
    python benchmarks/papers.py ablate brain [--arm NAME]

`compare` gives every method the same random regions, in one round. `--fold` holds out a third of
the training patients and leaves the test split alone: use it with `--set dropout=0.2` to
choose between settings. `--printed` runs the printed schedules, which need a GPU. Projects and
their features stay in --work.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import fmean, stdev

from playing import COHORTS, budget, cohort_folder, copy_of, embedded, score

from histoloop import Project
from histoloop.methods import METHODS

# The printed schedules take days on two cores. docs/benchmarks.md says what these cut, and
# which of them were chosen with --fold.
SHORTENED = {
    "fixmatch": {
        "imagenet": True,
        "least_view_px": 32,
        "batch": 16,
        "simclr_batch": 64,
        "simclr_steps": 300,
        "fine_tune_steps": 150,
        "steps": 200,
    },
    "unet": {"surroundings_px": 24, "epochs": 40, "batch": 8, "learning_rate": 0.001},
    "fcn": {"surroundings_px": 24, "epochs": 40, "batch": 8},
}
ABLATIONS = {
    "fine-tuning alone": {"simclr_steps": 0, "unlabelled_weight": 0},
    "with SimCLR": {"unlabelled_weight": 0},
    "with FixMatch": {"simclr_steps": 0},
    "with both": {},
    "with both, and selection": {},
}


def run(
    base: Project,
    name: str,
    title: str,
    method: str,
    own: dict,
    fold: bool,
    printed: bool,
    **protocol,
) -> None:
    settings = base.settings
    if method in SHORTENED and printed:
        settings = settings.changed(**{method: own})
    elif method in SHORTENED:
        # Small images are seen at 2 µm/px, and every label is trained on, as by `frozen`.
        common = {"um_per_px": settings.unet.um_per_px, "validation_share": 0}
        if (name, method) == ("brain", "fixmatch"):  # A patch is 3 px there, so it is enlarged.
            common["um_per_px"] = 12
        settings = settings.changed(**{method: common | SHORTENED[method] | own})
    started = time.perf_counter()
    with copy_of(base, (0, 3) if fold else None) as project:
        settings.changed(cache=project.settings.cache).save(project.folder)
        study = Project(project.folder).simulate(
            cohort_folder(name) / "truth", methods=[method], **protocol
        )
    seconds = (time.perf_counter() - started) / protocol["seeds"]
    scores = [
        score(name, point.scores) for point in study.points if point.round == protocol["rounds"]
    ]
    each, spread = " ".join(f"{s:.3f}" for s in scores), stdev(scores) if scores[1:] else 0
    print(
        f"{name:6} {title:26} {fmean(scores):.3f} ± {spread:.3f}  ({each})  {seconds:.0f} s a run",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("compare", "ablate"))
    parser.add_argument("cohort", choices=COHORTS)
    parser.add_argument("--method", action="append", choices=METHODS)
    parser.add_argument("--arm", action="append", choices=ABLATIONS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--printed", action="store_true")
    parser.add_argument("--fold", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work")
    given = parser.parse_args()
    changes = {name: json.loads(value) for name, value in (s.split("=") for s in given.set)}
    base, regions = embedded(given.cohort, given.work.resolve()), budget(given.cohort)
    single = {"strategies": ["random"], "rounds": 1, "n": regions, "seeds": given.seeds}
    single["printed"] = given.printed
    if given.what == "compare":
        for each in given.method or METHODS:
            run(
                base,
                given.cohort,
                " ".join([each, *given.set]),
                each,
                changes,
                given.fold,
                **single,
            )
    else:
        # Random regions, then as many again where the model is least confident.
        chosen = single | {"strategies": ["least-confidence"], "rounds": 2, "n": regions // 2}
        for arm in given.arm or ABLATIONS:
            plan = chosen if "selection" in arm else single
            run(base, given.cohort, arm, "fixmatch", ABLATIONS[arm] | changes, given.fold, **plan)
