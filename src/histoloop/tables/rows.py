"""Finding a table's header among its lines, and reading the cells below it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from histoloop.errors import HistoloopError

type Lines = Iterator[tuple[int, Sequence[str]]]  # Each line's number and cells.

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")

_MOST_TITLE_LINES = 1000
_NUMBER = re.compile(r"\+?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d{1,2})?")
# The two ways in which people, and our own tables, tell a spreadsheet that a cell is text.
_KEPT_AS_TEXT = re.compile(r"""="([^"]*)"|'([-=+@\d].*)""")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!)")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+[1-9]\d")
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\u202a\u202c\ufeff")) | {0xA0: " "}


class Spoilt(str):
    """A cell that no longer holds what was typed. It is refused only if its column is read."""

    problem: str

    @classmethod
    def of(cls, text: str, problem: str) -> Spoilt:
        cell = cls(text)
        cell.problem = problem
        return cell


@dataclass(frozen=True)
class Row:
    """One line of a table. A cell that is absent reads as empty."""

    file: Path
    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        text = self.cells.get(column, "")
        if isinstance(text, Spoilt):
            raise self.error(f"{column} is {text.problem}")
        return text

    def number(self, column: str, signed: bool = False) -> float | None:
        """The cell's number, written with a decimal point or comma; None if it is empty."""
        text = self[column]
        if not text:
            return None
        if not _NUMBER.fullmatch(text.removeprefix("-" * signed)):
            least = "" if signed else " of 0 or more"
            raise self.error(f"{column} is {text!r}.\nWrite a plain number{least}, with no unit.")
        return float(text.replace(",", "."))

    def pixels(self, column: str) -> float | None:
        """Like `number`, for one that is as likely to be in the thousands as to have decimals."""
        if THOUSANDS.fullmatch(self[column]):
            raise self.maybe_thousands(column)
        return self.number(column)

    def maybe_thousands(self, column: str) -> HistoloopError:
        return self.error(
            f"{column} is {self[column]!r}, which may or may not mean thousands.\n"
            "Write whole pixels, with no separator."
        )

    @property
    def place(self) -> str:
        return f"{self.file.name}, line {self.line}"

    def error(self, problem: str) -> HistoloopError:
        return HistoloopError(f"{self.place}: {problem}")


def find_header(lines: Lines, any_of: Collection[str]) -> list[str] | None:
    """The first line that names one of the columns. `lines` is left just below it."""
    headers = ([_column_name(c) for c in cells] for _, cells in islice(lines, _MOST_TITLE_LINES))
    return next((names for names in headers if any(name in any_of for name in names)), None)


def no_header(path: Path, any_of: Collection[str]) -> HistoloopError:
    name = next(iter(any_of))
    return HistoloopError(
        f"{path.name} has no column called {name!r}.\n"
        f"If the header calls that column something else, rename it {name}. "
        "If there is no header, add a line that names each column."
    )


def rows_below(
    path: Path, header: Sequence[str], lines: Lines, only: Collection[str] | None
) -> Iterator[Row]:
    """Less empty lines, and repeats of the header."""
    columns = [(name, i) for i, name in enumerate(header) if name and (not only or name in only)]
    name, times = Counter(name for name, _ in columns).most_common(1)[0]
    if times > 1:
        raise HistoloopError(f"{path.name} has two columns called {name!r}.\nRename one.")
    for number, line in lines:
        cells = {name: _typed(line[i]) for name, i in columns if i < len(line)}
        if any(cells.values()) and any(_column_name(c) != name for name, c in cells.items()):
            yield Row(path, number, cells)


def _typed(cell: str) -> str:
    """What was typed, less what a spreadsheet or a paste from a web page added."""
    if isinstance(cell, Spoilt):
        return cell
    text = (cell if cell.isascii() and "\0" not in cell else cell.translate(_INVISIBLE)).strip()
    if kept := _KEPT_AS_TEXT.fullmatch(text):
        return kept[1] or kept[2] or ""
    if _SPREADSHEET_ERROR.fullmatch(text):
        return Spoilt.of(text, f"{text}, a spreadsheet's error.\nType its value, or empty it.")
    if _ROUNDED.fullmatch(text):
        return Spoilt.of(
            text,
            f"{text}, a long number that a spreadsheet has rounded.\n"
            "Format the column as text, and type it again.",
        )
    return text


def _column_name(cell: str) -> str:
    name = unicodedata.normalize("NFC", cell.translate(_INVISIBLE)).strip().casefold()
    return re.sub(r"[\s_-]+", "_", name.replace("μ", "u"))
