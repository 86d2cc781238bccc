"""What counts as DAB-positive, by Ruifrok and Johnston's colour deconvolution."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from histoloop.errors import HistoloopError
from histoloop.geometry import Bytes, Doubles, Flags, Floats, Grid
from histoloop.slides.slide import Slide

type Triple = tuple[float, float, float]

# A slide whose own pixels, or whole blocks of them, are this near the scale is not resampled.
SCALE_TOLERANCE = 0.02
_LEAST_SINE = 0.1  # Between the two stains. Nearer than that, unmixing only magnifies noise.
_GREY_SPREAD = 4  # Rounding and compression can put the channels of a grey this far apart.


@dataclass(frozen=True)
class Dab:
    """One rule for a whole cohort. The default vectors are QuPath's for H-DAB.

    A pixel is positive where its optical density of DAB (base 10) is above `threshold`.
    Vectors are a stain's red, green and blue densities, and `white` is the colour of no stain.
    """

    threshold: float = 0.2
    um_per_px: float = 0.5
    hematoxylin_vector: Triple = (0.65, 0.70, 0.29)
    dab_vector: Triple = (0.27, 0.57, 0.78)
    white: Triple = (255, 255, 255)

    def __post_init__(self) -> None:
        if not 0 < self.threshold <= 3:
            raise HistoloopError(
                f"{self.threshold:g} cannot be a threshold for DAB.\n"
                "Give an optical density above 0 and up to 3, such as 0.2."
            )
        if not 0 < self.um_per_px <= 100:
            raise HistoloopError(
                f"DAB cannot be measured at {self.um_per_px:g} µm/px.\nGive a scale such as 0.5."
            )
        for vector in (self.hematoxylin_vector, self.dab_vector):
            if len(vector) != 3 or not any(vector) or not all(0 <= v <= 3 for v in vector):
                raise HistoloopError(
                    f"{vector} is not a stain vector.\n"
                    "Give its red, green and blue optical densities, such as 0.27 0.57 0.78."
                )
        if len(self.white) != 3 or not all(100 <= level <= 255 for level in self.white):
            raise HistoloopError(
                f"{self.white} is not the colour of bare glass.\n"
                "Give its red, green and blue, each from 100 to 255."
            )
        if np.linalg.norm(np.cross(*self.vectors)) < _LEAST_SINE:
            raise HistoloopError(
                "The two stain vectors are too alike to be told apart.\nEstimate them again."
            )

    @property
    def vectors(self) -> Doubles:
        """Hematoxylin's and DAB's, each of length 1."""
        vectors = np.array([self.hematoxylin_vector, self.dab_vector], float)
        units: Doubles = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return units

    def grid_on(self, slide: Slide) -> Grid:
        """The pixels that are judged. A coarser slide has only its own."""
        box = slide.box
        step = min(max(1.0, self.um_per_px / slide.um_per_px), box.width, box.height)
        if math.isclose(step, round(step), rel_tol=SCALE_TOLERANCE):
            step = round(step)
        return Grid(int(box.height / step), int(box.width / step), step, step)

    def densities(self, rgb: Bytes) -> Floats:
        """Of DAB, for each pixel."""
        return _summed(rgb, self._tables[1])

    def residuals(self, rgb: Bytes) -> Floats:
        """The density that neither stain explains."""
        return _summed(rgb, self._tables[2])

    def positive(self, rgb: Bytes) -> Flags:
        return self.densities(rgb) > self.threshold

    @cached_property
    def _tables(self) -> Floats:
        """(stain, level, channel): what each level of each channel adds to each stain."""
        residual = np.cross(*self.vectors)
        unmixing = np.linalg.inv(np.vstack([self.vectors, residual / np.linalg.norm(residual)]))
        densities = -np.log10(np.arange(256).clip(1)[:, None] / np.array(self.white))
        return np.asarray(unmixing.T[:, None] * densities.clip(0), np.float32)


def rule_of(dab: Dab | bool, preview: bool) -> Dab | None:
    """What `Project.measure` was asked for. A number would pass for True."""
    if isinstance(dab, Dab):
        return dab
    if not isinstance(dab, bool | np.bool_ | None):
        raise HistoloopError(
            f"dab cannot be {dab!r}.\nPass True, or a rule such as Dab(threshold=0.3)."
        )
    return Dab() if dab or preview else None


def has_color(rgb: Bytes) -> bool:
    """Without colour, stains cannot be told apart, and all that is dark would pass for DAB."""
    return bool((np.ptp(rgb, axis=2) > _GREY_SPREAD).any())


def _summed(rgb: Bytes, table: Floats) -> Floats:
    import cv2

    parts = cv2.LUT(rgb, np.ascontiguousarray(table[None]))
    return np.asarray(cv2.transform(parts, np.ones((1, 3), np.float32)), np.float32)
