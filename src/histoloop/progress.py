"""Progress bars with the time left, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic

type Advance = Callable[[float], object]

_showing = ContextVar("showing", default=False)
# Where it is set, it is told each bar's description, share done and seconds left, in its place.
listener: ContextVar[Callable[[str, float, float | None], object] | None] = ContextVar(
    "listener", default=None
)


@contextmanager
def progress(description: str, total: float) -> Iterator[Advance]:
    """Yield a function that advances a bar. Quick work, and work within a bar, shows none."""
    if _showing.get() or not total:
        yield lambda done: None
        return
    token = _showing.set(True)
    try:
        if tell := listener.get():
            yield _telling(tell, description, total)
            return
        from tqdm import tqdm

        with tqdm(
            desc=description,
            total=total,
            delay=1.5,
            # A log file needs far fewer updates than a terminal.
            mininterval=0.2 if sys.stderr.isatty() else 10,
            smoothing=0.05,
            bar_format="{desc}: {percentage:3.0f}% |{bar}| {remaining} left",
        ) as bar:
            yield lambda done: bar.update(min(done, total - bar.n))
    finally:
        _showing.reset(token)


def _telling(
    tell: Callable[[str, float, float | None], object], description: str, total: float
) -> Advance:
    share, started, told = 0.0, monotonic(), 0.0

    def advance(done: float) -> None:
        nonlocal share, told
        share, seconds = min(1, share + done / total), monotonic() - started
        if share and seconds > told + 0.5:
            told = seconds
            tell(description, share, seconds * (1 / share - 1) if seconds > 3 else None)

    return advance


def part_of(advance: Advance, weight: float) -> Advance:
    """For a step whose own calls add up to 1, and that is worth `weight` of the bar."""
    return lambda share: advance(share * weight)
