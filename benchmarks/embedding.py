"""Embedding against its two limits, the bare encoder and the decoders, on gigapixel.py's slide.

    python benchmarks/embedding.py [--device cuda] [--encoder NAME] [--slides 6] [--work DIR]

Rates count the pixels that the encoder is given. Run nothing else meanwhile.
"""

import argparse
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from gigapixel import command, generated

from histoloop import Project
from histoloop.demo.textures import CLASSES
from histoloop.encoders.embedding import embed, read_tiles
from histoloop.encoders.network import Network
from histoloop.encoders.runners import Runner, runner_for
from histoloop.encoders.store import FeatureStore
from histoloop.encoders.tiling import TILE_CELLS
from histoloop.encoders.weights import DEFAULT_ENCODER, Weights
from histoloop.project.workspace import Workspace

BATCH = 64


def bare_encoder(weights: Weights, runner: Runner, device: str, tiles: int) -> Callable[[], int]:
    """On tiles that are already in the device's memory, and whose features stay there."""
    shape = (BATCH, runner.side, runner.side, 3)
    batch = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    if device == "cpu":
        return lambda: sum(1 for _ in runner.encode([*batch] * 3))
    network, on_gpu = (
        Network(weights.folder(), TILE_CELLS).to(device),
        torch.tensor(batch).to(device),
    )

    def run() -> int:
        with torch.inference_mode(), torch.autocast(on_gpu.device.type, torch.float16):
            for _ in range(tiles // BATCH):
                features = network(on_gpu)
        features.sum().item()  # Waits for the device.
        return tiles // BATCH * BATCH

    return run


def rates(folder: Path, device: str, repeats: int) -> dict[str, list[float]]:
    """Mpx/s, in a process that has warmed up."""
    workspace = Workspace(folder)
    space, entry = workspace.cohort.space()[0], workspace.catalog.current()[0]
    tiles = workspace.cohort.open(entry, space, workspace.log.snapshot()).tiles
    runner, count = runner_for(space.weights, TILE_CELLS, device), int(tiles.sum())

    def decoders() -> int:
        return sum(1 for _ in read_tiles(entry.slide, space.tiling, tiles, runner.readers))

    def both() -> int:
        with TemporaryDirectory() as cache:
            store = FeatureStore(Path(cache), entry.slide, space, runner.precision)
            embed(store, tiles, runner, False, lambda: None)
        return count

    steps = {
        "The bare encoder": bare_encoder(space.weights, runner, device, count),
        "The decoders alone": decoders,
        "From the file to stored features": both,
    }
    found: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(repeats + 1):
        for name, step in steps.items():
            started = time.perf_counter()
            found[name].append(step() * runner.side**2 / 1e6 / (time.perf_counter() - started))
    return {name: each[1:] for name, each in found.items()}


def main(work: Path, device: str, encoder: str, slides: int, repeats: int) -> None:
    shutil.rmtree(folder := work / "embedding", ignore_errors=True)
    project = Project.create(folder, generated(work, 1), CLASSES, encoder=encoder)
    seconds, peak = command("embed", folder, "--device", device)
    print(f"`histoloop embed`, the first slide: {seconds:.1f} s, {peak / 1000:.2f} GB", flush=True)
    found = rates(folder, device, repeats)
    for name, each in found.items():
        print(f"{name}: {median(each):.2f} Mpx/s ({min(each):.2f} to {max(each):.2f})")
    *limits, ours = map(median, found.values())
    print(f"That is {ours / min(limits):.0%} of the lower limit.", flush=True)
    if slides > 1:
        project.add([generated(work, number + 1) for number in range(1, slides)])
        seconds, peak = command("embed", folder, "--device", device)
        print(f"`histoloop embed`, {slides - 1} more: {seconds:.1f} s, {peak / 1000:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--slides", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    main(given.work.resolve(), given.device, given.encoder, given.slides, given.repeats)
