"""Tables as text, separated by commas, semicolons, tabs or bars."""

import csv
import io
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from histoloop.errors import HistoloopError
from histoloop.tables.rows import FORMULA_STARTS, Lines, Row, find_header, no_header, rows_below


def read(path: Path, any_of: Collection[str], only: Collection[str] | None) -> Iterator[Row]:
    with path.open("rb") as start:
        encoding = json.detect_encoding(start.read(4))  # That of the byte-order mark, or UTF-8.
    try:
        for separator in ",;\t|":
            with path.open(encoding=encoding) as file:
                lines = _lines(file, separator)
                if header := find_header(lines, any_of):
                    yield from rows_below(path, header, _within(path, lines, len(header)), only)
                    return
    except UnicodeError:
        raise HistoloopError(f"{path.name} is not UTF-8 text.\nSave it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        raise HistoloopError(f"{path.name} is not a CSV file: {error}.\nSave it again.") from None
    raise no_header(path, any_of)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    path.write_text(as_csv(header, rows), "utf-8", newline="")


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([as_cell(cell) for cell in row] for row in chain([header], rows))
    return text.getvalue()


def as_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return f"'{value}"
    return value


def _lines(file: Iterable[str], separator: str) -> Lines:
    """The last is always empty, unless a quotation mark has swallowed it."""
    reader = csv.reader(chain(file, ["\n"]), delimiter=separator, skipinitialspace=True)
    first = 1
    for cells in reader:
        yield first, cells
        first = reader.line_num + 1


def _within(path: Path, lines: Lines, width: int) -> Lines:
    """Refuses lines whose cells cannot be matched with the header's."""
    number = 0
    cells: Sequence[str] = ()
    for number, cells in lines:
        if any(map(str.strip, cells[width:])):
            raise Row(path, number, {}).error(
                "it has more cells than the header.\nQuote any cell that holds the separator."
            )
        yield number, cells
    if cells:
        raise Row(path, number, {}).error("a quotation mark is never closed.\nClose or delete it.")
