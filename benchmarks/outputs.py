"""The time and memory of the outputs of one embedded, generated 60,000 × 50,000 px slide.

    python benchmarks/outputs.py --work DIR

The 5 classes are the slide's own. The 12 are glass and 11 clusters of the tissue's features, which
cut it into tens of thousands of pieces. Run nothing else meanwhile.
"""

import argparse
from pathlib import Path

import numpy as np
from gigapixel import command, embedded_study, generated
from scipy.cluster.vq import kmeans2

from histoloop import Box, Project
from histoloop.project.workspace import Workspace

SLIDE = "generated-01"
CLUSTERS, LABELLED_CELLS, POINTS = 11, 600, 100_000


def with_own_classes(work: Path) -> Project:
    project = embedded_study(work, 1)
    project.reveal(project.suggest(16), work / "truth")
    project.train()
    return project


def with_clusters(work: Path) -> Project:
    project = embedded_study(work, 1)
    for number in range(len(project.classes), CLUSTERS + 1):
        project.add_class(f"cluster {number}")
    workspace, rng = Workspace(project.folder), np.random.default_rng(0)
    entry = next(e for e in workspace.catalog.current() if e.name == SLIDE)
    slide = workspace.cohort.open(entry, workspace.cohort.space()[0], workspace.log.snapshot())
    rows, columns = rng.choice(np.argwhere(~slide.known_glass), LABELLED_CELLS, replace=False).T
    _, clusters = kmeans2(slide.store.at(rows, columns), CLUSTERS, minit="++", rng=rng)
    names = [c.name for c in project.classes[1:]]
    cells = (slide.grid[r : r + 1, c : c + 1] for r, c in zip(rows, columns, strict=True))
    labels = [(names[n], Box.around(cell)) for n, cell in zip(clusters, cells, strict=True)]
    project.add_labels(SLIDE, labels)
    project.train()
    return project


def timings(project: Project, points: Path) -> dict[str, str]:
    both = ["segment", "--format", "ome-tiff", "--format", "geojson"]
    steps = {
        "`segment`: OME-TIFF, GeoJSON, overlay and areas": both,
        "The same with clean-up": [*both, "--smallest-island", 2000, "--smallest-hole", 2000],
        "`segment --format png`": ["segment", "--format", "png"],
        "`segment --format probabilities`": ["segment", "--format", "probabilities"],
        f"`measure`, with a class's islands and {POINTS:,} points": (
            ["measure", "--islands", "tumor", "--points", points]
        ),
    }
    found = {}
    for number, (title, (name, *options)) in enumerate(steps.items()):
        out = project.folder / f"out-{number}"
        seconds, peak = command(name, project.folder, SLIDE, "--out", out, *options)
        found[title] = f"{seconds:.1f} s, {peak / 1000:.2f} GB"
    return found


def main(work: Path) -> None:
    points = generated(work, 1).parent.with_name(f"{SLIDE}.csv")
    places = np.random.default_rng(0).uniform(0, 50_000, (POINTS, 2))
    np.savetxt(points, places, "%.1f", ",", header="x,y", comments="")
    few, many = (timings(make(work), points) for make in (with_own_classes, with_clusters))
    print("| one embedded slide | 5 classes | 12 classes |\n| --- | --- | --- |")
    for title in few:
        print(f"| {title} | {few[title]} | {many[title]} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work")
    main(parser.parse_args().work.resolve())
