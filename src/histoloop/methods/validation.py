"""Judging a model on training labels that it was not given."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from histoloop.geometry import Doubles


def held_back_iou(confusion: Doubles, class_ids: Sequence[int]) -> dict[int, float]:
    """From weights by true class, then guessed class. A class with no truth has no score."""
    hits, truths, guesses = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    return {
        class_id: round(float(hits[i] / (truths[i] + guesses[i] - hits[i])), 4)
        for i, class_id in enumerate(class_ids)
        if truths[i] > 0
    }


def hold_back(classes: Sequence[Collection[int]], share: float, seed: int) -> set[int]:
    """Which regions to validate on, given each one's classes. A class's last region is kept."""
    left = Counter(c for present in classes for c in present)
    held: set[int] = set()
    for index in np.random.default_rng(seed).permutation(len(classes)).tolist():
        if len(held) < int(share * len(classes) + 0.5) and all(left[c] > 1 for c in classes[index]):
            held.add(index)
            left.subtract(list(classes[index]))
    return held
