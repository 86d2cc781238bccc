"""The same tissue as it might have been: turned, elsewhere in its tile, or from another lab."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from histoloop.encoders.looking import Look
from histoloop.geometry import Bytes

_MOST_SHIFT_CELLS = 5
_RESTAINED_SHARE = 0.5
# Standard deviations: of the log of the stain's strength, of its mixing, of the log of the light.
_STRENGTH, _MIXING, _LIGHT = 0.2, 0.1, 0.04
_BLUR_PIXELS, _JPEG_QUALITY = (0.5, 1.5), (30, 80)


@dataclass(frozen=True)
class Move:
    """A quarter turn, perhaps with a flip, and then a shift by whole cells."""

    turns: int
    flip: bool
    shift: tuple[int, int]

    @classmethod
    def random(cls, rng: np.random.Generator) -> Move:
        # Half turns leave fibres and rows of nuclei lying as they did, and teach less.
        down, across = rng.integers(-_MOST_SHIFT_CELLS, _MOST_SHIFT_CELLS + 1, 2).tolist()
        return cls(int(rng.choice([1, 3])), bool(rng.integers(2)), (down, across))

    def turned(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.rot90(array[::-1] if self.flip else array, self.turns)

    def undone(self, cells: NDArray[Any]) -> NDArray[Any]:
        """Cells put back where they were. Those that the shift pushed out mean nothing."""
        back = np.rot90(np.roll(cells, (-self.shift[0], -self.shift[1]), (0, 1)), -self.turns)
        return back[::-1] if self.flip else back

    def of(self, look: Look, cell_pixels: int) -> Look:
        """It wants no cell beyond the turned ones, which would cost more quarters of the tile."""
        wanted = self.turned(look.wanted)
        rgb = self._shifted(self.turned(look.rgb), cell_pixels, "symmetric")
        return look._replace(rgb=rgb, wanted=wanted & self._shifted(wanted, 1, "constant"))

    def _shifted(self, array: NDArray[Any], step: int, mode: Any) -> NDArray[Any]:
        reach, side = _MOST_SHIFT_CELLS * step, len(array)
        padded = np.pad(array, [(reach, reach)] * 2 + [(0, 0)] * (array.ndim - 2), mode)
        top, left = (reach - cells * step for cells in self.shift)
        return padded[top : top + side, left : left + side]


def from_another_lab(rgb: Bytes, rng: np.random.Generator) -> Bytes:
    """Some of the time, with another stain and brightness, and perhaps blurred or compressed."""
    if rng.random() >= _RESTAINED_SHARE:
        return rgb
    densities = -np.log((rgb + np.float32(1)) / 256)
    mixing = np.eye(3) * rng.lognormal(0, _STRENGTH) + rng.normal(0, _MIXING, (3, 3))
    light = 256 * float(rng.lognormal(-_LIGHT / 2, _LIGHT))
    image: Any = light * np.exp(-densities @ mixing.astype(np.float32)) - 1
    image = image.clip(0, 255).astype(np.uint8)
    if rng.integers(2):
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(*_BLUR_PIXELS))
    if rng.integers(2):
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(*_JPEG_QUALITY))]
        image = cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR)
    return np.asarray(image, np.uint8)
