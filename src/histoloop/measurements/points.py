"""Points and cells from other tools, as level-0 places of some kind."""

from array import array
from collections import defaultdict

import numpy as np

from histoloop.errors import HistoloopError
from histoloop.geometry import Floats

# Level-0 (n, 2), by the file's name for their kind, such as "lymphocyte", or "" if it has none.
type Points = dict[str, Floats]

MOST_BYTES = 2_000_000_000
MOST_KINDS = 100
_FARTHEST = 1e9


class Gatherer:
    """Keeps millions of points in 8 bytes each."""

    def __init__(self, file_name: str) -> None:
        self._name = file_name
        self._places: dict[str, array[float]] = defaultdict(lambda: array("f"))

    def add(self, kind: str, x: float, y: float) -> None:
        if not (abs(x) < _FARTHEST and abs(y) < _FARTHEST):
            raise HistoloopError(
                f"{self._name} has a point at {x}, {y}.\nGive places on the slide."
            )
        self._places[kind].extend((x, y))
        if len(self._places) > MOST_KINDS:
            raise HistoloopError(
                f"{self._name} has over {MOST_KINDS} kinds of point.\n"
                "Give each a class, such as lymphocyte, or none; not a name of its own."
            )

    def points(self) -> Points:
        return {k: np.array(xy, np.float32).reshape(-1, 2) for k, xy in self._places.items()}
