"""Speed and memory on generated 60,000 × 50,000 px slides at 0.5 µm/px, 55% tissue.

    python benchmarks/gigapixel.py embed    one slide, against the bare encoder
    python benchmarks/gigapixel.py segment  the outputs of one embedded slide

Slides and features stay in --work (about 8 GB for `segment`). Run nothing else meanwhile.
The 20 slides are copies of one, as copies.py describes.
"""

import argparse
import shutil
import sys
import time
from pathlib import Path

import numpy as np
from stopwatch import timed
from copies import with_copies

from histoloop import Project
from histoloop.demo.slides import GeneratedSlide
from histoloop.demo.textures import CLASSES
from histoloop.encoders.onnx_runner import OnnxRunner
from histoloop.encoders.tiling import TILE_CELLS
from histoloop.encoders.weights import DEFAULT_ENCODER, Weights
from histoloop.project.workspace import Workspace

WIDTH, HEIGHT, UM_PER_PX = 60_000, 50_000, 0.5


def generated(work: Path, number: int) -> Path:
    path = work / "slides" / f"generated-{number:02}.tiff"
    truth = work / "truth" / f"{path.stem}.png"
    if path.exists():
        return path
    if number == 1:
        slide = GeneratedSlide(WIDTH, HEIGHT, UM_PER_PX, seed=101)
        slide.write_truth(truth, um_per_px=8)
        slide.write(path)
    else:
        # Bytes past a TIFF's end change its fingerprint, and no pixel.
        path.write_bytes(generated(work, 1).read_bytes() + bytes(number))
        shutil.copy(truth.with_stem("generated-01"), truth)
    return path


def command(*arguments: object) -> tuple[float, float]:
    return timed(sys.executable, "-m", "histoloop", *arguments)


def bare_speed(runner: OnnxRunner, tiles: int = 300) -> float:
    """Mpx/s of the int8 encoder on every core, given tiles that are already in memory."""
    tile = np.random.default_rng(0).integers(0, 256, (runner.side, runner.side, 3), np.uint8)
    list(runner.encode([tile] * 4))
    started = time.perf_counter()
    for _ in runner.encode([tile] * tiles):
        pass
    return tiles * runner.side**2 / 1e6 / (time.perf_counter() - started)


def embed(work: Path, repeats: int) -> None:
    slide, folder = generated(work, 1), work / "one"
    runner = OnnxRunner(Weights.latest(DEFAULT_ENCODER), TILE_CELLS)
    for _ in range(repeats):
        shutil.rmtree(folder, ignore_errors=True)
        Project.create(folder, slide, CLASSES)
        before = bare_speed(runner)
        seconds, peak = command("embed", folder)
        bare = (before + bare_speed(runner)) / 2

        workspace = Workspace(folder)
        space, _ = workspace.cohort.space()
        (entry,) = workspace.catalog.current()
        tiles = int(workspace.cohort.open(entry, space, workspace.log.snapshot()).tiles.sum())
        mpx = tiles * runner.side**2 / 1e6
        overlap = (TILE_CELLS / space.tiling.core) ** 2
        tissue = 0.55 * WIDTH * HEIGHT * (UM_PER_PX / space.tiling.um_per_px) ** 2 / 1e6
        store = sum(f.stat().st_size for f in (folder / "cache").rglob("*") if f.is_file()) / 1e6
        # The whole command is timed: start-up, finding glass and fitting the projection count too.
        print(
            f"{seconds:.1f} s for {mpx:.1f} Mpx encoded: {mpx / seconds:.2f} Mpx/s, "
            f"{mpx / seconds / bare:.1%} of the bare encoder's {bare:.2f}. Peak {peak:.0f} MB, "
            f"store {store:.0f} MB. Overlap {overlap:.2f}×, and {mpx / overlap / tissue:.2f}× "
            "for glass in tiles at the tissue's edge.",
            flush=True,
        )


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


def segment(work: Path, count: int) -> None:
    project = embedded_study(work, count)
    project.reveal(project.suggest(16), work / "truth")
    project.train()
    for name in ("ome-tiff", "png", "geojson"):
        arguments = ("generated-01", "--out", project.folder / "maps", "--format", name)
        seconds, peak = command("segment", project.folder, *arguments)
        print(f"histoloop segment, {name} with overlay and areas: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("embed", "segment"))
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work")
    parser.add_argument("--slides", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    if given.what == "embed":
        embed(given.work.resolve(), given.repeats)
    else:
        segment(given.work.resolve(), given.slides)
