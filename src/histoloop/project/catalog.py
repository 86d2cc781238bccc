"""The project's slides: adding, removing, and noticing that they moved or were rescanned."""

import json
import logging
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path

from histoloop.errors import HistoloopError, SlideError, some
from histoloop.geometry import Box
from histoloop.project.database import Database, insert
from histoloop.project.entry import Entry
from histoloop.project.opening import Opened
from histoloop.project.slide_list import Split, name_clash, same_name_key
from histoloop.project.splits import assign_splits
from histoloop.slides.companions import is_dicom
from histoloop.slides.discovery import dicom_series
from histoloop.slides.fingerprint import fingerprint, stamp
from histoloop.slides.slide import Scan, Slide

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Added:
    """Slide names."""

    new: list[str]
    updated: list[str]
    restored: list[str]


class Catalog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = database.path.parent
        # Every step asks for the slides, and reading a row costs more than fetching it.
        self._entry, self._beside = cache(_entry), cache(partial(_beside, self._folder))

    def all(self) -> list[Entry]:
        """As last recorded, removed slides included."""
        return list(map(self._entry, self._database.query("SELECT * FROM slides ORDER BY name")))

    def current(self, split: Split | None = None) -> list[Entry]:
        """The slides in the project, each checked against its file."""
        statement = "SELECT * FROM slides WHERE NOT removed AND split = ifnull(?, split)"
        checked, changed = [], []
        for row in self._database.query(f"{statement} ORDER BY name", split):
            old = self._entry(row)
            checked.append(new := _checked(old, self._beside(row["relative_path"])))
            if new is not old and new != old:
                changed.append(new)
        if changed:
            with self._database.transaction() as connection:
                for entry in changed:
                    self._update(connection, entry.id, self._file_columns(entry))
        return checked

    def add(self, opened: Sequence[Opened], test_share: float = 0, seed: int = 0) -> Added:
        opened = list(_as_already_known(opened, self.all()))
        with self._database.transaction() as connection:
            before = {e.id: e for e in map(self._entry, connection.execute("SELECT * FROM slides"))}
            by_name = {same_name_key(entry.name): entry for entry in before.values()}
            entries, undecided = dict(before), set()
            sites = {same_name_key(e.site): e.site for e in before.values() if e.site}
            for item in opened:
                old = by_name.get(same_name_key(item.slide.name))
                entry = _listed(item, old, len(entries) + 1)
                if entry.site:  # Another letter case is not another site.
                    entry = replace(
                        entry, site=sites.setdefault(same_name_key(entry.site), entry.site)
                    )
                entries[entry.id] = entry
                if not old and not item.listing.split:
                    undecided.add(entry.id)
            added = Added([], [], [])
            for entry in assign_splits(list(entries.values()), undecided, test_share, seed):
                if entry == before.get(entry.id):
                    continue
                row = self._file_columns(entry) | {
                    key: getattr(entry, key)
                    for key in ("id", "name", "patient", "split", "group", "site", "removed")
                }
                if entry.id not in before:
                    insert(connection, "slides", row)
                    added.new.append(entry.name)
                else:
                    self._update(connection, entry.id, row)
                    (added.restored if before[entry.id].removed else added.updated).append(
                        entry.name
                    )
        return added

    def remove(self, entries: Iterable[Entry]) -> None:
        with self._database.transaction() as connection:
            for entry in entries:
                self._update(connection, entry.id, {"removed": True})

    def hold_out(self, entries: Iterable[Entry]) -> None:
        """The entries must be all the slides of their patients."""
        with self._database.transaction() as connection:
            for entry in entries:
                self._update(connection, entry.id, {"split": "test"})

    def _file_columns(self, entry: Entry) -> dict[str, object]:
        path = entry.slide.path
        same_drive = path.anchor == self._folder.anchor
        return {
            "path": str(path),
            "relative_path": Path(
                os.path.relpath(path, self._folder) if same_drive else path
            ).as_posix(),
            "stamp": entry.stamp,
            "scan": json.dumps(asdict(entry.slide.scan)),
            "um_per_px": entry.slide.um_per_px,
            "um_per_px_listed": entry.um_per_px_listed,
        }

    @staticmethod
    def _update(connection: sqlite3.Connection, slide: int, row: dict[str, object]) -> None:
        columns = ", ".join(f'"{column}" = ?' for column in row)
        connection.execute(f"UPDATE slides SET {columns} WHERE id = ?", [*row.values(), slide])


