"""Where a project stands. It opens no slide and loads no network."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from histoloop.labels.shapes import area_of
from histoloop.project.model import read_card
from histoloop.project.regions import regions_on, still_open
from histoloop.project.rounds import chosen_file, pinned_round
from histoloop.project.workspace import Workspace


@dataclass(frozen=True)
class SlideStatus:
    name: str
    path: str
    width: int
    height: int
    um_per_px: float
    patient: str | None
    split: str
    group: str | None
    site: str | None
    missing: bool  # Its file cannot be found.
    embedded: float  # From 0 to 1.
    glass: float | None  # The share that is skipped, once known.
    unread_mm2: float
    labelled_mm2: float
    labels_held_out: bool  # It has labels that were made on another scan.


@dataclass(frozen=True)
class ClassStatus:
    name: str
    value: int
    color: str
    labelled_mm2: float  # On training slides.


@dataclass(frozen=True)
class Status:
    folder: str
    settings: dict[str, Any]
    slides: list[SlideStatus]
    removed: list[str]
    classes: list[ClassStatus]
    rounds: int  # Closed ones.
    open_regions: int
    model: str | None  # The one that maps and scores use.
    pinned_round: int | None
    labels_changed: bool  # On training slides, since the last model.


def status(workspace: Workspace) -> Status:
    entries, labels = workspace.catalog.current(), workspace.log.snapshot()
    fitted = workspace.cohort.fitted_space()
    slides, by_class = [], {c.id: 0.0 for c in labels.classes}
    for entry in entries:
        slide, layer = entry.slide, labels.on(entry) if labels.edits_on(entry) else {}
        mm2 = {c: slide.mm2(area_of(layer[c])) for c in by_class if c in layer}
        if entry.split == "train":
            by_class = {c: total + mm2.get(c, 0) for c, total in by_class.items()}
        seen = workspace.cohort.peek(entry, fitted[0], labels) if fitted else None
        slides.append(
            SlideStatus(
                *(entry.name, str(slide.path), slide.box.width, slide.box.height, slide.um_per_px),
                *(entry.patient, entry.split, entry.group, entry.site),
                missing=not slide.path.exists(),
                embedded=1 - seen.tiles_left() / max(1, int(seen.tiles.sum())) if seen else 0.0,
                glass=int(np.count_nonzero(seen.skipped)) / seen.skipped.size if seen else None,
                unread_mm2=seen.unread_mm2 if seen else 0.0,
                labelled_mm2=sum(mm2.values()),
                labels_held_out=labels.held_out(entry),
            )
        )
    rounds = workspace.database.query("SELECT model, log_position FROM rounds ORDER BY number")
    training = [entry for entry in entries if entry.split == "train"]
    regions = regions_on(workspace.database, training)
    learnt = workspace.log.snapshot(rounds[-1]["log_position"] if rounds else 0)
    edited = [entry for entry in training if labels.edits_on(entry) or learnt.edits_on(entry)]
    return Status(
        str(workspace.folder),
        workspace.settings.model_dump(),
        slides,
        [entry.name for entry in workspace.catalog.all() if entry.removed],
        [ClassStatus(c.name, c.value, c.color, by_class[c.id]) for c in labels.classes],
        len(rounds),
        len(still_open(regions, len(rounds) + 1, training, labels)),
        read_card(file).id if (file := chosen_file(workspace)) else None,
        pinned_round(workspace),
        any(labels.revision(entry) != learnt.revision(entry) for entry in edited),
    )
