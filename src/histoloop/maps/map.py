"""A slide's segmentation."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from shapely import Polygon

from histoloop.errors import HistoloopError
from histoloop.files import PathLike
from histoloop.geometry import Box, Bytes, Grid
from histoloop.labels.classes import UNKNOWN
from histoloop.labels.coverage import Outline
from histoloop.labels.formats import WRITERS
from histoloop.labels.shapes import Layer
from histoloop.labels.tracing import trace
from histoloop.maps.outputs import OutputFolder
from histoloop.maps.overlay import OVERLAY_ENDING, write_overlay
from histoloop.maps.stitching import stitch
from histoloop.methods import Predictor
from histoloop.methods.card import Card
from histoloop.progress import Advance
from histoloop.slides.tissue import TissueSlide

_BLOCK = 512
# Outlines are traced at this many points to a cell of the model, then simplified by about one.
_TRACE_POINTS, _TRACE_TOLERANCE = 4, 1.0


class Map:
    """The class of every point of a slide, or 255 where it is unread or excluded.

    It holds the model's grid of probabilities, and makes pixels only as they are asked for.
    """

    def __init__(
        self,
        slide: TissueSlide,
        predictor: Predictor,
        card: Card,
        advance: Advance,
        excluded: Sequence[Polygon] = (),
        area: Box | None = None,
    ) -> None:
        self.slide, self.classes, self._tissue = slide.slide, card.classes, slide
        self.provenance = {
            "model": card.id,
            "round": str(card.round),
            "scan": self.slide.scan.fingerprint,
            "histoloop": card.histoloop,
        }
        self.grid = self.slide.grid(card.um_per_px)
        self._excluded = Outline(excluded) if excluded else None
        self._cells, self._planes, self._winners = stitch(slide, predictor, card, area, advance)

    def values(self, grid: Grid | None = None) -> Bytes:
        """Class values (rows, columns) on a grid; by default the whole slide, on `grid`."""
        grid = grid or self.grid
        if grid.step_x > 0.99 * self._cells.step_x:
            values = self._winners[self._cells.nearest(grid)]
        else:
            values = np.empty(grid.shape, np.uint8)
            for block in grid.blocks(_BLOCK, _BLOCK):
                values[block] = self._interpolate(grid[block])
        if self._excluded:
            values[self._excluded.shares(grid) >= 0.5] = UNKNOWN
        return values

    def likelihoods(self, index: int, grid: Grid) -> Bytes:
        """The probability of `classes[index]`, from 0 to 255, in the cell under each point."""
        rows, columns = self._cells.nearest(grid)
        found: Bytes = self._planes[index][rows[:, 0]].take(columns, axis=1)
        return found

    def polygons(self) -> Layer:
        """Level-0 outlines by class id, with no gap or overlap between classes."""
        step = max(self.grid.step_x, self._cells.step_x / _TRACE_POINTS)
        grid = Grid.about(self.slide.box, step)
        traced = trace(self, grid, _TRACE_TOLERANCE)
        return {c.id: traced[c.value] for c in self.classes if c.value in traced}

    def areas(self) -> dict[str, float]:
        """mm² by class name."""
        pixels = np.zeros(256)
        for strip in self.grid.strips():
            pixels += cv2.calcHist(
                [self.values(self.grid[strip])], [0], None, [256], [0, 256]
            ).ravel()
        each = self.slide.mm2(self.grid.step_x * self.grid.step_y)
        return {c.name: float(pixels[c.value] * each) for c in self.classes}

    def save(self, path: PathLike, overwrite: bool = False) -> Path:
        """Write `.ome.tiff`, `.png`, `.geojson` or `.overlay.png`, by the name's ending."""
        path = Path(path)
        return self.write(OutputFolder(path.parent, overwrite, [self.slide.path]), path.name)

    def write(self, folder: OutputFolder, name: str) -> Path:
        ending = name.lower() + "f" * name.lower().endswith(".tif")
        if ending.endswith(OVERLAY_ENDING):
            return folder.write(name, write_overlay, self, self._tissue)
        writer = next((w for w in WRITERS.values() if ending.endswith(w.ending)), None)
        if writer is None:
            endings = ", ".join([*(w.ending for w in WRITERS.values()), OVERLAY_ENDING])
            raise HistoloopError(f"A map cannot be saved as {name}.\nEnd the name in: {endings}.")
        return folder.write(name, writer.write, self)

    def _interpolate(self, grid: Grid) -> Bytes | np.uint8:
        """Probabilities are interpolated between cell centres; the likeliest class wins."""
        window = self._cells.window(grid, margin=1)
        planes, cells = self._planes[:, window[0], window[1]], self._cells[window]
        winners = self._winners[window]
        if (winners == winners[0, 0]).all():
            return np.uint8(winners[0, 0])
        across, down = grid.step_x / cells.step_x, grid.step_y / cells.step_y
        to_cells = np.array(
            [
                [across, 0, (grid.x - cells.x) / cells.step_x + across / 2 - 0.5],
                [0, down, (grid.y - cells.y) / cells.step_y + down / 2 - 0.5],
            ]
        )
        values, best = np.full(grid.shape, UNKNOWN, np.uint8), np.zeros(grid.shape, np.float32)
        for tissue_class, plane in zip(self.classes, planes, strict=True):
            if plane.any():
                likelihood = cv2.warpAffine(
                    plane.astype(np.float32),
                    to_cells,
                    (grid.columns, grid.rows),
                    flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                    borderMode=cv2.BORDER_REPLICATE,
                )
                np.copyto(values, tissue_class.value, where=likelihood > best)
                np.maximum(best, likelihood, out=best)
        if (winners == UNKNOWN).any():
            values[winners[cells.nearest(grid)] == UNKNOWN] = UNKNOWN
        return values
