"""What the benchmarks of speed share: generated 60,000 × 50,000 px slides at 0.5 µm/px, 55% tissue.

Slides and features stay in each benchmark's --work.
"""

import shutil
import sys
from pathlib import Path

from copies import with_copies
from stopwatch import timed

from histoloop import Project
from histoloop.demo.slides import GeneratedSlide
from histoloop.demo.textures import CLASSES

WIDTH, HEIGHT, UM_PER_PX = 60_000, 50_000, 0.5


def write_slide(work: Path, name: str, width: int, height: int, seed: int) -> Path:
    """With its truth, unless it is there already."""
    if not (path := work / "slides" / f"{name}.tiff").exists():
        slide = GeneratedSlide(width, height, UM_PER_PX, seed)
        slide.write_truth(work / "truth" / f"{name}.png", um_per_px=8)
        slide.write(path)
    return path


def generated(work: Path, number: int) -> Path:
    """The first slide, or a copy of it."""
    first = write_slide(work, "generated-01", WIDTH, HEIGHT, seed=101)
    if not (path := first.with_stem(f"generated-{number:02}")).exists():
        # Bytes past a TIFF's end change its fingerprint, and no pixel.
        path.write_bytes(first.read_bytes() + bytes(number))
        truth = work / "truth" / f"{first.stem}.png"
        shutil.copy(truth, truth.with_stem(path.stem))
    return path


def command(*arguments: object) -> tuple[float, float]:
    return timed(sys.executable, "-m", "histoloop", *arguments)


def embedded_one(work: Path) -> Project:
    """The first slide's project, whose features are kept from run to run."""
    if not (work / "one").exists():
        Project.create(work / "one", generated(work, 1), CLASSES)
    Project(work / "one").embed()
    return Project(work / "one")


def embedded_study(work: Path, count: int) -> Project:
    """A project of whole copies of the first slide, with no labels or rounds."""
    files = {generated(work, n + 1): "generated-01" for n in range(1, count)}
    return with_copies(embedded_one(work), work / "study", files)


def trained(project: Project, work: Path) -> Project:
    for _ in range(4):
        project.reveal(project.suggest(), work / "truth")
        project.train()
    return project
