"""What a simulation runs."""

import re
from dataclasses import dataclass
from typing import Literal

from histoloop.errors import HistoloopError, choose, count
from histoloop.evaluation.study import Arm
from histoloop.methods import METHODS
from histoloop.project.settings import MOST_REGIONS
from histoloop.strategies import STRATEGIES

_RULE = re.compile(r"(random|boundary):(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Protocol:
    """`start` is random:N, boundary:N, or a path to regions. Every run begins from those.

    With `slides` there is one round, which reveals that many slides whole, or `patches` patches
    of each class on each of them.
    """

    methods: tuple[str, ...]
    strategies: tuple[str, ...]
    rounds: int
    n: int
    seeds: int
    start: str | None
    slides: int | Literal["all"] | None
    patches: int | None
    minutes: float | None

    def __post_init__(self) -> None:
        for name in self.methods:
            choose("method", name, METHODS)
        for name in self.strategies:
            choose("strategy", name, STRATEGIES)
        if self.rounds < (0 if self.start else 1) or self.seeds < 1:
            raise HistoloopError(
                "There is nothing to simulate.\nGive at least one round and one seed."
            )
        if not all(1 <= n <= MOST_REGIONS for n in (self.n, (self.start_rule or ("", 1))[1])):
            raise HistoloopError(
                f"A round cannot have so many regions.\nAsk for 1 to {MOST_REGIONS}."
            )
        amounts = [n for n in (self.slides, self.patches) if n not in (None, "all")]
        if not all(isinstance(n, int) and n > 0 for n in amounts):
            raise HistoloopError(
                "--reveal-slides and --reveal-patches need a number above 0.\nFor slides, or 'all'."
            )
        if (self.patches and not self.slides) or (self.slides and self.start):
            raise HistoloopError(
                "--reveal-patches needs --reveal-slides, and neither goes with --start.\n"
                "They take the place of rounds of regions."
            )

    @property
    def start_rule(self) -> tuple[str, int] | None:
        found = _RULE.fullmatch(self.start or "")
        return (found[1].lower(), int(found[2])) if found else None

    @property
    def arms(self) -> list[Arm]:
        if self.slides:
            return [Arm(method, self._revealed, bool(self.patches)) for method in self.methods]
        peeks = (self.start_rule or ("", 0))[0] == "boundary"
        return [Arm(m, s, peeks or s == "graded") for m in self.methods for s in self.strategies]

    def __str__(self) -> str:
        labels = self._revealed if self.slides else self._rounds
        seeds = "seed 0" if self.seeds == 1 else f"seeds 0 to {self.seeds - 1}"
        text = f"A simulated reader labelled {labels} from the truth. Each arm ran with {seeds}."
        if "graded" in self.strategies and not self.slides:
            text += (
                " Grades were Dice scores, scaled and rounded, of the classes in each candidate."
            )
        if any(arm.oracle for arm in self.arms):
            text += (
                " An oracle's labels were chosen with the help of truth that had not been revealed."
            )
        return text + (f" Each training had at most {self.minutes:g} min." if self.minutes else "")

    @property
    def _revealed(self) -> str:
        slides = "all slides" if isinstance(self.slides, str) else count(self.slides or 0, "slide")
        return f"{self.patches} patches a class on each of {slides}" if self.patches else slides

    @property
    def _rounds(self) -> str:
        rounds = f"{count(self.rounds, 'round')} of {count(self.n, 'region')}"
        if not self.start:
            return rounds
        rule = self.start_rule
        start = count(rule[1], f"{rule[0]} region") if rule else "chosen regions"
        return f"{start} that all runs share (round 0), then {rounds},"
