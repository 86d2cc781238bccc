"""Which tiles a model maps as well from guessed features as from the whole encoder's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from histoloop.encoders.guessing import Guesser, products_of
from histoloop.geometry import Flags, Floats
from histoloop.methods.frozen import FrozenPredictor

_FOLDS = 4
_FAMILIAR_SHARE = 0.9  # Of held-back tiles. One that is stranger than these is never settled.
# A class this likely over 2 × 2 cells, which wins in no cell nearby, may be a small lesion.
_HINT, _NEARBY_CELLS = 0.3, 2
_MOST_CHANGED = 0.025  # Of the cells in settled tiles. Nearly all of these lie on a boundary.


class Sample(NamedTuple):
    """A tile that has been through both the first blocks and the whole encoder."""

    shallow: Floats  # (core, core, n)
    features: Floats  # (core, core, components)
    tissue: Flags


class _Guess(NamedTuple):
    features: Floats
    chances: Floats  # (core, core, classes)
    doubt: float


@dataclass(frozen=True)
class Judge:
    predictor: FrozenPredictor
    guesser: Guesser
    strangest: float
    most_doubt: float = 1

    def settled(self, shallow: Floats, tissue: Flags) -> _Guess | None:
        """The guess for a tile, if it will do."""
        if self.guesser.strangeness(shallow, tissue) > self.strangest:
            return None
        features = self.guesser.guess(shallow)
        chances = self.predictor.on_tile(features, tissue)
        doubt = float(1 - chances[tissue].max(axis=1).mean())
        if doubt > self.most_doubt or _unmapped(chances, chances, tissue) > _HINT:
            return None
        return _Guess(features, chances, doubt)


def on_trial(predictor: FrozenPredictor, samples: Sequence[Sample]) -> tuple[Judge, float]:
    """The most lenient judge that did no harm to samples it had not seen, and the share settled."""
    folds = [samples[fold::_FOLDS] for fold in range(_FOLDS)]
    parts = [
        reduce(np.add, (products_of(s.shallow[s.tissue], s.features[s.tissue]) for s in fold))
        for fold in folds
    ]
    whole = np.sum(parts, axis=0)
    guessers = [Guesser.fitted(whole - part) for part in parts]
    held_back = [(g, sample) for g, fold in zip(guessers, folds, strict=True) for sample in fold]
    strange = [guesser.strangeness(s.shallow, s.tissue) for guesser, s in held_back]
    strangest = float(np.quantile(strange, _FAMILIAR_SHARE))

    tried = ((Judge(predictor, g, strangest).settled(s.shallow, s.tissue), s) for g, s in held_back)
    passed = sorted(((guess, s) for guess, s in tried if guess), key=lambda pair: pair[0].doubt)
    most_doubt, settled, changed, cells = -1.0, 0, 0, 0
    for count, (guess, (_, features, tissue)) in enumerate(passed, 1):
        exact = predictor.on_tile(features, tissue)
        if _unmapped(exact, guess.chances, tissue) > 0.5:  # It would have lost a lesion.
            break
        changed += int((exact.argmax(axis=2) != guess.chances.argmax(axis=2)).sum())
        cells += int(tissue.sum())
        if changed <= _MOST_CHANGED * cells:
            most_doubt, settled = guess.doubt, count
    # Having seen every fold, it finds the same tile that much less strange.
    judge = Judge(predictor, Guesser.fitted(whole), strangest * (1 - 1 / _FOLDS), most_doubt)
    return judge, settled / len(samples)


def _unmapped(chances: Floats, mapped: Floats, tissue: Flags) -> float:
    """The highest of the chances, over 2 × 2 cells, of a class that `mapped` lacks nearby."""
    winners, reach = mapped.argmax(axis=2), np.ones((2 * _NEARBY_CELLS + 1,) * 2, np.uint8)
    highest = 0.0
    for index, plane in enumerate(chances.transpose(2, 0, 1)):
        far = cv2.dilate(((winners == index) & tissue).astype(np.uint8), reach) == 0
        highest = max(highest, float(cv2.blur(plane * far, (2, 2)).max()))
    return highest
