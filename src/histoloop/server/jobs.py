"""What the helper processes do. Each ends with the server, however that dies: its input closes."""

import json
import logging
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from histoloop import progress
from histoloop.errors import BatchError, HistoloopError
from histoloop.project.live import Embedder, Learner, tend_queue
from histoloop.project.project import Project
from histoloop.project.rounds import keep_live
from histoloop.project.workspace import Workspace

_IDLE_SECONDS = 5
# Taking stock costs time for every slide, here and in all who hear the news. So among thousands of
# small images, several are embedded at a go.
_WORK_TO_STOCKTAKING, _MOST_SILENT_SECONDS = 20, 5
# Tiles come first, then the overlay, then the queue.
_NICENESS = {"learn": 7, "queue": 10, "download": 10, "embed": 12}


class _Line:
    """To the server."""

    def __init__(self) -> None:
        self.news: dict[str, Any] = {}
        self._arrived = threading.Event()
        # Answers get a descriptor of their own, since libraries print to standard output.
        self._out = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        threading.Thread(target=self._listen, daemon=True).start()

    def say(self, **status: object) -> None:
        self._out.write(f"{json.dumps(status)}\n")  # In one piece, since threads tell of progress.
        self._out.flush()

    def repeat(self, step: Callable[[], object]) -> None:
        """Take a step whenever there is news, and again soon after one that failed or asks to."""
        self._arrived.wait()
        while True:
            self._arrived.clear()
            try:
                again = step()
                self.say(problem=None, progress=None)
            except (HistoloopError, OSError) as error:
                again = _IDLE_SECONDS
                self.say(problem=str(error), progress=None)
            self._arrived.wait(again if isinstance(again, int) else None)

    def _listen(self) -> None:
        # Not `sys.stdin`, whose lock a thread must not hold when the process ends.
        for line in os.fdopen(0):
            self.news = json.loads(line)
            self._arrived.set()
        os._exit(0)


def _embed(line: _Line, workspace: Workspace) -> None:
    embedder = Embedder(workspace)

    def step() -> int:
        started = time.monotonic()
        due = embedder.take_stock(line.news["viewed"])
        until = started + _WORK_TO_STOCKTAKING * (time.monotonic() - started)
        line.say(ready=embedder.ready, problems=embedder.problems, slide=due[0].id if due else None)
        for entry in due:
            embedder.embed(entry)
            if time.monotonic() > min(until, started + _MOST_SILENT_SECONDS):
                break
        return 0 if due else _IDLE_SECONDS

    line.repeat(step)


def _learn(line: _Line, workspace: Workspace) -> None:
    import scipy.optimize  # noqa: F401  Loaded now, and not after the reader's first stroke.

    learner = Learner(workspace)

    def step() -> None:
        learnt = learner.step(set(line.news["ready"]))
        line.say(model=learner.model and learner.model.id, position=learner.position)
        if learnt:
            time.sleep(line.news["rest"])

    line.repeat(step)


def _queue(line: _Line, workspace: Workspace) -> None:
    def step() -> None:
        news = line.news
        tend_queue(workspace, set(news["ready"]), news["model"], news["held"])
        line.say(tended=news["stamp"] if news["ready"] else None)

    line.repeat(step)


def _download(line: _Line, workspace: Workspace, target: str) -> None:
    path, project, problem = Path(target), Project(workspace.folder), None
    folder = path.with_name(f"{path.name}-parts")
    shutil.rmtree(folder, ignore_errors=True)
    path.unlink(missing_ok=True)
    try:
        try:
            match path.stem:
                case "maps":
                    project.segment(folder, formats=["ome-tiff", "geojson"])
                case "areas":
                    project.segment(folder, formats=[])
                case "labels":
                    project.export_labels(folder)
                case _:
                    keep_live(workspace)
                    project.report(folder / path.name)
        except BatchError as error:  # The other slides' files are still worth having.
            problem = str(error)
        if path.suffix == ".zip":
            for record in folder.glob(".*"):
                record.unlink()
            shutil.make_archive(str(path.with_suffix("")), "zip", folder)
        else:
            (folder / path.name).replace(path)
    except (HistoloopError, OSError) as error:
        problem = problem or str(error)
    shutil.rmtree(folder, ignore_errors=True)
    line.say(finished=True, available=path.exists(), problem=problem, progress=None)


def _main(job: str, folder: str, *arguments: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the server.
    logging.getLogger("histoloop").setLevel(logging.WARNING if job == "embed" else logging.ERROR)
    if hasattr(os, "nice"):
        os.nice(_NICENESS[job])
    line = _Line()
    progress.listener.set(lambda text, share, left: line.say(progress=[text, share, left]))
    jobs: dict[str, Callable[..., None]] = {
        "embed": _embed,
        "learn": _learn,
        "queue": _queue,
        "download": _download,
    }
    jobs[job](line, Workspace(folder), *arguments)


if __name__ == "__main__":
    _main(*sys.argv[1:])
