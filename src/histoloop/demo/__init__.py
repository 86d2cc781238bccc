"""The demonstration: three rounds on generated slides, with a simulated reader."""

import html
import logging
from dataclasses import dataclass
from pathlib import Path

from histoloop.demo.slides import GeneratedSlide
from histoloop.demo.textures import CLASSES
from histoloop.encoders.weights import DEFAULT_ENCODER
from histoloop.errors import HistoloopError
from histoloop.evaluation.curves import CURVES_PLOT
from histoloop.evaluation.study import Study
from histoloop.files import PathLike
from histoloop.maps.outputs import OutputFolder
from histoloop.progress import progress
from histoloop.project.database import DATABASE_FILE
from histoloop.project.project import Project
from histoloop.tables import write_table

log = logging.getLogger(__name__)

_SPLITS = ("train", "train", "train", "train", "test", "test")
_WIDTH, _HEIGHT, _UM_PER_PX = 6144, 4608, 1.0
_REGION_UM, _ROUNDS, _SEEDS = 320, 3, 3
_NOTICE = "GENERATED.txt"

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>histoloop demo</title>
<style>
body {{ font: 17px/1.5 system-ui, sans-serif; max-width: 1200px; margin: 2em auto; padding: 0 1em }}
img {{ width: 100% }} figure {{ margin: 0 }}
div {{ display: grid; grid-template-columns: 1fr 1fr; gap: 1.5em }}
</style>
<h1>histoloop demo</h1>
<p>These slides are generated, and far simpler than real tissue. A simulated reader labelled
{regions} suggested regions in {rounds} rounds. The test slides were never trained on.</p>
<img src="{curves}" alt="Test mean IoU by round">
<div>{figures}</div>
</html>
"""


@dataclass(frozen=True)
class Demo:
    project: Project
    simulation: Study
    page: Path


def run_demo(out: PathLike, encoder: PathLike = DEFAULT_ENCODER) -> Demo:
    """Run again in the same folder, it keeps what is there and finishes what is not."""
    folder = Path(out).resolve()
    if folder.exists() and not (folder / _NOTICE).exists() and any(folder.iterdir()):
        raise HistoloopError(f"{folder} is not empty.\nGive --out a new folder.")
    _generate(folder)
    study, truth = folder / "project", folder / "truth"
    if not (study / DATABASE_FILE).exists():
        Project.create(study, folder / "slides.csv", CLASSES, region_um=_REGION_UM, encoder=encoder)
    project = Project(study)
    project.embed()
    while (done := project.status().rounds) < _ROUNDS:
        log.info("Round %d: a simulated reader labels the suggested regions.", done + 1)
        project.reveal(project.suggest(), truth)
        project.train()
    project.segment(folder / "maps", formats=["ome-tiff", "geojson"])
    simulation = project.simulate(truth, rounds=_ROUNDS, seeds=_SEEDS, out=folder / "curves")

    figures = "".join(
        f'<figure><img src="maps/{name}.overlay.png" alt="Map of {name}">'
        f"<figcaption>{name}, a {slide.split} slide</figcaption></figure>"
        for slide in sorted(project.status().slides, key=lambda slide: slide.split)
        for name in [html.escape(slide.name)]
    )
    regions = simulation.points[_ROUNDS - 1].regions
    text = _PAGE.format(
        regions=regions, rounds=_ROUNDS, curves=f"curves/{CURVES_PLOT}", figures=figures
    )
    page = OutputFolder(folder).write("index.html", Path.write_text, text, "utf-8")
    return Demo(project, simulation, page)


def _generate(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _NOTICE).write_text("histoloop generated these slides. They are not real tissue.\n")
    rows = []
    with progress("Generating slides", len(_SPLITS)) as advance:
        for number, split in enumerate(_SPLITS, 1):
            path = f"slides/generated-{number}.tiff"
            if not (folder / path).exists():
                slide = GeneratedSlide(_WIDTH, _HEIGHT, _UM_PER_PX, seed=number)
                slide.write_truth(folder / "truth" / f"generated-{number}.png", um_per_px=4)
                slide.write(folder / path)
            rows.append((path, f"generated-{number}", split))
            advance(1)
    if not (folder / "slides.csv").exists():
        OutputFolder(folder).write("slides.csv", write_table, ("path", "patient", "split"), rows)
