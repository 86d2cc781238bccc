"""Reading and writing tables as spreadsheets save and open them: CSV files and Excel workbooks."""

from collections.abc import Collection, Iterator
from pathlib import Path

from histoloop.errors import HistoloopError
from histoloop.tables import delimited
from histoloop.tables.delimited import as_cell, as_csv, write_table
from histoloop.tables.rows import Row

__all__ = ["TABLE_ENDINGS", "Row", "as_cell", "as_csv", "read_table", "table_rows", "write_table"]

_WORKBOOKS, _UNREADABLE = (".xlsx", ".xlsm"), (".xls", ".xlsb", ".ods", ".numbers")
TABLE_ENDINGS = (".csv", ".tsv", ".txt", *_WORKBOOKS, *_UNREADABLE)

_MOST_BYTES = 50_000_000


def read_table(path: Path, required: str) -> list[Row]:
    """The rows below the header, which is the first line that names the `required` column.

    Headers come back in lower case, with underscores for spaces.
    """
    return list(table_rows(path, [required]))


def table_rows(
    path: Path,
    any_of: Collection[str],
    only: Collection[str] | None = None,
    most_bytes: int = _MOST_BYTES,
) -> Iterator[Row]:
    """Like `read_table`, a row at a time, below a header that names any of some columns.

    `only` leaves other columns out, which is quicker where there are hundreds.
    """
    if path.stat().st_size > most_bytes:
        raise HistoloopError(
            f"{path.name} is over {most_bytes // 10**6:,} MB.\nCheck that it is the right file."
        )
    if path.suffix.lower() in _UNREADABLE:
        raise HistoloopError(
            f"{path.name} is a kind of spreadsheet that is not read.\n"
            "Save it as .xlsx or as 'CSV UTF-8'."
        )
    if path.suffix.lower() in _WORKBOOKS:
        from histoloop.tables import workbook

        return workbook.read(path, any_of, only)
    return delimited.read(path, any_of, only)
