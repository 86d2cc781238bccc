"""What users name as slides: folders, files and lists."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Literal

from histoloop.errors import HistoloopError, some
from histoloop.files import PathLike
from histoloop.slides.companions import is_dicom
from histoloop.slides.discovery import dicom_series, scan_folder
from histoloop.slides.naming import scene_name, slide_name
from histoloop.tables import TABLE_ENDINGS, Row, read_table

log = logging.getLogger(__name__)

type Split = Literal["train", "test"]
type Sources = PathLike | Sequence[PathLike]

SPLITS: dict[str, Split] = {"train": "train", "test": "test"}
_COLUMNS = ("path", "patient", "split", "um_per_px", "group", "site", "scene", "slide_name")
# A column that is ignored under one of these names would silently leak patients across the split.
_OTHER_NAMES = {
    "patient": ("patient_id", "patientid", "patients", "subject", "subject_id", "case_id"),
    "split": ("splits", "set", "subset", "partition"),
    "um_per_px": ("um/px", "um_per_pixel", "mpp"),
}
# What R, pandas and people write for no value. As a site or a group, it may be meant.
_NO_VALUE = re.compile(r"<?n[./]?a[.>]?|nan|null|none|unknown|[-\u2013\u2014?]+", re.IGNORECASE)
# Maps and label files are named after their slide, on any system.
_FILE_NAME = re.compile(r'(?!\.)[^<>:"/\\|?*\x00-\x1f]{1,120}(?<!\.)')


@dataclass(frozen=True)
class Listing:
    """A slide file, and whatever a list says about it."""

    path: Path
    patient: str | None = None
    split: Split | None = None
    um_per_px: float | None = None
    group: str | None = None
    site: str | None = None
    scene: int | None = None  # From 1. By default, all that the file has.
    called: str | None = None  # Where the slide is not named after its file.
    scene_called: str | None = None  # Where a list names the one scene that it takes.
    line: str = field(default="", compare=False)  # Which line of which list, for messages.

    @property
    def name(self) -> str:
        return self.scene_called or scene_name(self.called or slide_name(self.path), self.scene)


def same_name_key(name: str) -> str:
    """Names that differ only in case or Unicode form would share a file on Windows and macOS."""
    return unicodedata.normalize("NFC", name).casefold()


def as_paths(sources: Sources) -> list[Path]:
    many = [sources] if isinstance(sources, str | os.PathLike) else sources
    return [Path(source).expanduser() for source in many]


def list_slides(sources: Sources) -> list[Listing]:
    listings = [listing for path in as_paths(sources) for listing in _listings(absolute(path))]
    return distinct(_one_file_a_series(listings))


def distinct(listings: Iterable[Listing]) -> list[Listing]:
    """Each slide once. Two files of one name, or two accounts of one file, are an error."""
    by_name: dict[str, Listing] = {}
    by_file: dict[tuple[Path, int | None], Listing] = {}
    for listing in listings:
        other = by_name.setdefault(same_name_key(listing.name), listing)
        if other.path != listing.path:
            raise name_clash(other.path, listing.path, other.name)
        if (
            other != listing
            or by_file.setdefault((listing.path, listing.scene), listing) != listing
        ):
            raise HistoloopError(f"{other.path.name} is listed twice, differently.\nKeep one line.")
    return list(by_name.values())


def name_clash(one: Path, other: Path, name: str = "") -> HistoloopError:
    return HistoloopError(
        f"Two slides would be called {name or slide_name(one)!r}: {one} and {other}.\n"
        "Rename one of the two, leave it out, or name them in a slide list's slide_name column."
    )


def absolute(path: Path) -> Path:
    """Its folder is resolved but not its name: a link names its slide."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _listings(path: Path) -> list[Listing]:
    if not path.exists():
        raise HistoloopError(f"{path} does not exist.\nGive a slide, a folder or a list.")
    if path.is_dir():
        listings = _inside(Listing(path))
    elif path.suffix.lower() in TABLE_ENDINGS:
        rows = read_table(path, "path")
        listed = [_from_row(row) for row in rows]
        _refuse_merged(rows, listed)
        listings = [listing for each in listed for listing in _inside(each)]
        _check_other_columns(path, rows)
        _check_zeros(path, listings)
    else:
        listings = [Listing(path)]
    return _not_empty(listings, path)


