"""A filter bank with a random forest: the kind of pixel classifier in QuPath and ilastik."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from sklearn.ensemble import RandomForestClassifier

from histoloop import Evaluation, Grid, Project, Region, Slide
from histoloop.evaluation.metrics import confusion, outcomes, summarise
from histoloop.project.truth import Truth
from histoloop.project.workspace import Workspace

SIGMAS = (1, 2, 4, 8, 16)  # In the slide's own pixels.
STRIDE = 4  # Maps classify every fourth pixel.
MOST_PIXELS = 20_000


def filter_bank(slide: Slide) -> np.ndarray:
    """For each colour and scale: the mean, deviation, gradient and the Hessian's eigenvalues."""
    rgb, planes = slide.read(slide.grid(0)).rgb.astype(np.float32), []
    for sigma in SIGMAS:
        mean, squares = (cv2.GaussianBlur(each, (0, 0), sigma) for each in (rgb, rgb**2))
        orders = (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)
        x, y, xx, xy, yy = (cv2.Sobel(mean, -1, *order) for order in orders)
        root = np.sqrt((xx - yy) ** 2 + 4 * xy**2)
        planes += [mean, squares - mean**2, x**2 + y**2, xx + yy + root, xx + yy - root]
    return np.dstack(planes)


@dataclass
class Classified:
    grid: Grid
    classes: np.ndarray

    def values(self, grid: Grid) -> np.ndarray:
        return self.classes[self.grid.nearest(grid)]


def forest_scores(
    project: Project, truth_folder, runs: Sequence[Sequence[Region]]
) -> list[Evaluation]:
    """A forest for each run's regions. It gets the same help with bare glass as our method."""
    workspace = Workspace(project.folder)
    truth, labels = Truth(workspace, truth_folder, {}), workspace.log.snapshot()
    pixels = [([], []) for _ in runs]
    for entry in workspace.catalog.current("train"):
        boxes = [(n, r.box) for n, run in enumerate(runs) for r in run if r.slide == entry.name]
        if boxes:
            bank, grid = filter_bank(entry.slide), entry.slide.grid(0)
            values = truth.of(entry).values(grid)
            for number, box in boxes:
                known = values[grid.window(box)] != 255
                for gathered, source in zip(pixels[number], (bank, values), strict=True):
                    gathered.append(source[grid.window(box)][known])
    forests = []
    for seed, (features, values) in enumerate(pixels):
        features, values = np.concatenate(features), np.concatenate(values)
        some = np.random.default_rng(seed).permutation(len(values))[:MOST_PIXELS]
        forest = RandomForestClassifier(
            50, min_samples_leaf=5, class_weight="balanced", random_state=seed
        )
        forests.append(forest.fit(features[some], values[some]))

    glass = [c.value for c in labels.classes if c.id == workspace.cohort.glass_class(labels)]
    counts = defaultdict(dict)
    for entry in workspace.catalog.current("test"):
        grid, raster = Grid.about(entry.slide.box, STRIDE), truth.of(entry)
        bank = filter_bank(entry.slide)[entry.slide.grid(0).nearest(grid)]
        skipped = workspace.cohort.tissue(entry, labels).skipped_on(grid)
        for number, forest in enumerate(forests):
            classes = forest.predict(bank.reshape(-1, bank.shape[2])).reshape(grid.shape)
            classes[skipped] = glass[0] if glass else 255
            pairs = confusion(raster, Classified(grid, classes))
            counts[number][entry.name] = outcomes(pairs, labels.classes)
    return [summarise("forest", each, labels.classes, {}) for each in counts.values()]
