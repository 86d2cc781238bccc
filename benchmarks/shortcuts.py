"""What int8, and the shortcut for new slides, cost in mean IoU on the real cohorts.

    python benchmarks/shortcuts.py [brain lung colon] [--seeds 10] [--only WHAT] [--work DIR]

int8: the same regions are labelled in a project whose encoder runs in float32.
crossing: a model maps the test slides in the other precision, as when it moves to or from a GPU.
The shortcut needs a large slide, so a cohort's images are laid side by side as one, test images
first, and looked at on one scale as gigapixel slides are. It is also tried on generated slides.
"""

import csv
from collections.abc import Iterable
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import cv2
import numpy as np
import onnx
import tifffile
from gigapixel import UM_PER_PX, embedded_study, trained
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
from scipy import ndimage

from histoloop import Map, Project, Slide
from histoloop.demo.slides import GeneratedSlide
from histoloop.encoders import onnx_runner
from histoloop.encoders.export import traced
from histoloop.encoders.network import Network
from histoloop.encoders.runners import runner_for

ENCODERS = ("dinov2-small", "resnet18")
PARTS = (*ENCODERS, "crossing", "mosaics", "generated")
MOSAIC_PIXELS, MOSAIC_ACROSS = 24e6, 6
SMALL_LESION_PIXELS = 25 * 14**2


@contextmanager
def in_float(work: Path):
    def exported(weights, cells, shallow):
        if not (path := work / f"{weights.digest}.onnx").exists():
            onnx.save(traced(Network(weights.folder(), cells)), path)
        return path

    runner_for.cache_clear()
    with patch.object(onnx_runner, "exported", exported):
        yield
    runner_for.cache_clear()


def int8_cost(name: str, encoder: str, seeds: int, work: Path) -> None:
    quick = embedded(name, work if encoder == ENCODERS[0] else work / encoder, encoder=encoder)
    with in_float(work):
        exact = embedded(name, work / f"{encoder}-float", encoder=encoder)
    scores, controls = [], []
    for seed in range(seeds):
        with copy_of(exact) as one, copy_of(quick) as other:
            regions = label(one, name, budget(name), "coverage", seed)
            other.reveal(regions, cohort_folder(name) / "truth")
            other.train(seed=seed)
            controls.append(scored(one, name))
            scores.append(scored(other, name))
    change = paired(scores, controls)
    print(f"{name}, {encoder}: {spread(controls)} in float32, int8 {change}", flush=True)


def crossing_cost(name: str, seeds: int, work: Path) -> None:
    encoder, floats = ENCODERS[0], partial(in_float, work)
    for title, folder, learning, mapping in (
        ("int8", work, nullcontext, floats),
        ("float32", work / f"{encoder}-float", floats, nullcontext),
    ):
        with learning():
            base = embedded(name, folder, encoder=encoder)
        scores, controls = [], []
        for seed in range(seeds):
            with copy_of(base) as project:
                label(project, name, budget(name), "coverage", seed)
                controls.append(scored(project, name))
                project.settings.changed(cache=str(base.folder / "crossed")).save(project.folder)
                with mapping():
                    scores.append(scored(Project(project.folder), name))
        print(f"{name}, learnt in {title}: {paired(scores, controls)} in the other", flush=True)


