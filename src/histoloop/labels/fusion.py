"""One set of labels from those of several readers."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import shapely

from histoloop.labels.classes import EXCLUDED, UNSURE
from histoloop.labels.shapes import Layer, all_polygons, shapes_of


def fuse(readers: Sequence[Layer]) -> Layer:
    """A vote among those who labelled each spot. A tie is unsure, and anyone can exclude."""
    if len(readers) <= 1:
        return readers[0] if readers else {}
    outlines = shapely.union_all(shapely.boundary(np.array(all_polygons(readers), object)))
    faces = shapely.get_parts(shapely.polygonize(shapely.get_parts(outlines)))
    shapes = [shape for layer in readers for shape in shapes_of(layer)]
    inside = shapely.STRtree(shapely.point_on_surface(faces))
    votes: dict[int, Counter[int]] = defaultdict(Counter)
    geometries = np.array([shape.geometry for shape in shapes], object)
    for shape, face in inside.query(geometries, predicate="contains").T:
        votes[face][shapes[shape].meaning] += 1
    fused: Layer = defaultdict(list)
    for face, tally in sorted(votes.items()):
        fused[_winner(tally)].append(faces[face])
    return dict(fused)


def _winner(tally: Counter[int]) -> int:
    if EXCLUDED in tally:
        return EXCLUDED
    del tally[UNSURE]
    leaders = [meaning for meaning, votes in tally.items() if votes == max(tally.values())]
    return leaders[0] if len(leaders) == 1 else UNSURE
