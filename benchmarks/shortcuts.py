"""What int8, and the shortcut for new slides, cost in mean IoU on the real cohorts.

    python benchmarks/shortcuts.py [brain lung colon] [--seeds 10] [--only WHAT] [--work DIR]

int8: the same regions are labelled in a project whose encoder runs in float32.
The shortcut needs a large slide, so a cohort's images are laid side by side as one, test images
first, and looked at on one scale as gigapixel slides are.
lesions: discs of `lung`'s images are planted in a slide of `colon`'s, which is all one class. That
is real tissue, but so easy a task that the shortcut is taken.
"""

import csv
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from unittest.mock import patch

import cv2
import numpy as np
import onnx
import tifffile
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

from histoloop import Project, Slide
from histoloop.encoders import onnx_runner
from histoloop.encoders.export import traced
from histoloop.encoders.network import Network
from histoloop.encoders.runners import runner_for

ENCODERS = ("dinov2-small", "resnet18")
MOSAIC_PIXELS, MOSAIC_ACROSS = 36e6, 6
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
    print(f"{name}, {encoder}: {spread(controls)} in float32, int8 {paired(scores, controls)}")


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


def shortcut_cost(name: str, seeds: int, work: Path) -> None:
    base = embedded(name, work / "one-scale", training_only=True, scales=1)
    scale, scores, controls, shares, lesions = base.settings.um_per_px, [], [], [], 0
    truth = mosaic(name, scale, path := work / f"{name}-mosaic.tiff")
    slide = Slide.open(path, scale)
    with TemporaryDirectory() as cache:
        for seed in range(seeds):
            with copy_of(base) as project:
                label(project, name, budget(name), "coverage", seed)
                model = project.model()
            exact = model.map_of(model.view(slide, Path(cache), True), "cpu", lambda share: None)
            quick, classes = model.segment(slide, device="cpu"), [c.value for c in model.classes]
            shares.append(quick.provenance.get("shortcut", "0%").split()[0])
            exact, quick = exact.values(), quick.values()
            controls.append(mean_iou(exact, truth, classes))
            scores.append(mean_iou(quick, truth, classes))
            lesions += lesions_lost(exact, quick, truth, classes)
    print(
        f"{name}, shortcut: {paired(scores, controls)} from {spread(controls)}. Settled: "
        f"{', '.join(shares)}. Small true islands lost: {lesions[0]} of {lesions[1]}."
    )


def planted(ground: np.ndarray, lesion: np.ndarray, radii: list[int], seed: int, path: Path):
    """Write a slide, and give its truth and the centres of its lesions."""
    rng, truth = np.random.default_rng(seed), np.zeros(ground.shape[:2], np.uint8)
    centres = rng.integers(0, truth.shape, (len(radii), 2))
    for (y, x), radius in zip(centres.tolist(), radii, strict=True):
        cv2.circle(truth, (x, y), radius, 1, -1)
    lesion = np.pad(lesion, [(0, size) for size in truth.shape] + [(0, 0)], "wrap")
    rgb = np.where(truth[..., None], lesion[: truth.shape[0], : truth.shape[1]], ground)
    tifffile.imwrite(path, rgb, tile=(256, 256))
    return truth, tuple(centres.T)


def lesions_kept(seeds: int, work: Path) -> None:
    pixels = []
    for name, um_per_px in (("colon", 0.62), ("lung", 1)):
        mosaic(name, um_per_px, path := work / "part.tiff")
        pixels.append(tifffile.imread(path))
    (known, new), (seen, unseen) = np.vsplit(pixels[0], [1600]), np.array_split(pixels[1], 2)
    with TemporaryDirectory() as folder:
        truth, _ = planted(known, seen, [20, 40, 80] * 30, 0, path := Path(folder, "known.tiff"))
        cv2.imwrite(path.with_suffix(".png"), truth)
        options = {"slide_um_per_px": 2, "skip_glass": False}
        project = Project.create(Path(folder, "study"), path, ["colon", "lesion"], **options)
        project.settings.changed(scales=1).save(project.folder)
        project = Project(project.folder)
        project.import_labels(path.with_suffix(".png"))
        model = project.train()
        for seed in range(seeds):
            _, centres = planted(new, unseen, [14, 21, 28] * 5, seed, path := path.with_stem("new"))
            quick, exact = (model.segment(path, 2, "cpu", shortcut) for shortcut in (True, False))
            ours, theirs = (each.values()[centres] == 1 for each in (quick, exact))
            print(
                f"lesions: settled {quick.provenance.get('shortcut', 'nothing')}. The whole "
                f"encoder finds {theirs.sum()} of {len(theirs)}, "
                f"and {(theirs & ~ours).sum()} are lost."
            )


if __name__ == "__main__":
    parser = parser_for(__doc__, seeds=10)
    parser.add_argument("--only", choices=(*ENCODERS, "shortcut", "lesions"))
    given = parser.parse_args()
    for what in [given.only] if given.only else (*ENCODERS, "shortcut", "lesions"):
        if what == "lesions":
            lesions_kept(given.seeds, given.work.resolve())
            continue
        for cohort in given.cohorts:
            if what == "shortcut":
                shortcut_cost(cohort, given.seeds, given.work.resolve())
            else:
                int8_cost(cohort, what, given.seeds, given.work.resolve())
