"""How well readers agree, over the tissue to which two or more of them gave a class."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from histoloop.geometry import Box, Doubles
from histoloop.labels.classes import TissueClass
from histoloop.labels.votes import Tally


@dataclass(frozen=True)
class Pair:
    readers: tuple[str, str]
    mm2: float  # To which both gave a class.
    kappa: float | None  # Cohen's. None where both gave all of it one class.
    dice: dict[str, float | None]  # By class. None where neither gave it.


@dataclass(frozen=True)
class Dispute:
    """A place where readers gave different classes, and the owner has not ruled."""

    slide: str
    box: Box
    mm2: float
    readers: list[str]


@dataclass(frozen=True)
class Agreement:
    fusion: str
    pairs: list[Pair]
    mm2: float  # To which two or more readers gave a class.
    kappa: float | None  # Fleiss's, with as many readers as each spot has.
    disputes: list[Dispute]  # The largest first.


def agreement(
    tally: Tally, classes: Sequence[TissueClass], fusion: str, disputes: list[Dispute]
) -> Agreement:
    """The tally's areas are in mm²."""
    said = (tally.classes[..., None] == [c.id for c in classes]).astype(np.float64)
    pairs = []
    for one, other in combinations(range(len(tally.readers)), 2):
        both = (said[:, one] * tally.areas[:, None]).T @ said[:, other]
        if total := float(both.sum()):
            rows, columns = both.sum(axis=1), both.sum(axis=0)
            dice = {
                c.name: float(2 * shared / given) if given else None
                for c, shared, given in zip(classes, both.diagonal(), rows + columns, strict=True)
            }
            kappa = _kappa(both.trace() / total, rows @ columns / total**2)
            pairs.append(Pair((tally.readers[one], tally.readers[other]), total, kappa, dice))
    overall = _fleiss(said.sum(axis=1), tally.areas) if pairs else None
    return Agreement(fusion, pairs, float(tally.areas.sum()), overall, disputes)


def _fleiss(votes: Doubles, areas: Doubles) -> float | None:
    readers, weights = votes.sum(axis=1), areas / areas.sum()
    agreeing = (votes * (votes - 1)).sum(axis=1) / (readers * (readers - 1))
    shares = weights @ (votes / readers[:, None])
    return _kappa(float(weights @ agreeing), float(shares @ shares))


def _kappa(observed: float, by_chance: float) -> float | None:
    return float((observed - by_chance) / (1 - by_chance)) if by_chance < 1 - 1e-12 else None
