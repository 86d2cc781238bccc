"""The table of mm² by slide and class."""

import csv
from collections.abc import Mapping, Sequence
from time import monotonic
from typing import Self

from histoloop.files import locked
from histoloop.maps.outputs import OutputFolder
from histoloop.tables import as_cell, write_table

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
            if folder.is_ours(AREAS_FILE):
                mapped = {as_cell(row[0]) for row in rows}
                with (folder.path / AREAS_FILE).open(encoding="utf-8", newline="") as file:
                    rows += [row for row in list(csv.reader(file))[1:] if row[0] not in mapped]
            rows.sort(key=lambda row: str(as_cell(row[0])))
            folder.write(AREAS_FILE, write_table, _HEADER, rows)
        self._rows, self._saved = [], monotonic()