def _inside(listing: Listing) -> list[Listing]:
    """What is said of a folder holds for each slide in it."""
    if not listing.path.is_dir():
        return [listing]
    found = scan_folder(listing.path).slides
    called = {path: name for path, name in found.items() if name != slide_name(path)}
    listings = [replace(listing, path=p, called=listing.called or called.get(p)) for p in found]
    return _not_empty(listings, listing.path)


def _not_empty(listings: list[Listing], source: Path) -> list[Listing]:
    if not listings:
        raise HistoloopError(f"There are no slides in {source}.\nCheck the path.")
    return listings


def _one_file_a_series(listings: Sequence[Listing]) -> Iterator[Listing]:
    """The files of one DICOM slide, as a shell's *.dcm gives them, all stand for the first."""
    firsts: dict[tuple[Path, str], Listing] = {}
    for listing in listings:
        if is_dicom(listing.path) and (series := dicom_series(listing.path)[0]):
            first = firsts.setdefault((listing.path.parent, series), listing)
            listing = replace(listing, path=first.path, called=first.called)
        yield listing


def _check_other_columns(path: Path, rows: Sequence[Row]) -> None:
    known = {*_COLUMNS, *(n for names in _OTHER_NAMES.values() for n in names)}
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
            *(path.name, some(others), ", ".join(_COLUMNS)),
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
    for column in ("patient", "split", "um_per_px", "scene", "slide_name"):
        if _NO_VALUE.fullmatch(row[column]):
            row.cells[column] = ""
    if (name := row["slide_name"] or None) and not _FILE_NAME.fullmatch(name):
        raise row.error(
            f"slide_name is {name!r}, which no file can be called.\n"
            'Use up to 120 characters, none of < > : " / \\ | ? *, and no dot at either end.'
        )
    if not row["path"]:
        raise row.error("path is empty.\nFill it in, or delete the line.")
    split = row["split"].lower().removesuffix("ing")
    if split and split not in SPLITS:
        raise row.error(f"split is {row['split']!r}.\nWrite train or test, or leave it empty.")
    if row.number("um_per_px") == 0:
        raise row.error("um_per_px is 0.\nWrite µm per pixel, such as 0.5, or leave it empty.")
    scene = row.number("scene")
    if scene is not None and not (scene >= 1 and scene.is_integer()):
        raise row.error(f"scene is {row['scene']!r}.\nCount scenes from 1, or leave it empty.")
    return Listing(
        absolute(listed_path(row)),
        row["patient"] or None,
        SPLITS.get(split),
        row.number("um_per_px"),
        row["group"] or None,
        row["site"] or None,
        int(scene) if scene else None,
        called=name,
        scene_called=name if scene else None,
        line=row.place,
    )


def listed_path(row: Row, column: str = "path") -> Path:
    """The file that a cell names, relative to its list, even if the list was made on Windows."""
    text, folder = row[column].strip('"'), row.file.parent  # Explorer copies paths in quotes.
    path = folder / os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111
    windows = PureWindowsPath(text)
    if not windows.drive or os.path.lexists(path):
        return path
    # The drive is not on this machine: the longest tail of the path that is beside the list.
    tails = (folder.joinpath(*windows.parts[start:]) for start in range(1, len(windows.parts)))
    if found := next(filter(os.path.lexists, tails), None):
        return found
    log.warning(
        "%s, line %d: %s is a Windows path that leads to no file here. Write it relative to the "
        "list, or put the list in or above the slides' folder.",
        *(row.file.name, row.line, text),
    )
    return path  # Opening it fails, and the rest of the list goes on.


def _refuse_merged(rows: Sequence[Row], listings: Sequence[Listing]) -> None:
    """Two Windows paths that end alike must not be taken for one file."""
    firsts: dict[Path, PureWindowsPath] = {}
    for row, listing in zip(rows, listings, strict=True):
        written = PureWindowsPath(row["path"].strip('"'))
        if written.drive and (other := firsts.setdefault(listing.path, written)) != written:
            raise row.error(
                f"both {other} and {written} could be {listing.path}.\n"
                "Write the paths relative to the list."
            )
