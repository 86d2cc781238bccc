"""A table that is both shown and saved."""

from collections.abc import Sequence
from dataclasses import dataclass

from histoloop.evaluation.metrics import Spread

type Cell = str | int | float | Spread | None


@dataclass(frozen=True)
class Table:
    file_name: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def as_rows(self) -> tuple[list[str], list[list[object]]]:
        """A header and rows for CSV, in which a spread takes two columns."""
        header = [
            name + ending
            for name, cell in zip(self.columns, self.rows[0], strict=True)
            for ending in (("", " SD") if isinstance(cell, Spread) else ("",))
        ]
        return header, [
            [
                float(f"{value:.6g}") if isinstance(value, float) else value
                for cell in row
                for value in ((cell.mean, cell.sd) if isinstance(cell, Spread) else (cell,))
            ]
            for row in self.rows
        ]


def shown(cell: Cell) -> str:
    if isinstance(cell, Spread):
        if cell.mean is not None and cell.sd is not None and cell.mean >= 100:
            return f"{cell.mean:,.0f} ± {cell.sd:,.0f}"
        return shown(cell.mean) + ("" if cell.sd is None else f" ± {shown(cell.sd)}")
    if isinstance(cell, float):
        if abs(cell) >= 100:
            return f"{cell:,.0f}"
        return f"{cell:.1e}" if 0 < abs(cell) < 0.0005 else f"{cell:.3f}"
    if isinstance(cell, int):
        return f"{cell:,}"
    return "–" if cell is None else cell  # noqa: RUF001
