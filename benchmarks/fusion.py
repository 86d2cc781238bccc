"""Majority vote and STAPLE on the real cohorts, with simulated readers of unequal skill.

    python benchmarks/fusion.py [brain lung colon] [--seeds 5] [--slides 8]

The readers' labels are generated from the truth: each shifts outlines, calls patches another class,
and leaves a fifth of the tissue out. They go in by `import_labels` and come out by `export_labels`.
Scores are mean IoU, pooled over the pixels that the reader, or any reader, labelled.
"""

import logging
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image
from playing import COHORTS, cohort_folder, paired, parser_for, spread

from histoloop import Project

# The share of tissue that each reader mistakes, and how far outlines stray, in region widths.
READERS = [(0.03, 0.02), (0.12, 0.05), (0.25, 0.1), (0.35, 0.15), (0.45, 0.15)]
LEFT_OUT = 0.2


def field(shape: tuple[int, int], rng: np.random.Generator, cells: int = 8) -> np.ndarray:
    """Smooth noise with an SD of about 1."""
    noise = rng.normal(size=(cells, cells)).astype(np.float32)
    return cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC)


def patches(shape: tuple[int, int], share: float, rng: np.random.Generator) -> np.ndarray:
    values = field(shape, rng)
    return values < np.quantile(values, share)


def simulated(truth, classes: int, mistakes: float, stray: float, rng: np.random.Generator):
    y, x = (n + stray * field(truth.shape, rng, 12) for n in np.indices(truth.shape, np.float32))
    moved = cv2.remap(truth, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    said = np.where(moved == 255, truth, moved)
    wrong = patches(truth.shape, mistakes, rng)
    said[wrong] = (said[wrong] + rng.integers(1, classes)) % classes
    return np.where(patches(truth.shape, LEFT_OUT, rng) | (truth == 255), np.uint8(255), said)


def by_lot(masks: np.ndarray, classes: int, rng: np.random.Generator) -> np.ndarray:
    """A vote that decides every pixel, as STAPLE does. The product's own leaves ties unsure."""
    votes = np.array([(masks == c).sum(axis=0) for c in range(classes)])
    return (votes + rng.random(votes.shape)).argmax(axis=0)


def mean_iou(masks: list, truths: list, asked: list, classes: int) -> float:
    said, true = (
        np.concatenate([m[a] for m, a in zip(e, asked, strict=True)]) for e in (masks, truths)
    )
    return fmean(
        ((said == c) & (true == c)).sum() / ((said == c) | (true == c)).sum()
        for c in range(classes)
        if (true == c).any()
    )


def measure(name: str, most: int, seed: int, folder: Path) -> dict[str, float]:
    cohort, rng = cohort_folder(name), np.random.default_rng(seed)
    project = Project.create(folder / "project", cohort / "slides.csv", cohort / "classes.csv")
    training = [slide for slide in project.status().slides if slide.split == "train"]
    slides = [training[index] for index in rng.permutation(len(training))[:most]]
    truths = [np.asarray(Image.open(cohort / "truth" / f"{s.name}.png")) for s in slides]
    classes, own, said = len(project.classes), [], []
    for number, (mistakes, stray) in enumerate(READERS):
        (files := folder / f"reader-{number}").mkdir()
        masks = [
            simulated(truth, classes, mistakes, stray * COHORTS[name][0] / slide.um_per_px, rng)
            for slide, truth in zip(slides, truths, strict=True)
        ]
        for slide, mask in zip(slides, masks, strict=True):
            Image.fromarray(mask).save(files / f"{slide.name}.png")
        project.import_labels(files, reader=files.name)
        own.append(mean_iou(masks, truths, [mask != 255 for mask in masks], classes))
        said.append(masks)
    asked = [(np.array(masks) != 255).any(axis=0) for masks in zip(*said, strict=True)]
    scores = {"the average reader": fmean(own), "the best reader": max(own)}
    for rule in ("vote", "staple"):
        project.fuse(rule)
        project.export_labels(folder / rule, ["png"])
        fused = [
            np.asarray(Image.open(folder / rule / f"{s.name}.png").resize((s.width, s.height), 0))
            for s in slides
        ]
        scores[rule] = mean_iou(fused, truths, asked, classes)
    drawn = [by_lot(np.array(masks), classes, rng) for masks in zip(*said, strict=True)]
    scores["vote, ties by lot"] = mean_iou(drawn, truths, asked, classes)
    return scores


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = parser_for(__doc__, seeds=5)
    parser.add_argument("--slides", type=int, default=8)
    given = parser.parse_args()
    for cohort in given.cohorts:
        rows = defaultdict(list)
        for seed in range(given.seeds):
            with TemporaryDirectory() as scratch:
                for title, value in measure(cohort, given.slides, seed, Path(scratch)).items():
                    rows[title].append(value)
        print(f"{cohort}: mean IoU ± SD, and the points by which STAPLE leads (95% interval)")
        for title, values in rows.items():
            lead = paired(rows["staple"], values) if title != "staple" else ""
            print(f"  {title:22}{spread(values):16}{lead}", flush=True)
