"""Polygons painted in order, and what shows of each. A change works only on those that it meets."""

import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from itertools import pairwise
from pathlib import Path

import numpy as np
import shapely

from histoloop.files import key_of, replacing
from histoloop.geometry import Integers
from histoloop.labels.patches import Geometries
from histoloop.labels.shapes import Layer, beside, by_meaning, covering, less, meeting

# A new process makes fewer changes than this again in a fraction of a second.
_WORTH_SAVING = 200
# Raise the number when the files' layout changes, or what is worked out for them.
_MADE_BY = 1, shapely.geos_version


@dataclass(frozen=True, eq=False)
class Stack:
    """However it was reached, its layer is to the last bit what `flatten` makes of its polygons."""

    polygons: Geometries  # Valid, from the lowest up.
    meanings: Integers
    pieces: Geometries  # What shows, in order. A polygon that shows whole is its own piece.
    owners: Integers  # Each piece's polygon.
    unsaved: int = 0  # How many polygons have come or gone since it was read or saved.

    @cached_property
    def layer(self) -> Layer:
        return by_meaning(self.pieces, self.meanings[self.owners])

    def changed(self, kept: int, polygons: Geometries, meanings: Integers) -> Stack:
        """Its lowest `kept` polygons, with these painted over them."""
        below, gone = self.polygons[:kept], self.polygons[kept:]
        everything = np.concatenate([below, polygons])
        showing = np.unique(self.owners[self.owners < kept])  # What is buried stays so.
        covered = showing[list(meeting(below[showing], polygons))]
        stale = np.concatenate([beside(below, gone), covered, np.arange(kept, len(everything))])
        # Each is cut afresh. Cutting its pieces again would round them by the order of events.
        around = np.union1d(stale, beside(below, everything[stale]))
        some, is_stale = everything[around], np.isin(around, stale)
        pieces, sources = less(some, some, covering(some, np.flatnonzero(is_stale)))
        new, stay = is_stale[sources], (self.owners < kept) & ~np.isin(self.owners, stale)
        return Stack(
            everything,
            np.concatenate([self.meanings[:kept], meanings]),
            *_in_order([self.pieces[stay], pieces[new]], [self.owners[stay], around[sources[new]]]),
            self.unsaved + len(gone) + len(polygons),
        )

    def saved(self, path: Path) -> Stack:
        """The file holds only the pieces of cut polygons, and is written once many have changed."""
        if self.unsaved < _WORTH_SAVING:
            return self
        pairs = zip(self.pieces, self.polygons[self.owners], strict=True)
        whole = np.array([piece is polygon for piece, polygon in pairs], bool)
        pieces = shapely.GeometryCollection(self.pieces[~whole].tolist())
        np.savez(
            file := BytesIO(),
            checksums=_checksums(self.polygons),
            bounds=shapely.bounds(self.polygons),
            whole=self.owners[whole],
            owners=self.owners[~whole],
            pieces=np.frombuffer(pieces.wkb, np.uint8),
        )
        write_sealed(path, file.getvalue())
        return replace(self, unsaved=0)

    @classmethod
    def of(cls, polygons: Geometries, meanings: Integers, path: Path) -> Stack:
        """It starts from the stack saved at `path`, as far up as that had the same polygons."""
        if not (content := read_sealed(path)):
            nothing = polygons[:0], meanings[:0]
            return cls(*nothing, *nothing).changed(0, polygons, meanings)
        saved = dict(np.load(BytesIO(content), allow_pickle=False))
        theirs, ours = saved["checksums"], _checksums(polygons[: len(saved["checksums"])])
        kept = int(np.argmax(np.append(theirs[: len(ours)] != ours, True)))
        # Of those that are gone, it only matters where they were.
        earlier = np.concatenate([polygons[:kept], shapely.box(*saved["bounds"][kept:].T)])
        cut = shapely.get_parts(shapely.from_wkb(saved["pieces"].tobytes()))
        showing = _in_order([earlier[saved["whole"]], cut], [saved["whole"], saved["owners"]])
        return cls(earlier, meanings, *showing).changed(kept, polygons[kept:], meanings[kept:])


def write_sealed(path: Path, content: bytes, key: str = "") -> None:
    """With a digest, so that it is read only if it is intact and the same `key` is asked for."""
    # A project that can only be read is merely slower.
    with suppress(OSError), replacing(path) as partial:
        partial.write_bytes(_seal(content, key) + b"\n" + content)


def read_sealed(path: Path, key: str = "") -> bytes | None:
    try:
        seal, _, content = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return content if seal == _seal(content, key) else None


def _seal(content: bytes, key: str) -> bytes:
    return key_of(content, key, _MADE_BY).encode()


def _in_order(pieces: list[Geometries], owners: list[Integers]) -> tuple[Geometries, Integers]:
    order = np.argsort(joined := np.concatenate(owners), kind="stable")
    return np.concatenate(pieces)[order], joined[order]


def _checksums(polygons: Geometries) -> Integers:
    points, ends = shapely.get_coordinates(polygons), shapely.get_num_coordinates(polygons).cumsum()
    return np.array(
        [zlib.crc32(points[a:b].data) for a, b in pairwise([0, *ends.tolist()])], np.int64
    )
