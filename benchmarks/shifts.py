"""What a model loses on test slides that are altered in ways that it was not trained against.

    python benchmarks/shifts.py [brain lung colon] [--seeds 5] [--most 12] [--work DIR]

It also counts the slides that are flagged as unlike the labelled ones. To save time it takes
--most test slides, evenly spaced by name.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image
from playing import (
    COHORTS,
    budget,
    cohort_folder,
    copy_of,
    embedded,
    label,
    paired,
    parser_for,
    score,
    spread,
)

from histoloop import Model, Slide
from histoloop.evaluation.metrics import confusion, outcomes, summarise
from histoloop.project.truth import Truth
from histoloop.project.workspace import Workspace


def hue(rgb: np.ndarray) -> np.ndarray:
    """Turned by 20°, with 0.7 of the saturation."""
    hsv = cv2.cvtColor(rgb / np.float32(255), cv2.COLOR_RGB2HSV) * (1, 0.7, 1) + (20, 0, 0)
    hsv[..., 0] %= 360
    return 255 * cv2.cvtColor(hsv.astype(np.float32), cv2.COLOR_HSV2RGB)


def coarse_webp(rgb: np.ndarray) -> np.ndarray:
    """Half the resolution, saved as WebP at quality 60."""
    small = cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    saved = cv2.imencode(".webp", small, [cv2.IMWRITE_WEBP_QUALITY, 60])[1]
    return cv2.resize(cv2.imdecode(saved, cv2.IMREAD_COLOR), rgb.shape[1::-1])


SHIFTS = {
    "none": None,
    "hue and saturation": hue,
    "gamma 1.5": lambda rgb: 255 * (rgb / 255) ** 1.5,
    "noise of 5 grey levels": lambda rgb: rgb + np.random.default_rng(0).normal(0, 5, rgb.shape),
    "half resolution, WebP": coarse_webp,
}


def maps_of(models: list[Model], slide: Slide, cache: Path) -> list:
    return [m.map_of(m.view(slide, cache, True), "auto", lambda share: None) for m in models]


def run(name: str, seeds: int, most: int, work: Path) -> None:
    base, models = embedded(name, work), []
    for seed in range(seeds):
        with copy_of(base) as project:
            label(project, name, budget(name), "coverage", seed)
            models.append(project.model())
    workspace, classes = Workspace(base.folder), base.classes
    tests = sorted(workspace.catalog.current("test"), key=lambda entry: entry.name)
    tests = [tests[i] for i in np.unique(np.linspace(0, len(tests) - 1, most).round()).astype(int)]
    truth, scores = Truth(workspace, cohort_folder(name) / "truth", {}), {}
    print(f"{name}, {len(tests)} test slides, {seeds} seeds")
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for number, (title, shift) in enumerate(SHIFTS.items()):
            counts, flags = [{} for _ in models], []
            for entry in tests:
                slide, cache = entry.slide, workspace.cohort.cache
                if shift:
                    rgb, path = (
                        shift(slide.read(slide.grid(0)).rgb),
                        folder / f"{number}-{slide.name}.png",
                    )
                    Image.fromarray(np.rint(rgb).clip(0, 255).astype(np.uint8)).save(path)
                    slide, cache = Slide.open(path, slide.um_per_px), folder
                for own, made in zip(counts, maps_of(models, slide, cache), strict=True):
                    own[entry.name] = outcomes(confusion(truth.of(entry), made), classes)
                    flags.append(made.is_unfamiliar)
            scores[title] = [score(name, summarise("", own, classes, {})) for own in counts]
            change = paired(scores[title], scores["none"]) if shift else spread(scores[title])
            print(f"  {title:26}{change:26}flagged {np.mean(flags):.0%}", flush=True)
        for other in sorted(COHORTS.keys() - {name}):
            # At this cohort's pixel size, so that only the tissue differs.
            paths = sorted((cohort_folder(other) / "slides").iterdir())[:4]
            slides = [Slide.open(path, tests[0].slide.um_per_px) for path in paths]
            flags = [made.is_unfamiliar for s in slides for made in maps_of(models, s, folder)]
            print(f"  {'4 slides of ' + other:52}flagged {np.mean(flags):.0%}", flush=True)


if __name__ == "__main__":
    parser = parser_for(__doc__, seeds=5)
    parser.add_argument("--most", type=int, default=12)
    given = parser.parse_args()
    for cohort in given.cohorts:
        run(cohort, given.seeds, given.most, given.work.resolve())
