"""Labels as an append-only log of edits, and what that log amounts to now."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    LABEL = "label"  # Adds shapes to one slide. Erasing is a shape too.
    UNDO = "undo"  # Withdraws the action `target`. Undoing an undo is a redo.
    WITHDRAW = (
        "withdraw"  # Withdraws the one edit `target`. Unlike an undo, it is undone as any edit.
    )
    MERGE = "merge"  # From here on, class `merged` reads as class `merged_into`.
    FUSE = "fuse"  # From here on, readers are fused by the rule `target`.
    CLAIM = "claim"  # All the work of the reader named `target`, earlier or later, is this one's.


class Source(StrEnum):
    DRAWN = "drawn"
    IMPORTED = "imported"
    ACCEPTED = "accepted"  # A model's map that a reader let stand. It is never truth in a score.
    SETTLED = "settled"  # An owner's ruling. It is no vote, and lies over the readers' labels.


# What people drew, here or elsewhere.
BY_HAND = (Source.DRAWN, Source.IMPORTED, Source.SETTLED)


class Purpose(StrEnum):
    TRAINING = "training"
    AUDIT = "audit"  # Only scored against, never trained on.


@dataclass(frozen=True)
class Edit:
    """One entry of the log.

    The client makes `id`, so an edit that is sent twice is stored once. Edits that are undone
    together, such as the files of one import, share an `action`. `origin` is an import's file
    name, and `model` the id of the model whose map was accepted.
    """

    id: str
    action: str
    kind: Kind
    reader: str
    slide: int | None = None
    fingerprint: str | None = None
    source: Source | None = None
    purpose: Purpose | None = None
    origin: str | None = None
    model: str | None = None
    target: str | None = None
    merged: int | None = None
    merged_into: int | None = None

    @property
    def import_key(self) -> tuple[object, ...] | None:
        """What an import shares with the one that it updates."""
        if self.origin is None:
            return None
        settles = self.source == Source.SETTLED
        return self.slide, self.fingerprint, self.reader, self.purpose, self.origin, settles


def in_force(log: Sequence[Edit]) -> list[Edit]:
    """The edits that are not undone, oldest first."""
    undone: set[str | None] = set()
    standing = []
    for edit in reversed(log):
        if edit.action in undone or edit.id in undone:
            continue
        if edit.kind in (Kind.UNDO, Kind.WITHDRAW):
            undone.add(edit.target)
        standing.append(edit)
    return standing[::-1]


def merges(edits: Iterable[Edit]) -> dict[int, int]:
    """For each class that was merged away, the class that it now reads as."""
    now: dict[int, int] = {}
    for edit in edits:
        if edit.merged is not None and edit.merged_into is not None:
            into = now.get(edit.merged_into, edit.merged_into)
            now = {old: into if new == edit.merged else new for old, new in now.items()}
            now[edit.merged] = into
    return {old: new for old, new in now.items() if old != new}
