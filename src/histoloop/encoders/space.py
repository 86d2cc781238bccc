"""The feature space: an encoder, a tiling, and the projection that makes its features compact."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histoloop.encoders.tiling import Tiling
from histoloop.encoders.weights import Weights
from histoloop.files import key_of
from histoloop.geometry import Flags, Floats
from histoloop.slides.slide import COLOR_POLICY

COMPONENTS = 128
# A byte spans this many standard deviations each way: rare tissue lies far out.
_RANGE = 6.0
# The pattern across a tile is fitted with one cosine for this many cells, each way.
_CELLS_A_TERM = 3.5
_LEAST_TILES_FOR_PATTERN = 24


@dataclass(frozen=True, eq=False)
class Projection:
    """Standardisation and principal components, scaled so that a cell's features are about 1 long.

    Encoders also tell where in its tile a cell lies. `pattern` is that part of the features:
    left in, it would show in maps as a grid.
    """

    mean: Floats  # (raw features,)
    axes: Floats  # (raw features, components)
    pattern: Floats  # (core, core, components)
    unit: Floats  # (components,): what 1 means in the store.

    @classmethod
    def fit(cls, samples: Iterable[tuple[Floats, Flags]]) -> "Projection":
        """From raw features (cells, n) of tiles, each with flags (core, core) for those cells."""
        tiles, masks = zip(*samples, strict=True)
        cells = np.concatenate(tiles, dtype=np.float32)
        mean, spread = cells.mean(axis=0), cells.std(axis=0)
        spread = np.maximum(spread, 1e-2 * spread.mean() + 1e-6)
        cells -= mean
        cells /= spread
        variances, axes = np.linalg.eigh((cells.T @ cells).astype(np.float64) / len(cells))
        variances, axes = variances[::-1][:COMPONENTS], axes[:, ::-1][:, :COMPONENTS]
        length = np.sqrt(max(variances.sum(), 1e-6))
        axes = axes / length
        # With few tiles the last components are underestimated, and new tissue would be clipped.
        deviations = np.sqrt(np.maximum(variances / length**2, 5e-4))
        pattern = _tile_pattern(cells @ axes.astype(np.float32), np.array(masks))
        arrays = mean, axes / spread[:, None], pattern, deviations * _RANGE / 127
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    def compress(self, raw: Floats) -> NDArray[np.int8]:
        """A tile's raw features (core, core, n) as they are stored."""
        flat = (raw - self.mean).reshape(-1, len(self.mean)) @ self.axes
        steps = (flat.reshape(self.pattern.shape) - self.pattern) / self.unit
        stored: NDArray[np.int8] = np.rint(steps).clip(-127, 127).astype(np.int8)
        return stored


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """Everything that decides a cell's features, apart from the slide and the precision."""

    weights: Weights
    tiling: Tiling
    projection: Projection
    color_policy: str = COLOR_POLICY

    @cached_property
    def id(self) -> str:
        arrays = [array.tobytes() for array in vars(self.projection).values()]
        return key_of(self.weights.digest, asdict(self.tiling), self.color_policy, *arrays)

    def to_saved(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        """As JSON values and arrays."""
        details = {
            "id": self.id,
            "encoder": asdict(self.weights),
            "tiling": asdict(self.tiling),
            "color_policy": self.color_policy,
        }
        return details, {f"projection.{k}": array for k, array in vars(self.projection).items()}

    @classmethod
    def from_saved(cls, details: dict[str, Any], arrays: dict[str, Floats]) -> "FeatureSpace":
        names = Projection.__dataclass_fields__
        space = cls(
            Weights(**details["encoder"]),
            Tiling(**details["tiling"]),
            Projection(*(arrays[f"projection.{name}"] for name in names)),
            details["color_policy"],
        )
        if space.id != details["id"]:
            raise ValueError("its projection is damaged")
        return space


def _tile_pattern(features: Floats, masks: Flags) -> Floats:
    """The smooth part of the mean features at each place in a tile."""
    tiles, core, _ = masks.shape
    if tiles < _LEAST_TILES_FOR_PATTERN:  # It would be the tissue's pattern, not the encoder's.
        return np.zeros((core, core, features.shape[1]), np.float32)
    waves = np.cos(
        np.pi * np.outer((np.arange(core) + 0.5) / core, np.arange(core // _CELLS_A_TERM))
    )
    basis = np.einsum("ia,jb->ijab", waves, waves).reshape(core, core, -1).astype(np.float32)
    terms = basis[np.nonzero(masks)[1:]]
    # The ridge keeps places that no tissue reached, as in images smaller than a tile, near zero.
    ridge = 0.002 * len(terms) * np.eye(terms.shape[1], dtype=np.float32)
    pattern: Floats = basis @ np.linalg.solve(terms.T @ terms + ridge, terms.T @ features)
    return pattern
