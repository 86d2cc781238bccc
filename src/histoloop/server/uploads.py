"""Uploads on disk: a folder of files for each, and beside it a record of what was announced."""

import logging
import os
import re
import shutil
import threading
import time
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal

from fastapi import HTTPException
from pydantic import BaseModel, Field

from histoloop.errors import HistoloopError, count
from histoloop.files import key_of, replacing
from histoloop.project.intake import take_in
from histoloop.project.slide_list import same_name_key
from histoloop.project.workspace import UPLOADS_FOLDER, Workspace

log = logging.getLogger(__name__)

_MOST_FILES, _MOST_FOLDERS, _MOST_NAME_BYTES = 2000, 4, 150
_MOST_UNFINISHED = 20  # Of one reader.
_SPARE_BYTES = 2 * 10**9  # Labels must still find room.
_ABANDONED_SECONDS = 7 * 86_400

_Detail = Annotated[str, Field(max_length=100)]


class OfferedFile(BaseModel):
    path: str = Field(max_length=1000)
    size: int = Field(ge=0, le=10**15)
    modified: float = 0  # So that another file of the same name and size is not taken for the rest.


class Offer(BaseModel):
    files: list[OfferedFile] = Field(min_length=1, max_length=_MOST_FILES)
    um_per_px: float | None = Field(default=None, ge=0.01, le=1000)  # If the file records none.
    patient: _Detail = ""
    site: _Detail = ""

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


class Upload(Offer):
    id: str
    reader: str
    state: Literal["receiving", "checking", "added", "refused"] = "receiving"
    problem: str | None = None
    slides: list[int] = []

    @property
    def name(self) -> str:
        first, others = min((file.path for file in self.files), key=len), len(self.files) - 1
        return f"{first} and {count(others, 'other file')}" if others else first


