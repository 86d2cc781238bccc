"""Learning from unlabelled tissue which of an encoder's features to keep.

Much of what an encoder says of a cell changes when the tile is turned, moved or stained anew, and
so says nothing of the tissue. With few labels a classifier cannot tell that part from the rest.
Pairs of views can: this is consistency training, as in FixMatch, solved once in closed form.
"""

import numpy as np
from scipy.linalg import eigh

from histoloop.encoders.space import Projection
from histoloop.geometry import Doubles, Floats

_COMPONENTS = 128
_CANDIDATES = 384  # Principal components among which the steady directions are sought.
# A direction is damped once the change between views passes this share of its variance.
_TOLERATED_CHANGE = 0.06
_COARSE_WEIGHT = 0.7
# A byte spans this many standard deviations each way: rare tissue lies far out.
_RANGE = 6.0
_LEAST_VARIANCE = 5e-4


def fit_projection(cells: Floats, changes: Floats, scales: int) -> Projection:
    """From raw features (cells, n), and how those of some cells change in another view."""
    mean, spread = cells.mean(axis=0), cells.std(axis=0)
    spread = np.maximum(spread, 1e-2 * spread.mean() + 1e-6)
    spread[len(spread) // scales :] /= _COARSE_WEIGHT
    units = np.outer(spread, spread)
    variances, axes = _principal(_products(cells - mean) / units, _CANDIDATES)
    signal = np.diag(np.maximum(variances, 1e-6 * max(variances[0], 1e-6)))
    shares, directions = eigh(axes.T @ (_products(changes) / units) @ axes, signal)
    damping = (directions / np.hypot(1, shares / _TOLERATED_CHANGE)) @ directions.T @ signal
    variances, turn = _principal(damping.T @ signal @ damping, _COMPONENTS)
    axes = axes @ damping @ turn / np.sqrt(variances.sum()) / spread[:, None]
    # With few tiles the last components are underestimated, and new tissue would be clipped.
    unit = np.sqrt(np.maximum(variances / variances.sum(), _LEAST_VARIANCE)) * _RANGE / 127
    arrays = mean, axes, np.zeros_like(unit), unit
    return Projection(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def _products(rows: Floats) -> Doubles:
    products: Doubles = (rows.T @ rows).astype(np.float64) / max(1, len(rows))
    return products


def _principal(covariance: Doubles, most: int) -> tuple[Doubles, Doubles]:
    variances, axes = np.linalg.eigh(covariance)
    return variances[::-1][:most], axes[:, ::-1][:, :most]
