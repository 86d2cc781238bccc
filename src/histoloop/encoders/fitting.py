"""Fitting a feature space on tiles sampled across slides."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from histoloop.encoders.embedding import encode_tiles
from histoloop.encoders.runners import network_runner, runner_for
from histoloop.encoders.space import FeatureSpace, Projection
from histoloop.encoders.tiling import TILE_CELLS, Tiling
from histoloop.encoders.weights import Weights
from histoloop.errors import BatchError, HistoloopError, SlideError
from histoloop.geometry import Flags, Floats
from histoloop.progress import progress
from histoloop.slides.slide import Slide
from histoloop.slides.tissue import TissueSlide

_SAMPLE_TILES = 64
_MOST_TILES_A_SLIDE, _MOST_CELLS_A_TILE = 40, 512
_USUAL_SLIDES = 32


def fit_space(
    slides: Sequence[Slide],
    encoder: str,
    um_per_px: float,
    scales: int,
    cache: Path,
    skip_glass: bool,
    device: str,
) -> tuple[FeatureSpace, list[Slide]]:
    """Sample the slides in the order given until there are tiles enough. Returns those used."""
    weights = Weights.latest(encoder)
    cell_pixels = network_runner(weights, TILE_CELLS, device).side // TILE_CELLS
    tiling = Tiling.of(um_per_px, cell_pixels, scales)
    runner, rng = runner_for(weights, tiling, device), np.random.default_rng(0)
    each = min(_MOST_TILES_A_SLIDE, -(-_SAMPLE_TILES // min(len(slides), _USUAL_SLIDES)))

    def sample(slide: Slide) -> Iterator[tuple[Floats, Flags]]:
        tissue = ~TissueSlide(slide, tiling.cells(slide), cache, skip_glass).glass
        tiles = tiling.tiles_with(tissue)
        tiles.flat[rng.permutation(np.flatnonzero(tiles))[each:]] = False
        core = tiling.core
        tissue = np.pad(tissue, (0, core))
        for row, column, features, unread in encode_tiles(slide, tiling, tiles, runner):
            cells = tissue[row * core :, column * core :][:core, :core] & ~unread
            cells.flat[rng.permutation(np.flatnonzero(cells))[_MOST_CELLS_A_TILE:]] = False
            if cells.any():
                yield features[cells], cells

    samples: list[tuple[Floats, Flags]] = []
    used, failures = [], []
    total = min(_SAMPLE_TILES, each * len(slides))
    with progress("Sampling the tissue", total) as advance, threadpool_limits(1, "blas"):
        for slide in slides:
            try:
                found = list(sample(slide))
            except SlideError as error:
                failures.append(str(error))
                continue
            samples += found
            used.append(slide)
            advance(len(found))
            if len(samples) >= _SAMPLE_TILES:
                break
    if failures and not samples:
        raise BatchError(failures)
    if not samples:
        raise HistoloopError(
            "No tissue was found on the training slides.\n"
            "If it is very pale, set skip_glass = false in histoloop.toml."
        )
    return FeatureSpace(weights, tiling, Projection.fit(samples)), used
