"""Moving a map's boundaries onto the edges in the picture, by He et al.'s guided filter.

Around each point, probability is fitted as a straight line in the picture's tone. Where tone says
nothing of the class, the line is flat and the map is merely smoothed.
"""

import cv2
import numpy as np

from histoloop.geometry import Bytes, Doubles, Floats

# In the model's cells.
WIDTH, REACH = 0.55, 3
_NOISE = 2.5  # Grey levels. Smaller differences are not edges.


class Edges:
    def __init__(self, tones: Bytes, pixels_a_cell: float) -> None:
        self._sigma = WIDTH * pixels_a_cell
        self._size = (2 * int(REACH * pixels_a_cell / 2) + 1,) * 2
        self._tones = tones.astype(np.float32) - 128  # Centred, so that its square stays exact.
        self._mean = self._blurred(self._tones)
        self._variance = self._blurred(self._tones**2) - self._mean**2 + _NOISE**2

    def followed(self, plane: Floats) -> Floats:
        """A plane of probabilities on the picture's pixels, with its edges moved."""
        mean = self._blurred(plane)
        slope = (self._blurred(plane * self._tones) - mean * self._mean) / self._variance
        return self._blurred(slope) * self._tones + self._blurred(mean - slope * self._mean)

    def _blurred(self, plane: Floats | Doubles) -> Floats:
        return np.asarray(cv2.GaussianBlur(plane, self._size, self._sigma), np.float32)
