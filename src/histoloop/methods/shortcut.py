"""Mapping a new slide with less work: where its tissue is plain, a shallow look settles it.

A sample of the slide's tiles goes through the whole encoder, and teaches a guesser. Any other tile
keeps its guessed features if it holds nothing strange and leaves the model in little doubt.
"""

import logging
from pathlib import Path

import numpy as np

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.encoders.embedding import Tile, embed, encoded
from histoloop.encoders.runners import Runner
from histoloop.geometry import Flags
from histoloop.methods.frozen import FrozenPredictor
from histoloop.methods.judging import Judge, Sample, on_trial
from histoloop.progress import Advance, part_of

log = logging.getLogger(__name__)

_SAMPLE_TILES = 48
_LEAST_TILES = 4 * _SAMPLE_TILES  # With fewer, the sample is much of the work.
_LEAST_SETTLED = 0.35  # Fewer would not pay for a shallow look at every tile.


def embed_for(
    predictor: FrozenPredictor, slide: EmbeddedSlide, device: str, scratch: Path, advance: Advance
) -> float:
    """Embed a slide for this model alone, and give the share of its tissue that was guessed.

    Guesses must not outlast the map, so a slide that has any keeps its features in `scratch`.
    """
    total, guessed = max(1, slide.tiles_left()), 0

    def one_done() -> None:
        advance(1 / total)

    is_large = total >= _LEAST_TILES and slide.space.tiling.scales == 1
    if is_large and (shallow := (runner := slide.runner(device)).shallow):
        chosen = np.zeros_like(slide.tiles)
        order = np.random.default_rng(0).permutation(np.flatnonzero(slide.tiles))
        chosen.flat[order[:_SAMPLE_TILES]] = True
        embed(slide.store, chosen, runner, True, one_done)
        samples = _samples(slide, chosen, shallow)
        if judge := _judge(predictor, [sample for _, sample in samples]):
            slide.stores_in, in_bytes = scratch, slide.space.projection.in_bytes
            slide.runner(device)
            with slide.store.writing() as writer:
                for tile, sample in samples:
                    writer.add(tile.row, tile.column, in_bytes(sample.features), tile.unread)
                others = slide.tiles & ~chosen
                for tile, raw in encoded(slide.slide, slide.space.tiling, others, shallow):
                    tissue = _tissue(slide, tile)
                    if not tile.unread.any() and (guess := judge.settled(raw, tissue)):
                        writer.add(tile.row, tile.column, in_bytes(guess.features), tile.unread)
                        guessed += int(tissue.sum())
                        one_done()
    slide.embed(device, True, part_of(advance, max(1, slide.tiles_left()) / total))
    return guessed / max(1, int(np.count_nonzero(~slide.skipped)))


def _samples(slide: EmbeddedSlide, tiles: Flags, shallow: Runner) -> list[tuple[Tile, Sample]]:
    tiling, samples = slide.space.tiling, []
    for tile, raw in encoded(slide.slide, tiling, tiles, shallow):
        rows, columns = (slice(n * tiling.core, (n + 1) * tiling.core) for n in tile[:2])
        if not tile.unread.any():
            features = slide.store.read((rows, columns))
            samples.append((tile, Sample(raw, features, _tissue(slide, tile))))
    return samples


def _judge(predictor: FrozenPredictor, samples: list[Sample]) -> Judge | None:
    if len(samples) < _SAMPLE_TILES // 2:
        return None
    # Guesses lean towards the usual, and would hide that the slide is unfamiliar.
    if predictor.finds_unfamiliar(np.vstack([s.features[s.tissue] for s in samples])):
        return None
    judge, share = on_trial(predictor, samples)
    log.debug("The trial settled %.0f%% of its tiles.", 100 * share)
    return judge if share >= _LEAST_SETTLED else None


def _tissue(slide: EmbeddedSlide, tile: Tile) -> Flags:
    return tile.look.wanted & ~slide.space.tiling.core_of(slide.skipped, tile.row, tile.column)
