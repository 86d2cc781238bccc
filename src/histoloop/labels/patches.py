"""Polygons in patches of neighbours, so that what is known of a patch outlasts edits elsewhere."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Polygon
from shapely.geometry.base import BaseGeometry

from histoloop.geometry import Doubles, Grid, Integers

type Geometries = NDArray[np.object_]

_MOST_POINTS = 20_000


def array_of(geometries: Iterable[BaseGeometry]) -> Geometries:
    """Many times quicker than `np.array`, which asks each one whether it is a sequence."""
    return geometries if isinstance(geometries, np.ndarray) else np.fromiter(geometries, object)


class Rings(NamedTuple):
    """Shells wind one way, and holes the other."""

    points: Doubles  # (n, 2), ring after ring.
    sizes: Integers
    bounds: Doubles


class Patch:
    def __init__(self, polygons: Geometries, bounds: Doubles) -> None:
        self.polygons = polygons
        self.bounds = (*bounds[:, :2].min(axis=0), *bounds[:, 2:].max(axis=0))
        self.steps: dict[Grid, tuple[Integers, Doubles]] = {}  # Kept for `labels.coverage`.

    @cached_property
    def area(self) -> float:
        return float(shapely.area(self.polygons).sum())

    @cached_property
    def rings(self) -> Rings:
        rings = shapely.get_rings(shapely.orient_polygons(self.polygons))
        sizes = shapely.get_num_coordinates(rings).astype(np.int64)
        return Rings(shapely.get_coordinates(rings), sizes, shapely.bounds(rings))


# By the identities of their polygons, which cannot be reused while the patch holds them.
_patches = WeakValueDictionary[bytes, Patch]()


class Polygons(list[Polygon]):
    """A list that is never changed. Lists share a patch where they hold the very same polygons."""

    def __init__(self, polygons: Iterable[Polygon]) -> None:
        self.array = array_of(polygons)
        super().__init__(self.array.tolist())
        self.bounds: Doubles = shapely.bounds(self.array)
        identities = np.fromiter(map(id, self), np.uintp)
        corners = np.nan_to_num(self.bounds[:, :2].T).clip(0).astype(np.int64)
        sizes, bits = (
            shapely.get_num_coordinates(self.array),
            int(corners.max(initial=0)).bit_length(),
        )
        self.patches = []
        for own in _neighbours(np.flatnonzero(sizes), corners, sizes, bits):
            if not (patch := _patches.get(key := identities[own].tobytes())):
                patch = _patches[key] = Patch(self.array[own], self.bounds[own])
            self.patches.append(patch)

    @classmethod
    def of(cls, polygons: Iterable[Polygon]) -> Polygons:
        return polygons if isinstance(polygons, Polygons) else cls(polygons)

    @property
    def area(self) -> float:
        return sum((patch.area for patch in self.patches), 0.0)

    def __reduce__(self) -> tuple[object, ...]:
        return _from_wkb, (shapely.to_wkb(self.array),)


def _from_wkb(wkb: NDArray[np.object_]) -> Polygons:
    return Polygons(shapely.from_wkb(wkb))


def _neighbours(
    some: Integers, corners: Integers, sizes: NDArray[np.int32], bits: int
) -> Iterator[Integers]:
    """Quarter a square of 2 ** bits pixels, along fixed lines, until each part has few points."""
    if len(some) > 1 and bits and sizes[some].sum() > _MOST_POINTS:
        right, low = (axis[some] >> (bits - 1) & 1 for axis in corners)
        quarters = 2 * low + right
        for quarter in range(4):
            yield from _neighbours(some[quarters == quarter], corners, sizes, bits - 1)
    elif len(some):
        yield some
