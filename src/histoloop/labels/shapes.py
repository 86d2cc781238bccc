"""Labelled areas as level-0 polygons: repairing them, and resolving their overlaps."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Polygon
from shapely.geometry.base import BaseGeometry

from histoloop.geometry import Box, Flags, Integers
from histoloop.labels.classes import ERASED

# Polygons that do not overlap, by class id or mark.
Layer: TypeAlias = dict[int, list[Polygon]]


class Shape(NamedTuple):
    """An area and what it is: a class id, or one of the marks in `labels.classes`."""

    meaning: int
    geometry: BaseGeometry


def rectangle(box: Box) -> Polygon:
    return shapely.box(*box.corners)


def polygons_of(geometries: Sequence[BaseGeometry]) -> tuple[list[Polygon], Integers]:
    """The valid polygons that make up the geometries, and which geometry each came from."""
    parts, owners = shapely.get_parts(np.array(geometries, object), return_index=True)
    broken = ~shapely.is_valid(parts)
    parts[broken] = shapely.make_valid(parts[broken], method="structure", keep_collapsed=False)
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        parts, inner = shapely.get_parts(parts, return_index=True)
        owners = owners[inner]
    areas = shapely.area(parts) > 0
    return list(parts[areas]), owners[areas]


def flatten(shapes: Sequence[Shape]) -> Layer:
    """What shows when the shapes are painted in order, each over those before it."""
    polygons, owners = polygons_of([shape.geometry for shape in shapes])
    visible: list[BaseGeometry] = list(polygons)
    for index, covers in covering(polygons).items():
        above = shapely.disjoint_subset_union_all([polygons[cover] for cover in covers])
        visible[index] = polygons[index].difference(above)
    return layer_of(visible, [shapes[owner].meaning for owner in owners])


def painted_over(layer: Layer, above: Sequence[Shape]) -> Layer:
    """Like `flatten`, but quicker: it never compares two shapes of the layer, or two above."""
    tree, shapes = shapely.STRtree([shape.geometry for shape in above]), shapes_of(layer)
    for index, (meaning, polygon) in enumerate(shapes if above else ()):
        if len(near := tree.query(polygon, predicate="intersects")):
            rest = polygon.difference(shapely.union_all(tree.geometries[near]))
            shapes[index] = Shape(meaning, rest)
    shapes += [shape for shape in above if shape.meaning != ERASED]
    return layer_of([shape.geometry for shape in shapes], [shape.meaning for shape in shapes])


def layer_of(geometries: Sequence[BaseGeometry], meanings: Sequence[int]) -> Layer:
    layer: Layer = defaultdict(list)
    for piece, source in zip(*polygons_of(geometries), strict=True):
        layer[meanings[source]].append(piece)
    layer.pop(ERASED, None)
    return dict(layer)


def covering(polygons: Sequence[BaseGeometry]) -> dict[int, list[int]]:
    """For each polygon that later ones overlap by more than an edge, their indices."""
    array = np.array(polygons, object)
    earlier, later = shapely.STRtree(array).query(array).reshape(2, -1)
    earlier, later = earlier[earlier < later], later[earlier < later]
    # Prepared, a large polygon answers for thousands of small neighbours in logarithmic time.
    shapely.prepare(array)
    sizes = shapely.get_num_coordinates(array)
    first_is_larger = sizes[earlier] >= sizes[later]
    outer, inner = np.where(first_is_larger, [earlier, later], [later, earlier])
    large, small = array[outer], array[inner]
    overlap = shapely.intersects(large, small) & ~_in_holes(array, outer, inner)
    overlap[overlap] = ~shapely.touches(large[overlap], small[overlap])
    shapely.destroy_prepared(array)
    covers = defaultdict(list)
    for below, above in zip(earlier[overlap].tolist(), later[overlap].tolist(), strict=True):
        covers[below].append(above)
    return covers


def _in_holes(polygons: NDArray[np.object_], outer: Integers, inner: Integers) -> Flags:
    """Which pairs are a sieve and what lies in a hole of it. `touches` would visit every hole."""
    sieves = np.flatnonzero(shapely.get_num_interior_rings(polygons) > 20)
    rings, owners = shapely.get_rings(polygons[sieves], return_index=True)
    holes = np.diff(owners, prepend=-1) == 0
    filled = shapely.polygons(rings[holes]) if len(sieves) else polygons[:0]
    hole, held = shapely.STRtree(polygons).query(filled, predicate="covers").reshape(2, -1)
    return np.isin(
        outer * len(polygons) + inner, sieves[owners[holes]][hole] * len(polygons) + held
    )


def shapes_of(layer: Layer) -> list[Shape]:
    return [Shape(meaning, polygon) for meaning, polygons in layer.items() for polygon in polygons]


def all_polygons(layers: Iterable[Layer]) -> list[Polygon]:
    return [polygon for layer in layers for polygons in layer.values() for polygon in polygons]


def area_of(polygons: Sequence[BaseGeometry]) -> float:
    """In square level-0 pixels."""
    return float(shapely.area(np.array(polygons, object)).sum())
