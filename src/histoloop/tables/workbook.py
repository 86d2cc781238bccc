"""Excel workbooks, in which a cell's type and format say what was typed."""

import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.utils import column_index_from_string, get_column_letter

from histoloop.errors import HistoloopError, OutputError, some
from histoloop.tables.rows import Lines, Row, Spoilt, find_header, no_header, rows_below

_MOST_UNPACKED_BYTES = 100_000_000
_MOST_ROWS, _MOST_COLUMNS, _MOST_CELLS = 2**20, 1000, 20_000_000
_MERGED = re.compile(rb"mergeCell\s+ref=[\"']([A-Z]{1,3})(\d+):[A-Z]{1,3}(\d+)")
# A format such as 000, 00-000 or "P"000 shows a whole number as an id.
_LITERAL = r'"[^"]*"|\\.|[-/]'
_PADDED = re.compile(rf"(?:{_LITERAL})*0(?:0|{_LITERAL})*")


def read(path: Path, any_of: Collection[str], only: Collection[str] | None) -> Iterator[Row]:
    """The one visible sheet that has such a column."""
    tables = {}
    for title, cells in _sheets(path).items():
        lines: Lines = iter(cells)
        if header := find_header(lines, any_of):
            tables[title] = header, lines
    if not tables:
        raise no_header(path, any_of)
    if len(tables) > 1:
        raise HistoloopError(
            f"{path.name} has such a list on several sheets: {some(list(tables))}.\n"
            "Put it all on one sheet, and delete or hide the others."
        )
    return rows_below(path, *tables.popitem()[1], only)


def write_workbook(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Text stays text, so 007 keeps its zeros, 3-12 is no date, and =1+1 is no formula."""
    if len(rows) >= _MOST_ROWS:
        raise OutputError(f"Excel cannot hold {len(rows):,} rows.\nWrite the table as .csv.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("table")
    sheet.freeze_panes = "A2"
    for column, name in enumerate(header, 1):
        sheet.column_dimensions[get_column_letter(column)].width = max(14, len(name) + 2)

    def cell_of(value: object) -> object:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        cell.data_type, cell.number_format = "s", "@"
        return cell

    for row in chain([header], rows):
        sheet.append([cell_of(value) for value in row])
    book.save(path)


def _sheets(path: Path) -> dict[str, list[tuple[int, list[str]]]]:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            if sum(part.file_size for part in ZipFile(file).infolist()) > _MOST_UNPACKED_BYTES:
                raise ValueError("it unpacks to over 100 MB")
            # The library gives either formulas or their saved results.
            with (
                closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as results,
                closing(openpyxl.load_workbook(file, read_only=True)) as formulas,
            ):
                return {
                    sheet.title: list(_lines(sheet, formulas[sheet.title]))
                    for sheet in results.worksheets
                    if sheet.sheet_state == "visible"
                }
        except Exception as error:  # The library raises anything at all for a damaged file.
            raise HistoloopError(
                f"{path.name} is not an Excel workbook that can be read: {error}.\n"
                "Save it again with no password, or as 'CSV UTF-8'."
            ) from None


def _lines(results: Any, formulas: Any) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty. A cell that is merged down a column counts in each of its rows."""
    merges = defaultdict(list)
    with results._get_source() as source:  # Streamed sheets do not tell their merged cells.
        for letters, top, bottom in _MERGED.findall(source.read()):
            merges[int(top)].append((column_index_from_string(letters.decode()) - 1, int(bottom)))
    carried: dict[int, tuple[int, str]] = {}  # By column: down to which row, and the text.
    total = 0
    for number, pairs in enumerate(zip(_cells(results), _cells(formulas), strict=True), 1):
        if number > _MOST_ROWS or (total := total + len(pairs[0])) > _MOST_CELLS:
            raise ValueError("a sheet has too many cells")
        cells = [_shown(*pair) for pair in zip(*(p[:_MOST_COLUMNS] for p in pairs), strict=True)]
        carried |= {i: (last, cells[i]) for i, last in merges.get(number, ()) if i < len(cells)}
        if any(cells):
            carried = {i: (last, text) for i, (last, text) in carried.items() if last >= number}
            for i, (_, text) in carried.items():
                cells += [""] * (i + 1 - len(cells))
                cells[i] = text
            yield number, cells


def _cells(sheet: Any) -> Iterable[Sequence[Any]]:
    sheet.reset_dimensions()  # Some programs record a wrong size.
    rows: Iterable[Sequence[Any]] = sheet.iter_rows()
    return rows


def _shown(cell: Any, formula: Any) -> str:
    value = cell.value
    if value is None:
        if formula.data_type == "f" and cell.data_type == "n":
            problem = "a formula with no saved result.\nOpen the workbook in Excel, and save it."
            return Spoilt.of("=", problem)
        return ""
    if cell.is_date:
        return Spoilt.of(
            text := str(value).removesuffix(" 00:00:00"),
            f"the date {text}, which is what a spreadsheet makes of text such as 3-12.\n"
            "Format the column as text, and type it again.",
        )
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if 0 <= value < 1e15 and value == int(value) and _PADDED.fullmatch(cell.number_format):
        return _padded(int(value), cell.number_format)
    return f"{value:.15g}"


def _padded(number: int, number_format: str) -> str:
    parts = re.findall(f"0|{_LITERAL}", number_format)
    places = parts.count("0")
    digits = str(number).zfill(places)
    extra = len(digits) - places  # They go with the first place.
    filling = iter([digits[: extra + 1], *digits[extra + 1 :]])
    return "".join(next(filling) if p == "0" else p.strip('"').removeprefix("\\") for p in parts)
