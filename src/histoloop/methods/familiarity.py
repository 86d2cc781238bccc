"""Whether a slide is like those that a model's labels came from."""

import numpy as np

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.geometry import Floats
from histoloop.methods import Training
from histoloop.methods.cells import tissue_sample
from histoloop.methods.head import Head

_MARGIN = 1.3


def usual_distance(head: Head, training: Training[EmbeddedSlide]) -> float:
    """How far the tissue of the labelled slides lies from the labels, on the farthest of them."""
    return max(_distance(head, tissue_sample(example.slide)) for example in training.examples)


def is_unfamiliar(head: Head, usual: float, tissue: Floats) -> bool:
    return _distance(head, tissue) > _MARGIN * usual


def _distance(head: Head, tissue: Floats) -> float:
    distances = head.distances(tissue)
    # Where most cells are landmarks, rounding may leave the median below 0, and so past the margin.
    return max(0.0, float(np.median(distances.min(axis=1)))) if distances.size else 0.0
