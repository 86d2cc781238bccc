"""`histoloop embed` on the same generated 8 × 6 mm of tissue and glass, stored in several ways.

    python benchmarks/slide_kinds.py

The slides stay in --work (0.2 GB). Run nothing else meanwhile.
"""

import argparse
import sys
import tempfile
from functools import cache
from pathlib import Path

from PIL import ImageCms
from stopwatch import timed

from histoloop import Project
from histoloop.demo.slides import GeneratedSlide, Storage
from histoloop.demo.textures import CLASSES

WIDTH_UM, HEIGHT_UM = 8000, 6000


def scanner_profile() -> bytes:
    """sRGB under another name, so that it is converted as any scanner's would be."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace("sRGB".encode("utf-16-be"), "scan".encode("utf-16-be"))


# By file name: what it is, its µm/px, and how it is stored.
KINDS = {
    "usual": ("A JPEG pyramid at 20×", 0.5, Storage()),
    "profile": ("With an ICC profile", 0.5, Storage(icc_profile=scanner_profile())),
    "jpeg2000": ("In JPEG 2000", 0.5, Storage(compression="jpeg2000")),
    "flat": ("With no pyramid", 0.5, Storage(downsamples=(1,))),
    "strips": ("In strips, with no pyramid", 0.5, Storage(downsamples=(1,), tiled=False)),
    "40x": ("At 40×, with levels at 1 and 4 µm/px", 0.25, Storage()),
}


@cache
def tissue(um_per_px: float) -> GeneratedSlide:
    width, height = round(WIDTH_UM / um_per_px), round(HEIGHT_UM / um_per_px)
    return GeneratedSlide(width, height, um_per_px, seed=11)


def stored(work: Path, name: str) -> Path:
    path, (_, um_per_px, storage) = work / "kinds" / f"{name}.tiff", KINDS[name]
    if not path.exists():
        tissue(um_per_px).write(path, storage)
    return path


def embedding(slide: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        project = Project.create(Path(folder, "study"), slide, CLASSES)
        return timed(sys.executable, "-m", "histoloop", "embed", project.folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work")
    work = parser.parse_args().work.resolve()
    embedding(stored(work, "usual"))  # The first run may have to fetch and convert the encoder.
    print("| slide | `embed` | peak memory |\n| --- | --- | --- |")
    for name, (description, _, _) in KINDS.items():
        seconds, peak = embedding(stored(work, name))
        print(f"| {description} | {seconds:.1f} s | {peak / 1000:.2f} GB |", flush=True)
