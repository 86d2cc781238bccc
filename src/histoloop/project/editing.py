"""Edits other than imports: drawing, erasing, merging classes, undo and redo."""

from collections.abc import Iterable

from shapely.geometry.base import BaseGeometry

from histoloop.errors import HistoloopError, count, some
from histoloop.geometry import Box
from histoloop.labels.classes import ERASED
from histoloop.labels.history import Edit, Kind, Purpose, Source
from histoloop.labels.reading import on_slide
from histoloop.labels.shapes import Shape, rectangle
from histoloop.project.entry import Entry
from histoloop.project.label_log import label_edit, new_id
from histoloop.project.workspace import Workspace


def add_labels(
    workspace: Workspace,
    entry: Entry,
    areas: Iterable[tuple[str | None, BaseGeometry | Box]],
    reader: str,
    purpose: Purpose,
    accepted_from: str | None,
    id: str | None,
) -> str:
    labels = workspace.log.snapshot()
    matcher = labels.matcher()
    given = [
        Shape(
            ERASED if name is None else matcher.meaning(name),
            rectangle(area) if isinstance(area, Box) else area,
        )
        for name, area in areas
    ]
    shapes, _ = on_slide(given, entry.slide)
    if not shapes:
        raise HistoloopError(
            f"The labels cover no part of {entry.name}.\n"
            "Give areas in level-0 pixels. A line becomes one with its `buffer` method."
        )
    source = Source.ACCEPTED if accepted_from else Source.DRAWN
    edit = label_edit(entry, labels.reader(reader), source, purpose, accepted_from, id)
    workspace.log.append(edit, shapes)
    return edit.id


def merge_classes(workspace: Workspace, name: str, into: str, reader: str) -> None:
    labels, id = workspace.log.snapshot(), new_id()
    merged, kept = (labels.matcher().class_id(each) for each in (name, into))
    if merged == kept or len(labels.classes) <= 2:
        raise HistoloopError(
            f"{name!r} cannot be merged into {into!r}.\nName two classes, and leave at least two."
        )
    edit = Edit(id, id, Kind.MERGE, labels.reader(reader), merged=merged, merged_into=kept)
    workspace.log.append(edit)


def undo(workspace: Workspace, redo: bool, reader: str | None) -> str:
    """Withdraw the latest action, or the latest undo. Returns what it was, in words."""
    with workspace.lock("import", "importing"):
        labels, id = workspace.log.snapshot(), new_id()
        edits = labels.last_action(redo, reader)
        workspace.log.append(Edit(id, id, Kind.UNDO, edits[0].reader, target=edits[0].action))
    edits = labels.action(edits[0].target) if redo else edits
    if edits[0].kind == Kind.MERGE:
        return "a merge of classes"
    if edits[0].source == Source.IMPORTED:
        return f"the import of {some([edit.origin or '' for edit in edits])}"
    return count(len(labels.shapes(edits[0])), "shape")
