"""Working out what a slide's edits amount to, and remembering it: one reader's edit is the work."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from operator import eq
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

import numpy as np
import shapely

from histoloop.files import key_of
from histoloop.geometry import Box
from histoloop.labels.fusion import fused, winners
from histoloop.labels.history import Edit, Source
from histoloop.labels.shapes import (
    Layer,
    Shape,
    painted_over,
    polygons_of,
    rectangle,
    shapes_of,
    unpacked,
)
from histoloop.labels.stack import Stack, read_sealed, write_sealed
from histoloop.labels.staple import Skills
from histoloop.labels.updates import added, in_painting_order
from histoloop.labels.votes import Votes

_REMEMBERED = 4  # A slide is asked for with and without its audit labels and accepted maps.


class Selection(NamedTuple):
    """Some of one slide's edits, and how to read them.

    The `audited` boxes hold no accepted map, and nothing at all in a layer `to_train` on.
    """

    edits: Sequence[Edit]
    merges: Mapping[int, int]
    audited: Sequence[Box]
    to_train: bool


class Layering:
    """The same selection gives the very same layer, so a caller can tell that nothing changed."""

    def __init__(
        self, shapes: Callable[[Sequence[Edit], Mapping[int, int]], list[Shape]], folder: Path
    ) -> None:
        """`folder` is in the cache. It spares a new process what earlier ones worked out."""
        self._shapes, self._folder = shapes, folder
        self._locks: dict[object, RLock] = {}
        self._recent: dict[object, list[tuple[Any, Any]]] = {}

    def layer(self, selection: Selection, skills: Callable[[], Skills | None]) -> Layer:
        """The readers' labels fused, under the owner's rulings."""
        readers, rulings = self._by_reader(selection), self.rulings(selection)
        if len(readers) <= 1 and not rulings:
            return next(iter(readers.values()), {})
        votes = self.votes(selection)
        meanings = winners(votes, skills() if votes.disputed.any() else None)
        return self._remembered(
            (selection.edits[0].slide, "fused"),
            (votes, meanings.tobytes(), rulings),
            lambda: painted_over(fused(votes, meanings), shapes_of(rulings)),
        )

    def votes(self, selection: Selection) -> Votes:
        readers = self._by_reader(selection)
        slot = selection.edits and selection.edits[0].slide
        return self._remembered((slot or 0, "votes"), readers, lambda: Votes.of(readers))

    def rulings(self, selection: Selection) -> Layer:
        edits = [edit for edit in selection.edits if edit.source == Source.SETTLED]
        return self._flat(selection._replace(edits=edits), None) if edits else {}

    def _by_reader(self, selection: Selection) -> dict[str, Layer]:
        edits = defaultdict(list)
        for edit in selection.edits:
            if edit.source != Source.SETTLED:
                edits[edit.reader].append(edit)
        return {r: self._flat(selection._replace(edits=own), r) for r, own in edits.items()}

    def _flat(self, selection: Selection, reader: str | None) -> Layer:
        edits, merges, audited, to_train = selection
        slot, ids = (edits[0].slide, "flat", reader), [edit.id for edit in edits]
        rules = merges, audited, bool(audited) and to_train

        def shapes(run: Sequence[Edit]) -> list[Shape]:
            found: list[Shape] = []
            for cut, some in groupby(run, lambda e: bool(audited and (to_train or e.model))):
                own = self._shapes(list(some), merges)
                found += _outside(own, audited) if cut else own
            return found

        def news(now: Edit, then: Edit) -> list[Shape]:
            # Named for the earlier import alone, so that each later one replaces the file.
            path = self._folder / f"{key_of(then.id, rules[2])}.added"
            key = key_of(now.id, then.id, sorted(merges.items()), repr(audited), rules[2])
            return _kept(path, key, lambda: added(shapes([now]), shapes([then])))

        def stacked() -> tuple[Sequence[Edit], Stack]:
            kinds = sorted({(edit.source, edit.purpose) for edit in edits})
            path = self._folder / f"{key_of(edits[0].fingerprint, reader, kinds, rules[2])}.stack"
            ways = [
                (earlier[(same := _shared(known, ids)) :], edits[same:], stack)
                for (known, its_rules), (earlier, stack) in self._recent.get(slot, [])
                if its_rules == rules
            ]
            if ways:
                gone, new, stack = min(ways, key=lambda way: len(way[0]) + len(way[1]))
                if not any(edit.origin for edit in (*gone, *new)):  # An import may not lie on top.
                    kept = len(stack.polygons) - len(unpacked(shapes(gone))[0])
                    return edits, stack.changed(kept, *unpacked(shapes(new))).saved(path)
            painted = in_painting_order(edits, shapes, news)
            return edits, Stack.of(*unpacked(painted), path).saved(path)

        with self._lock(slot):
            return self._remembered(slot, (ids, rules), stacked)[1].layer

    def _lock(self, slot: object) -> RLock:
        """Threads that want the same thing wait for the first to make it. Others do not wait."""
        return self._locks.setdefault(slot, RLock())

    def _remembered[T](self, slot: object, key: object, make: Callable[[], T]) -> T:
        with self._lock(slot):
            recent = self._recent.get(slot, [])
            found = next((pair for pair in recent if pair[0] == key), None) or (key, make())
            others = (pair for pair in recent if pair is not found)
            self._recent[slot] = [found, *others][:_REMEMBERED]
        value: T = found[1]
        return value


def _kept(path: Path, key: str, make: Callable[[], list[Shape]]) -> list[Shape]:
    """The shapes in this file, which is made if it is missing, damaged or for another key."""
    if content := read_sealed(path, key):
        return [Shape(m, shapely.from_wkb(wkb)) for m, wkb in json.loads(content)]
    shapes = make()
    write_sealed(path, json.dumps([(m, area.wkb_hex) for m, area in shapes]).encode(), key)
    return shapes


def _shared(these: Sequence[str], those: Sequence[str]) -> int:
    """For how long the two are the same."""
    return [*map(eq, these, those, strict=False), False].index(False)


def _outside(shapes: Sequence[Shape], boxes: Sequence[Box]) -> list[Shape]:
    frames = shapely.union_all([rectangle(box) for box in boxes])
    polygons, owners = polygons_of([shape.geometry for shape in shapes])
    rests = zip(owners, shapely.difference(np.array(polygons, object), frames), strict=True)
    return [Shape(shapes[owner].meaning, rest) for owner, rest in rests if not rest.is_empty]
