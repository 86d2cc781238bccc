"""How quick the workbench feels in Chromium, on the 20 generated slides of gigapixel.py.

    python benchmarks/workbench.py [--regions 24]

The browser, the server and its helpers share this computer's cores. Run nothing else meanwhile.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from gigapixel import embedded_study
from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from serving import Reader, Server, launch_chromium

# Timed in the page, from a reader's event to the frame in which every tile in view is drawn.
STOPWATCH = """() => {
    performance.setResourceTimingBufferSize(1e6);
    const viewer = document.querySelector(".viewer");
    window.timed = (event, newModel) => {
        const before = viewer.dataset.drawn;
        window.seconds = new Promise((resolve) => addEventListener(event, ({ timeStamp }) => {
            new MutationObserver((_, observer) => {
                const now = viewer.dataset.drawn;
                if (!now || (newModel && now === before)) return;
                observer.disconnect();
                resolve((performance.now() - timeStamp) / 1000);
            }).observe(viewer, { attributeFilter: ["data-drawn"] });
        }, { once: true, capture: true }));
    };
}"""
# From each request to the end of its answer. Those in the browser's cache do not count.
TILES = """() => {
    const tiles = performance.getEntriesByType("resource")
        .filter((each) => /\\/(256|512)\\//.test(each.name) && each.transferSize > 0);
    performance.clearResourceTimings();
    return tiles.map((each) => (each.responseEnd - each.requestStart) / 1000);
}"""


def show(what: str, seconds: list[float]) -> None:
    median, most = np.percentile(seconds, [50, 95]) * 1000
    print(
        f"{what}: median {median:.0f} ms, 95% in {most:.0f}, "
        f"worst {max(seconds) * 1000:.0f} (n = {len(seconds)})"
    )


def timed(reader: Reader, event: str, new_model: bool, action) -> float:
    reader.page.evaluate("([event, newModel]) => timed(event, newModel)", [event, new_model])
    action()
    return reader.page.evaluate("seconds")


def browse(reader: Reader, rng: np.random.Generator, drawing: bool) -> list[float]:
    """Zoom from a region out to the whole slide and back, moving to new tissue at each step."""
    reader.page.evaluate(TILES)
    for _ in range(4):
        reader.press("n")
        for key in "-----+++++":
            if drawing:  # So the model is always being trained.
                reader.press(str(rng.integers(2, 6)))
                reader.drag(*rng.integers(-15, 15, (2, 2)).tolist())
            reader.press(key)
            reader.page.wait_for_timeout(200)
            reader.drag(*rng.integers(-200, 200, (2, 2)).tolist(), button="right")
            reader.page.wait_for_timeout(300)
    return reader.page.evaluate(TILES)


def run(work: Path, regions: int) -> None:
    project, rng = embedded_study(work, 20), np.random.default_rng(0)
    for _ in range(3):  # A study that is under way, with 24 regions labelled in full.
        project.reveal(project.suggest(), work / "truth")
        project.train()
    server = Server(project.folder)
    try:
        with sync_playwright() as playwright:
            page = launch_chromium(playwright).new_page(viewport={"width": 1366, "height": 768})
            reader = Reader(page, server.link)
            page.locator("button.reason").wait_for()
            reader.new_map("")
            page.evaluate(STOPWATCH)
            strokes, steps = [], []
            for _ in range(regions):
                for _ in range(2):
                    reader.press(str(rng.integers(2, 6)))
                    path = rng.integers(-150, 150, (3, 2)).tolist()
                    strokes.append(timed(reader, "pointerup", True, lambda p=path: reader.drag(*p)))
                    page.wait_for_timeout(500)
                steps.append(timed(reader, "keydown", False, lambda: reader.press("n")))
            show("End of a stroke to the new map", strokes)
            show("Next region, with its map", steps)
            show("Tiles, while labelling", page.evaluate(TILES))
            show("Tiles, while browsing", browse(reader, rng, drawing=False))
            show("Tiles, while browsing and training", browse(reader, rng, drawing=True))
            for name, path in (
                ("Overview", "overview"),
                ("Look-alikes", "lookalikes?slide=1&x=3e4&y=25e3"),
            ):
                started = time.perf_counter()
                server.client.get(f"/api/{path}").raise_for_status()
                print(f"{name}: {time.perf_counter() - started:.2f} s")
    finally:
        server.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work")
    parser.add_argument("--regions", type=int, default=24)
    given = parser.parse_args()
    run(given.work.resolve(), given.regions)
