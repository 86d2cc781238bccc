"""The order in which to paint one reader's edits, when files have been imported more than once."""

from collections.abc import Callable, Sequence
from itertools import groupby

import shapely

from histoloop.labels.history import Edit
from histoloop.labels.shapes import Shape, flatten, shapes_of


def in_painting_order(
    edits: Sequence[Edit], shapes: Callable[[Sequence[Edit]], list[Shape]]
) -> list[Shape]:
    """A file counts as it last was. Each part of it lies where it first came into the log.

    So importing a file again does not bury what was corrected since under its unchanged shapes.
    """
    latest = {edit.import_key: edit for edit in edits}
    before: dict[object, Edit] = {}
    painted = []
    for key, group in groupby(edits, lambda edit: edit.import_key):
        run = list(group)
        if key is None:
            painted += shapes(run)
        elif key in before:
            now, then = (shapes_of(flatten(shapes([e]))) for e in (latest[key], before[key]))
            painted += uncovered(now, then)
        else:
            painted += shapes([latest[key]])
        before[key] = run[-1]
    return painted


def uncovered(these: Sequence[Shape], others: Sequence[Shape]) -> list[Shape]:
    """The parts of these shapes that no other of the same meaning covers."""
    unchanged = {(meaning, geometry.wkb) for meaning, geometry in others} if these else set()
    tree = shapely.STRtree([shape.geometry for shape in others])
    parts = []
    for meaning, geometry in these:
        if (meaning, geometry.wkb) not in unchanged:
            near = [
                others[i].geometry for i in tree.query(geometry) if others[i].meaning == meaning
            ]
            rest = geometry.difference(shapely.union_all(near)) if near else geometry
            # Saving a file again may round its coordinates to 0.01 px.
            if rest.area > min(0.02 * geometry.length, geometry.area / 2):
                parts.append(Shape(meaning, rest))
    return parts
