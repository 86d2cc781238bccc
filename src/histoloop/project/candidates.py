"""Candidates: regions that a pathologist chose or that were drawn for grading, and their grades."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from histoloop.errors import HistoloopError, LabelFileError
from histoloop.geometry import Box
from histoloop.labels.formats import read_labels
from histoloop.labels.formats.contents import Drawing
from histoloop.labels.shapes import rectangle
from histoloop.project.catalog import find
from histoloop.project.database import Database, insert
from histoloop.project.entry import Entry
from histoloop.project.importing import given_files
from histoloop.project.label_log import Labels
from histoloop.project.pairing import Pairing
from histoloop.project.regions import Region, labelled_area
from histoloop.project.slide_list import Sources
from histoloop.tables import TABLE_ENDINGS, read_table

_MOST_IMPORTED = 5000
# An area with this share of labels is not worth suggesting.
TAKEN_SHARE = 0.1


@dataclass(frozen=True)
class Candidate:
    """A region that may be suggested. `box` is in level-0 pixels of the slide named `slide`."""

    number: int
    slide: str
    box: Box
    imported: bool


def candidates_on(database: Database, entries: Sequence[Entry]) -> list[Candidate]:
    """The imported candidates on these scans or, if there are none, the drawn ones."""
    names = {(entry.id, entry.slide.scan.fingerprint): entry.name for entry in entries}
    found = [
        Candidate(
            row["number"],
            names[row["slide"], row["fingerprint"]],
            Box(row["x"], row["y"], row["width"], row["height"]),
            bool(row["imported"]),
        )
        for row in database.query("SELECT * FROM candidates WHERE NOT withdrawn ORDER BY number")
        if (row["slide"], row["fingerprint"]) in names
    ]
    return [candidate for candidate in found if candidate.imported] or found


def still_free(
    candidates: Iterable[Candidate],
    regions: Sequence[Region],
    entries: Sequence[Entry],
    labels: Labels,
) -> list[Candidate]:
    """Those that overlap no suggested region, and are all but unlabelled."""
    by_name, taken = {entry.name: entry for entry in entries}, defaultdict(list)
    for region in regions:
        taken[region.slide].append(region.box)
    return [
        c
        for c in candidates
        if not any(c.box.overlaps(box) for box in taken[c.slide])
        and labelled_area(labels.on(by_name[c.slide]), c.box) < TAKEN_SHARE * rectangle(c.box).area
    ]


def add_candidates(database: Database, places: Iterable[tuple[Entry, Box]], imported: bool) -> None:
    """One that is already there is not added again."""
    with database.transaction() as connection:
        columns = "slide, fingerprint, x, y, width, height, imported"
        rows = connection.execute(f"SELECT {columns} FROM candidates WHERE NOT withdrawn")
        known = set(map(tuple, rows))
        for entry, box in places:
            row = {"slide": entry.id, "fingerprint": entry.slide.scan.fingerprint, **asdict(box)}
            if (key := (*row.values(), imported)) not in known:
                known.add(key)
                insert(connection, "candidates", row | {"imported": imported})


def withdraw_candidates(database: Database) -> None:
    with database.transaction() as connection:
        connection.execute("UPDATE candidates SET withdrawn = 1")


def read_regions(
    sources: Sources, entries: Sequence[Entry], slide: str | None = None
) -> list[tuple[Entry, Box]]:
    """Regions on training slides, from GeoJSON or from CSV lists of slide, x, y, width, height."""
    places, pairing = [], Pairing(entries)
    for file in given_files(sources, entries):
        if file.suffix.lower() in TABLE_ENDINGS:
            found = _listed(file, entries)
        else:
            entry = find(entries, slide) if slide else pairing.slide_of(file)
            found = [(entry, bounds) for bounds in _drawn(file, entry)]
        if not found:
            raise LabelFileError(
                f"{file.name} holds no regions.\nDraw rectangles, and export them."
            )
        places += [(entry, _on_training_slide(file, entry, bounds)) for entry, bounds in found]
        if len(places) > _MOST_IMPORTED:
            raise HistoloopError(f"There are over {_MOST_IMPORTED:,} regions.\nGive fewer.")
    return places


def save_grades(
    database: Database, round: int, rows: Iterable[tuple[int, str, Mapping[int, float]]]
) -> None:
    """Each row is a candidate's number, a reader, and grades by class id."""
    with database.transaction() as connection:
        for number, reader, grades in rows:
            row = {"candidate": number, "round": round, "reader": reader}
            insert(connection, "grades", row | {"grades": json.dumps(grades)})


def grades_of(
    database: Database, round: int, labels: Labels, reader: str | None = None
) -> dict[int, list[dict[int, float]]]:
    """By candidate, each reader's grades by class id. Merged classes take their worse grade."""
    latest = {
        (row["candidate"], row["reader"].casefold()): json.loads(row["grades"])
        for row in database.query("SELECT * FROM grades WHERE round = ? ORDER BY number", round)
        if reader is None or row["reader"].casefold() == reader.casefold()
    }
    by_candidate = defaultdict(list)
    for (number, _), grades in latest.items():
        best_first = sorted(grades.items(), key=lambda item: -item[1])
        by_candidate[number].append({labels.merges.get(int(c), int(c)): g for c, g in best_first})
    return dict(by_candidate)


def _listed(file: Path, entries: Sequence[Entry]) -> list[tuple[Entry, Sequence[float]]]:
    found: list[tuple[Entry, Sequence[float]]] = []
    for row in read_table(file, "slide"):
        x, y, width, height = (row.pixels(name) for name in ("x", "y", "width", "height"))
        if x is None or y is None or not width or not height:
            raise row.error("it lacks x, y, width or height.\nGive all four, in level-0 pixels.")
        found.append((find(entries, row["slide"]), (x, y, x + width, y + height)))
    return found


def _drawn(file: Path, entry: Entry) -> list[Sequence[float]]:
    """The bounds of a file's region frames or, if it has none, of all its shapes."""
    content = read_labels(file, entry.slide)
    if not isinstance(content, Drawing):
        raise LabelFileError(f"{file.name} is a mask.\nGive regions as GeoJSON or as a CSV list.")
    return [shape.bounds for shape in content.frames or (area for _, area in content.areas)]


def _on_training_slide(file: Path, entry: Entry, bounds: Sequence[float]) -> Box:
    if entry.split == "test":
        raise LabelFileError(
            f"{file.name} has a region on {entry.name}, which is a test slide.\n"
            "Leave it out: test slides are never trained on."
        )
    left, top = (max(0, math.floor(edge)) for edge in bounds[:2])
    whole = entry.slide.box
    right, bottom = min(whole.width, math.ceil(bounds[2])), min(whole.height, math.ceil(bounds[3]))
    if right <= left or bottom <= top:
        raise LabelFileError(
            f"{file.name} has a region outside {entry.name} ({whole.width} × {whole.height} px).\n"
            "Check that it is in that slide's full-resolution pixels."
        )
    return Box.between(left, top, right, bottom)
