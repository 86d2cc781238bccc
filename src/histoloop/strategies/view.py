"""What a strategy sees of the cohort, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from histoloop.geometry import Box, Flags, Floats, Integers, Probabilities, overlapping


class Pick(NamedTuple):
    slide: int  # An index into `CohortView.slides`.
    box: Box
    reason: str


@dataclass(frozen=True)
class SlideView:
    box: Box
    region_size: tuple[int, int]  # Width and height, in level-0 pixels.
    taken: Sequence[Box]  # Earlier regions, and areas that are labelled already.


@dataclass(frozen=True)
class Pool:
    """A bounded, seeded sample of free regions on tissue. They may overlap each other."""

    slides: Integers  # (n,)
    corners: Integers  # (n, 4)
    summaries: Floats  # (n, components): mean frozen features.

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
    # Takes a slide's index. It computes on demand, so ask for no more than is needed.
    probabilities: Callable[[int, Box], Probabilities]

    def doubt(self, probabilities: Floats) -> str:
        """In words, the two classes that share these cells (..., classes) most."""
        cells = probabilities.reshape(-1, len(self.class_names))
        shared = np.triu(cells.T @ cells, 1)
        if not shared.any():
            return "not seen by the model yet"
        first, second = divmod(int(shared.argmax()), len(shared))
        return f"unsure between {self.class_names[first]} and {self.class_names[second]}"


@dataclass(frozen=True)
class CohortView:
    """The training slides alone."""

    slides: Sequence[SlideView]
    pool: Pool
    covered: Floats  # Summaries of what is labelled, or about to be.
    skipped: Floats  # Summaries of regions that a reader turned down.
    model: ModelView | None
