"""Multi-class STAPLE (Warfield et al. 2004; Rohlfing et al. 2004), with votes that may be missing.

It estimates by expectation-maximisation how often each reader calls each class each other class,
and weighs their votes by that.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from histoloop.geometry import Doubles, Flags, Integers
from histoloop.labels.votes import SILENT, Tally

# Where only two readers differ, nothing says which of them erred.
_LEAST_READERS = 3
_MOST_STEPS, _SETTLED = 1000, 1e-7
# As a share of all the area. What was never seen is then unlikely, and not impossible.
_PRIOR = 1e-9


@dataclass(frozen=True, eq=False)
class Skills:
    readers: list[str]
    classes: Integers
    priors: Doubles  # Each class's share of the votes.
    confusions: Doubles  # (readers, true class, class given)

    @classmethod
    def of(cls, tally: Tally) -> Skills | None:
        enough = (tally.classes > 0).sum(axis=1) >= _LEAST_READERS
        if not enough.any():
            return None
        present = (tally.classes[enough] > 0).any(axis=0)
        given, areas = tally.classes[enough][:, present], tally.areas[enough]
        classes, areas = np.unique(given[given > 0]), areas / areas.sum()
        said = (given[..., None] == classes).astype(np.float64)
        priors = np.einsum("s,srk->k", areas, said)
        priors /= priors.sum()
        truth, confusions = shares(given, classes), np.zeros(1)
        for _ in range(_MOST_STEPS):
            counts = np.tensordot(said, truth * areas[:, None], (0, 0)).swapaxes(1, 2)
            counts += _PRIOR * (1 + len(classes) * np.eye(len(classes)))
            before, confusions = confusions, counts / counts.sum(axis=2, keepdims=True)
            if np.abs(confusions - before).max() < _SETTLED:
                break
            truth = _posteriors(said, priors, confusions)
        readers = [reader for reader, seen in zip(tally.readers, present, strict=True) if seen]
        return cls(readers, classes, priors, confusions)

    def knows(self, readers: Sequence[str], given: Integers) -> Flags:
        """The spots whose readers and classes were all among those that it was estimated from."""
        known: Flags = np.isin(readers, self.readers) & np.isin(given, self.classes)
        return np.asarray((known | (given < 0)).all(axis=1))

    def likeliest(self, readers: Sequence[str], given: Integers) -> Integers:
        """Of the classes that someone gave each spot."""
        own = [self.readers.index(reader) for reader in readers if reader in self.readers]
        said = given[:, np.isin(readers, self.readers), None] == self.classes
        posteriors = _posteriors(said.astype(np.float64), self.priors, self.confusions[own])
        return leaders(posteriors * said.any(axis=1), self.classes)


def shares(given: Integers, classes: Integers) -> Doubles:
    """(spots, classes): each class's share of a spot's votes."""
    votes = (given[..., None] == classes).sum(axis=1)
    found: Doubles = votes / votes.sum(axis=1, keepdims=True).clip(1)
    return found


def leaders(scores: Doubles, classes: Integers) -> Integers:
    """The class with the highest score in each row, or SILENT for a tie."""
    top = (scores >= scores.max(axis=1, keepdims=True, initial=0) * (1 - 1e-9)) & (scores > 0)
    return np.where(top.sum(axis=1) == 1, top @ classes, SILENT)


def _posteriors(said: Doubles, priors: Doubles, confusions: Doubles) -> Doubles:
    logs = np.log(priors) + np.tensordot(said, np.log(confusions), ((1, 2), (0, 2)))
    odds = np.exp(logs - logs.max(axis=1, keepdims=True))
    posteriors: Doubles = odds / odds.sum(axis=1, keepdims=True)
    return posteriors
