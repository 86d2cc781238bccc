"""One slide's share of a batch, which is the same here and on a cluster's worker."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, cast

from histoloop.encoders.space import FeatureSpace
from histoloop.errors import BatchError, OutputError, SlideError
from histoloop.maps.outputs import OutputFolder
from histoloop.progress import Advance
from histoloop.slides.slide import Slide


class Needs(NamedTuple):
    """What a batch's tasks use, besides their slides."""

    folder: OutputFolder | None
    cache: Path | None
    space: FeatureSpace | None


class Outcome[R](NamedTuple):
    result: R | None
    failures: list[str]


class Task[R](NamedTuple):
    slide: Slide
    # It is given the output folder, and its calls to advance add up to 1. It may be pickled, which
    # a database cannot be. To fail in part, it raises a BatchError that has its result.
    work: Callable[[Any, Advance], R]
    weight: float = 1  # In the progress bar.

    def attempt(self, folder: OutputFolder | None, advance: Advance) -> Outcome[R]:
        try:
            return Outcome(self.work(folder, advance), [])
        except BatchError as error:
            return Outcome(cast(R, error.result), error.failures)
        except (SlideError, OutputError) as error:
            return Outcome(None, [str(error)])
