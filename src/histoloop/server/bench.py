"""All that the routes share: the project, its pictures, and its background work."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import Depends, Request

from histoloop.errors import HistoloopError
from histoloop.files import key_of
from histoloop.project.label_log import DEFAULT_READER, new_id
from histoloop.project.viewing import Viewer
from histoloop.project.workspace import Workspace
from histoloop.server.helper import Helper

_WATCH_SECONDS = 0.25


def project_key(workspace: Workspace) -> str:
    return key_of(str(workspace.folder))


class Bench:
    """`version` changes whenever a page should ask for the state again."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.viewer = workspace, Viewer(workspace)
        self.key, self.reader, self.version = project_key(workspace), DEFAULT_READER, new_id()
        self.is_stopping: Callable[[], bool] = lambda: False
        self.viewed: int | None = None  # The slide that was last looked at is embedded next.
        self._changed, self._closed = threading.Event(), False
        self._scratch = TemporaryDirectory(prefix="histoloop-", ignore_cleanup_errors=True)
        self.embedder, self.learner, self.queue = map(self._helper, ("embed", "learn", "queue"))
        self.downloads: dict[str, Helper] = {}
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def ready(self) -> list[int]:
        """The slides that have their features."""
        return list(self.embedder.status.get("ready", []))

    def changed(self) -> None:
        self.version = new_id()
        self._changed.set()

    def prepare_download(self, name: str) -> None:
        if earlier := self.downloads.get(name):
            earlier.stop()
        self.downloads[name] = self._helper("download", str(self.download_path(name)))

    def download_path(self, name: str) -> Path:
        return Path(self._scratch.name, name)

    def close(self) -> None:
        self._closed = True
        for helper in (self.embedder, self.learner, self.queue, *self.downloads.values()):
            helper.stop()
        self._scratch.cleanup()

    def _helper(self, job: str, *arguments: str) -> Helper:
        return Helper([job, str(self.workspace.folder), *arguments], self.changed)

    def _watch(self) -> None:
        """Pass changes on to the helpers, those that other commands make included."""
        stamp, seen = None, object()
        while not self._closed:
            self._changed.wait(_WATCH_SECONDS)
            self._changed.clear()
            with suppress(OSError, HistoloopError):  # A dropped share: requests report it.
                stamp = self.workspace.database.stamp()
                if seen != (seen := (stamp, self.viewer.entries(), self.viewer.missing)):
                    self.version = new_id()
            news = {"stamp": stamp, "ready": self.ready}
            self.learner.tell(news)
            self.queue.tell(news | {"model": self.learner.status.get("model")})
            self.embedder.tell({"viewed": self.viewed})


async def _bench(request: Request) -> Bench:
    bench: Bench = request.app.state.bench
    return bench


TheBench = Annotated[Bench, Depends(_bench)]