def mosaic(name: str, um_per_px: float, path: Path) -> np.ndarray:
    """Write the slide, and give its truth. Each image is cut or mirrored to the median size."""
    folder = cohort_folder(name)
    with (folder / "slides.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["split"])
    pairs = []
    for row in rows:
        scale = float(row["um_per_px"]) / um_per_px
        rgb = cv2.imread(folder / row["path"], cv2.IMREAD_COLOR_RGB)
        truth = cv2.imread(folder / "truth" / f"{Path(row['path']).stem}.png", cv2.IMREAD_GRAYSCALE)
        rgb = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        truth = cv2.resize(truth, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        pairs.append(np.dstack([rgb, truth]))
    height, width = np.median([pair.shape[:2] for pair in pairs], axis=0).astype(int)
    down = min(len(pairs), int(MOSAIC_PIXELS / height / width)) // MOSAIC_ACROSS
    padding = (0, height), (0, width), (0, 0)
    even = (np.pad(pair, padding, "symmetric")[:height, :width] for pair in pairs)
    whole = np.vstack([np.hstack([next(even) for _ in range(MOSAIC_ACROSS)]) for _ in range(down)])
    tifffile.imwrite(path, whole[..., :3], tile=(256, 256))
    return whole[..., 3]


def mean_iou(values: np.ndarray, truth: np.ndarray, classes: list[int]) -> float:
    values, truth = values[truth != 255], truth[truth != 255]
    pairs = ((values == c, truth == c) for c in classes)
    return fmean((one & other).sum() / (one | other).sum() for one, other in pairs)


def lesions_lost(exact, quick, truth, classes: list[int]) -> np.ndarray:
    """How many of the exact map's small, true islands the other lacks, and their number."""
    counts = np.zeros(2, int)
    for value in classes:
        islands, _ = ndimage.label(exact == value)
        sizes, true, kept = (
            np.bincount(islands[where], minlength=islands.max() + 1)[1:]
            for where in (islands > 0, truth == value, quick == value)
        )
        small = (sizes >= 14**2) & (sizes <= SMALL_LESION_PIXELS) & (2 * true > sizes)
        counts += (small & (kept == 0)).sum(), small.sum()
    return counts


def compared(maps: Iterable[tuple[Map, Map, np.ndarray]], classes: list[int]) -> str:
    """Of maps made without the shortcut and with it, and their truth."""
    scores, controls, shares, lesions = [], [], [], 0
    for exact, quick, truth in maps:
        shares.append(quick.provenance.get("shortcut", "0%").split()[0])
        exact, quick = exact.values(), quick.values()
        controls.append(mean_iou(exact, truth, classes))
        scores.append(mean_iou(quick, truth, classes))
        lesions += lesions_lost(exact, quick, truth, classes)
    return (
        f"{paired(scores, controls)} from {spread(controls)}. Guessed: {', '.join(shares)}. "
        f"Small true islands lost: {lesions[0]} of {lesions[1]}."
    )


def on_a_mosaic(name: str, seeds: int, work: Path) -> str:
    base = embedded(name, work / "one-scale", training_only=True, scales=1)
    truth = mosaic(name, base.settings.um_per_px, path := work / f"{name}-mosaic.tiff")
    slide = Slide.open(path, base.settings.um_per_px)

    def maps(seed: int) -> tuple[Map, Map, np.ndarray]:
        with copy_of(base) as project:
            label(project, name, budget(name), "coverage", seed)
            model = project.model()
        quick = model.segment(slide, device="cpu")
        taken = "shortcut" in quick.provenance
        return model.segment(slide, device="cpu", shortcut=False) if taken else quick, quick, truth

    return compared(map(maps, range(seeds)), [c.value for c in base.classes])


def on_generated_slides(seeds: int, work: Path) -> str:
    model = trained(embedded_study(work, 1), work).model()

    def maps(seed: int) -> tuple[Map, Map, np.ndarray]:
        slide = GeneratedSlide(32_000, 26_000, UM_PER_PX, seed)
        slide.write(path := work / "shortcut.tiff")
        exact, quick = (model.segment(path, device="cpu", shortcut=on) for on in (False, True))
        grid = exact.grid
        return exact, quick, np.vstack([slide.truth(grid[strip]) for strip in grid.strips()])

    return compared(map(maps, range(seeds)), [c.value for c in model.classes])


if __name__ == "__main__":
    parser = parser_for(__doc__, seeds=10)
    parser.add_argument("--only", choices=PARTS)
    given = parser.parse_args()
    work, few = given.work.resolve(), min(given.seeds, 2)
    for what in [given.only] if given.only else PARTS:
        if what == "generated":
            print(f"The shortcut on generated slides: {on_generated_slides(few, work)}")
        elif what == "crossing":
            for cohort in given.cohorts:
                crossing_cost(cohort, given.seeds, work)
        elif what == "mosaics":
            for cohort in given.cohorts:
                print(f"The shortcut on {cohort}: {on_a_mosaic(cohort, few, work)}", flush=True)
        else:
            for cohort in given.cohorts:
                int8_cost(cohort, what, given.seeds, work)
