"""Edits other than imports: drawing, erasing, merging classes, undo and redo."""

from collections.abc import Iterable, Sequence

from shapely.geometry.base import BaseGeometry

from histoloop.errors import HistoloopError, count, some
from histoloop.geometry import Box
from histoloop.labels.classes import ERASED
from histoloop.labels.history import Edit, Kind, Purpose, Source
from histoloop.labels.matching import Matcher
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
    shapes, _ = on_slide([_shape(pair, matcher) for pair in areas], entry.slide)
    if not shapes:
        raise HistoloopError(
            f"The labels cover no part of {entry.name}.\n"
            "Give areas in level-0 pixels. A line becomes one with its `buffer` method."
        )
    source = Source.ACCEPTED if accepted_from else Source.DRAWN
    edit = label_edit(entry, labels.reader(reader), source, purpose, model=accepted_from, id=id)
    workspace.log.append(edit, shapes)
    return edit.id


def _shape(pair: object, matcher: Matcher) -> Shape:
    match pair:
        case (str() | None as name, Box() | BaseGeometry() as area):
            meaning = ERASED if name is None else matcher.meaning(name)
            return Shape(meaning, rectangle(area) if isinstance(area, Box) else area)
    raise HistoloopError(
        f"{pair!r:.80} is not a class's name with a Box or a Shapely geometry.\n"
        'Give a list of such pairs, like [("tumor", Box(0, 0, 100, 100))].'
    )


def merge_classes(workspace: Workspace, names: Sequence[str], into: str, reader: str) -> None:
    labels, action = workspace.log.snapshot(), new_id()
    kept, reader = labels.matcher().class_id(into), labels.reader(reader)
    merged = {labels.matcher().class_id(name) for name in names} - {kept}
    if not merged or len(labels.classes) - len(merged) < 2:
        raise HistoloopError(
            f"{some([repr(name) for name in names])} cannot be merged into {into!r}.\n"
            "Name different classes, and leave at least two."
        )
    edits = (Edit(new_id(), action, Kind.MERGE, reader, merged=c, merged_into=kept) for c in merged)
    workspace.log.append_all([(edit, ()) for edit in edits])


def undo(workspace: Workspace, redo: bool, reader: str | None) -> str:
    """Withdraw the latest action, or the latest undo. Returns what it was, in words."""
    with workspace.lock("import", "importing"):
        labels, id = workspace.log.snapshot(), new_id()
        edits = labels.last_action(redo, reader)
        workspace.log.append(Edit(id, id, Kind.UNDO, edits[0].reader, target=edits[0].action))
    edits = labels.action(edits[0].target) if redo else edits
    if edits[0].kind == Kind.MERGE:
        return "a merge of classes"
    if edits[0].origin:
        return f"the import of {some([edit.origin or '' for edit in edits])}"
    return count(len(labels.shapes(edits[0])), "shape")
