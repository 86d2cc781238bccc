"""Gathering a model's probabilities for a slide, a block at a time."""

import math
from tempfile import TemporaryFile

import numpy as np

from histoloop.geometry import Box, Bytes, Grid
from histoloop.labels.classes import UNKNOWN
from histoloop.methods import Predictor
from histoloop.methods.card import Card
from histoloop.progress import Advance
from histoloop.slides.tissue import TissueSlide

_MOST_BYTES_IN_MEMORY = 2**28


def stitch(
    slide: TissueSlide, predictor: Predictor, card: Card, area: Box | None, advance: Advance
) -> tuple[Grid, Bytes, Bytes]:
    """The model's cells, their probabilities as bytes (classes, rows, columns), and their values.

    Skipped glass is wholly the glass class. A cell with no probabilities has the value 255.
    """
    cells = predictor.cells(slide)
    cells = cells[cells.window(area, margin=1)] if area else cells
    values = np.array([c.value for c in card.classes], np.uint8)
    glass = [c.id == card.glass_class for c in card.classes]
    stored = _zeros((len(values) + 1, *cells.shape))
    planes, winners = stored[:-1], stored[-1]
    for rows, columns in cells.blocks(predictor.block, predictor.block):
        grid, probabilities = predictor.probabilities(slide, cells[rows, columns])
        block = np.rint(probabilities * 255).astype(np.uint8)
        block[slide.skipped_on(grid)] = np.multiply(glass, 255)
        planes[:, rows, columns] = block.transpose(2, 0, 1)
        mapped = planes[:, rows, columns].any(axis=0)
        winners[rows, columns] = np.where(mapped, values[block.argmax(axis=2)], UNKNOWN)
        advance(math.prod(grid.shape) / math.prod(cells.shape))
    return cells, planes, winners


def _zeros(shape: tuple[int, int, int]) -> Bytes:
    """A network that classifies pixels fills gigabytes a slide. Those go to a scratch file."""
    if math.prod(shape) <= _MOST_BYTES_IN_MEMORY:
        return np.zeros(shape, np.uint8)
    with TemporaryFile() as file:
        # Written out first: a full disk is an error here, but would be a crash in a mapped file.
        file.writelines(bytes(shape[2]) for _ in range(shape[0] * shape[1]))
        file.flush()
        return np.asarray(np.memmap(file, np.uint8, "r+", shape=shape))
