"""Reading files of points, and pairing them with a project's slides."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PureWindowsPath

import numpy as np

from histoloop.errors import HistoloopError, count, some
from histoloop.geometry import Floats
from histoloop.labels.classes import name_key
from histoloop.measurements.point_shapes import read_point_shapes
from histoloop.measurements.point_tables import read_point_table
from histoloop.measurements.points import Points
from histoloop.project.entry import Entry
from histoloop.project.pairing import Pairing
from histoloop.project.slide_list import Sources, as_paths
from histoloop.slides.slide import Slide
from histoloop.tables import TABLE_ENDINGS

log = logging.getLogger(__name__)

_ENDINGS = (*TABLE_ENDINGS, ".geojson", ".json", ".anot", ".xml")
# What people put after a slide's name, and the scene that QuPath puts after an image's.
_SUFFIX = re.compile(r"(?i)([._ -]+(points?|cells?|nuclei|detections?|measurements?))+$| - [^-]*$")
# A number or one letter after a slide's name is likelier to name another slide than a marker.
_MARKER = re.compile(r"[._ ]+(?=([^\W\d_].+))")
# QuPath's classes for what it finds inside cells.
_SUBCELLULAR = ("Subcellular spot", "Subcellular cluster")
# Cells on a slide's very edge may have their centres just off it. More is a sign of other units.
_MOST_OFF_SLIDE = 0.01
_NONE = np.zeros((0, 2), np.float32)


class PointFiles:
    """The points on the `wanted` slides. A slide with a file that fails gets none at all."""

    def __init__(self, sources: Sources, entries: Sequence[Entry], wanted: Sequence[Entry]) -> None:
        self._pairing, self._wanted = Pairing(entries), {e.name: e.slide for e in wanted}
        self._spellings: dict[str, str] = {}
        self._spoilt: set[str] = set()
        self._panels: list[tuple[str, frozenset[str]]] = []  # A slide, and one file's kinds there.
        self._passed_over: list[str] = []
        self.by_slide: dict[str, Points] = {}
        self.failures: list[str] = []
        given = as_paths(sources)
        files = dict.fromkeys(file for path in given for file in _files(path))
        for file in files:
            named, marker = self._split(file.stem)
            # A file that is given alone for one slide needs no particular name.
            named = named or (wanted[0] if len(wanted) == 1 and file in given else None)
            try:
                self._read(file, named, marker if len(files) > 1 else "")
            except HistoloopError as error:
                self.failures.append(str(error))
                self._spoilt.update([named.name] if named else [])
        self.by_slide = {k: points for k, points in self.by_slide.items() if k not in self._spoilt}
        self._add_zeros()
        self._tell_of_blanks()

    @property
    def kinds(self) -> list[str]:
        return sorted({kind for points in self.by_slide.values() for kind in points})

    def _named(self, name: str) -> Entry | None:
        names = (name, _SUFFIX.sub("", name))
        return next(filter(None, (self._pairing.find(Path(f"{n}.x")) for n in names)), None)

    def _split(self, stem: str) -> tuple[Entry | None, str]:
        """The slide that a file is named after, and any marker that follows, as in A_CD8."""
        if entry := self._named(stem):
            return entry, ""
        for gap in reversed(list(_MARKER.finditer(stem))):
            if entry := self._named(stem[: gap.start()]):
                return entry, _SUFFIX.sub("", gap[1])
        return None, ""

    def _read(self, file: Path, named: Entry | None, marker: str) -> None:
        strangers = []

        @cache
        def slide_of(name: str) -> Slide | None:
            entry = self._named(PureWindowsPath(name).name) if name else named
            if entry is None and not name:
                raise HistoloopError(
                    f"{file.name} does not say which slide its points are on.\n"
                    "Name it after its slide, or give a table a slide column."
                )
            strangers.extend([name] * (entry is None))
            return self._wanted.get(entry.name) if entry else None

        if file.suffix.lower() in TABLE_ENDINGS:
            found = read_point_table(file, slide_of)
        else:
            found = {s.name: read_point_shapes(file, s) for s in filter(None, [slide_of("")])}
        if not found:
            self._passed_over.append(file.name)
        for name, points in found.items():
            cells = _without_spots(file, points)
            if marker and named and list(found) == [named.name]:
                log.info("%s: counted on %s, as %s.", file.name, name, marker)
                cells = {f"{marker} {kind}": xy for kind, xy in (cells or {"": _NONE}).items()}
            try:
                self._add(file, self._wanted[name], cells)
            except HistoloopError as error:
                self.failures.append(str(error))
                self._spoilt.add(name)
        if strangers:
            self.failures.append(
                f"{file.name} has points on slides that the project lacks: {some(strangers)}.\n"
                "Correct those names, or delete their rows."
            )

    def _add(self, file: Path, slide: Slide, points: Points) -> None:
        size, total = (slide.box.width, slide.box.height), sum(map(len, points.values()))
        off = sum(int(((xy < 0) | (xy >= size)).any(axis=1).sum()) for xy in points.values())
        if off > max(_MOST_OFF_SLIDE * total, total > 1):
            raise HistoloopError(
                f"{file.name} has {off:,} of its {count(total, 'point')} outside {slide.name} "
                f"({size[0]} × {size[1]} px).\nCheck that they are in that slide's level-0 pixels."
            )
        if off:
            log.warning("%s has %s outside %s.", file.name, count(off, "point"), slide.name)
        by_kind: dict[str, list[Floats]] = defaultdict(list)
        for kind, xy in points.items():
            key = name_key(kind) + "-" * kind.rstrip().endswith("-")  # CD8- is not CD8.
            by_kind[self._spellings.setdefault(key, " ".join(kind.split()))].append(xy)
        earlier = self.by_slide.setdefault(slide.name, {})
        if by_kind.keys() & earlier.keys() or (by_kind and earlier and "" in {*by_kind, *earlier}):
            raise HistoloopError(
                f"{file.name} and another file have points of one kind, or of none, on "
                f"{slide.name}, and may hold the same cells.\nLeave one out, join them in one "
                f"file, or name each after its marker, like {slide.name}_CD8{file.suffix}."
            )
        self._panels.append((slide.name, frozenset(by_kind)))
        earlier |= {kind: np.concatenate(parts) for kind, parts in by_kind.items()}

    def _add_zeros(self) -> None:
        """A file with only some of another's kinds is from the same count, which found no more."""
        panels = {kinds for name, kinds in self._panels if name in self.by_slide}
        for name, own in self._panels:
            if name in self.by_slide and own != {""}:
                counted = {kind for kinds in panels if own <= kinds for kind in kinds}
                self.by_slide[name] = dict.fromkeys(counted, _NONE) | self.by_slide[name]

    def _tell_of_blanks(self) -> None:
        without = some([name for name in self._wanted if name not in self.by_slide])
        others = f" These files are of other slides: {some(self._passed_over)}."
        if not self.by_slide and not self.failures:
            self.failures.append(
                f"No points were given for {without}.{others}\n"
                "Name each file after its slide, or measure those slides."
            )
        elif without:
            log.warning(
                "With no points, and so with blank counts: %s.%s",
                *(without, others * bool(self._passed_over)),
            )


def _without_spots(file: Path, points: Points) -> Points:
    """Spots count only where there are no cells for them to lie in."""
    cells = {kind: xy for kind, xy in points.items() if not kind.startswith(_SUBCELLULAR)}
    if cells and (spots := sum(len(xy) for kind, xy in points.items() if kind not in cells)):
        log.info("%s: left out %s.", file.name, count(spots, "subcellular spot"))
    return cells or points


def _files(path: Path) -> list[Path]:
    found = sorted(path.iterdir()) if path.is_dir() else [path]
    found = [
        file
        for file in found
        if file.suffix.lower() in _ENDINGS and file.is_file() and file.name[0] not in ".~"
    ]
    if not found:
        cause = "holds no points that can be read" if path.exists() else "does not exist"
        raise HistoloopError(
            f"{path} {cause}.\nGive a CSV, TSV, xlsx, GeoJSON or ASAP file, or a folder of them."
        )
    return found