class Uploads:
    def __init__(self, workspace: Workspace, on_change: Callable[[], None]) -> None:
        self._workspace, self._on_change = workspace, on_change
        self._folder, self._lock = workspace.folder / UPLOADS_FOLDER, threading.RLock()
        records = sorted(self._folder.glob("*.json"), key=lambda file: file.stat().st_mtime)
        self.all = {r.stem: Upload.model_validate_json(r.read_bytes()) for r in records}
        for upload in list(self.all.values()):
            if upload.state == "checking":
                threading.Thread(target=self._check, args=[upload], daemon=True).start()

    def announce(self, offer: Offer, reader: str) -> Upload:
        """Begin an upload or take it up again. One that was refused is checked anew."""
        _check_paths([file.path for file in offer.files])
        id = key_of(reader, [file.model_dump() for file in offer.files])
        with self._lock:
            if id in self.all and self.all[id].state in ("checking", "added"):
                return self.all[id]
            self._clear_abandoned()
            if id not in self.all:
                self._check_room(offer, reader)
            upload = Upload(**offer.model_dump(), id=id, reader=reader)
            for file in upload.files:
                if not (path := self._path(upload, file)).exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.touch()
            self._save(upload)
            self._check_if_whole(upload)
        return upload

    def received(self, upload: Upload) -> list[int]:
        paths = (self._path(upload, file) for file in upload.files)
        return [path.stat().st_size if path.exists() else 0 for path in paths]

    def receive(self, id: str, reader: str, index: int, offset: int, part: bytes) -> int:
        """A part that does not begin at the file's end is dropped. It returns that end."""
        with self._lock:
            upload = self._own(id, reader)
            if index >= len(upload.files) or offset + len(part) > upload.files[index].size:
                raise HistoloopError("That is more than was announced.\nChoose the files again.")
            path = self._path(upload, upload.files[index])
            if upload.state == "receiving" and offset == path.stat().st_size:
                with path.open("ab") as file:
                    file.write(part)
                    file.flush()
                    os.fsync(file.fileno())
                if path.stat().st_size == upload.files[index].size:
                    self._check_if_whole(upload)
            return path.stat().st_size

    def discard(self, id: str, reader: str | None) -> None:
        """Its files go too, unless they became slides. None may discard anyone's."""
        with self._lock:
            if self._own(id, reader).state == "checking":
                raise HistoloopError("That upload is being checked.\nWait for the result.")
            folder, entries = self._folder / id, self._workspace.catalog.all()
            if not any(entry.slide.path.is_relative_to(folder) for entry in entries):
                shutil.rmtree(folder, ignore_errors=True)
            folder.with_suffix(".json").unlink()
            self.all = {key: upload for key, upload in self.all.items() if key != id}
        self._on_change()

    def _own(self, id: str, reader: str | None) -> Upload:
        if id not in self.all or reader not in (None, self.all[id].reader):
            raise HTTPException(404, "That upload was discarded. Choose the files again.")
        return self.all[id]

    def _path(self, upload: Upload, file: OfferedFile) -> Path:
        return self._folder / upload.id / file.path

    def _check_room(self, offer: Offer, reader: str) -> None:
        most = self._workspace.settings.sharing.largest_upload_gb
        if offer.size > most * 1e9 or not most:
            raise HistoloopError(
                f"That is {offer.size / 1e9:.3g} GB, and this server takes {most:g} GB at once.\n"
                "Send the slides one by one, or ask the owner to raise largest_upload_gb."
            )
        unfinished = [upload for upload in self.all.values() if upload.state != "added"]
        if sum(upload.reader == reader for upload in unfinished) >= _MOST_UNFINISHED:
            raise HistoloopError(
                f"You have {count(_MOST_UNFINISHED, 'unfinished upload')}.\nDiscard some first."
            )
        promised = sum(upload.size - sum(self.received(upload)) for upload in unfinished)
        if shutil.disk_usage(self._workspace.folder).free < offer.size + promised + _SPARE_BYTES:
            raise HistoloopError("The server's disk has no room for that.\nTell the owner.")

    def _clear_abandoned(self) -> None:
        for upload in self.all.values():
            if upload.state in ("receiving", "refused"):
                paths = [self._folder / f"{upload.id}.json", *(self._folder / upload.id).rglob("*")]
                if time.time() - max(path.stat().st_mtime for path in paths) > _ABANDONED_SECONDS:
                    self.discard(upload.id, None)

    def _check_if_whole(self, upload: Upload) -> None:
        if self.received(upload) == [file.size for file in upload.files]:
            self._save(upload.model_copy(update={"state": "checking"}))
            threading.Thread(target=self._check, args=[upload], daemon=True).start()

    def _check(self, upload: Upload) -> None:
        folder, details = self._folder / upload.id, (upload.um_per_px, upload.patient, upload.site)
        try:
            slides, problems = take_in(self._workspace, folder, *details)
        except (HistoloopError, OSError) as error:
            slides, problems = [], [str(error)]
        except Exception:
            log.exception("An upload could not be checked.")
            slides, problems = [], ["The upload could not be checked.\nTell the owner."]
        problem = "\n".join(problems).replace(f"{folder}{os.sep}", "") or None
        outcome = {"state": "added" if slides else "refused", "slides": slides, "problem": problem}
        self._save(upload.model_copy(update=outcome))

    def _save(self, upload: Upload) -> None:
        with self._lock, replacing(self._folder / f"{upload.id}.json") as partial:
            partial.write_text(upload.model_dump_json(), "utf-8")
            self.all = self.all | {upload.id: upload}
        self._on_change()


def _check_paths(paths: list[str]) -> None:
    """A name must mean the same on every system, and stay inside the upload's folder."""
    for path in paths:
        parts = path.split("/")
        if len(parts) > _MOST_FOLDERS + 1 or not all(map(_is_plain, parts)):
            raise HistoloopError(
                f"{path[:100]!r} cannot be stored under that name.\nRename it, with none of "
                f'\\ : * ? " < > |, no dot or space at either end, up to {_MOST_NAME_BYTES} '
                f"characters, and at most {_MOST_FOLDERS} folders deep."
            )
    keys = [Path(same_name_key(path)) for path in paths]
    if len(set(keys) - {folder for key in keys for folder in key.parents}) < len(keys):
        raise HistoloopError("Two of the files have the same name.\nRename one of them.")


def _is_plain(name: str) -> bool:
    return bool(
        re.fullmatch(r'[^. \\:*?"<>|]([^\\:*?"<>|]*[^. \\:*?"<>|])?', name)
        and name.isprintable()
        and len(name.encode()) <= _MOST_NAME_BYTES
        and not PureWindowsPath(name).is_reserved()
    )
