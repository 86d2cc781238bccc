"""The record of some runs of the loop: all that curves and reports are made from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from histoloop.evaluation.metrics import Evaluation, Spread
from histoloop.evaluation.roc import Roc
from histoloop.labels.classes import TissueClass
from histoloop.methods.card import Card


class Arm(NamedTuple):
    """What the runs that differ only in their seed share."""

    method: str
    strategy: str
    oracle: bool  # The choice of its labels read truth that had not been revealed.

    def __str__(self) -> str:
        return f"{self.method}, {self.strategy}" + " (oracle)" * self.oracle


@dataclass(frozen=True)
class CurvePoint:
    """One run after one round. Round 0 is a start that all runs share."""

    arm: Arm
    seed: int
    round: int
    regions: int  # So far, as are the grades.
    grades: int
    card: Card
    scores: Evaluation | None  # None where there is no test truth.
    roc: dict[str, Roc]
    maps: list[str]  # Of the study's scenes, for an arm's first run.

    @property
    def labelled_mm2(self) -> float:
        return sum(self.card.labelled_mm2.values())


@dataclass(frozen=True)
class Scene:
    """A test slide or a region of one. Pictures are data URLs."""

    title: str
    is_region: bool
    image: str
    truth: str


@dataclass(frozen=True)
class RoundSummary:
    """Mean IoU after one round of one arm, with its spread over the seeds."""

    arm: Arm
    round: int
    regions: float
    labelled_mm2: float
    grades: float
    pooled: Spread
    over_slides: Spread


@dataclass(frozen=True)
class Study:
    title: str
    protocol: str  # How its labels came about, in a sentence or two.
    software: dict[str, str]  # Versions.
    classes: list[TissueClass]
    training_slides: int
    groups: dict[str, str | None]  # Of the test slides, by name.
    scenes: list[Scene]
    points: list[CurvePoint]

    @property
    def summary(self) -> list[RoundSummary]:
        return [
            RoundSummary(
                arm,
                round,
                _mean(p.regions for p in points),
                _mean(p.labelled_mm2 for p in points),
                _mean(p.grades for p in points),
                Spread.of([scores.pooled.mean.iou for scores in scores_in(points)]),
                Spread.of([scores.over_slides.mean.iou.mean for scores in scores_in(points)]),
            )
            for arm, rounds in self.by_arm().items()
            for round, points in rounds.items()
        ]

    def by_arm(self) -> dict[Arm, dict[int, list[CurvePoint]]]:
        """For each arm and round, its runs."""
        grouped: dict[Arm, dict[int, list[CurvePoint]]] = {p.arm: {} for p in self.points}
        for point in sorted(self.points, key=lambda point: point.round):
            grouped[point.arm].setdefault(point.round, []).append(point)
        return grouped


def scores_in(points: Sequence[CurvePoint]) -> list[Evaluation]:
    return [point.scores for point in points if point.scores]


def _mean(values: Iterable[float]) -> float:
    return Spread.of(list(values)).mean or 0
