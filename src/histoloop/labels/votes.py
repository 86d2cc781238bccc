"""Several readers' labels of one slide, cut into spots on which each reader said one thing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from histoloop.geometry import Doubles, Flags, Integers
from histoloop.labels.classes import ERASED
from histoloop.labels.shapes import Layer, Shape, shapes_of

SILENT = ERASED  # The vote of a reader who left a spot unlabelled.


@dataclass(frozen=True, eq=False)
class Votes:
    readers: list[str]
    spots: NDArray[Any]  # Polygons that share their edges exactly.
    meanings: Integers  # (spots, readers)
    alone: list[Shape]  # What no other reader's labels touch.

    @classmethod
    def of(cls, layers: Mapping[str, Layer]) -> "Votes":
        own = [shapes_of(layer) for layer in layers.values()]
        shapes = [shape for each in own for shape in each]
        readers = np.repeat(np.arange(len(own)), [len(each) for each in own])
        polygons = np.array([shape.geometry for shape in shapes], object)
        met = np.zeros(len(shapes), bool)
        if len(own) > 1:
            one, other = shapely.STRtree(polygons).query(polygons).reshape(2, -1)
            met[one[readers[one] != readers[other]]] = True
        outlines = shapely.union_all(shapely.boundary(polygons[met]))
        spots = shapely.get_parts(shapely.polygonize(shapely.get_parts(outlines)))
        inside = shapely.STRtree(shapely.point_on_surface(spots))
        shape, spot = inside.query(polygons[met], predicate="contains").reshape(2, -1)
        meanings = np.full((len(spots), len(own)), SILENT)
        given = np.array([shape.meaning for shape in shapes], np.int64)
        meanings[spot, readers[met][shape]] = given[met][shape]
        labelled = (meanings != SILENT).any(axis=1)
        alone = [shapes[index] for index in np.flatnonzero(~met)]
        return cls(list(layers), spots[labelled], meanings[labelled], alone)

    @property
    def compared(self) -> Flags:
        """The spots to which at least two readers gave a class."""
        compared: Flags = (self.meanings > 0).sum(axis=1) > 1
        return compared

    @property
    def disputed(self) -> Flags:
        """The spots that were given different classes."""
        highest = self.meanings.max(axis=1, keepdims=True, initial=0)
        disputed: Flags = ((self.meanings > 0) & (self.meanings != highest)).any(axis=1)
        return disputed


class Tally(NamedTuple):
    """How much area got each combination of classes. Marks count as no vote."""

    readers: list[str]
    classes: Integers  # (combinations, readers)
    areas: Doubles

    @classmethod
    def of(cls, slides: Iterable[tuple[Votes, float]]) -> "Tally":
        """Each slide comes with the area of one of its pixels."""
        shared = [(votes, pixel) for votes, pixel in slides if votes.compared.any()]
        readers = sorted({reader for votes, _ in shared for reader in votes.readers})
        rows, areas = [np.zeros((0, len(readers)), np.int64)], [np.zeros(0)]
        for votes, pixel in shared:
            given = votes.meanings[votes.compared]
            rows.append(np.full((len(given), len(readers)), SILENT))
            rows[-1][:, [readers.index(r) for r in votes.readers]] = given.clip(SILENT)
            areas.append(shapely.area(votes.spots[votes.compared]) * pixel)
        if not shared:
            return cls(readers, rows[0], areas[0])
        classes, which = np.unique(np.vstack(rows), axis=0, return_inverse=True)
        return cls(readers, classes, np.bincount(which, np.concatenate(areas)).astype(np.float64))
