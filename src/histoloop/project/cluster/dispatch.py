"""The client's part: handing slides to the scheduler, and taking in what comes back."""

import logging
import os
import pickle
import secrets
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from importlib.metadata import version
from time import monotonic, sleep
from typing import Any

from distributed import Client, Future, KilledWorker

from histoloop.errors import HistoloopError, OutputError
from histoloop.maps.outputs import OutputFolder
from histoloop.progress import Advance
from histoloop.project.cluster.places import Places
from histoloop.project.cluster.worker import TOPIC, Report, carry_out
from histoloop.project.tasks import Outcome, Task

log = logging.getLogger(__name__)

_MOST_STARTS = 3
_POLL_SECONDS, _COUNT_SECONDS = 0.02, 1


@dataclass(frozen=True)
class _Call:
    """Unpickling it calls `carry_out`.

    So Dask sees only bytes: the scheduler needs no histoloop, and a worker that lacks it fails as
    in any other task.
    """

    arguments: tuple[str, str, bytes]

    def __reduce__(self) -> tuple[Any, ...]:
        return carry_out, self.arguments


class Dispatch[R]:
    def __init__(
        self,
        client: Client,
        tasks: Sequence[Task[R]],
        places: Places,
        folder: OutputFolder | None,
        advance: Advance,
    ) -> None:
        self._client, self._tasks, self._places = client, tasks, places
        self._folder, self._advance, self._version = folder, advance, version("histoloop")
        self._waiting = deque(range(len(tasks)))
        self._running: dict[str, tuple[int, Future[bytes]]] = {}
        self._events: deque[tuple[float, tuple[str, float | None]]] = deque()
        self._starts: Counter[int] = Counter()
        self._shares = [0.0] * len(tasks)
        self._said: set[str] = set()
        self._workers, self._counted = -1, -float("inf")

    def outcomes(self) -> Iterator[tuple[int, Outcome[R]]]:
        self._client.subscribe_topic(TOPIC, self._events.append)
        while self._waiting or self._running:
            self._count_workers()
            # Enough that no worker idles and an adaptive cluster grows, and not the whole cohort.
            while self._waiting and len(self._running) < 2 * self._workers + 2:
                self._submit(self._waiting.popleft())
            sleep(_POLL_SECONDS)
            ended = [key for key, (_, future) in self._running.items() if future.done()]
            self._read_events()
            for key in ended:
                index, future = self._running.pop(key)
                if outcome := self._outcome(index, future):
                    self._reach(index, 1)
                    yield index, outcome

    def _count_workers(self) -> None:
        if monotonic() < self._counted + _COUNT_SECONDS:
            return
        try:
            before, self._workers = self._workers, len(self._client.nthreads())
        except OSError, AttributeError:  # A closed client has no scheduler to ask.
            raise _lost() from None
        self._counted = monotonic()
        if before and not self._workers:
            log.info("The cluster has no workers now. Waiting for one; Ctrl+C stops waiting.")

    def _submit(self, index: int) -> None:
        if self._client.status != "running":
            raise _lost()
        key = f"histoloop-{secrets.token_hex(16)}"  # No slide's name, for a dashboard to show.
        call = _Call((self._version, key, pickle.dumps((self._tasks[index], self._places))))
        self._running[key] = index, self._client.submit(pickle.loads, pickle.dumps(call), key=key)

    def _read_events(self) -> None:
        while self._events:
            _, (key, share) = self._events.popleft()
            if key not in self._running:  # It is late, or another command's.
                continue
            index = self._running[key][0]
            if share is not None:
                self._reach(index, share)
                continue
            self._starts[index] += 1
            if self._starts[index] > 1:
                log.info(
                    "%s lost its worker, and is taken up again.", self._tasks[index].slide.name
                )

    def _reach(self, index: int, share: float) -> None:
        share = min(1, max(share, self._shares[index]))
        self._advance((share - self._shares[index]) * self._tasks[index].weight)
        self._shares[index] = share

    def _outcome(self, index: int, future: Future[bytes]) -> Outcome[R] | None:
        """None if the slide is to be tried again."""
        name = self._tasks[index].slide.name
        too_large = "Give the workers more memory or time, or run this slide without --cluster."
        try:
            answer = pickle.loads(future.result())
        except KilledWorker:
            # Dask also blames the slides that only waited on those workers.
            if self._starts[index] < _MOST_STARTS:
                self._waiting.append(index)
                return None
            cause = f"{self._starts[index]} workers died while they worked on {name}."
            return Outcome(None, [f"{cause}\n{too_large}"])
        except MemoryError:
            return Outcome(None, [f"A worker ran out of memory on {name}.\n{too_large}"])
        except CancelledError, OSError:
            raise _lost() from None
        except ImportError as error:
            raise HistoloopError(
                f"A worker does not have histoloop {self._version} in full: {error}.\n"
                "Start the workers from the same environment as the command."
            ) from None
        if isinstance(answer, Exception):
            raise answer
        return self._take_in(index, answer)

    def _take_in(self, index: int, report: Report) -> Outcome[R]:
        for level, message in report.messages:
            if message not in self._said:  # Every worker says that it prepares the encoder.
                self._said.add(message)
                log.log(level, "%s", message)
        (result, failures), path = report.outcome, self._tasks[index].slide.path
        if failures and not report.sees_slide and os.access(path, os.R_OK):
            failures = [
                f"The worker {report.worker} cannot see {path}.\n"
                "Keep the slides where every worker can read them, under the same path."
            ]
        for name, file in report.files.items():
            assert self._folder
            try:
                self._folder.write(name, file.replace)
            except OutputError as error:
                failures.append(str(error))
        return Outcome(result, failures)


def _lost() -> HistoloopError:
    return HistoloopError(
        "The Dask scheduler has stopped, or has cancelled the work.\n"
        "Start it again and repeat the command. Features in the cache are kept."
    )
