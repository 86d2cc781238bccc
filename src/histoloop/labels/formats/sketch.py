"""What the readers of vector formats share: gathering a file's rings, and making them polygons."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from histoloop.geometry import Doubles
from histoloop.labels.formats.contents import Drawing, Place
from histoloop.labels.holes import less_holes
from histoloop.labels.matching import Names
from histoloop.labels.shapes import polygons_of

UNCLASSIFIED = "unclassified"
NO_AREA = "points, lines and empty shapes"
# What viewers call a layer or shape that nobody has named.
PLACEHOLDER = re.compile(r"(layer|annotation( group)?) [\d :-]+|null", re.IGNORECASE)

_FARTHEST = 1e9
# Repairing and stacking shapes takes time for each pair that is near, and a drawing has few.
_MOST_PAIRS, _MOST_PAIRS_EACH = 1_000_000, 50
_LONG_RING = 1000

_TURN = np.linspace(0, 2 * math.pi, 128, endpoint=False)
# A little outside the unit circle, so as to have its area.
CIRCLE = np.c_[np.cos(_TURN), np.sin(_TURN)] * math.sqrt(_TURN[1] / math.sin(_TURN[1]))
SQUARE = np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]])


class Sketch:
    """A file's shapes in its own pixels, whose corner is at `origin` on the slide."""

    def __init__(self, origin: tuple[int, int] = (0, 0)) -> None:
        self.origin, self.skipped = origin, Counter[str]()
        self.model: str | None = None
        self._rings: list[Doubles] = []
        self._owners: list[int] = []
        self._names: list[Names] = []
        self._layers = defaultdict[tuple[int, bool], list[int]](list)
        self._parts = defaultdict[object, list[int]](list)

    def add(
        self,
        names: Names,
        rings: Sequence[Any],
        layer: int = 0,
        negative: bool = False,
        part_of: object = None,
    ) -> None:
        """A shell and its holes, open or closed. A negative shape is cut out of its layer.

        The shapes that are `part_of` the same thing are joined.
        """
        if not len(rings) or len(rings[0]) < 3:
            self.skipped[NO_AREA] += 1
            return
        index = len(self._names)
        for ring in rings:
            if len(ring) >= 3:
                self._rings.append(np.asarray(ring, float)[:, :2])
                self._owners.append(index)
        self._names.append(names)
        self._layers[layer, negative].append(index)
        if part_of:
            self._parts[names, part_of].append(index)

    def drawing(self, place: Place | None) -> Drawing:
        """On the slide. A file that was drawn on a crop is measured from the crop's corner."""
        shapes = self._polygons(place or Place(*self.origin, 1))
        kept = shapely.area(shapes) > 0
        skipped = self.skipped + Counter({NO_AREA: int((~kept).sum())})
        for (layer, negative), holes in self._layers.items():
            if negative:
                areas = self._layers.get((layer, False), [])
                before, kept[holes] = shapes[areas], False
                shapes[areas] = less_holes(list(before), list(shapes[holes]))
                idle = len(holes) - len(set(shapely.STRtree(before).query(shapes[holes])[0]))
                skipped += Counter({"negative regions outside their layer's shapes": idle})
        for first, *others in self._parts.values():
            shapes[first], kept[others] = shapely.union_all(shapes[[first, *others]]), False
        found = [(self._names[index], shapes[index]) for index in np.flatnonzero(kept).tolist()]
        return Drawing(found, skipped, self.model)

    def _polygons(self, place: Place) -> Any:
        """An array with a valid geometry for each shape."""
        if not self._rings:
            return np.empty(0, object)
        points = np.concatenate(self._rings)
        if points.shape[1:] != (2,) or not (np.abs(points) < _FARTHEST).all():
            raise ValueError("a coordinate is not a number of pixels")
        ring = np.repeat(np.arange(len(self._rings)), [len(each) for each in self._rings])
        rings = shapely.linearrings(points * place.downsample + (place.x, place.y), indices=ring)
        shapes = np.asarray(shapely.polygons(np.asarray(rings), indices=self._owners))
        _refuse_pile(shapes, "its shapes lie on each other")
        for index in np.flatnonzero(~shapely.is_valid(shapes)):
            shapes[index] = _repaired(shapes[index])
        return shapes


def names_of(texts: Iterable[object], color: str | None = None) -> Names:
    """The texts that may name a shape's class. Its colour counts only where nobody wrote any."""
    given = tuple(dict.fromkeys(filter(None, (str(text or "").strip() for text in texts))))
    if not all(map(PLACEHOLDER.fullmatch, given)):
        return given
    return (*given, *filter(None, [color and color.lower()]), *[UNCLASSIFIED] * (not given))


def in_box(unit: Doubles, corners: Doubles) -> Doubles:
    """The SQUARE or CIRCLE, stretched to the bounds of these points."""
    low, high = corners.min(axis=0), corners.max(axis=0)
    return np.asarray((low + high) / 2 + unit * (high - low) / 2)


def _repaired(polygon: BaseGeometry) -> BaseGeometry:
    for ring in shapely.get_rings(polygon):
        if (
            len(points := shapely.get_coordinates(shapely.remove_repeated_points(ring)))
            > _LONG_RING
        ):
            edges = shapely.linestrings(np.stack([points[:-1], points[1:]], axis=1))
            _refuse_pile(edges, "an outline crosses itself")
    return shapely.MultiPolygon(polygons_of([polygon])[0])


def _refuse_pile(geometries: Any, cause: str) -> None:
    tree, pairs = shapely.STRtree(geometries), 0
    for start in range(0, len(geometries), 100):
        pairs += tree.query(geometries[start : start + 100]).shape[1]
        if pairs > _MOST_PAIRS + _MOST_PAIRS_EACH * len(geometries):
            raise ValueError(f"{cause} over {_MOST_PAIRS // 2:,} times")
