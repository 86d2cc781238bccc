"""The command line: a few lines over the Python API for each command."""

import atexit
import errno
import gc
import io
import logging
import sys

from histoloop.errors import BatchError, HistoloopError

_FIXES = {
    errno.ENOSPC: "Free some disk space and run the command again. The project is unharmed.",
    errno.ENOENT: "Check the path.",
    errno.EACCES: "Check that you may use it, and that no other program has it open.",
}


def main() -> None:
    # Imports make many objects and no garbage. Sweeping them is a tenth of a quick command.
    gc.set_threshold(50_000)
    # Unswept, the objects of PyTorch's compiler would report themselves as leaks.
    atexit.register(lambda: None if "torch" in sys.modules else gc.freeze())
    from histoloop.cli.commands import app

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows pipes cannot take every slide's name.
            stream.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("histoloop"), logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app(prog_name="histoloop")
    except BatchError as error:
        sys.exit("\n".join(f"error: {failure}" for failure in error.failures))
    except HistoloopError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        fix = _FIXES.get(error.errno or 0, "Check the path and its disk, then try again.")
        sys.exit(f"error: {where}{error.strerror or error}.\n{fix}")
    except MemoryError:
        sys.exit(
            "error: there is not enough memory.\nClose other programs, or use a coarser scale."
        )


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "warning: " * (record.levelno >= logging.WARNING) + record.getMessage()
