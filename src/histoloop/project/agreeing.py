"""Where a project's readers agree and differ, and the owner's rulings on it.

Only what readers drew or imported counts. Two readers who accept one map have not agreed.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from histoloop.errors import HistoloopError, choose
from histoloop.evaluation.agreement import Agreement, Dispute, agreement
from histoloop.geometry import Box, Grid
from histoloop.labels.classes import TissueClass
from histoloop.labels.coverage import Outline
from histoloop.labels.fusion import Fusion
from histoloop.labels.history import Edit, Kind, Purpose
from histoloop.labels.shapes import Layer, Shape, all_polygons, painted_over, polygons_of, rectangle
from histoloop.labels.votes import Tally, Votes
from histoloop.project.editing import paint
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels, new_id
from histoloop.project.regions import labelled_area, regions_on
from histoloop.project.workspace import Workspace

# The meanings of a layer of differences.
AGREED, DISPUTED, SETTLED = 1, 2, 3
KINDS = (
    TissueClass(AGREED, AGREED, "agreed", "#56b4e9"),
    TissueClass(DISPUTED, DISPUTED, "disputed", "#ff5a00"),
    TissueClass(SETTLED, SETTLED, "settled", "#9a9a9a"),
)

_MOST_DISPUTES = 100
_LEAST_DISPUTED_PIXELS = 1


def measure_agreement(workspace: Workspace, labels: Labels, entries: Sequence[Entry]) -> Agreement:
    shared = [entry for entry in entries if len(labels.readers_of(entry)) > 1]
    tally = Tally.of((labels.votes(entry), entry.slide.mm2(1)) for entry in shared)
    suggested, region_um = defaultdict(list), workspace.settings.region_um
    for region in regions_on(workspace.database, shared):
        suggested[region.slide].append(region.box)
    places = [
        (*place, entry)
        for entry in shared
        for place in _disputes(labels, entry, suggested[entry.name], region_um)
    ]
    disputes = [
        Dispute(entry.name, box, mm2, _disputing(labels.votes(entry), box))
        for mm2, box, entry in sorted(places, key=lambda place: -place[0])[:_MOST_DISPUTES]
    ]
    return agreement(tally, labels.classes, labels.fusion, disputes)


def differences(labels: Labels, entry: Entry) -> Layer:
    votes = labels.votes(entry)
    spots = {AGREED: votes.compared & ~votes.disputed, DISPUTED: votes.disputed}
    rulings = [Shape(SETTLED, polygon) for polygon in all_polygons([labels.rulings(entry)])]
    return painted_over({kind: list(votes.spots[which]) for kind, which in spots.items()}, rulings)


def settle(
    workspace: Workspace, entry: Entry, box: Box, side: str | int, owner: str, id: str | None = None
) -> str:
    """Give what is disputed in the box a meaning, or the labels of the reader named `side`."""
    labels = workspace.log.snapshot()
    disputed = np.array(differences(labels, entry).get(DISPUTED, []), object)
    area = shapely.union_all(polygons_of(list(shapely.intersection(disputed, rectangle(box))))[0])
    shapes = [Shape(side, area)] if isinstance(side, int) else _said(labels, entry, side, area)
    if all(shape.geometry.area == 0 for shape in shapes):
        raise HistoloopError("Nothing here is left to settle that way.\nPaint a ruling instead.")
    return paint(workspace, entry, shapes, owner, id, settles=True)


def choose_fusion(workspace: Workspace, name: str, reader: str) -> None:
    """It is an entry of the log, so earlier rounds' labels stay as they were."""
    fusion, labels = choose("fusion", name, {f.value: f for f in Fusion}), workspace.log.snapshot()
    if fusion != labels.fusion:
        id = new_id()
        workspace.log.append(Edit(id, id, Kind.FUSE, labels.reader(reader), target=fusion))


def _said(labels: Labels, entry: Entry, reader: str, area: BaseGeometry) -> list[Shape]:
    own = labels.of(reader).on(entry, tuple(Purpose))
    return [
        Shape(meaning, part)
        for meaning, polygons in own.items()
        for part in shapely.intersection(np.array(polygons, object), area)
    ]


def _disputes(
    labels: Labels, entry: Entry, suggested: Sequence[Box], region_um: float
) -> list[tuple[float, Box]]:
    """The mm² in dispute in each suggested region, and in squares of that size elsewhere."""
    rest = np.array(differences(labels, entry).get(DISPUTED, []), object)
    found: list[tuple[float, Box]] = []
    for box in suggested if len(rest) else ():
        near = shapely.intersects(frame := rectangle(box), rest)
        found.append((labelled_area({DISPUTED: list(rest[near])}, box), box))
        rest[near] = shapely.difference(rest[near], frame)
    if polygons := polygons_of(list(rest))[0]:
        whole, side = entry.slide.box, round(region_um / entry.slide.um_per_px)
        areas = Outline(polygons).shares(Grid.of_cells(whole, side)) * side**2
        for index in np.argsort(-areas, axis=None)[:_MOST_DISPUTES].tolist():
            y, x = (side * n for n in divmod(index, areas.shape[1]))
            box = Box(x, y, min(side, whole.width - x), min(side, whole.height - y))
            found.append((float(areas.flat[index]), box))
    return [(entry.slide.mm2(area), box) for area, box in found if area >= _LEAST_DISPUTED_PIXELS]


def _disputing(votes: Votes, box: Box) -> list[str]:
    here = votes.disputed & shapely.intersects(rectangle(box), votes.spots)
    return sorted({votes.readers[index] for index in np.nonzero(votes.meanings[here] > 0)[1]})
