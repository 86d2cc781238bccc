"""The feature space: an encoder, a tiling, and the projection that makes its features compact."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histoloop.encoders.tiling import Tiling
from histoloop.encoders.weights import Weights
from histoloop.files import key_of
from histoloop.geometry import Floats
from histoloop.slides.slide import COLOR_POLICY


@dataclass(frozen=True, eq=False)
class Projection:
    """A linear map to few components, scaled so that a cell's features are about 1 long."""

    mean: Floats  # (raw features,)
    axes: Floats  # (raw features, components)
    pattern: Floats  # Taken off each cell. A saved one may have one for each place in a tile.
    unit: Floats  # (components,): what 1 means in the store.

    def compress(self, raw: Floats) -> NDArray[np.int8]:
        """A tile's raw features (core, core, n) as they are stored."""
        flat = (raw - self.mean).reshape(-1, len(self.mean)) @ self.axes
        return self.in_bytes(flat.reshape(*raw.shape[:2], -1) - self.pattern)

    def in_bytes(self, features: Floats) -> NDArray[np.int8]:
        stored: NDArray[np.int8] = np.rint(features / self.unit).clip(-127, 127).astype(np.int8)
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
        # Less what is switched off, so that a space that was saved without a switch keeps its id.
        tiling = {name: value for name, value in asdict(self.tiling).items() if value}
        return key_of(self.weights.digest, tiling, self.color_policy, *arrays)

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
    def from_saved(cls, details: dict[str, Any], arrays: dict[str, Floats]) -> FeatureSpace:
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
