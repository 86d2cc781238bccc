"""Holes, for formats that draw them as shapes of their own, or cannot hold them at all."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import shapely
from shapely import Polygon
from shapely.geometry.base import BaseGeometry

from histoloop.labels.shapes import polygons_of

# An island that was drawn by hand may stray a little over its hole's edge.
_ISLAND_SHARE = 0.95


def less_holes(areas: Sequence[BaseGeometry], holes: Sequence[BaseGeometry]) -> list[BaseGeometry]:
    """Each valid area with the holes cut out of it. One that lies in a hole is an island there."""
    cut, shapes, gaps = list(areas), np.array(areas, object), np.array(holes, object)
    area, hole = shapely.STRtree(gaps).query(shapes, predicate="intersects").reshape(2, -1)
    least = _ISLAND_SHARE * shapely.area(shapes)[area]
    island = shapely.area(gaps)[hole] >= least
    shapely.prepare(gaps)
    straying = island.copy()
    straying[island] = ~shapely.covers(gaps[hole[island]], shapes[area[island]])
    shared = shapely.intersection(shapes[area[straying]], gaps[hole[straying]])
    island[straying] = shapely.area(shared) >= least[straying]
    own = defaultdict(list)
    for index, gap in zip(area[~island].tolist(), gaps[hole[~island]], strict=True):
        own[index].append(gap)
    for index, its_holes in own.items():
        cut[index] = cut[index].difference(shapely.disjoint_subset_union_all(its_holes))
    return cut


def solid_parts(polygon: Polygon) -> list[Polygon]:
    """Polygons with no holes that together make this one: it is cut straight through each hole."""
    if not (holes := shapely.get_num_interior_rings(polygon)):
        return [polygon]
    left, top, right, bottom = polygon.bounds
    axis = int(bottom - top > right - left)
    bounds = shapely.bounds(shapely.get_rings(polygon)[1:])
    # Through the middle hole, so that each half has at most half of them.
    cut = np.sort(bounds[:, axis] + bounds[:, axis + 2])[holes // 2] / 2
    halves = np.array([[left - 1, top - 1, right + 1, bottom + 1]] * 2)
    halves[0, axis + 2] = halves[1, axis] = cut
    parts, _ = polygons_of([polygon & shapely.box(x0, y0, x1, y1) for x0, y0, x1, y1 in halves])
    return [solid for part in parts for solid in solid_parts(part)]
