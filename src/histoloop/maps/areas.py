"""The table of mm² by slide and class."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Self

from histoloop.errors import HistoloopError
from histoloop.files import locked
from histoloop.maps.outputs import OutputFolder
from histoloop.tables import Row, read_table, write_table

log = logging.getLogger(__name__)

AREAS_FILE = "areas.csv"
_HEADER = ("slide", "class", "area_mm2", "model")
_SAVE_SECONDS = 10


class AreaTable:
    """Saved now and then, and on leaving. Rows for slides mapped into the folder earlier stay."""

    def __init__(self, folder: OutputFolder) -> None:
        self._folder, self._saved = folder, monotonic()
        self._rows: list[Sequence[object]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._rows:
            self._save()

    def add(self, slide: str, areas: Mapping[str, float], model: str) -> None:
        self._rows += [(slide, name, float(f"{mm2:.7g}"), model) for name, mm2 in areas.items()]
        if monotonic() - self._saved > _SAVE_SECONDS:
            self._save()

    def _save(self) -> None:
        folder, rows = self._folder, self._rows
        with locked(folder.path / ".histoloop-lock", "writing areas"):
            mapped = {str(row[0]).strip() for row in rows}
            rows += [row for row in _earlier(folder.path / AREAS_FILE) if row[0] not in mapped]
            rows.sort(key=lambda row: str(row[0]))
            folder.write(AREAS_FILE, write_table, _HEADER, rows)
        self._rows, self._saved = [], monotonic()


def _earlier(path: Path) -> list[Sequence[object]]:
    """The rows that are there, also if a spreadsheet has saved them again."""
    try:
        rows = read_table(path, "area_mm2") if path.is_file() else []
    except HistoloopError as error:
        log.warning("%s Its rows are not kept.", str(error).partition("\n")[0])
        return []
    return [[_kept(row, column) for column in _HEADER] for row in rows]


def _kept(row: Row, column: str) -> str:
    text = row.cells.get(column, "")
    return text.replace(",", ".") if column == "area_mm2" else text
