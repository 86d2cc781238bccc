"""Whether a model that learnt on one device maps as well on another, on the real cohorts.

    python benchmarks/devices.py [brain lung colon] [--seeds 3] [--gpu cuda] [--work DIR]

A processor runs the encoder in int8, and a GPU in half precision.
"""

from pathlib import Path

from playing import budget, copy_of, embedded, label, paired, parser_for, scored, spread

from histoloop import Project


def crossed(name: str, own: str, other: str, seeds: int, work: Path) -> None:
    base, at_home, away = embedded(name, work / own, device=own), [], []
    for seed in range(seeds):
        with copy_of(base) as project:
            label(project, name, budget(name), "coverage", seed)
            at_home.append(scored(project, name))
            cache = str(base.folder / f"cache-{other}")
            project.settings.changed(device=other, cache=cache).save(project.folder)
            away.append(scored(Project(project.folder), name))
    print(f"{name}: {spread(at_home)} on {own}, and on {other} {paired(away, at_home)}", flush=True)


if __name__ == "__main__":
    parser = parser_for(__doc__, seeds=3)
    parser.add_argument("--gpu", default="cuda")
    given = parser.parse_args()
    for cohort in given.cohorts:
        for devices in ((given.gpu, "cpu"), ("cpu", given.gpu)):
            crossed(cohort, *devices, given.seeds, given.work.resolve())
