"""Writing into a folder without destroying anything that histoloop cannot make again."""

import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Concatenate

from histoloop.errors import HistoloopError, OutputError
from histoloop.files import PathLike, file_digest, replacing
from histoloop.slides.discovery import OUTPUT_RECORD, written_by_histoloop

# On Windows, two threads that append to one file may write over each other.
_recording = threading.Lock()


class OutputFolder:
    """It records a digest of each file that it writes, to tell later if someone has changed it."""

    def __init__(
        self, path: PathLike, overwrite: bool = False, slides: Iterable[Path] = ()
    ) -> None:
        self.path, self.overwrite = Path(path), overwrite
        if self.path.is_file():
            raise HistoloopError(f"{self.path} is a file.\nGive a folder to write into.")
        self._slides: dict[str, list[Path]] = {}
        for slide in slides:
            for name in {slide.name.casefold(), slide.resolve().name.casefold()}:
                self._slides.setdefault(name, []).append(slide)
        self._written = written_by_histoloop(self.path)
        self._new: set[str] = set()

    def is_ours(self, name: str) -> bool:
        """True if this file is there just as histoloop wrote it."""
        path = self.path / name
        if not path.is_file():
            return False
        digest = file_digest(path)
        if digest not in self._written.get(name, ()):  # Another command may have written it since.
            self._written = written_by_histoloop(self.path)
        return digest in self._written.get(name, ())

    def check(self, name: str) -> None:
        """Refuse now a file that `write` would refuse, before any work goes into it."""
        path = self.path / name
        if not path.exists():
            return
        namesakes = self._slides.get(name.casefold(), ())
        if any(slide.exists() and slide.samefile(path) for slide in namesakes):
            raise OutputError(f"{path} is a slide, and is never replaced.\nWrite somewhere else.")
        if not self.overwrite and not self.is_ours(name):
            cause = "has changed since histoloop wrote it" if name in self._written else "exists"
            raise OutputError(f"{path} {cause}.\nMove it, or pass --overwrite to replace it.")

    def write[**P](
        self,
        name: str,
        write: Callable[Concatenate[Path, P], object],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Path:
        """Have `write(path, ...)` make the file, which appears whole or not at all."""
        self.check(name)
        with replacing(self.path / name) as partial:
            write(partial, *args, **kwargs)
            # Recorded before the rename, so a kill between the two leaves no file looking foreign.
            digest = file_digest(partial)
            with _recording, (self.path / OUTPUT_RECORD).open("a", encoding="utf-8") as record:
                record.write(f"{digest}  {name}\n")
                record.flush()
                os.fsync(record.fileno())
            self._written.setdefault(name, set()).add(digest)
        self._new.add(name)
        return self.path / name

    def just_written(self, names: Iterable[str]) -> list[Path]:
        """Those of these files that `write` has made."""
        return [self.path / name for name in names if name in self._new]
