"""All that the routes share: the project, its pictures, and its background work."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from histoloop.errors import HistoloopError
from histoloop.geometry import Box
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels, new_id
from histoloop.project.viewing import Viewer
from histoloop.project.workspace import Workspace
from histoloop.server.accounts import Account, Accounts
from histoloop.server.address import project_key
from histoloop.server.attempts import Attempts
from histoloop.server.dealing import Dealer
from histoloop.server.helper import Helper
from histoloop.server.turns import DecoderTurns
from histoloop.server.uploads import Uploads

_WATCH_SECONDS = 0.25
# A new model has every reader's map drawn again, so with more readers it must come less often.
_REST_SECONDS_A_READER = 1


class Bench:
    """`version` changes whenever a page should ask for the state again."""

    def __init__(self, workspace: Workspace, accounts: Accounts | None) -> None:
        self.workspace, self.viewer, self.turns = workspace, Viewer(workspace), DecoderTurns()
        self.key, self.version = project_key(workspace.folder), new_id()
        self.accounts, self.attempts = accounts, Attempts()
        self.dealer = Dealer(accounts, workspace.settings.sharing) if accounts else None
        self.edited: dict[int, float] = {}  # When each account last did, on the monotonic clock.
        self.is_stopping: Callable[[], bool] = lambda: False
        self.viewed: int | None = None  # The slide that was last looked at is embedded next.
        self._changed, self._closed = threading.Event(), False
        self._scratch = TemporaryDirectory(prefix="histoloop-", ignore_cleanup_errors=True)
        self.embedder, self.learner, self.queue = map(self._helper, ("embed", "learn", "queue"))
        self.downloads: dict[str, Helper] = {}
        self.uploads = Uploads(workspace, self.slides_changed)
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def ready(self) -> list[int]:
        """The slides that have their features."""
        return list(self.embedder.status.get("ready", []))

    @property
    def others_at_work(self) -> int:
        return max(0, self.dealer.present - 1) if self.dealer else 0

    def key_for(self, account: Account) -> str:
        """Under which a browser keeps unsent edits. The first owner's were made before sharing."""
        return f"{self.key}-{account.id}" if account.id > 1 else self.key

    def labels_for(self, account: Account) -> Labels:
        labels = self.viewer.labels()
        return labels.of(account.name) if account.labels_alone else labels

    def blind_boxes(self, account: Account, entry: Entry) -> list[Box]:
        """Where it must not see the map, which has learnt what the other readers drew there."""
        return self.blind_boxes_by_slide(account).get(entry.name, [])

    def blind_boxes_by_slide(self, account: Account) -> dict[str, list[Box]]:
        boxes: dict[str, list[Box]] = {}
        if self.dealer and account.labels_alone:
            for region in self.viewer.regions():
                if region.number in self.dealer.blind:
                    boxes.setdefault(region.slide, []).append(region.box)
        return boxes

    @contextmanager
    def choosing(self, account: Account) -> Iterator[None]:
        """The regions that join the queue meanwhile are this account's."""
        before = {region.number for region in self.viewer.regions()}
        yield
        if self.dealer:
            new = (region for region in self.viewer.regions() if region.number not in before)
            self.dealer.give(new, account.name)
        self.changed()

    def with_slide_ids(self, places: Sequence[Any]) -> list[dict[str, Any]]:
        ids = {entry.name: id for id, entry in self.viewer.entries().items()}
        return [asdict(p) | {"slide": ids[p.slide]} for p in places if p.slide in ids]

    def slides_changed(self) -> None:
        self.viewer.forget_entries()
        self.changed()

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
                people = self.accounts and self.accounts.all()
                if seen != (seen := (stamp, self.viewer.entries(), self.viewer.missing, people)):
                    self.version = new_id()
            news = {"stamp": stamp, "ready": self.ready}
            self.learner.tell(news | {"rest": _REST_SECONDS_A_READER * self.others_at_work})
            held = self.dealer.held if self.dealer else 0
            self.queue.tell(news | {"model": self.learner.status.get("model"), "held": held})
            self.embedder.tell({"viewed": self.viewed})


async def _bench(request: Request) -> Bench:
    bench: Bench = request.app.state.bench
    return bench


async def _accounts(request: Request) -> Accounts:
    if accounts := (await _bench(request)).accounts:
        return accounts
    raise HTTPException(404, "This server has no accounts.")


TheBench = Annotated[Bench, Depends(_bench)]
TheAccounts = Annotated[Accounts, Depends(_accounts)]