def by_any_name(entries: Sequence[Entry]) -> dict[str, Entry]:
    """By the `same_name_key` of each slide's name, and of its file's if no other is called so."""
    files = [(same_name_key(e.slide.path.name), e) for e in entries if not e.slide.scan.scene]
    uses = Counter(name for name, _ in files)
    by_file = {name: entry for name, entry in files if uses[name] == 1}
    return by_file | {same_name_key(entry.name): entry for entry in entries}


def find(entries: Sequence[Entry], name: str) -> Entry:
    """The slide of this name, or of this file name."""
    exact = next((entry for entry in entries if entry.slide.name == name), None)
    if found := exact or by_any_name(entries).get(same_name_key(Path(name).name)):
        return found
    raise HistoloopError(
        f"The project has no slide called {name!r}.\n"
        f"It has: {some([entry.name for entry in entries]) or 'none'}."
    )


def _beside(folder: Path, relative_path: str) -> Path:
    return Path(os.path.normpath(folder / relative_path))


def _checked(entry: Entry, beside: Path) -> Entry:
    """The entry as its file now is. A file that cannot be reached is left as it was."""
    known = entry.slide.scan.file_fingerprint
    # If the project was copied together with its slides, the copies are the ones meant.
    for path in dict.fromkeys([beside, entry.slide.path]):
        with suppress(SlideError):
            now = stamp(path)
            if (path, now) == (entry.slide.path, entry.stamp):
                return entry
            if fingerprint(path) == known:
                return replace(entry, slide=replace(entry.slide, path=path), stamp=now)
    with suppress(SlideError):
        now, scan = stamp(entry.slide.path), Scan.of(entry.slide.path, entry.slide.scan.scene)
        own = None if entry.um_per_px_listed else scan.um_per_px
        slide = replace(entry.slide, scan=scan, um_per_px=own or entry.slide.um_per_px)
        _warn_of_rescan(slide)
        return replace(entry, slide=slide, stamp=now)
    return entry


def _as_already_known(opened: Sequence[Opened], entries: Sequence[Entry]) -> Iterator[Opened]:
    """A file that the project has as one slide stays that slide, under its name and labels.

    A DICOM slide may have been added by any of its files, or by its folder.
    """
    whole = {e.slide.path: e for e in entries if not e.slide.scan.scene and not e.removed}
    dicoms = [e for e in whole.values() if is_dicom(e.slide.path)]
    for item in opened:
        path, old = item.slide.path, whole.get(item.slide.path)
        if is_dicom(path):
            beside = (e for e in dicoms if e.slide.path.parent == path.parent)
            series = dicom_series(path)[0]
            old = old or next((e for e in beside if dicom_series(e.slide.path)[0] == series), None)
        rescanned = old and old.slide.path == path and old.stamp != item.stamp
        if old and not rescanned and old.name != item.slide.name:
            size = item.listing.um_per_px or old.slide.um_per_px
            item = Opened(item.listing, replace(old.slide, um_per_px=size), old.stamp)
        yield item


def _listed(item: Opened, old: Entry | None, new_id: int) -> Entry:
    """A new entry, or the old one with whatever the listing says anew."""
    listing, slide = item.listing, item.slide
    old = old or Entry(new_id, slide, item.stamp, False, None, "train", None, None)
    if old.um_per_px_listed and not listing.um_per_px:
        slide = replace(slide, um_per_px=old.slide.um_per_px)
    if old.slide.scan.fingerprint != slide.scan.fingerprint:
        if old.slide.path != slide.path and old.slide.path.exists() and not old.removed:
            raise name_clash(old.slide.path, slide.path, old.name)
        _warn_of_rescan(slide)
    return Entry(
        old.id,
        replace(slide, name=old.name),
        item.stamp,
        old.um_per_px_listed or bool(listing.um_per_px),
        listing.patient or old.patient,
        listing.split or old.split,
        listing.group or old.group,
        listing.site or old.site,
    )


def _warn_of_rescan(slide: Slide) -> None:
    log.warning(
        "%s is a different scan from before, now %d × %d px, taken to be at %.4g µm/px (a "
        "list's um_per_px corrects that). Labels count only on the scan that they were made on, "
        "and return when it does.",
        *(slide.path.name, slide.box.width, slide.box.height, slide.um_per_px),
    )


def _entry(row: sqlite3.Row) -> Entry:
    saved = json.loads(row["scan"])
    scan = Scan(**saved | {"scanned": Box(**saved["scanned"])})
    return Entry(
        row["id"],
        Slide(row["name"], Path(row["path"]), scan, row["um_per_px"]),
        row["stamp"],
        bool(row["um_per_px_listed"]),
        row["patient"],
        row["split"],
        row["group"],
        row["site"],
        bool(row["removed"]),
    )
