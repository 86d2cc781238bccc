"""Labelled areas as level-0 polygons: repairing them, and resolving their overlaps."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import shapely
from shapely import Polygon
from shapely.geometry.base import BaseGeometry

from histoloop.geometry import Box, Flags, Integers, overlapping
from histoloop.labels.classes import ERASED
from histoloop.labels.patches import Geometries, Polygons, array_of

# Polygons that do not overlap, by class id or mark.
type Layer = dict[int, list[Polygon]]
# For some polygons, by index, the indices of those that lie over them.
type Covers = dict[int, list[int]]

# In pixels. Cutting along an edge whose crossings were rounded leaves pieces far thinner than this.
_SLIVER = 1e-6


class Shape(NamedTuple):
    """An area and what it is: a class id, or one of the marks in `labels.classes`."""

    meaning: int
    geometry: BaseGeometry


def rectangle(box: Box) -> Polygon:
    return shapely.box(*box.corners)


def polygons_of(geometries: Iterable[BaseGeometry]) -> tuple[list[Polygon], Integers]:
    """The valid polygons that make up the geometries, and which geometry each came from.

    One that is valid already stays the very same object.
    """
    parts, owners = _parts(array_of(geometries).copy())
    broken = ~shapely.is_valid(parts)
    parts[broken] = shapely.make_valid(parts[broken], method="structure", keep_collapsed=False)
    parts, sources = _parts(parts)
    areas = shapely.area(parts) > 0
    return parts[areas].tolist(), owners[sources[areas]]


def _parts(geometries: Geometries) -> tuple[Geometries, Integers]:
    parts, owners = geometries, np.arange(len(geometries))
    while (several := shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        counts, inner = np.where(several, shapely.get_num_geometries(parts), 1), parts[several]
        parts, owners = parts.repeat(counts), owners.repeat(counts)
        parts[several.repeat(counts)] = shapely.get_parts(inner)
    return parts, owners


def unpacked(shapes: Sequence[Shape]) -> tuple[Geometries, Integers]:
    """The valid polygons that make up the shapes, and the meaning of each."""
    polygons, owners = polygons_of(shape.geometry for shape in shapes)
    return array_of(polygons), np.array([shape.meaning for shape in shapes], np.int64)[owners]


def flatten(shapes: Sequence[Shape]) -> Layer:
    """What shows when the shapes are painted in order, each over those before it."""
    polygons, meanings = unpacked(shapes)
    pieces, owners = less(polygons, polygons, covering(polygons))
    return by_meaning(pieces, meanings[owners])


def painted_over(layer: Layer, above: Sequence[Shape]) -> Layer:
    """Like `flatten`, but quicker: it never compares two shapes of the layer, or two above."""
    (below, own), (over, meanings) = arrays_of(layer), unpacked(above)
    pieces, owners = less(below, over, meeting(below, over))
    return by_meaning(np.concatenate([pieces, over]), np.concatenate([own[owners], meanings]))


def by_meaning(polygons: Geometries, meanings: Integers) -> Layer:
    found = dict.fromkeys(meanings.tolist())
    return {each: Polygons(polygons[meanings == each]) for each in found if each != ERASED}


def arrays_of(layer: Layer) -> tuple[Geometries, Integers]:
    """Its polygons, and the meaning of each."""
    counts = [len(polygons) for polygons in layer.values()]
    return array_of(all_polygons([layer])), np.array([*layer], np.int64).repeat(counts)


def less(polygons: Geometries, above: Geometries, covers: Covers) -> tuple[Geometries, Integers]:
    """The pieces that are left outside covers, which are among `above`, and the polygon of each."""
    cut = np.array(sorted(covers), np.int64)
    # Sorted, since a union's rounding and its first vertex depend on the order of its parts.
    unions = array_of(
        shapely.disjoint_subset_union_all(above[sorted(own)]) if own[1:] else above[own[0]]
        for own in map(covers.__getitem__, cut.tolist())
    )
    pieces, owners = replaced(polygons, cut, shapely.difference(polygons[cut], unions))
    solid = ~np.isin(owners, cut)
    solid[~solid] = shapely.area(rests := pieces[~solid]) > _SLIVER * shapely.length(rests)
    return pieces[solid], owners[solid]


def replaced(polygons: Geometries, some: Integers, new: Geometries) -> tuple[Geometries, Integers]:
    """The polygons with the parts of a new geometry for each of `some`, and the origin of each."""
    parts, sources = polygons_of(new)
    counts, is_new = np.ones(len(polygons), np.int64), np.zeros(len(polygons), bool)
    counts[some], is_new[some] = np.bincount(sources, minlength=len(some)), True
    owners = np.arange(len(polygons)).repeat(counts)
    pieces = polygons[owners]
    pieces[is_new[owners]] = array_of(parts)
    return pieces, owners


def meeting(polygons: Geometries, above: Geometries) -> Covers:
    """For each polygon that some of those above overlap or touch, their indices."""
    return _grouped(*shapely.STRtree(above).query(polygons, predicate="intersects").reshape(2, -1))


def beside(polygons: Geometries, others: Geometries) -> Integers:
    """The indices of the polygons whose bounds meet those of any other."""
    return np.unique(shapely.STRtree(others).query(polygons).reshape(2, -1)[0])


def covering(polygons: Geometries, which: Integers | None = None) -> Covers:
    """For each polygon (of `which`) that later ones overlap by more than an edge, their indices."""
    which = np.arange(len(polygons)) if which is None else which
    asked, later = shapely.STRtree(polygons).query(polygons[which]).reshape(2, -1)
    earlier = which[asked]
    earlier, later = earlier[earlier < later], later[earlier < later]
    sizes = shapely.get_num_coordinates(polygons)
    outer, inner = np.where(sizes[earlier] >= sizes[later], [earlier, later], [later, earlier])
    # Prepared, a large polygon answers for thousands of small neighbours in logarithmic time.
    # These are copies, since threads cannot share a prepared one.
    distinct, place = np.unique(outer, return_inverse=True)
    shapely.prepare(copies := shapely.get_geometry(polygons[distinct], 0))
    large, small = copies[place], polygons[inner]
    overlap = shapely.intersects(large, small) & ~_in_holes(polygons, outer, inner)
    overlap[overlap] = ~shapely.touches(large[overlap], small[overlap])
    return _grouped(earlier[overlap], later[overlap])


def _grouped(below: Integers, above: Integers) -> Covers:
    covers = defaultdict(list)
    for index, cover in zip(below.tolist(), above.tolist(), strict=True):
        covers[index].append(cover)
    return covers


def _in_holes(polygons: Geometries, outer: Integers, inner: Integers) -> Flags:
    """Which pairs are a sieve and what lies in a hole of it. `touches` would visit every hole."""
    sieves = np.unique(outer[shapely.get_num_interior_rings(polygons[outer]) > 20])
    if not len(sieves):
        return np.zeros(len(outer), bool)
    rings, owners = shapely.get_rings(polygons[sieves], return_index=True)
    holes = np.diff(owners, prepend=-1) == 0
    filled = shapely.polygons(rings[holes])
    hole, held = shapely.STRtree(polygons).query(filled, predicate="covers").reshape(2, -1)
    return np.isin(
        outer * len(polygons) + inner, sieves[owners[holes]][hole] * len(polygons) + held
    )


def shapes_of(layer: Layer) -> list[Shape]:
    return [Shape(meaning, polygon) for meaning, polygons in layer.items() for polygon in polygons]


def wkb_of(shapes: Sequence[Shape]) -> list[bytes]:
    return list(shapely.to_wkb(array_of(shape.geometry for shape in shapes)))


def all_polygons(layers: Iterable[Layer]) -> list[Polygon]:
    return [polygon for layer in layers for polygons in layer.values() for polygon in polygons]


def near(layer: Layer, box: Box) -> Geometries:
    """The polygons whose bounds overlap the box."""
    lists = map(Polygons.of, layer.values())
    return array_of(p for each in lists for p in each.array[overlapping(each.bounds, box)])


def shapes_beside(layer: Layer, shapes: Sequence[Shape]) -> list[Shape]:
    polygons, meanings = arrays_of(layer)
    some = beside(polygons, array_of(shape.geometry for shape in shapes))
    return list(map(Shape, meanings[some].tolist(), polygons[some], strict=True))


def area_of(polygons: Sequence[BaseGeometry]) -> float:
    """In square level-0 pixels."""
    if isinstance(polygons, Polygons):
        return polygons.area
    return float(shapely.area(array_of(polygons)).sum())
