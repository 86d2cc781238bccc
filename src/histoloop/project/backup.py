"""Copying a project while it is in use."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from histoloop.errors import HistoloopError
from histoloop.progress import progress
from histoloop.project.database import DATABASE_FILE, WAIT_SECONDS
from histoloop.project.settings import SETTINGS_FILE
from histoloop.project.workspace import SHARING_FILE, SIMULATIONS_FOLDER, UPLOADS_FOLDER, Workspace


def back_up(workspace: Workspace, out: Path) -> Path:
    """The copy is a project, with no cache. It gets its name only once it is whole."""
    source, out = workspace.folder, out.expanduser().resolve()
    if out.is_file() or (out.exists() and any(out.iterdir())):
        raise HistoloopError(f"{out} is already there.\nName a new folder for each backup.")
    if out.is_relative_to(source):
        raise HistoloopError(f"{out} is inside the project.\nName a folder on another disk.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", ".backup-", out.parent) as scratch:
        copy = Path(scratch, "project")
        copy.mkdir(source.stat().st_mode & 0o777 | 0o700)
        # Each of these refers only to what was saved before it, in those that are copied after it.
        for name in (SHARING_FILE, DATABASE_FILE):
            if (source / name).exists():
                _copy_database(source / name, copy / name)
        shutil.copy2(source / SETTINGS_FILE, copy)
        files = _files(workspace, Workspace(copy))
        with progress("Copying", sum(file.stat().st_size for file in files)) as advance:
            for file in files:
                (target := copy / file.relative_to(source)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                advance(Path(shutil.copy2(file, target)).stat().st_size)
        if out.exists():
            out.rmdir()
        copy.rename(out)
    return out


def _copy_database(source: Path, target: Path) -> None:
    target.touch(source.stat().st_mode & 0o777 | 0o600)
    with (
        closing(sqlite3.connect(source, timeout=WAIT_SECONDS)) as live,
        closing(sqlite3.connect(target)) as copy,
    ):
        live.backup(copy)


def _files(workspace: Workspace, copy: Workspace) -> list[Path]:
    """Its rounds' models, simulations and uploaded slides. Other slides are the lab's to keep."""
    folder, uploads = workspace.folder, workspace.folder / UPLOADS_FOLDER
    relative = [Path(path) for (path,) in copy.database.query("SELECT relative_path FROM slides")]
    uploaded = {uploads / path.parts[1] for path in relative if path.parts[0] == UPLOADS_FOLDER}
    return [
        *(workspace.model_file(round + 1) for round in range(copy.rounds_done())),
        *(folder / SIMULATIONS_FOLDER).glob("[!.]*"),
        *(file for each in sorted(uploaded) for file in each.rglob("*") if file.is_file()),
    ]
