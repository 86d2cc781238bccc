"""The order in which to paint one reader's edits, when files have been imported more than once."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import shapely

from histoloop.labels.history import Edit
from histoloop.labels.patches import array_of
from histoloop.labels.shapes import Shape, flatten, shapes_of, wkb_of


def in_painting_order(
    edits: Sequence[Edit],
    shapes: Callable[[Sequence[Edit]], list[Shape]],
    news: Callable[[Edit, Edit], list[Shape]],
) -> list[Shape]:
    """A file counts as it last was. Each part of it lies where it first came into the log.

    So importing a file again does not bury what was corrected since under its unchanged shapes.
    `news` gives what one import `added` to an earlier one.
    """
    latest = {edit.import_key: edit for edit in edits}
    before: dict[object, Edit] = {}
    painted = []
    for key, group in groupby(edits, lambda edit: edit.import_key):
        run = list(group)
        if key is None:
            painted += shapes(run)
        elif key in before:
            painted += news(latest[key], before[key])
        else:
            painted += shapes([latest[key]])
        before[key] = run[-1]
    return painted


def added(now: Sequence[Shape], then: Sequence[Shape]) -> list[Shape]:
    """What shows in one version of a file, and did not in an earlier one."""
    return uncovered(shapes_of(flatten(now)), shapes_of(flatten(then)))


def uncovered(these: Sequence[Shape], others: Sequence[Shape]) -> list[Shape]:
    """The parts of these shapes that no other of the same meaning covers."""
    if not these:
        return []
    unchanged, tree = set(_keys(others)), shapely.STRtree(array_of(s.geometry for s in others))
    parts = []
    for (meaning, geometry), key in zip(these, _keys(these), strict=True):
        if key not in unchanged:
            near = [
                others[i].geometry for i in tree.query(geometry) if others[i].meaning == meaning
            ]
            rest = geometry.difference(shapely.union_all(near)) if near else geometry
            # Saving a file again may round its coordinates to 0.01 px.
            if rest.area > min(0.02 * geometry.length, geometry.area / 2):
                parts.append(Shape(meaning, rest))
    return parts


def _keys(shapes: Sequence[Shape]) -> Iterator[tuple[int, bytes]]:
    return zip((shape.meaning for shape in shapes), wkb_of(shapes), strict=True)
