"""The label log and the classes, in the project's database."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import asdict, replace
from pathlib import Path
from uuid import uuid4

import numpy as np
import shapely

from histoloop.errors import HistoloopError
from histoloop.files import key_of
from histoloop.geometry import Box
from histoloop.labels.classes import TissueClass, changed_class, new_class
from histoloop.labels.fusion import Fusion
from histoloop.labels.history import BY_HAND, Edit, Kind, Purpose, Source, in_force, merges
from histoloop.labels.matching import Matcher
from histoloop.labels.shapes import Layer, Shape, painted_over, shapes_beside, wkb_of
from histoloop.labels.staple import Skills
from histoloop.labels.updates import uncovered
from histoloop.labels.votes import Tally, Votes
from histoloop.project.database import Database, insert
from histoloop.project.entry import Entry
from histoloop.project.layering import Layering, Selection

DEFAULT_READER = "default"
AUDIT_ROUND = 0  # Of an audit's regions. The open round is never below 1.


def new_id() -> str:
    return uuid4().hex


class LabelLog:
    def __init__(
        self, database: Database, entries: Callable[[], Sequence[Entry]], cache: Path
    ) -> None:
        self._database, self.entries = database, entries
        self._edits: list[Edit] = []
        self._claimed: tuple[object, list[Edit]] = None, []  # Renaming them all again is slow.
        self.layering = Layering(self.shapes, cache / "labels")

    def snapshot(self, position: int | None = None) -> Labels:
        """The labels now, or as they were when the log was `position` edits long."""
        known = len(self._edits)  # The log only grows, so only its end is read.
        rows = self._database.query(
            "SELECT * FROM edits WHERE position > ? ORDER BY position", known
        )
        self._edits = self._edits[:known] + [_edit(row) for row in rows]
        classes = [TissueClass(*row) for row in self._database.query("SELECT * FROM classes")]
        former = [(name, id) for name, id in self._database.query("SELECT * FROM former_names")]
        audited = defaultdict(list)
        for slide, scan, *box in self._database.query(
            "SELECT slide, fingerprint, x, y, width, height FROM regions WHERE round = ?",
            AUDIT_ROUND,
        ):
            audited[slide, scan].append(Box(*box))
        return Labels(self, self._edits[:position], classes, former, audited)

    def claimed(self, edits: Sequence[Edit]) -> tuple[dict[str | None, str], list[Edit]]:
        """Who claimed whose work in this start of the log, and the edits under their new names."""
        claims = {e.target: e.reader for e in edits if e.kind == Kind.CLAIM}
        known, renamed = self._claimed
        renamed = renamed if claims == known else []
        renamed = renamed + [
            replace(e, reader=claims[e.reader]) if e.reader in claims else e
            for e in edits[len(renamed) :]
        ]
        self._claimed = claims, renamed
        return claims, renamed[: len(edits)]

    def append(self, edit: Edit, shapes: Sequence[Shape] = ()) -> None:
        self.append_all([(edit, shapes)])

    def append_all(self, edits: Sequence[tuple[Edit, Sequence[Shape]]]) -> None:
        """Save all the edits or none. One whose id is already in the log is not saved again."""
        wkbs = [wkb_of(shapes) for _, shapes in edits]
        with self._database.transaction() as connection:
            for (edit, shapes), own in zip(edits, wkbs, strict=True):
                if not connection.execute("SELECT 1 FROM edits WHERE id = ?", [edit.id]).fetchone():
                    insert(connection, "edits", vars(edit))
                    rows = ((edit.id, n, shape.meaning, own[n]) for n, shape in enumerate(shapes))
                    connection.executemany("INSERT INTO shapes VALUES (?, ?, ?, ?)", rows)

    def add_class(self, name: str, value: int | None, color: str | None) -> TissueClass:
        with self._database.transaction() as connection:
            others = [TissueClass(*row) for row in connection.execute("SELECT * FROM classes")]
            added = new_class(others, name, value, color)
            insert(connection, "classes", asdict(added))
        return added

    def change_class(self, id: int, name: str | None, color: str | None) -> TissueClass:
        with self._database.transaction() as connection:
            classes = [TissueClass(*row) for row in connection.execute("SELECT * FROM classes")]
            new = changed_class(classes, id, name, color)
            connection.execute(
                "INSERT INTO former_names SELECT name, id FROM classes WHERE id = ? AND name != ?",
                [id, new.name],
            )
            statement = "UPDATE classes SET name = ?, color = ? WHERE id = ?"
            connection.execute(statement, [new.name, new.color, id])
        return new

    def shapes(self, edits: Sequence[Edit], merged: Mapping[int, int]) -> list[Shape]:
        """The edits' shapes, in order, with merged classes under the id that they now read as."""
        statement = "SELECT meaning, wkb FROM shapes WHERE edit = ? ORDER BY number"
        rows = self._database.query_each(statement, [edit.id for edit in edits])
        geometries = shapely.from_wkb(np.array([row[1] for row in rows], object))
        return list(
            map(Shape, (merged.get(row[0], row[0]) for row in rows), geometries, strict=True)
        )


