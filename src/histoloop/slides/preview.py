"""A coarse, cached look at a slide: its tones, for a map's edges to follow, and its flaws."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from histoloop.files import key_of, locked, replacing
from histoloop.geometry import Bytes, Flags, Grid
from histoloop.slides.overview import keep_overview, read_coarse
from histoloop.slides.slide import Slide

_RULE_VERSION = 1


@dataclass(frozen=True)
class Preview:
    grid: Grid
    tones: Bytes  # Grey levels. The file is mapped, so only what is used is read.


def cached_preview(slide: Slide, um_per_px: float, cache: Path) -> Preview:
    grid = slide.grid(um_per_px)
    return Preview(grid, np.load(_made(slide, grid, cache) / "tones.npy", mmap_mode="r"))


def cached_flaws(slide: Slide, um_per_px: float, cache: Path, cells: Grid) -> Flags:
    """Which of the cells hold ink or a fold."""
    with np.load(_made(slide, slide.grid(um_per_px), cache) / "flaws.npz") as saved:
        flaws: Flags = saved["flaws"]
    return flaws[Grid.fitting(slide.box, *flaws.shape).nearest(cells)]


def preview_folder(slide: Slide, grid: Grid, cache: Path) -> Path:
    key = key_of(slide.scan.fingerprint, slide.um_per_px, grid.shape, _RULE_VERSION)
    return cache / "previews" / key


def _made(slide: Slide, grid: Grid, cache: Path) -> Path:
    folder = preview_folder(slide, grid, cache)

    def is_whole() -> bool:
        return (folder / "tones.npy").exists() and (folder / "flaws.npz").exists()

    if not is_whole():
        with locked(folder / "lock", f"reading {slide.name}"):
            if not is_whole():
                _make(slide, grid, cache, folder)
    return folder


def _make(slide: Slide, grid: Grid, cache: Path, folder: Path) -> None:
    import cv2

    from histoloop.slides.flaws import find_flaws

    keep_overview(slide, cache)
    colors = []
    with replacing(folder / "tones.npy") as partial, partial.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": grid.shape}
        np.lib.format.write_array_header_1_0(file, header)
        # Strips of whole cells, which are this many pixels each way.
        for window in grid.blocks(4 * max(1, 2**20 // grid.columns), grid.columns):
            rgb = read_coarse(slide, grid[window], cache).rgb
            file.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).data)
            size = -(-rgb.shape[1] // 4), -(-rgb.shape[0] // 4)
            colors.append(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
    flaws = find_flaws(np.vstack(colors), 4 * grid.step_x * slide.um_per_px)
    with replacing(folder / "flaws.npz") as partial, partial.open("wb") as file:
        np.savez_compressed(file, flaws=flaws)
