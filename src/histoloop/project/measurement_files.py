"""Where measurements are written: into a folder, or to a table with its companions beside it."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from histoloop.errors import HistoloopError, OutputError
from histoloop.measurements.rows import Cells
from histoloop.project.mapping import output_folder
from histoloop.project.workspace import Workspace
from histoloop.tables import TABLE_ENDINGS, write_table
from histoloop.tables.workbook import write_workbook

log = logging.getLogger(__name__)

ISLANDS = ".islands"
_WRITERS = {".csv": write_table, ".xlsx": write_workbook}


class MeasurementFiles:
    def __init__(self, workspace: Workspace, out: Path, overwrite: bool) -> None:
        tables = pictures = out
        self._stem, self._endings = "measurements", list(_WRITERS)
        if out.suffix.lower() in TABLE_ENDINGS and not out.is_dir():
            if out.suffix.lower() not in _WRITERS:
                raise HistoloopError(
                    f"A table cannot be saved as {out.name}.\nEnd the name in .csv or .xlsx."
                )
            self._stem, self._endings = out.stem, [out.suffix]
            tables, pictures = out.parent, out.with_name(f"{out.stem}-pictures")
        self._tables = output_folder(workspace, tables, overwrite)
        self.pictures = output_folder(workspace, pictures, overwrite)

    def check(self, with_islands: bool) -> None:
        """Refuse now what would be refused after hours of work."""
        self._tables.path.mkdir(parents=True, exist_ok=True)
        for ending in self._endings:
            self._tables.check(self._stem + ending)
            if with_islands:
                self._tables.check(self._stem + ISLANDS + ending)

    def write(
        self, tables: Mapping[str, tuple[Sequence[str], Sequence[Cells]]], failures: list[str]
    ) -> list[Path]:
        """Each table is a header and rows, by what follows the stem in its name."""
        written = []
        for part, (header, rows) in tables.items():
            cells = [[row[column] for column in header] for row in rows]
            for ending in self._endings:
                name, write = self._stem + part + ending, _WRITERS[ending.lower()]
                try:
                    written.append(self._tables.write(name, write, header, cells))
                except OutputError as error:
                    failures.append(str(error))
        earlier = self._tables.path / (self._stem + ISLANDS + self._endings[0])
        if ISLANDS not in tables and earlier.exists():
            log.warning("%s is from an earlier run, and perhaps not as in the table.", earlier)
        return written