class Labels:
    """What the log amounts to at one position."""

    def __init__(
        self,
        log: LabelLog,
        edits: Sequence[Edit],
        classes: list[TissueClass],
        former_names: Sequence[tuple[str, int]],
        audited: Mapping[tuple[int, str], Sequence[Box]],
    ) -> None:
        self._audited, self.has_audit = audited, bool(audited)
        self._claims, edits = log.claimed(edits)
        self._log, self._all_edits, self._former_names = log, edits, former_names
        self.position = len(edits)
        self.edits = in_force(edits)
        rules = [edit.target for edit in self.edits if edit.kind == Kind.FUSE]
        self.fusion = Fusion(str(rules[-1])) if rules else Fusion.VOTE
        self.merges = merges(self.edits)
        self.all_classes = classes
        self.classes = [c for c in classes if c.id not in self.merges]
        self._by_slide: dict[int | None, list[Edit]] = defaultdict(list)
        for edit in self.edits:
            self._by_slide[edit.slide].append(edit)
        self._layers: dict[object, Layer] = {}
        self._revisions: dict[object, str] = {}  # Every tile asks for one.
        self._skills: dict[str, Skills | None] = {}
        self._of_reader: dict[str, Labels] = {}

    def of(self, reader: str) -> Labels:
        """As if nobody else had labelled, and nothing had been settled."""
        if reader not in self._of_reader:
            own, name = copy(self), self.reader(reader)
            own._layers, own._revisions, own._by_slide = {}, {}, defaultdict(list)
            own.edits = [e for e in self.edits if e.reader == name and e.source != Source.SETTLED]
            for edit in own.edits:
                own._by_slide[edit.slide].append(edit)
            felt = (n for n, e in enumerate(self._all_edits, 1) if e.reader == name or not e.slide)
            own.position = max(felt, default=0)
            self._of_reader[reader] = own
        return self._of_reader[reader]

    def on(
        self,
        entry: Entry,
        purposes: Collection[Purpose] = (Purpose.TRAINING,),
        sources: Collection[Source] = tuple(Source),
    ) -> Layer:
        """A slide's labels, fused across readers. Those made on another scan of it are held out."""
        key = entry.id, entry.slide.scan.fingerprint, entry.split, *purposes, *sources
        if key not in self._layers:
            selection = self._selection(entry, purposes, sources)
            self._layers[key] = self._log.layering.layer(selection, lambda: self._staple(entry))
        return self._layers[key]

    def votes(self, entry: Entry, purposes: Collection[Purpose] = tuple(Purpose)) -> Votes:
        """What each reader drew or imported."""
        return self._log.layering.votes(self._selection(entry, purposes, BY_HAND))

    def rulings(self, entry: Entry) -> Layer:
        return self._log.layering.rulings(self._selection(entry, tuple(Purpose), BY_HAND))

    def readers_of(self, entry: Entry) -> set[str]:
        return {edit.reader for edit in self.edits_on(entry) if edit.source != Source.SETTLED}

    def _selection(
        self, entry: Entry, purposes: Collection[Purpose], sources: Collection[Source]
    ) -> Selection:
        edits = [e for e in self.edits_on(entry) if e.purpose in purposes and e.source in sources]
        to_train = entry.split == "train" and Purpose.AUDIT not in purposes
        return Selection(edits, self.merges, self.audited(entry), to_train)

    def _staple(self, entry: Entry) -> Skills | None:
        """From every slide on this one's side of the split: test labels must shape no model."""
        if self.fusion == Fusion.STAPLE and entry.split not in self._skills:
            purposes = [Purpose.TRAINING] if entry.split == "train" else tuple(Purpose)
            tally = Tally.of(
                (self.votes(other, purposes), other.slide.mm2(1))
                for other in self._log.entries()
                if other.split == entry.split and not other.removed and self.readers_of(other)
            )
            self._skills[entry.split] = Skills.of(tally)
        return self._skills.get(entry.split)

    def audited(self, entry: Entry) -> Sequence[Box]:
        """The audit's regions on a slide. They stay so if it becomes a training slide."""
        return self._audited.get((entry.id, entry.slide.scan.fingerprint), ())

    def apart(self, entry: Entry, purposes: Collection[Purpose]) -> tuple[Layer, Layer]:
        """A slide's labels in two: those that people drew, and the rest, from accepted maps."""
        everything = self.on(entry, purposes)
        if not (accepted := [edit for edit in self.edits_on(entry) if edit.model]):
            return everything, {}
        drawn = self.on(entry, purposes, BY_HAND)
        some = shapes_beside(everything, self._log.shapes(accepted, self.merges))
        return drawn, painted_over({}, uncovered(some, shapes_beside(drawn, some)))

    def edits_on(self, entry: Entry) -> list[Edit]:
        scan = entry.slide.scan.fingerprint
        return [edit for edit in self._by_slide[entry.id] if edit.fingerprint == scan]

    def held_out(self, entry: Entry) -> bool:
        """True if the slide has labels that were made on another scan of it."""
        return len(self.edits_on(entry)) < len(self._by_slide[entry.id])

    def shapes(self, edit: Edit) -> list[Shape]:
        return self._log.shapes([edit], self.merges)

    def revision(self, entry: Entry) -> str:
        """It changes whenever the slide's labels or audit regions do."""
        if (key := (entry.id, entry.slide.scan.fingerprint)) not in self._revisions:
            edits, merged = [edit.id for edit in self.edits_on(entry)], sorted(self.merges.items())
            self._revisions[key] = key_of(edits, merged, len(self.audited(entry)), self.fusion)
        return self._revisions[key]

    def matcher(self, mapping: Mapping[str, str] | None = None, avoid_color: str = "") -> Matcher:
        return Matcher(
            self.all_classes, self.merges, mapping or {}, avoid_color, self._former_names
        )

    def reader(self, name: str) -> str:
        """The log's spelling of a reader's name, so that a change of case makes no new reader."""
        name = " ".join(name.split()) or DEFAULT_READER
        name = self._claims.get(name.casefold(), name)
        known = (e.reader for e in self._all_edits if e.reader.casefold() == name.casefold())
        return next(known, name)

    def last_action(self, undo: bool, reader: str | None) -> list[Edit]:
        """The edits of the latest standing action: an undo, or else any other kind."""
        reader = reader and self.reader(reader)
        undos = {edit.action for edit in self._all_edits if edit.kind == Kind.UNDO}
        for edit in reversed(self.edits):
            fits = (edit.kind == Kind.UNDO) == undo and edit.target not in undos
            if fits and edit.kind != Kind.CLAIM and reader in (None, edit.reader):
                return self.action(edit.action)
        raise HistoloopError(f"There is nothing to {'redo' if undo else 'undo'}.")

    def action(self, action: str | None) -> list[Edit]:
        return [edit for edit in self._all_edits if edit.action == action]


def label_edit(
    entry: Entry,
    reader: str,
    source: Source,
    purpose: Purpose = Purpose.TRAINING,
    *,
    origin: str | None = None,
    model: str | None = None,
    id: str | None = None,
    action: str | None = None,
) -> Edit:
    id = id or new_id()
    scan = entry.slide.scan.fingerprint
    return Edit(
        id, action or id, Kind.LABEL, reader, entry.id, scan, source, purpose, origin, model
    )


def _edit(row: sqlite3.Row) -> Edit:
    values = {name: row[name] for name in Edit.__dataclass_fields__}
    for name, choices in (("kind", Kind), ("source", Source), ("purpose", Purpose)):
        values[name] = values[name] and choices(values[name])
    return Edit(**values)
