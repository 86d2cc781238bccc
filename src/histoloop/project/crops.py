"""Labels that were made on a crop of a slide: where each crop lies, by a list or by its name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from histoloop.errors import HistoloopError
from histoloop.labels.formats.contents import Place
from histoloop.project.catalog import Catalog, find
from histoloop.project.entry import Entry
from histoloop.project.opening import Opened, open_slides
from histoloop.project.pairing import Pairing, stem_of
from histoloop.project.slide_list import Listing, absolute, listed_path, name_clash, same_name_key
from histoloop.tables import Row, read_table

_NUMBER = r"\d{1,9}(?:\.\d+)?"
_BCSS_NAME = re.compile(rf"(.+)_xmin({_NUMBER})_ymin({_NUMBER})_MPP-({_NUMBER})", re.IGNORECASE)
_QUPATH_NAME = re.compile(rf"(.+?) ?\[(?:d=({_NUMBER}),)?x=({_NUMBER}),y=({_NUMBER}),w=.*\]")
_OTHER_NAMES = {
    "x": ("xmin", "x_min", "left", "x_offset", "offset_x"),
    "y": ("ymin", "y_min", "top", "y_offset", "offset_y"),
    "um_per_px": ("um/px", "um_per_pixel", "mpp"),
    "patient": ("patient_id",),
}
_NO_ID = 0
_DOWNSAMPLES = (1e-3, 1e5)


@dataclass(frozen=True)
class Target:
    """A label file, and the slide that it goes on."""

    file: Path
    entry: Entry
    place: Place | None = None
    # For a crop that becomes a slide: its picture, and then any slide that needs its patient's id.
    joining: Sequence[Opened] = ()
    listed_as: str = ""

    @property
    def origin(self) -> str:
        """What tells it from the slide's other files. Not its place, which may be corrected."""
        return PureWindowsPath(self.listed_as).as_posix() if self.listed_as else self.file.name

    @property
    def is_new(self) -> bool:
        return self.entry.id == _NO_ID

    def joined(self, catalog: Catalog) -> Entry:
        if not self.joining:
            return self.entry
        catalog.add(self.joining)
        return find(catalog.all(), self.entry.name)


def named_target(file: Path, pairing: Pairing, chosen: Entry | None) -> Target:
    """A whole slide's file, unless its name gives a place as BCSS's masks and QuPath's tiles do."""
    stem = stem_of(file)
    found = _BCSS_NAME.match(stem) or _QUPATH_NAME.match(stem)
    if not found or pairing.find(file):  # The crop itself may be a slide.
        return Target(file, chosen or pairing.slide_of(file))
    entry = chosen or pairing.slide_of(file, found[1])
    if found.re is _BCSS_NAME:
        x, y, downsample = float(found[2]), float(found[3]), float(found[4]) / entry.slide.um_per_px
    else:
        scanned = entry.slide.scan.scanned
        x, y = float(found[3]) + scanned.x, float(found[4]) + scanned.y
        downsample = float(found[2] or 1)
    if not _is_possible(downsample):
        raise HistoloopError(f"The name of {file.name} gives an impossible scale.\nCorrect it.")
    return Target(file, entry, Place(x, y, downsample))


def crop_rows(path: Path) -> list[Row]:
    if not (rows := read_table(path, "path")):
        raise HistoloopError(f"{path.name} lists no crops.\nAdd a line for each label file.")
    for row in rows:
        for column, others in _OTHER_NAMES.items():
            row.cells[column] = next(filter(None, (row[name] for name in (column, *others))), "")
    return rows


def listed_target(row: Row, entries: Sequence[Entry], chosen: Entry | None) -> Target:
    """`entries` include the removed slides, whose names are still taken."""
    file, current = _file(row, "path"), [entry for entry in entries if not entry.removed]
    try:
        entry = find(current, row["slide"].replace("\\", "/")) if row["slide"] else chosen
    except HistoloopError as error:
        raise row.error(str(error)) from None
    x, y = row.pixels("x"), row.pixels("y")
    if x is None and y is None and row["image"]:
        return _as_slide(row, file, entry, entries)
    if x is None or y is None or entry is None:
        raise row.error(
            "it lacks slide, x or y.\nGive the crop's top left corner in its slide's "
            "full-resolution pixels. If that is unknown, give its picture in a column called image."
        )
    place = Place(x, y, _um_per_px(row, entry) / entry.slide.um_per_px)
    return Target(file, entry, place, listed_as=row["path"])


def _as_slide(row: Row, file: Path, parent: Entry | None, entries: Sequence[Entry]) -> Target:
    """A crop whose place is unknown. It must stay on its patient's side of the split."""
    patient = (parent and parent.patient) or row["patient"] or (parent and parent.name)
    if not patient:
        raise row.error("it does not say whose crop it is.\nFill in slide, or patient.")
    if row["patient"] and same_name_key(row["patient"]) != same_name_key(patient):
        raise row.error(
            f"patient is {row['patient']!r}, but its slide's is {patient!r}.\nCorrect one of them."
        )
    listing = Listing(_file(row, "image"), patient, um_per_px=_um_per_px(row, parent))
    if listing.path == file:
        raise row.error("image and path are one file.\nGive the picture, and its labels as path.")
    if parent:
        listing = replace(listing, split=parent.split, group=parent.group, site=parent.site)
    opened, failures = open_slides([listing], None)
    if failures:
        raise row.error(failures[0])
    _, slide, stamp = opened[0]
    old = next((e for e in entries if same_name_key(e.name) == same_name_key(slide.name)), None)
    if old and old.slide.scan.fingerprint != slide.scan.fingerprint:
        raise row.error(str(name_clash(old.slide.path, slide.path)))
    if parent and not parent.patient:
        opened.append(Opened(Listing(parent.slide.path, patient), parent.slide, parent.stamp))
    entry = old or Entry(_NO_ID, slide, stamp, True, patient, listing.split or "train", None, None)
    return Target(file, replace(entry, slide=replace(slide, name=entry.name)), None, opened)


def _um_per_px(row: Row, entry: Entry | None) -> float:
    """The size of the crop's pixels, which is never assumed."""
    given, downsample = row.number("um_per_px"), row.number("downsample")
    own = entry.slide.um_per_px if entry else 1
    derived = downsample * own if entry and downsample is not None else None
    if given and derived and abs(given / derived - 1) > 0.02:
        raise row.error(
            f"um_per_px is {given:g}, but downsample makes it {derived:.4g}.\nCorrect one of them."
        )
    size = given if derived is None else derived
    if size is None:
        cause = "scale could mean several things" if row["scale"] else "it has no scale"
        raise row.error(
            f"{cause}.\nGive the size of the crop's pixels as um_per_px, or as downsample: 1 for "
            "its slide's full resolution, 4 for a quarter of it."
        )
    if not _is_possible(size / own):
        raise row.error(f"the crop's pixels would be {size:g} µm wide.\nCorrect its scale.")
    return size


def _is_possible(downsample: float) -> bool:
    return _DOWNSAMPLES[0] <= downsample <= _DOWNSAMPLES[1]


def _file(row: Row, column: str) -> Path:
    path = listed_path(row, column)
    if not path.is_file():
        raise row.error(
            f"there is no file {row[column]!r}.\nGive {column} from the list's folder, or in full."
        )
    return absolute(path)
