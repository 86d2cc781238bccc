"""A process of `server.jobs`. Work there never holds up a request, and cannot crash the server."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

_RESTART_SECONDS = 3


class Helper:
    """It is told news as lines of JSON, and answers with lines that update its `status`."""

    _process: subprocess.Popen[str]
    _told: dict[str, Any] | None

    def __init__(self, arguments: Sequence[str], on_status: Callable[[], None]) -> None:
        self.status: dict[str, Any] = {}
        self._arguments, self._on_status = arguments, on_status
        self._stopped, self._lock = threading.Event(), threading.Lock()
        self._start()
        threading.Thread(target=self._listen, daemon=True).start()

    def tell(self, news: dict[str, Any]) -> None:
        """News that it already has is not sent again."""
        with self._lock, suppress(OSError, ValueError):  # If it has died, its successor is told.
            if news != self._told:
                print(json.dumps(news), file=self._process.stdin, flush=True)
                self._told = news

    def stop(self) -> None:
        self._stopped.set()
        self._process.kill()
        self._process.wait()

    def _start(self) -> None:
        self._told = None
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "histoloop.server.jobs", *self._arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        )

    def _listen(self) -> None:
        while True:
            with suppress(OSError), self._process as process:
                for line in process.stdout or ():
                    self._update(json.loads(line))
            if self._stopped.is_set() or self.status.get("finished"):
                return
            problem = "A background step stopped unexpectedly, and is being started again."
            self._update({"problem": problem})
            if self._stopped.wait(_RESTART_SECONDS):
                return
            with self._lock:
                self._start()

    def _update(self, changes: dict[str, Any]) -> None:
        if (status := self.status | changes) != self.status:
            self.status = status
            self._on_status()
