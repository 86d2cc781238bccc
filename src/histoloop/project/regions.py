"""The regions that have been suggested, and what became of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import product

import shapely

from histoloop.errors import HistoloopError, OutputError, finish_batch
from histoloop.geometry import Box
from histoloop.labels.classes import TissueClass
from histoloop.labels.formats import VECTOR_WRITERS, writers_for
from histoloop.labels.formats.outlines import Outlines
from histoloop.labels.shapes import Layer, near, rectangle
from histoloop.maps.outputs import OutputFolder
from histoloop.project.database import Database, insert
from histoloop.project.entry import Entry
from histoloop.project.label_log import AUDIT_ROUND, Labels
from histoloop.project.workspace import Workspace


@dataclass(frozen=True)
class Region:
    """A square worth labelling. `box` is in level-0 pixels of the slide named `slide`."""

    slide: str
    box: Box
    reason: str
    number: int
    round: int
    skipped: bool = field(repr=False)
    labelled_before: float = field(repr=False)

    def to_json(self) -> dict[str, object]:
        return {"slide": self.slide, **asdict(self.box), "reason": self.reason}

    def is_labelled(self, layer: Layer) -> bool:
        return labelled_area(layer, self.box) > self.labelled_before + 0.5


def regions_on(database: Database, entries: Sequence[Entry]) -> list[Region]:
    """Every region on these scans, oldest first."""
    names = {(entry.id, entry.slide.scan.fingerprint): entry.name for entry in entries}
    return [
        Region(
            names[row["slide"], row["fingerprint"]],
            Box(row["x"], row["y"], row["width"], row["height"]),
            *(row["reason"], row["number"], row["round"]),
            *(bool(row["skipped"]), row["labelled_before"]),
        )
        for row in database.query("SELECT * FROM regions ORDER BY number")
        if (row["slide"], row["fingerprint"]) in names
    ]


def record(
    database: Database,
    picks: Iterable[tuple[Entry, Box, str, float]],
    round: int,
    strategy: str,
    seed: int,
) -> None:
    """Each pick ends with its reason, and the square pixels of labels that it already has."""
    rows = [
        asdict(box)
        | {"round": round, "reason": reason, "strategy": strategy, "seed": seed}
        | {"slide": entry.id, "fingerprint": entry.slide.scan.fingerprint}
        | {"labelled_before": before}
        for entry, box, reason, before in picks
    ]
    with database.transaction() as connection:
        for row in rows:
            insert(connection, "regions", row)


def still_open(
    regions: Iterable[Region], round: int, entries: Sequence[Entry], labels: Labels
) -> list[Region]:
    by_name = {entry.name: entry for entry in entries}
    return [
        region
        for region in regions
        if region.round == round
        and not region.skipped
        and not region.is_labelled(labels.on(by_name[region.slide]))
    ]


def open_regions(workspace: Workspace) -> list[Region]:
    entries = workspace.catalog.current("train")
    regions, round = regions_on(workspace.database, entries), workspace.rounds_done() + 1
    return still_open(regions, round, entries, workspace.log.snapshot())


def labelled_area(layer: Layer, box: Box) -> float:
    """Square pixels of the box that hold any label or mark."""
    return float(shapely.area(shapely.intersection(near(layer, box), rectangle(box))).sum())


def skip(database: Database, numbers: Iterable[int]) -> None:
    with database.transaction() as connection:
        for number in numbers:
            statement = "SELECT round FROM regions WHERE number = ?"
            if not (row := connection.execute(statement, [float(number)]).fetchone()):
                raise HistoloopError(
                    f"There is no region {number}.\n`histoloop suggest` shows their numbers."
                )
            if row["round"] == AUDIT_ROUND:
                raise HistoloopError(
                    f"Region {number} is the audit's, and leaving it out would bias the score.\n"
                    "Label what you can of it, and give the rest the class unsure or excluded."
                )
            connection.execute("UPDATE regions SET skipped = 1 WHERE number = ?", [float(number)])


def reopen(database: Database, number: int) -> None:
    """Take a skip back. The region joins the open round."""
    with database.transaction() as connection:
        connection.execute(
            "UPDATE regions SET skipped = 0, round = (SELECT count(*) + 1 FROM rounds) "
            "WHERE number = ? AND skipped",
            [number],
        )


class FrameFiles:
    """Where regions are written for viewers. A wrong format is refused before any is chosen."""

    def __init__(self, folder: OutputFolder, formats: Sequence[str]) -> None:
        self._folder, self._writers = folder, writers_for("regions", formats, VECTOR_WRITERS)

    def write(
        self, regions: Sequence[Region], entries: Sequence[Entry], classes: Sequence[TissueClass]
    ) -> None:
        """A file a format for each slide with regions. Our own files of earlier ones go."""
        folder, frames, failures = self._folder, defaultdict(list), []
        for region in regions:
            frames[region.slide].append((region.box, f"Region {region.number}: {region.reason}"))
        for entry, writer in product(entries, VECTOR_WRITERS.values()):
            name = f"{entry.name}.regions{writer.ending}"
            if entry.name in frames and (writer in self._writers or folder.is_ours(name)):
                outlines = Outlines.of_regions(entry.slide, frames[entry.name], classes)
                try:
                    folder.write(name, writer.write, outlines)
                except OutputError as error:
                    failures.append(str(error))
            elif folder.is_ours(name):
                (folder.path / name).unlink()
        finish_batch(None, failures)
