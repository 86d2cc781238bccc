"""Edits other than imports: drawing, filling, accepting a map, merging classes, undo and redo.

Where a function takes an `id`, it is the client's: an edit that is sent twice is saved once.
Where it takes `seen`, those are the labels that the reader is shown, if not everyone's.
"""

from collections.abc import Iterable, Sequence

from shapely.geometry.base import BaseGeometry

from histoloop.errors import HistoloopError, count, some
from histoloop.geometry import Box
from histoloop.labels.classes import ERASED, MARKS
from histoloop.labels.history import Edit, Kind, Purpose, Source
from histoloop.labels.matching import Matcher
from histoloop.labels.reading import on_slide
from histoloop.labels.shapes import Layer, Shape, near, painted_over, rectangle, shapes_of
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels, label_edit, new_id
from histoloop.project.mapping import job_for
from histoloop.project.model import Model
from histoloop.project.workspace import Workspace


def add_labels(
    workspace: Workspace,
    entry: Entry,
    areas: Iterable[tuple[str | None, BaseGeometry | Box]],
    reader: str,
    purpose: Purpose,
    accepted_from: str | None,
    id: str | None,
    settles: bool = False,
) -> str:
    matcher = workspace.log.snapshot().matcher()
    shapes = [_shape(pair, matcher) for pair in areas]
    if not on_slide(shapes, entry.slide)[0]:
        raise HistoloopError(
            f"The labels cover no part of {entry.name}.\n"
            "Give areas in level-0 pixels. A line becomes one with its `buffer` method."
        )
    return paint(workspace, entry, shapes, reader, id, purpose, accepted_from, settles)


def paint(
    workspace: Workspace,
    entry: Entry,
    shapes: Sequence[Shape],
    reader: str,
    id: str | None = None,
    purpose: Purpose = Purpose.TRAINING,
    model: str | None = None,
    settles: bool = False,
) -> str:
    labels = workspace.log.snapshot()
    source = Source.SETTLED if settles else Source.ACCEPTED if model else Source.DRAWN
    known = {ERASED, *MARKS.values(), *(c.id for c in labels.all_classes)}
    if unknown := {shape.meaning for shape in shapes} - known:
        raise HistoloopError(f"There is no class number {min(unknown)}.\nChoose another class.")
    edit = label_edit(entry, labels.reader(reader), source, purpose, model=model, id=id)
    workspace.log.append(edit, on_slide(shapes, entry.slide)[0])
    return edit.id


def fill_rest(
    workspace: Workspace,
    entry: Entry,
    box: Box,
    meaning: int,
    reader: str,
    id: str | None = None,
    seen: Labels | None = None,
) -> str:
    """Give whatever has no label in the box this class."""
    rest = _unlabelled({meaning: [rectangle(box)]}, box, entry, seen or workspace.log.snapshot())
    return paint(workspace, entry, rest, reader, id)


def accept_map(
    workspace: Workspace,
    entry: Entry,
    box: Box,
    model: Model,
    reader: str,
    id: str | None = None,
    seen: Labels | None = None,
) -> str:
    """Label whatever has no label in the box as the model maps it."""
    labels = workspace.log.snapshot()
    if any(box.overlaps(audited) for audited in labels.audited(entry)):
        raise HistoloopError(
            "The map cannot be accepted in an audit region, which is there to check it.\n"
            "Label the region by hand."
        )
    job = job_for(workspace, model, entry, labels, for_scoring=True, area=box)
    rest = _unlabelled(job.make(lambda share: None).polygons(box), box, entry, seen or labels)
    return paint(workspace, entry, rest, reader, id, model=model.id)


def accepted_edits(labels: Labels) -> list[str]:
    return [edit.id for edit in labels.edits if edit.source == Source.ACCEPTED]


def withdraw_accepted(workspace: Workspace, reader: str, id: str | None = None) -> int:
    """Withdraw every accepted map, as one action that can be undone. Returns how many."""
    labels, action = workspace.log.snapshot(), id or new_id()
    targets = [] if labels.action(action) else accepted_edits(labels)
    reader = labels.reader(reader)
    edits = (Edit(new_id(), action, Kind.WITHDRAW, reader, target=each) for each in targets)
    workspace.log.append_all([(edit, ()) for edit in edits])
    return len(targets)


def merge_classes(
    workspace: Workspace, names: Sequence[str], into: str, reader: str, id: str | None = None
) -> None:
    labels, action = workspace.log.snapshot(), id or new_id()
    kept, reader = labels.matcher().class_id(into), labels.reader(reader)
    merged = {labels.matcher().class_id(name) for name in names} - {kept}
    if not merged or len(labels.classes) - len(merged) < 2:
        raise HistoloopError(
            f"{some([repr(name) for name in names])} cannot be merged into {into!r}.\n"
            "Name different classes, and leave at least two."
        )
    edits = (Edit(new_id(), action, Kind.MERGE, reader, merged=c, merged_into=kept) for c in merged)
    workspace.log.append_all([(edit, ()) for edit in edits])


def undo_action(workspace: Workspace, action: str, reader: str, id: str | None = None) -> None:
    """Withdraw one action. To redo it, withdraw the undo."""
    id = id or new_id()
    workspace.log.append(Edit(id, id, Kind.UNDO, reader, target=action))


def undo(workspace: Workspace, redo: bool, reader: str | None) -> str:
    """Withdraw the latest action, or the latest undo. Returns what it was, in words."""
    with workspace.lock("import", "importing"):
        labels = workspace.log.snapshot()
        edits = labels.last_action(redo, reader)
        undo_action(workspace, edits[0].action, edits[0].reader)
    edits = labels.action(edits[0].target) if redo else edits
    if not edits:
        return "an edit that was never saved"
    if edits[0].kind == Kind.MERGE:
        return "a merge of classes"
    if edits[0].kind == Kind.FUSE:
        return f"the change of fusion to {edits[0].target}"
    if edits[0].kind == Kind.WITHDRAW:
        return f"the withdrawal of {count(len(edits), 'accepted map')}"
    if edits[0].origin:
        return f"the import of {some([edit.origin or '' for edit in edits])}"
    return count(len(labels.shapes(edits[0])), "shape")


def _unlabelled(layer: Layer, box: Box, entry: Entry, labels: Labels) -> list[Shape]:
    holes = [Shape(ERASED, polygon) for polygon in near(labels.on(entry, tuple(Purpose)), box)]
    return shapes_of(painted_over(layer, holes))


def _shape(pair: object, matcher: Matcher) -> Shape:
    match pair:
        case (str() | None as name, Box() | BaseGeometry() as area):
            meaning = ERASED if name is None else matcher.meaning(name)
            return Shape(meaning, rectangle(area) if isinstance(area, Box) else area)
    raise HistoloopError(
        f"{pair!r:.80} is not a class's name with a Box or a Shapely geometry.\n"
        'Give a list of such pairs, like [("tumor", Box(0, 0, 100, 100))].'
    )
