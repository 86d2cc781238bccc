"""TIAToolbox's `DeepFeatureExtractor` on a slide, with our weights, scale and torch.

    python benchmarks/peer.py    other settings against the chosen ones, on a small generated slide

The first run installs it in --work (1.8 GB). Run nothing else meanwhile.
"""

import argparse
import json
import subprocess
import sysconfig
import tempfile
import time
import venv
from importlib.metadata import distributions, version
from pathlib import Path
from typing import NamedTuple

from stopwatch import timed

from histoloop.demo.slides import GeneratedSlide
from histoloop.encoders.weights import Weights

VERSION = "2.1.3"


class Settings(NamedTuple):
    """TIAToolbox has no option for precision, and compiles only for a GPU."""

    # The size that both networks were trained or are usually run at. Larger patches take in more
    # glass, and cost DINOv2 more for each pixel.
    side: int = 224
    # Larger batches fall out of the processor's cache.
    batch: int = 8
    # Processes that read. PyTorch already has a thread on every core.
    workers: int = 0
    # Its own models run in float32. A model that a user writes can run in bfloat16, which is over
    # twice as fast on processors that have it, and slower on others.
    precision: str = "float32"


CHOSEN = Settings()


class PeerRun(NamedTuple):
    seconds: float  # Of the whole command.
    start_up_seconds: float  # The part of them spent on imports and on loading the weights.
    mpx: float  # Given to the network.
    peak_mb: float


def peer_seconds(work: Path, slide: Path, encoder: str, settings: Settings = CHOSEN) -> PeerRun:
    """One pass: its tissue mask, patches that do not overlap, and their features saved as Zarr."""
    python, script = _environment(work), Path(__file__).with_name("peer_pass.py")
    weights = Weights.latest(encoder).folder()
    with tempfile.TemporaryDirectory() as folder:
        out, started = Path(folder, "features"), time.time()
        seconds, peak = timed(python, script, slide, weights, out, json.dumps(settings._asdict()))
        report = json.loads((out / "pass.json").read_bytes())
    return PeerRun(seconds, report["ready"] - started, report["mpx"], peak)


def _environment(work: Path) -> Path:
    """The Python of an environment with TIAToolbox, which is made the first time."""
    folder = work / "tiatoolbox"
    python, done = folder / "bin" / "python", folder / "installed"
    if done.exists():
        return python
    venv.create(folder, clear=True, with_pip=True, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
    # Its own packages come first, and then ours. So its torch is the very one that we have.
    (packages / "ours.pth").write_text(sysconfig.get_path("purelib"))
    install = [python, "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
    subprocess.run([*install, "--no-deps", f"tiatoolbox=={VERSION}"], check=True)
    (toolbox,) = distributions(name="tiatoolbox", path=[str(packages)])
    needs = [need for need in toolbox.requires if not need.startswith("torch")]
    ours = [f"{name}=={version(name)}" for name in ("torch", "torchvision")]
    subprocess.run([*install, *needs, *ours], check=True)
    # A first import builds caches of fonts and of compiled code, which no timing should include.
    subprocess.run([python, "-c", "import tiatoolbox.models"], check=True)
    done.touch()
    return python


def compare_settings(work: Path, encoder: str) -> None:
    slide = work / "peer-settings.tiff"
    if not slide.exists():
        GeneratedSlide(20_000, 16_000, 0.5, seed=7).write(slide)
    print("| changed | seconds after start-up | Mpx |\n| --- | --- | --- |")
    for change in (
        {},
        {"workers": 1},
        {"batch": 32},
        {"side": 448, "batch": 2},
        {"precision": "bfloat16"},
    ):
        run = peer_seconds(work, slide, encoder, CHOSEN._replace(**change))
        seconds = run.seconds - run.start_up_seconds
        print(f"| {change or 'nothing'} | {seconds:.1f} | {run.mpx:.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work")
    parser.add_argument("--encoder", choices=("dinov2-small", "resnet18"), default="resnet18")
    given = parser.parse_args()
    compare_settings(given.work.resolve(), given.encoder)
