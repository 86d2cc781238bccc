"""A real Dask scheduler and workers, each a process on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
from distributed import Client

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def until(condition, seconds=500):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Cluster:
    def __init__(self, folder):
        self.folder, self.workers = folder, []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def add_worker(self, *options, **environment):
        options = self.address, "--nthreads", "1", "--local-directory", self.folder, *options
        self.workers.append(self._start("worker", *options, **environment))
        return self.workers[-1]

    def allow_deaths(self, most):
        """How many workers may die under a task before Dask gives it up."""
        self.client.run_on_scheduler(
            lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", most)
        )

    def stop_workers(self):
        while self.workers:
            _kill(self.workers.pop())
        until(lambda: not self.client.nthreads())

    def stop(self):
        self.client.close()
        for process in (*self.workers, self.scheduler):
            _kill(process)

    def _start(self, role, *options, **environment):
        command = [sys.executable, "-m", "dask", role, *LOOPBACK, *map(str, options)]
        return subprocess.Popen(command, cwd=self.folder, env=os.environ | environment)


def _kill(process):
    if process.poll() is None:
        for each in (own := psutil.Process(process.pid), *own.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()
