"""Guessing a tile's stored features from the encoder's first blocks, by ridge regression."""

from dataclasses import dataclass

import cv2
import numpy as np

from histoloop.geometry import Doubles, Flags, Floats

_RIDGE = 3e-3  # Of an input's mean variance.


@dataclass(frozen=True)
class Guesser:
    whitening: Floats  # (n + 1, n + 1)
    weights: Floats  # (n + 1, components)

    @classmethod
    def fitted(cls, products: Doubles) -> Guesser:
        """From the sum of some tiles' `products_of`."""
        inputs, outputs = np.hsplit(products, [len(products)])
        variances, axes = np.linalg.eigh(inputs)
        # The largest is the features' mean, not their spread.
        whitening = axes / np.sqrt(variances.clip(0) + _RIDGE * variances[:-1].mean() + 1e-9)
        weights = whitening @ (whitening.T @ outputs)
        return cls(whitening.astype(np.float32), weights.astype(np.float32))

    def guess(self, shallow: Floats) -> Floats:
        """Features (core, core, components), from shallow ones (core, core, n)."""
        features: Floats = _with_ones(shallow) @ self.weights
        return features.reshape(*shallow.shape[:2], -1)

    def strangeness(self, shallow: Floats, cells: Flags) -> float:
        """How far any 2 × 2 of these cells lie from all that it learnt from: their leverage."""
        whitened = _with_ones(shallow) @ self.whitening
        leverage = np.einsum("ij,ij->i", whitened, whitened).reshape(cells.shape)
        return float(cv2.blur(leverage * cells, (2, 2)).max())


def products_of(shallow: Floats, features: Floats) -> Doubles:
    """All that the regression needs of some cells: (n + 1, n + 1 + components)."""
    inputs = _with_ones(shallow).astype(np.float64)
    products: Doubles = inputs.T @ np.hstack([inputs, features])
    return products


def _with_ones(shallow: Floats) -> Floats:
    cells = shallow.reshape(-1, shallow.shape[-1])
    return np.hstack([cells, np.ones((len(cells), 1), np.float32)])
