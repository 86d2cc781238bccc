"""What a strategy sees of the cohort, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from histoloop.geometry import Box, Flags, Floats, Grid, Integers, Probabilities, overlapping
from histoloop.progress import progress

POINTS = 3


class Pick(NamedTuple):
    slide: int  # An index into `CohortView.slides`.
    box: Box
    reason: str


@dataclass(frozen=True)
class SlideView:
    box: Box
    region_size: tuple[int, int]  # Width and height, in level-0 pixels.
    taken: Sequence[Box]  # Earlier regions, and areas that are labelled already.
    site: str = ""


@dataclass(frozen=True)
class Pool:
    """Regions with their frozen features. They may overlap each other."""

    slides: Integers  # (n,)
    corners: Integers  # (n, 4)
    summaries: Floats  # (n, components): the mean features.
    points: Floats  # (n, POINTS², components): of cells evenly spread over it; 0 where skipped.
    flaws: Floats  # (n,): the share that is ink or fold, or 1 if it is mostly glass.

    def __len__(self) -> int:
        return len(self.slides)

    def box(self, index: int) -> Box:
        return Box.between(*self.corners[index])

    def clashing(self, index: int) -> Flags:
        """The candidates that overlap this one, itself included."""
        same_slide: Flags = self.slides == self.slides[index]
        return same_slide & overlapping(self.corners, self.box(index))

    def pick(self, index: int, reason: str) -> Pick:
        return Pick(int(self.slides[index]), self.box(index), reason)


@dataclass(frozen=True)
class ModelView:
    class_names: Sequence[str]
    knows_every_class: bool
    # These take a slide's index. Probabilities are computed on demand, so ask for few.
    cells: Callable[[int], Grid]
    probabilities: Callable[[int, Box | Grid], Probabilities]
    block: int  # Cells each way to ask for at once, when scanning: a power of two.
    # From features (n, components) to probabilities, for a model that needs nothing else.
    head: Callable[[Floats], Floats] | None = None

    def at_points(self, pool: Pool) -> Floats:
        """Probabilities (regions, points, classes)."""
        shape = (*pool.points.shape[:2], len(self.class_names))
        if self.head:
            return self.head(pool.points.reshape(-1, pool.points.shape[2])).reshape(shape)
        found = np.zeros(shape, np.float32)
        for index, (grid, values) in enumerate(self._ask(pool)):
            points = Grid.fitting(pool.box(index), POINTS, POINTS)
            found[index] = values[grid.nearest(points)].reshape(shape[1:])
        return found

    def rate(self, pool: Pool, measure: Callable[[Floats], float]) -> Floats:
        """A measure of each candidate's probabilities (rows, columns, classes)."""
        return np.array([measure(values) for _, values in self._ask(pool)], np.float32)

    def _ask(self, pool: Pool) -> Iterator[Probabilities]:
        with progress("Asking the model", len(pool)) as advance:
            for index, slide in enumerate(pool.slides.tolist()):
                yield self.probabilities(slide, pool.box(index))
                advance(1)

    def doubt(self, probabilities: Floats) -> str:
        """In words, the two classes that share these cells (..., classes) most."""
        cells = probabilities.reshape(-1, len(self.class_names))
        shared = np.triu(cells.T @ cells, 1)
        if not shared.any():
            return "not seen by the model yet"
        first, second = divmod(int(shared.argmax()), len(shared))
        return f"unsure between {self.class_names[first]} and {self.class_names[second]}"


class Graded(NamedTuple):
    """A free candidate, and what each reader gave the latest model's map of it, by class."""

    slide: int
    box: Box
    grades: Sequence[Mapping[int, float]]


@dataclass(frozen=True)
class CohortView:
    """The training slides alone."""

    slides: Sequence[SlideView]
    pool: Pool  # A bounded, seeded sample of free regions on tissue.
    covered: Pool  # What is labelled, or about to be.
    skipped: Pool  # Regions that a reader turned down.
    model: ModelView | None
    graded: Sequence[Graded] = ()
    pool_only: bool = False  # The user chose the pool, and no other region may be picked.
