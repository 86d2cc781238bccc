"""How a study is going: its rounds, the time spent, and how sure the model is of each slide."""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.geometry import doubt_of
from histoloop.methods.cells import tissue_sample
from histoloop.methods.frozen import FrozenPredictor
from histoloop.project.model import Model, read_card
from histoloop.project.workspace import Workspace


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

    doubt: float | None = None  # From 0 to 1, over a fixed sample of the cells of its tissue.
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
    """The model is the live one, which is always of the default method."""
    assert isinstance(model.predictor, FrozenPredictor)
    if not len(tissue := tissue_sample(slide)):
        return Outlook()
    doubt = float(doubt_of(model.predictor.head(tissue)).mean())
    return Outlook(doubt, model.predictor.is_unfamiliar(slide))
