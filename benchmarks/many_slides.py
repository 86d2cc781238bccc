"""Speed on many generated slides: 300 of 60,000 × 50,000 px, and 5,000 images of 256 px.

    python benchmarks/many_slides.py [--work DIR]

Both cohorts are copies, as copies.py describes. The 300 are copies of gigapixel.py's slide whose
files hold no pixels, since a round reads none. The 5,000 are whole PNG files, copies of 100 that a
tiny encoder with random weights has embedded: their times are all that is not the encoder's.
Run nothing else meanwhile.
"""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import imagecodecs
from copies import with_copies
from gigapixel import command, embedded_one
from playwright.sync_api import sync_playwright

from histoloop import Project, Slide
from histoloop.demo.slides import GeneratedSlide
from histoloop.demo.textures import CLASSES
from histoloop.encoders.onnx_runner import OnnxRunner
from histoloop.encoders.tiling import TILE_CELLS
from histoloop.encoders.weights import Weights

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from making import save_encoder
from serving import Reader, Server, launch_chromium

LARGE, SMALL = 300, 5000
ORIGINALS, MAPPED, SIDE, TEST_SHARE = 100, 50, 256, 0.1
# Each step, with its seconds and, for a process of its own, its peak MB.
Timings = Iterator[tuple[str, tuple[float, float | None]]]


def large_cohort(work: Path, slides: int) -> tuple[Project, Path]:
    """The project, and its folder of truth."""
    one, folder, files = embedded_one(work), work / "many", {}
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "truth").mkdir(parents=True)
    for number in range(1, slides + 1):
        path = folder / f"generated-{number:02}.tiff"
        os.link(work / "truth" / "generated-01.png", folder / "truth" / f"{path.stem}.png")
        if number > 1:
            path.write_bytes(bytes(number))
            files[path] = "generated-01"
    return with_copies(one, folder / "project", files), folder / "truth"


def round_on(work: Path, slides: int) -> tuple[list[float], float]:
    """The seconds of each round in Python, and the peak MB of the process that plays them.

    Each round adds 8 regions, but the seventh of the nine adds 128, spread evenly over the slides.
    An untimed round goes first, which loads the libraries.
    """
    project, truth = large_cohort(work, slides)
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_play, project.folder, truth).result()


def _play(folder: Path, truth: Path) -> tuple[list[float], float]:
    project, seconds = Project(folder), []
    regions = project.suggest()
    for number in range(10):
        project.reveal(project.suggest(128, strategy="random") if number == 7 else regions, truth)
        started = time.perf_counter()
        project.train()
        regions = project.suggest()
        seconds.append(time.perf_counter() - started)
    project.reveal(regions, truth)
    # Not `getrusage`, whose peak starts from the parent's.
    peak_kb = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return seconds[1:], int(peak_kb) * 1024 / 1e6


def tiny_encoder(work: Path) -> Path:
    if not (folder := work / "tiny-encoder").exists():
        folder.mkdir(parents=True)
        arguments = {"embed_dim": 48, "depth": 2, "num_heads": 2}
        save_encoder(folder, "vit_small_patch14_dinov2", arguments)
        OnnxRunner(Weights.latest(str(folder)), TILE_CELLS)  # It is exported now, and not timed.
    return folder


