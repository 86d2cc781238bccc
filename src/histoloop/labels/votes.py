"""Several readers' labels of one slide, cut into spots on which each reader said one thing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from histoloop.geometry import Doubles, Flags, Integers
from histoloop.labels.classes import ERASED
from histoloop.labels.patches import Geometries
from histoloop.labels.shapes import Layer, arrays_of

SILENT = ERASED  # The vote of a reader who left a spot unlabelled.


@dataclass(frozen=True, eq=False)
class Votes:
    readers: list[str]
    spots: Geometries  # Polygons that share their edges exactly.
    meanings: Integers  # (spots, readers)
    alone: tuple[Geometries, Integers]  # What no other reader's labels touch, and its meanings.

    @classmethod
    def of(cls, layers: Mapping[str, Layer]) -> Votes:
        own = [arrays_of(layer) for layer in layers.values()]
        polygons, given = map(np.concatenate, zip(arrays_of({}), *own, strict=True))
        counts = [len(each) for each, _ in own]
        readers = np.repeat(np.arange(len(own)), counts)
        # Any two that meet include one that is not the busiest reader's.
        fewer = np.flatnonzero(readers != np.argmax(counts or [0]))
        one, other = shapely.STRtree(polygons[fewer]).query(polygons).reshape(2, -1)
        pairs, met = np.array([one, fewer[other]]), np.zeros(len(polygons), bool)
        met[pairs[:, readers[pairs[0]] != readers[pairs[1]]]] = True
        outlines = shapely.union_all(shapely.boundary(polygons[met]))
        spots = shapely.get_parts(shapely.polygonize(shapely.get_parts(outlines)))
        inside = shapely.STRtree(shapely.point_on_surface(spots))
        shape, spot = inside.query(polygons[met], predicate="contains").reshape(2, -1)
        meanings = np.full((len(spots), len(own)), SILENT)
        meanings[spot, readers[met][shape]] = given[met][shape]
        labelled = (meanings != SILENT).any(axis=1)
        alone = polygons[~met], given[~met]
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
    def of(cls, slides: Iterable[tuple[Votes, float]]) -> Tally:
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
