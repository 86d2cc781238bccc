"""Polygons painted in order, and what shows of each. A change works only on those that it meets."""

import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import shapely

from histoloop.files import replacing
from histoloop.geometry import Integers
from histoloop.labels.patches import Geometries
from histoloop.labels.shapes import Layer, beside, by_meaning, covering, less, meeting

# In square pixels. Cutting a piece along an edge that an earlier cut rounded can leave this much.
_SLIVER = 1e-6
# A new process makes fewer changes than this again in a fraction of a second.
_WORTH_SAVING = 200


@dataclass(frozen=True, eq=False)
class Stack:
    polygons: Geometries  # Valid, from the lowest up.
    meanings: Integers
    pieces: (
        Geometries  # What shows, in the same order. A polygon that shows whole is its own piece.
    )
    owners: Integers  # Each piece's polygon.
    unsaved: int = 0  # How many polygons have come or gone since it was read or saved.

    @cached_property
    def layer(self) -> Layer:
        return by_meaning(self.pieces, self.meanings[self.owners])

    def changed(self, kept: int, polygons: Geometries, meanings: Integers) -> "Stack":
        """Its lowest `kept` polygons, with these painted over them."""
        below, owners = self._showing(kept)
        below, sources = less(below, polygons, covers := meeting(below, polygons))
        solid = ~np.isin(sources, list(covers))
        solid[~solid] = shapely.area(below[~solid]) > _SLIVER
        above, own = less(polygons, polygons, covering(polygons))
        return Stack(
            np.concatenate([self.polygons[:kept], polygons]),
            np.concatenate([self.meanings[:kept], meanings]),
            np.concatenate([below[solid], above]),
            np.concatenate([owners[sources[solid]], kept + own]),
            self.unsaved + len(self.polygons) - kept + len(polygons),
        )

    def _showing(self, kept: int) -> tuple[Geometries, Integers]:
        """The pieces, and their owners, if there were only the lowest `kept` polygons."""
        if kept == len(self.polygons):
            return self.pieces, self.owners
        polygons = self.polygons[:kept]
        bared = beside(polygons, self.polygons[kept:])
        around = beside(polygons, polygons[bared])
        some = polygons[around]
        pieces, sources = less(some, some, covering(some, np.searchsorted(around, bared)))
        new = np.isin(owners := around[sources], bared)
        stay = (self.owners < kept) & ~np.isin(self.owners, bared)
        return _in_order([self.pieces[stay], pieces[new]], [self.owners[stay], owners[new]])

    def saved(self, path: Path) -> "Stack":
        """The file holds only the pieces of cut polygons, and is written once many have changed."""
        if self.unsaved < _WORTH_SAVING:
            return self
        pairs = zip(self.pieces, self.polygons[self.owners], strict=True)
        whole = np.array([piece is polygon for piece, polygon in pairs], bool)
        pieces = shapely.GeometryCollection(self.pieces[~whole].tolist())
        # A project that can only be read is merely slower.
        with suppress(OSError), replacing(path) as partial, partial.open("wb") as file:
            np.savez(
                file,
                checksums=_checksums(self.polygons),
                bounds=shapely.bounds(self.polygons),
                whole=self.owners[whole],
                owners=self.owners[~whole],
                pieces=np.frombuffer(pieces.wkb, np.uint8),
            )
        return replace(self, unsaved=0)

    @classmethod
    def of(cls, polygons: Geometries, meanings: Integers, path: Path) -> "Stack":
        """It starts from the stack saved at `path`, as far up as that had the same polygons."""
        try:
            with path.open("rb") as file:
                saved = dict(np.load(file))
        except (OSError, ValueError, EOFError, BadZipFile):
            nothing = polygons[:0], meanings[:0]
            return cls(*nothing, *nothing).changed(0, polygons, meanings)
        theirs, ours = saved["checksums"], _checksums(polygons[: len(saved["checksums"])])
        kept = int(np.argmax(np.append(theirs[: len(ours)] != ours, True)))
        # Of those that are gone, it only matters where they were.
        earlier = np.concatenate([polygons[:kept], shapely.box(*saved["bounds"][kept:].T)])
        cut = shapely.get_parts(shapely.from_wkb(saved["pieces"].tobytes()))
        showing = _in_order([earlier[saved["whole"]], cut], [saved["whole"], saved["owners"]])
        return cls(earlier, meanings, *showing).changed(kept, polygons[kept:], meanings[kept:])


def _in_order(pieces: list[Geometries], owners: list[Integers]) -> tuple[Geometries, Integers]:
    order = np.argsort(joined := np.concatenate(owners), kind="stable")
    return np.concatenate(pieces)[order], joined[order]


def _checksums(polygons: Geometries) -> Integers:
    points, ends = shapely.get_coordinates(polygons), shapely.get_num_coordinates(polygons).cumsum()
    return np.array(
        [zlib.crc32(points[a:b].data) for a, b in pairwise([0, *ends.tolist()])], np.int64
    )
