"""Fitting a feature space on tissue sampled across slides, each sample seen in two views."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import tee
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from histoloop.encoders.altering import Move, from_another_lab
from histoloop.encoders.components import fit_projection
from histoloop.encoders.embedding import read_tiles
from histoloop.encoders.looking import Look, features_of
from histoloop.encoders.runners import runner_for
from histoloop.encoders.space import FeatureSpace
from histoloop.encoders.tiling import TILE_CELLS, Tiling
from histoloop.encoders.weights import Weights
from histoloop.errors import BatchError, HistoloopError, SlideError
from histoloop.geometry import Flags, Floats
from histoloop.progress import progress
from histoloop.slides.slide import Slide
from histoloop.slides.tissue import TissueSlide

# By the number of scales. A sample is what the encoder takes at once: a tile, or a quarter of one.
_SAMPLES = {1: 64, 2: 128}
# Finding a gigapixel slide's tissue takes seconds. Small images are free, and more of them help.
_USUAL_SLIDES = {1: 32, 2: 128}
_MOST_SAMPLES_A_SLIDE = {1: 40, 2: 12}
_MOST_CELLS = 32_000


class _Sample(NamedTuple):
    look: Look
    tissue: Flags  # Of the wanted cells, those that count.
    move: Move


def fit_space(
    slides: Sequence[Slide],
    encoder: str,
    um_per_px: float,
    scales: int,
    cache: Path,
    skip_glass: bool,
    device: str,
) -> tuple[FeatureSpace, list[Slide]]:
    """Sample the slides in the order given until there is tissue enough. Returns those used."""
    weights, rng = Weights.latest(encoder), np.random.default_rng(0)
    runner = runner_for(weights, TILE_CELLS, device)
    tiling = Tiling.of(um_per_px, runner.side // TILE_CELLS, scales)
    most = _SAMPLES[scales]
    each = min(_MOST_SAMPLES_A_SLIDE[scales], -(-most // min(len(slides), _USUAL_SLIDES[scales])))
    used: list[Slide] = []
    failures: list[str] = []

    def samples() -> Iterator[_Sample]:
        left = most
        for slide in slides:
            try:
                tissue = ~TissueSlide(slide, tiling.cells(slide), cache, skip_glass).glass
                found = list(_samples(slide, tiling, tissue, each, rng))
            except SlideError as error:
                failures.append(str(error))
                continue
            used.append(slide)
            yield from found
            if (left := left - len(found)) <= 0:
                return

    def views(sample: _Sample, number: int) -> tuple[Look, Look]:
        moved = sample.move.of(sample.look, tiling.cell_pixels)
        rgb = from_another_lab(moved.rgb, np.random.default_rng(number))
        return sample.look, moved._replace(rgb=rgb)

    inputs, again = tee(samples())
    looks = (look for number, sample in enumerate(inputs) for look in views(sample, number))
    outputs = features_of(looks, tiling, runner)
    cells, changes = list[Floats](), list[Floats]()
    total = min(most, each * len(slides))
    with progress("Sampling the tissue", total) as advance, threadpool_limits(1, "blas"):
        for features, (look, tissue, move) in zip(outputs, again, strict=True):
            kept = _thinned(tissue, _MOST_CELLS // total, np.random.default_rng(len(cells)))
            paired = kept & move.undone(move.of(look, tiling.cell_pixels).wanted)
            cells.append(features[kept])
            changes.append(move.undone(next(outputs))[paired] - features[paired])
            advance(1)
    if failures and not cells:
        raise BatchError(failures)
    if not cells:
        raise HistoloopError(
            "No tissue was found on the training slides.\n"
            "If it is very pale, set skip_glass = false in histoloop.toml."
        )
    both = np.concatenate(cells), np.concatenate(changes)
    del cells, changes
    return FeatureSpace(weights, tiling, fit_projection(*both, scales)), used


def _samples(
    slide: Slide, tiling: Tiling, tissue: Flags, most: int, rng: np.random.Generator
) -> Iterator[_Sample]:
    """Drawn by their area of tissue, so that slivers at a slide's edge are seldom spent on."""
    side, scales = tiling.core // tiling.scales, tiling.scales
    rows, columns = tiling.tiles(slide).shape
    padding = [
        (0, n * tiling.core - size) for n, size in zip((rows, columns), tissue.shape, strict=True)
    ]
    areas = np.pad(tissue, padding).reshape(rows * scales, side, -1, side).sum(axis=(1, 3))
    chosen = np.zeros(areas.shape, bool)
    chosen.flat[np.argsort(rng.exponential(size=areas.size) / (areas.ravel() + 1e-9))[:most]] = True
    chosen = (chosen & (areas > 0)).reshape(rows, scales, columns, scales)
    centred = replace(tiling, inward=False)  # So that a turned tile has the same core.
    for row, column, look, unread in read_tiles(slide, centred, chosen.any(axis=(1, 3)), 1):
        for down, across in np.argwhere(chosen[row, :, column]) * side:
            wanted = np.zeros_like(unread)
            wanted[down : down + side, across : across + side] = True
            if (cells := wanted & tiling.core_of(tissue, row, column) & ~unread).any():
                yield _Sample(look._replace(wanted=wanted), cells, Move.random(rng))


def _thinned(flags: Flags, most: int, rng: np.random.Generator) -> Flags:
    kept = flags.copy()
    kept.flat[rng.permutation(np.flatnonzero(flags))[most:]] = False
    return kept
