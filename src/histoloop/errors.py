"""The errors that users see. Each message gives the cause, then the fix on a line of its own."""

from collections.abc import Mapping, Sequence


class HistoloopError(Exception):
    """Something that the user can put right."""


class SlideError(HistoloopError):
    """A slide cannot be opened or read."""


class LabelFileError(HistoloopError):
    """A file of labels or truth cannot be used."""


class OutputError(HistoloopError):
    """One output cannot be written, though others may be."""


class NoLabelsError(HistoloopError):
    """There is nothing to train on."""


class BatchError(HistoloopError):
    """A batch ran to its end, but some of its items failed.

    `failures` has a message for each, and `result` is what the call made of the others.
    """

    def __init__(self, failures: Sequence[str], result: object = None) -> None:
        super().__init__("\n\n".join(failures))
        self.failures = list(failures)
        self.result = result


def finish_batch[T](result: T, failures: Sequence[str]) -> T:
    """Return `result`, or raise it together with the failures if there were any."""
    if failures:
        raise BatchError(failures, result)
    return result


def choose[T](kind: str, name: str, table: Mapping[str, T]) -> T:
    """Look `name` up in a table of choices, listing the valid ones if it is not there."""
    try:
        return table[name.strip().lower()]
    except KeyError:
        raise HistoloopError(
            f"There is no {kind} called {name!r}.\nChoose from: {', '.join(table)}."
        ) from None


def some(names: Sequence[str], most: int = 6) -> str:
    """The first few names, for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def count(number: int, noun: str) -> str:
    """'1 slide', '2 slides'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