def write_images(folder: Path, count: int) -> dict[Path, str]:
    """The originals with their truth, and the copies, each with its original's name."""
    for name in ("originals", "copies", "truth"):
        (folder / name).mkdir(parents=True)
    whole = GeneratedSlide(SIDE * ORIGINALS // 10, SIDE * 10, 1, seed=1, tissue_share=0.99)
    whole.write(folder / "whole.tiff")
    slide, copies = Slide.open(folder / "whole.tiff"), {}
    pixels = slide.grid(1)
    for first, window in enumerate(pixels.blocks(SIDE, SIDE)):
        name, image = f"image-{first:04}", imagecodecs.png_encode(slide.read(pixels[window]).rgb)
        (folder / "originals" / f"{name}.png").write_bytes(image)
        truth = folder / "truth" / f"{name}.png"
        truth.write_bytes(imagecodecs.png_encode(whole.truth(pixels[window])))
        for number in range(first + ORIGINALS, count, ORIGINALS):
            path = folder / "copies" / f"image-{number:04}.png"
            path.write_bytes(image + number.to_bytes(4))  # Another fingerprint, and no pixel.
            os.link(truth, truth.with_name(path.name))
            copies[path] = name
    return copies


def on_small_images(work: Path, count: int) -> Timings:
    shutil.rmtree(folder := work / "small", ignore_errors=True)
    copies, truth, few = write_images(folder, count), folder / "truth", folder / "few"
    scale, classes = ("--slide-um-per-px", 1), ("--classes", ",".join(CLASSES))
    yield "init", command("init", folder / "all", "--slides", folder / "copies", *scale, *classes)
    yield f"add, {ORIGINALS} more", command("add", folder / "all", folder / "originals", *scale)
    options = {"slide_um_per_px": 1, "region_um": 64, "test_share": TEST_SHARE}
    Project.create(few, folder / "originals", CLASSES, encoder=tiny_encoder(work), **options)
    yield f"embed, {ORIGINALS} images", command("embed", few)
    project = with_copies(Project(few), folder / "project", copies)
    project.reveal(project.suggest(128, strategy="random"), truth)
    yield from on_a_cohort(project, truth)
    yield "A round in Python", timed(lambda: (project.train(), project.suggest()))
    names, out = list(project.slides)[:MAPPED], ("--out", folder / "maps")
    yield f"segment, {MAPPED} images", command("segment", project.folder, *names, *out)
    status = project.status()
    tests = f"{sum(slide.split == 'test' for slide in status.slides)} test images"
    yield f"evaluate, {tests}", command("evaluate", project.folder, "--truth", truth)
    out = ("--out", folder / "report.html", "--truth", truth)
    yield f"report, {tests} and {status.rounds} rounds", command("report", project.folder, *out)
    yield f"doctor, {ORIGINALS} images", command("doctor", few)


def on_a_cohort(project: Project, truth: Path) -> Timings:
    """The commands of a round, and the workbench. The project has labels to learn."""
    for name in ("status", "train", "suggest"):
        yield name, command(name, project.folder)
    project.reveal(project.suggest(), truth)
    started, server = time.perf_counter(), Server(project.folder)
    try:
        server.state(lambda state: state["model"] and state["queue"])
        yield "serve, until there are regions and a model", (time.perf_counter() - started, None)
        state = server.state(lambda state: state["queue_settled"])
        yield "The workbench's state", timed(server.state)
        yield "Its overview", timed(lambda: server.client.get("api/overview").raise_for_status())
        place, old = state["queue"][0], state["model"]
        slide = next(each for each in state["slides"] if each["id"] == place["slide"])
        server.client.edit("fill", slide, box=place["box"], meaning=2).raise_for_status()
        yield "An edit to a new model", timed(lambda: server.state(lambda s: s["model"] != old))
        if len(state["slides"]) > LARGE:  # Only the small images have pixels to show.
            yield from in_a_browser(server.link)
    finally:
        server.kill()


def in_a_browser(link: str) -> Timings:
    with sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page(viewport={"width": 1366, "height": 768})
        started, reader = time.perf_counter(), Reader(page, link)
        reader.new_map("")
        yield "The page, until its first map", (time.perf_counter() - started, None)
        sheet = page.locator(".sheet li").first
        yield "The page's overview", timed(lambda: (reader.click("Overview"), sheet.wait_for()))


def timed(work: Callable[[], object]) -> tuple[float, None]:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started, None


def on_large_slides(work: Path, count: int) -> Timings:
    seconds, peak = round_on(work, count)
    yield f"A round in Python, the slowest of {len(seconds)}", (max(seconds), peak)
    yield from on_a_cohort(Project(work / "many" / "project"), work / "many" / "truth")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work")
    work = parser.parse_args().work.resolve()
    print("| cohort | step | time | peak memory |\n| --- | --- | --- | --- |")
    for cohort, timings in (
        (f"{LARGE} slides", on_large_slides(work, LARGE)),
        (f"{SMALL:,} images", on_small_images(work, SMALL)),
    ):
        for step, (seconds, peak) in timings:
            memory = f"{peak / 1000:.2f} GB" if peak else ""
            print(f"| {cohort} | {step} | {seconds:.2f} s | {memory} |", flush=True)
