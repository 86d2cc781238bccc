"""What users name as slides: folders, files and CSV lists."""

import logging
import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from histoloop.errors import HistoloopError, some
from histoloop.files import PathLike
from histoloop.slides.discovery import find_slides
from histoloop.slides.slide import slide_name
from histoloop.tables import TABLE_ENDINGS, Row, read_table

log = logging.getLogger(__name__)

Split: TypeAlias = Literal["train", "test"]
Sources: TypeAlias = PathLike | Sequence[PathLike]

SPLITS: dict[str, Split] = {"train": "train", "test": "test"}
# A column that is ignored under one of these names would silently leak patients across the split.
_OTHER_NAMES = {
    "patient": ("patient_id", "patientid", "patients", "subject", "subject_id", "case_id"),
    "split": ("splits", "set", "subset", "partition"),
    "um_per_px": ("um/px", "um_per_pixel", "mpp"),
}


@dataclass(frozen=True)
class Listing:
    """A slide file, and whatever a list says about it."""

    path: Path
    patient: str | None = None
    split: Split | None = None
    um_per_px: float | None = None
    group: str | None = None
    site: str | None = None

    @property
    def name(self) -> str:
        return slide_name(self.path)


def same_name_key(name: str) -> str:
    """Names that differ only in case or Unicode form would share a file on Windows and macOS."""
    return unicodedata.normalize("NFC", name).casefold()


def as_paths(sources: Sources) -> list[Path]:
    many = [sources] if isinstance(sources, str | os.PathLike) else sources
    return [Path(source).expanduser() for source in many]


def list_slides(sources: Sources) -> list[Listing]:
    listings = [listing for path in as_paths(sources) for listing in _listings(absolute(path))]
    by_name: dict[str, Listing] = {}
    for listing in listings:
        other = by_name.setdefault(same_name_key(listing.name), listing)
        if other.path != listing.path:
            raise name_clash(other.path, listing.path)
        if other != listing:
            raise HistoloopError(f"{other.path.name} is listed twice, differently.\nKeep one line.")
    return list(by_name.values())


def name_clash(one: Path, other: Path) -> HistoloopError:
    return HistoloopError(
        f"Two slides would be called {slide_name(one)!r}: {one} and {other}.\n"
        "A slide is named after its file. Rename one of the two, or leave it out."
    )


def absolute(path: Path) -> Path:
    """Its folder is resolved but not its name: a link names its slide."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _listings(path: Path) -> list[Listing]:
    if not path.exists():
        raise HistoloopError(f"{path} does not exist.\nGive a slide, a folder or a CSV list.")
    if path.is_dir():
        listings = [Listing(file) for file in find_slides(path)]
    elif path.suffix.lower() in TABLE_ENDINGS:
        rows = read_table(path, "path")
        listings = [_from_row(row) for row in rows]
        _check_other_columns(path, rows)
        _check_zeros(path, listings)
    else:
        listings = [Listing(path)]
    if not listings:
        raise HistoloopError(f"There are no slides in {path}.\nCheck the path.")
    return listings


def _check_other_columns(path: Path, rows: Sequence[Row]) -> None:
    known = {*Listing.__dataclass_fields__, *(n for names in _OTHER_NAMES.values() for n in names)}
    others = list(dict.fromkeys(c for row in rows for c in row.cells if c and c not in known))
    for column in others:
        sides = {row.cells.get(column, "").lower().removesuffix("ing") for row in rows}
        if sides >= set(SPLITS) and not any(row["split"] for row in rows):
            raise HistoloopError(
                f"{path.name} has train and test in the column {column!r}, which is not read.\n"
                "Call that column split."
            )
    if others:
        log.warning(
            "%s has columns that are not read: %s. Those that are: %s.",
            *(path.name, some(others), ", ".join(Listing.__dataclass_fields__)),
        )


def _check_zeros(path: Path, listings: Sequence[Listing]) -> None:
    """A spreadsheet drops the zeros of 007, which would make two patients of one."""
    spellings: dict[str, str] = {}
    for patient in dict.fromkeys(filter(None, (listing.patient for listing in listings))):
        if (other := spellings.setdefault(patient.lstrip("0"), patient)) != patient:
            log.warning(
                "%s has the patients %s and %s, who count as two. If they are one, a spreadsheet "
                "dropped the leading zeros: format the column as text, and type them again.",
                *(path.name, other, patient),
            )


def _from_row(row: Row) -> Listing:
    for column, others in _OTHER_NAMES.items():
        if column not in row.cells and (other := next((n for n in others if n in row.cells), None)):
            row.cells[column] = row[other]
    if not row["path"]:
        raise row.error("path is empty.\nFill it in, or delete the line.")
    split = row["split"].lower().removesuffix("ing")
    if split and split not in SPLITS:
        raise row.error(f"split is {row['split']!r}.\nWrite train or test, or leave it empty.")
    if row.number("um_per_px") == 0:
        raise row.error("um_per_px is 0.\nWrite µm per pixel, such as 0.5, or leave it empty.")
    return Listing(
        absolute(row.file.parent / Path(row["path"].replace("\\", "/")).expanduser()),
        row["patient"] or None,
        SPLITS.get(split),
        row.number("um_per_px"),
        row["group"] or None,
        row["site"] or None,
    )
