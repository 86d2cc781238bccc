"""The table of speed and memory targets, with TIAToolbox measured side by side.

    python benchmarks/speed.py [--work DIR] [--repeats 3]

Slides are generated, at 0.5 µm/px and 55% tissue. The model that maps a new slide has learnt from
another. Every time but a round's is of a whole command. It takes about 30 minutes, and 13 more for
each further repeat. Run nothing else meanwhile.
"""

import argparse
import json
import shutil
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from gigapixel import HEIGHT, WIDTH, command, embedded_study, trained, write_slide
from many_slides import round_on
from peer import CHOSEN, peer_seconds

from histoloop import Project
from histoloop.demo.textures import CLASSES
from histoloop.encoders.onnx_runner import OnnxRunner
from histoloop.encoders.tiling import TILE_CELLS
from histoloop.encoders.weights import Weights

DINO, RESNET = "dinov2-small", "resnet18"
BOTH_FORMATS = ("--format", "ome-tiff", "--format", "geojson")
# Without the processor's support, bfloat16 is far slower than float32.
PRECISIONS = ["float32"] + ["bfloat16"] * ("_bf16" in Path("/proc/cpuinfo").read_text())
Runs = dict[str, list[float]]


def embedding(slide: Path, encoder: str, folder: Path) -> tuple[float, float]:
    shutil.rmtree(folder, ignore_errors=True)
    return command("embed", Project.create(folder, slide, CLASSES, encoder=encoder).folder)


def mapping(*arguments: object) -> tuple[float, float, str]:
    """With what the shortcut settled."""
    with TemporaryDirectory() as out:
        seconds, peak = command("segment", *arguments, "--out", out, *BOTH_FORMATS)
        made = json.loads(next(Path(out).glob("*.geojson")).read_bytes())["histoloop"]
    return seconds, peak, made.get("shortcut", "none of the tissue")


def measure(work: Path, repeats: int) -> tuple[Runs, str]:
    runs: Runs = defaultdict(list)
    new, folder = write_slide(work, "new", WIDTH, HEIGHT, seed=102), work / "timed"
    model = work / "model.safetensors"
    trained(embedded_study(work, 1), work).export_model(model, overwrite=True)
    for encoder in (DINO, RESNET):  # Each is converted once for a user, which is not timed.
        _ = OnnxRunner(Weights.latest(encoder), TILE_CELLS).shallow
    for _ in range(repeats):
        for encoder in (RESNET, DINO):
            for precision in PRECISIONS:
                peer = peer_seconds(work, new, encoder, CHOSEN._replace(precision=precision))
                runs[f"{encoder} {precision}"].append(peer.seconds)
            seconds, embedding_peak = embedding(new, encoder, folder)
            runs[encoder].append(seconds)
        seconds, mapping_peak, _ = mapping(trained(Project(folder), work).folder)
        runs["map"].append(seconds)
        runs["embed MB"].append(embedding_peak)
        runs["segment MB"].append(mapping_peak)
        seconds, _, settled = mapping(model, new)
        runs["new"].append(seconds)
        runs["new, exact"].append(mapping(model, new, "--no-shortcut")[0])
    for slides in (20, 300):
        runs[f"round {slides}"], peak = round_on(work, slides)
        runs[f"round {slides} MB"] = [peak]
    large = write_slide(work, "large", 2 * WIDTH, 2 * HEIGHT, seed=103)
    runs["large embed MB"] = [embedding(large, DINO, folder)[1]]
    runs["large segment MB"] = [mapping(trained(Project(folder), work).folder)[1]]
    return runs, settled


def print_table(runs: Runs, settled: str) -> None:
    def time(name: str) -> str:
        digits = 2 if name.startswith("round") else 1
        middle, least, most = (f"{f(runs[name]):.{digits}f}" for f in (median, min, max))
        return f"{middle} s ({least} to {most})" if runs[name][1:] else f"{middle} s"

    def against(ours: str, theirs: str) -> tuple[str, str]:
        ratio = median(runs[theirs]) / median(runs[ours])
        return f"**{ratio:.1f}×**: {time(ours)}", time(theirs)

    def memory(step: str) -> str:
        small, large = median(runs[f"{step} MB"]), runs[f"large {step} MB"][0]
        return f"**{large / small:.2f}×**: {large / 1000:.2f} against {small / 1000:.2f} GB"

    dino, resnet = f"{DINO} float32", f"{RESNET} float32"
    in_300 = f"{time('round 300')}, {runs['round 300 MB'][0] / 1000:.2f} GB"
    for row in (
        ("", "histoloop", "TIAToolbox", "must", "aim"),
        ("---",) * 5,
        ("Embedding, DINOv2-small", *against(DINO, dino), "1.5×", "2×"),
        ("Embedding, ResNet-18", *against(RESNET, resnet), "3×", "4×"),
        (f"A new slide to a map, guessing {settled}", *against("new", dino), "2×", "5×"),
        ("The same with `--no-shortcut`", *against("new, exact", dino), "", ""),
        ("A round on 20 slides", time("round 20"), "", "1 s", "0.5 s"),
        ("A round on 300 slides", in_300, "", "3 s, 2 GB", "1 s"),
        ("Map, polygons and areas of an embedded slide", time("map"), "", "10 s", "4 s"),
        ("Peak memory of `embed` on 4 times the area", memory("embed"), "", "1.2×", "1×"),
        ("The same of `segment`", memory("segment"), "", "1.2×", "1×"),
        *(
            (
                f"`{encoder}`, against {precision}",
                *against(encoder, f"{encoder} {precision}"),
                "",
                "",
            )
            for precision in PRECISIONS[1:]
            for encoder in (DINO, RESNET)
        ),
    ):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    print_table(*measure(given.work.resolve(), given.repeats))
