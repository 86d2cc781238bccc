"""Reading and writing CSV files as spreadsheets save and open them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from histoloop.errors import HistoloopError

TABLE_ENDINGS = (".csv", ".tsv", ".txt")

_MOST_BYTES = 50_000_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Row:
    """One line of a table. A cell that is absent reads as empty."""

    file: Path
    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str) -> float | None:
        """The cell's number, written with a decimal point or comma; None if it is empty."""
        text = self[column]
        if not text:
            return None
        if not re.fullmatch(r"\+?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", text):
            raise self.error(
                f"{column} is {text!r}.\nWrite a plain number of 0 or more, with no unit."
            )
        return float(text.replace(",", "."))

    def pixels(self, column: str) -> float | None:
        """Like `number`, for one that is as likely to be in the thousands as to have decimals."""
        if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", self[column]):
            raise self.error(
                f"{column} is {self[column]!r}, which may or may not mean thousands.\n"
                "Write whole pixels, with no separator."
            )
        return self.number(column)

    def error(self, problem: str) -> HistoloopError:
        return HistoloopError(f"{self.file.name}, line {self.line}: {problem}")


def read_table(path: Path, required: str) -> list[Row]:
    """The rows below the header, which is the first line that names the `required` column.

    Headers come back in lower case, with underscores for spaces.
    """
    if path.stat().st_size > _MOST_BYTES:
        raise HistoloopError(f"{path.name} is over 50 MB.\nCheck that it is the right file.")
    try:
        text = path.read_text("utf-8-sig")
        for separator in ",;\t|":
            if (rows := _rows(path, text, separator, required)) is not None:
                return rows
    except UnicodeDecodeError:
        raise HistoloopError(f"{path.name} is not UTF-8 text.\nSave it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        raise HistoloopError(f"{path.name} is not a CSV file: {error}.\nSave it again.") from None
    raise HistoloopError(
        f"{path.name} has no column called {required!r}.\n"
        "Add a header line that names it, with commas between the columns."
    )


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    path.write_text(as_csv(header, rows), "utf-8", newline="")


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([as_cell(cell) for cell in row] for row in chain([header], rows))
    return text.getvalue()


def as_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def _rows(path: Path, text: str, separator: str, required: str) -> list[Row] | None:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    headers = ([_column_name(cell) for cell in cells] for cells in reader)
    header = next((names for names in headers if required in names), None)
    if header is None:
        return None
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise HistoloopError(f"{path.name} has two columns called {twice[0]!r}.\nRename one.")
    rows = []
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        row = Row(path, reader.line_num, dict(zip(header, cells, strict=False)))
        if any(cells[len(header) :]):
            raise row.error(
                f"it has more cells than the header.\nQuote any cell that holds {separator!r}."
            )
        if any(cells) and [_column_name(cell) for cell in cells] != header:
            rows.append(row)
    return rows


def _column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().casefold().replace("μ", "u"))
