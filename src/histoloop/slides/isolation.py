"""Decoder processes, so that a file which crashes or hangs its library harms nothing else.

They are plain subprocesses. Unlike those of `multiprocessing` they never import the user's script
again, and they end with their parent however it dies, because their input closes.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty, LifoQueue
from typing import Any

from histoloop.errors import SlideError

# A variable of the environment, so that it holds for the decoders of helper processes too.
MEMORY_LIMIT = "HISTOLOOP_DECODER_BYTES"

# Last in, first out: the decoder that was just used has the slide open.
_idle: LifoQueue[_Decoder] = LifoQueue()


def decode(function: str, path: Path, *arguments: object, seconds: float) -> Any:
    """Call a function of `slides.decoding` in a decoder process, giving up after `seconds`."""
    try:
        decoder = _idle.get_nowait()
    except Empty:
        decoder = _Decoder()
    try:
        answer = decoder.ask((function, path, *arguments), seconds)
    except EOFError, OSError, pickle.UnpicklingError:
        decoder.stop()
        raise SlideError(
            f"{path.name} crashed its decoder, or kept it busy for over {seconds:.0f} s.\n"
            "Try again. If that fails, copy it again or export it as a pyramidal RGB TIFF."
        ) from None
    except BaseException:
        decoder.stop()
        raise
    _idle.put(decoder)
    if isinstance(answer, SlideError):
        raise answer
    return answer


@atexit.register
def stop_decoders() -> None:
    """End the idle decoders, which closes the slides that they hold open."""
    with suppress(Empty):
        while True:
            _idle.get_nowait().stop()


class _Decoder:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        )

    def ask(self, request: tuple[object, ...], seconds: float) -> object:
        assert self._process.stdin
        assert self._process.stdout
        watchdog = threading.Timer(seconds, self._process.kill)
        watchdog.start()
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        finally:
            watchdog.cancel()

    def stop(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:  # Closes the pipes and waits.
            pass


def _serve() -> None:
    # Answers get a descriptor of their own, since C libraries print to standard output.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    if sys.platform == "linux" and MEMORY_LIMIT in os.environ:
        import resource

        with suppress(ValueError):  # The system's limit is lower still.
            resource.setrlimit(resource.RLIMIT_DATA, (int(os.environ[MEMORY_LIMIT]),) * 2)
    from histoloop.slides import decoding

    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, path, *arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = getattr(decoding, function)(path, *arguments)
        except SlideError as error:
            answer = error
        except Exception as error:
            answer = SlideError(f"{path.name} cannot be read: {error!r}.\nCopy it again.")
        pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()


if __name__ == "__main__":
    _serve()
