"""What a Dask worker does with a slide."""

import logging
import os
import pickle
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from logging.handlers import BufferingHandler
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from distributed import Reschedule, get_client, get_worker

from histoloop.encoders.store import release_maps
from histoloop.encoders.weights import FOLDER_VARIABLE
from histoloop.errors import HistoloopError
from histoloop.progress import Advance
from histoloop.project.cluster.places import Outbox, Places
from histoloop.project.tasks import Outcome, Task

TOPIC = "histoloop"  # Its events are a task's key and its share done, or None as it starts.

_TURN_SECONDS, _TELL_SECONDS = 10, 1
_MOST_MESSAGES = 10_000

# One slide keeps all of a worker's cores busy, however many threads Dask has given it.
_turn = threading.Lock()


class Report(NamedTuple):
    worker: str
    outcome: Outcome[Any]
    files: dict[str, Path]  # Where each output waits, by its name.
    messages: list[tuple[int, str]]  # What was logged, with its level.
    sees_slide: bool


class _UnwantedError(Exception):
    """The client has gone, as after Ctrl+C."""


def carry_out(client_version: str, key: str, order: bytes) -> bytes:
    """Give a pickled Report, or the error that must end the batch.

    Every release must keep this function's place and arguments, to be able to refuse the others.
    """
    worker = get_worker()
    name = worker.address if worker.name == worker.address else f"{worker.name} ({worker.address})"
    if not _turn.acquire(timeout=_TURN_SECONDS):
        raise Reschedule
    try:
        if version("histoloop") != client_version:
            raise HistoloopError(
                f"It has histoloop {version('histoloop')}, and this command has {client_version}.\n"
                "Start the workers from the same environment as the command."
            )
        get_client().log_event(TOPIC, (key, None))  # It waits, so no crash can lose this event.
        return pickle.dumps(_report(name, key, *pickle.loads(order)))
    except HistoloopError as error:
        return pickle.dumps(HistoloopError(f"The worker {name} cannot go on. {error}"))
    except OSError as error:
        cause = f"{error.strerror or error}, on the worker {name}"
        return pickle.dumps(OSError(error.errno, cause, error.filename))
    except _UnwantedError:
        return b""
    except MemoryError, ImportError:
        raise  # The client says what to do.
    except Exception:  # As text: where Dask cannot pickle an error, the client waits for ever.
        return pickle.dumps(RuntimeError(f"On the worker {name}:\n{traceback.format_exc()}"))
    finally:
        release_maps()  # Dask counts mapped files against a worker's memory.
        _turn.release()


def _report(worker: str, key: str, task: Task[Any], places: Places) -> Report:
    advance = _telling(key)
    advance(0)
    places.check()
    outbox = Outbox(places.in_output) if places.in_output else None
    with _logged() as records, _encoder_from(places.encoder):
        outcome = task.attempt(outbox, advance)
    messages = [(record.levelno, record.getMessage()) for record in records]
    files = outbox.files if outbox else {}
    return Report(worker, outcome, files, messages, os.access(task.slide.path, os.R_OK))


def _telling(key: str) -> Advance:
    """It tells the client how far the slide is, and stops work that is no longer wanted."""
    worker, share, told = get_worker(), 0.0, monotonic()

    def advance(done: float) -> None:
        nonlocal share, told
        # Dask cannot stop a running task: it only marks it.
        if getattr(worker.state.tasks.get(key), "state", "cancelled") == "cancelled":
            raise _UnwantedError
        share += float(done)
        if monotonic() > told + _TELL_SECONDS:
            told = monotonic()
            worker.log_event(TOPIC, (key, share))

    return advance


@contextmanager
def _logged() -> Iterator[list[logging.LogRecord]]:
    log, handler = logging.getLogger("histoloop"), BufferingHandler(_MOST_MESSAGES)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)


@contextmanager
def _encoder_from(folder: Path | None) -> Iterator[None]:
    """Use the client's weights, unless this worker has been given its own or cannot see them."""
    if folder and FOLDER_VARIABLE not in os.environ and os.access(folder, os.R_OK):
        os.environ[FOLDER_VARIABLE] = str(folder)
        try:
            yield
        finally:
            del os.environ[FOLDER_VARIABLE]
        return
    try:
        yield
    except HistoloopError as error:
        if not folder or "encoder" not in str(error) or os.access(folder, os.R_OK):
            raise
        cause = str(error).partition("\n")[0]
        raise HistoloopError(
            f"It cannot see the encoder's weights in {folder}. {cause}\nCopy them to a folder that "
            f"the workers share, and set {FOLDER_VARIABLE} to it for this command."
        ) from None
