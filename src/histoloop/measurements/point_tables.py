"""Points in a table: plain x and y, QuPath's centroids, or HALO's boxes."""

import re
from collections.abc import Callable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from histoloop.errors import HistoloopError
from histoloop.measurements.points import MOST_BYTES, MOST_KINDS, Gatherer, Points
from histoloop.slides.slide import Slide
from histoloop.tables import Row, table_rows
from histoloop.tables.rows import THOUSANDS


class _Layout(NamedTuple):
    xs: tuple[str, ...]  # The point is the mean of these columns.
    ys: tuple[str, ...]
    in_um: bool = False
    from_qupath: bool = False


def _pair(spelling: str, in_um: bool = False, from_qupath: bool = False) -> _Layout:
    return _Layout((spelling.format("x"),), (spelling.format("y"),), in_um, from_qupath)


_LAYOUTS = (
    *map(_pair, ("{}", "{}_px", "{}_(px)", "centroid_{}", "{}_centroid")),
    _pair("{}_um", in_um=True),
    _pair("{}_(um)", in_um=True),
    _pair("centroid_{}_um", in_um=True, from_qupath=True),
    _pair("centroid_{}_px", from_qupath=True),
    _Layout(("xmin", "xmax"), ("ymin", "ymax")),
)
_SLIDE = ("slide", "image", "image_location", "slide_id", "slide_name", "filename", "file")
_KIND = ("classification", "class", "cell_type", "type")
_FIRST = [layout.xs[0] for layout in _LAYOUTS]
_READ = {*_SLIDE, *_KIND, "label", "object_type"}
_READ |= {column for layout in _LAYOUTS for column in layout.xs + layout.ys}
_NOT_POINTS = ("annotation", "image", "tma core")


def read_point_table(path: Path, slide_of: Callable[[str], Slide | None]) -> dict[str, Points]:
    """By slide name. `slide_of` takes a row's slide, or "", and gives None to leave it out."""
    found: dict[str, Gatherer] = {}
    layout, marks = None, _DecimalMarks()
    rows = iter(table_rows(path, _FIRST, _READ, MOST_BYTES))
    head = list(islice(rows, MOST_KINDS + 1))
    kinds = _KIND if _labels_are_ids(head) else (*_KIND, "label")
    for row in chain(head, rows):
        layout = layout or _layout_of(row)
        slide = slide_of(_first(row, _SLIDE))
        if slide is None or row["object_type"].lower() in _NOT_POINTS:
            continue
        scan, unit = slide.scan, 1.0
        if layout.in_um:  # QuPath knows the file's pixel size, and not a slide list's.
            unit = (layout.from_qupath and scan.um_per_px) or slide.um_per_px
        x, y = (
            sum(marks.read(row, column, size * unit) for column in columns) / len(columns) / unit
            for columns, size in ((layout.xs, scan.width), (layout.ys, scan.height))
        )
        if layout.from_qupath:
            x, y = x + scan.scanned.x, y + scan.scanned.y
        if slide.name not in found:
            found[slide.name] = Gatherer(path.name)
        found[slide.name].add(_first(row, kinds), x, y)
    marks.check()
    if layout is None and (slide := slide_of("")):
        return {slide.name: {}}
    return {name: gatherer.points() for name, gatherer in found.items()}


class _DecimalMarks:
    """1,234 is read as a decimal only if another number shows that the table writes them so."""

    def __init__(self) -> None:
        self._shown: set[str] = set()
        self._doubted: dict[str, HistoloopError] = {}

    def read(self, row: Row, column: str, most: float) -> float:
        number, text = row.number(column, signed=True), row[column]
        if number is None:
            raise row.error(f"{column} is empty.\nFill it in, or delete the line.")
        mark = "," if "," in text else "." * ("." in text)
        if mark and mark not in self._shown:
            if not THOUSANDS.fullmatch(text) or number * 1000 > most:
                self._shown.add(mark)
            elif mark not in self._doubted:
                self._doubted[mark] = row.maybe_thousands(column)
        return number

    def check(self) -> None:
        for mark in self._doubted.keys() - self._shown:
            raise self._doubted[mark]


def _labels_are_ids(rows: Sequence[Row]) -> bool:
    """scikit-image numbers its objects in a column called label. A class's number would recur."""
    labels = {(_first(row, _SLIDE), row["label"]) for row in rows}
    return len(labels) == len(rows) and all(re.fullmatch(r"\d+(\.0)?", n) for _, n in labels)


def _layout_of(row: Row) -> _Layout:
    for layout in _LAYOUTS:
        if all(column in row.cells for column in layout.xs + layout.ys):
            return layout
    raise row.error("it has no x and y.\nGive both, in level-0 pixels.")


def _first(row: Row, columns: tuple[str, ...]) -> str:
    return next((row[column] for column in columns if column in row.cells), "")
