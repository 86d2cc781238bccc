"""Timing a whole command."""

import subprocess
import time

import psutil


def timed(*command: object) -> tuple[float, float]:
    """Seconds, and the peak MB of the command together with its child processes."""
    arguments, started, peak = list(map(str, command)), time.perf_counter(), 0
    process = psutil.Popen(arguments, stdout=subprocess.DEVNULL)
    while True:
        try:
            if process.wait(0.05):
                raise SystemExit(f"{' '.join(arguments)} failed")
            return time.perf_counter() - started, peak / 1e6
        except psutil.TimeoutExpired:
            try:
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            except psutil.NoSuchProcess:
                continue
