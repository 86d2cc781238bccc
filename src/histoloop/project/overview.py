"""How a study is going: its rounds, the time spent, and how sure the model is of each slide."""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.geometry import doubt_of
from histoloop.project.model import Model, read_card
from histoloop.project.workspace import Workspace

_PLACES, _PLACE_CELLS = 48, 4


@dataclass(frozen=True)
class RoundRecord:
    number: int
    model: str
    method: str
    labelled_mm2: float  # So far.
    held_back_iou: float | None  # The mean over the classes that have one.
    seconds: float  # That readers spent in the workbench during it.
    pinned: bool


@dataclass(frozen=True)
class Outlook:
    """What a model makes of a slide."""

    doubt: float | None = None  # From 0 to 1, over a fixed sample of places on its tissue.
    unfamiliar: bool = False


def round_records(workspace: Workspace) -> list[RoundRecord]:
    seconds, records = seconds_by_round(workspace), []
    for number, pinned in workspace.database.query("SELECT number, pinned FROM rounds ORDER BY 1"):
        card = read_card(workspace.model_file(number))
        iou = fmean(card.validation_iou.values()) if card.validation_iou else None
        mm2 = sum(card.labelled_mm2.values())
        records.append(
            RoundRecord(number, card.id, card.method, mm2, iou, seconds[number], bool(pinned))
        )
    return records


def record_effort(workspace: Workspace, id: str, reader: str, seconds: float) -> None:
    """`id` is the client's, so that what is sent twice counts once."""
    with workspace.database.transaction() as connection:
        connection.execute(
            "INSERT OR IGNORE INTO effort VALUES (?, ?, (SELECT count(*) + 1 FROM rounds), ?)",
            [id, reader, seconds],
        )


def has_effort(workspace: Workspace, id: str) -> bool:
    return bool(workspace.database.query("SELECT 1 FROM effort WHERE id = ?", id))


def seconds_by_round(workspace: Workspace) -> Counter[int]:
    rows = workspace.database.query("SELECT round, sum(seconds) FROM effort GROUP BY round")
    return Counter(dict(map(tuple, rows)))


def outlook(model: Model, slide: EmbeddedSlide) -> Outlook:
    tissue = np.flatnonzero(~slide.skipped)
    if not len(tissue):
        return Outlook()
    doubts = []
    for cell in np.random.default_rng(0).choice(tissue, _PLACES).tolist():
        row, column = divmod(cell, slide.grid.columns)
        place = slide.grid[row : row + _PLACE_CELLS, column : column + _PLACE_CELLS]
        doubts.append(doubt_of(model.predictor.probabilities(slide, place).values).mean())
    return Outlook(float(np.mean(doubts)), model.predictor.is_unfamiliar(slide))
