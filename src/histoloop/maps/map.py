"""A slide's segmentation."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from shapely import Polygon

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.errors import HistoloopError
from histoloop.files import PathLike
from histoloop.geometry import Box, Bytes, Grid
from histoloop.labels.classes import UNKNOWN, TissueClass
from histoloop.labels.coverage import Outline
from histoloop.labels.formats import WRITERS
from histoloop.labels.shapes import Layer
from histoloop.labels.tracing import trace
from histoloop.maps.outputs import OutputFolder
from histoloop.maps.overlay import OVERLAY_ENDING, write_overlay
from histoloop.methods import Predictor

_BLOCK = 512
# Outlines are traced at this many points to a cell of the model, then simplified by about one.
_TRACE_POINTS, _TRACE_TOLERANCE = 4, 1.0


class Map:
    """The class of every point of a slide, or 255 where it is unread or excluded.

    It holds the model's coarse grid of probabilities, and makes pixels only as they are asked for.
    """

    def __init__(
        self,
        slide: EmbeddedSlide,
        predictor: Predictor,
        classes: Sequence[TissueClass],
        glass_class: int | None,
        provenance: Mapping[str, str],
        excluded: Sequence[Polygon] = (),
    ) -> None:
        self.slide, self.classes, self.provenance = slide.slide, classes, provenance
        self.grid = self.slide.grid(slide.space.tiling.um_per_px)
        self._features_grid, self._unread = slide.grid, slide.store.unread
        self._skipped = slide.skipped
        self._excluded = Outline(excluded) if excluded else None
        # One plane a class, and a last one for glass where there is no glass class.
        self._values = np.array([*(c.value for c in classes), UNKNOWN], np.uint8)
        glass_plane = next((i for i, c in enumerate(classes) if c.id == glass_class), len(classes))
        self._cells, self._planes = _stitch(slide, predictor, len(classes))
        self._planes[glass_plane][slide.skipped[slide.grid.nearest(self._cells)]] = 255

    def values(self, grid: Grid | None = None) -> Bytes:
        """Class values (rows, columns) on a grid; by default the whole slide, on `grid`."""
        grid = grid or self.grid
        values = np.empty(grid.shape, np.uint8)
        for block in grid.blocks(_BLOCK, _BLOCK):
            values[block] = self._interpolate(grid[block])
        if self._unread[self._features_grid.window(grid)].any():
            values[self._unread[self._features_grid.nearest(grid)]] = UNKNOWN
        if self._excluded:
            values[self._excluded.shares(grid) >= 0.5] = UNKNOWN
        return values

    def polygons(self) -> Layer:
        """Level-0 outlines by class id, with no gap or overlap between classes."""
        grid = Grid.about(self.slide.box, max(1, self._cells.step_x / _TRACE_POINTS))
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
            return folder.write(name, write_overlay, self, self._features_grid, self._skipped)
        writer = next((w for w in WRITERS.values() if ending.endswith(w.ending)), None)
        if writer is None:
            endings = ", ".join([*(w.ending for w in WRITERS.values()), OVERLAY_ENDING])
            raise HistoloopError(f"A map cannot be saved as {name}.\nEnd the name in: {endings}.")
        return folder.write(name, writer.write, self)

    def _interpolate(self, grid: Grid) -> Bytes | np.uint8:
        """Probabilities are interpolated between cell centres; the likeliest class wins."""
        window = self._cells.window(grid, margin=1)
        planes, cells = self._planes[:, window[0], window[1]], self._cells[window]
        winners = planes.argmax(axis=0)
        if (winners == winners[0, 0]).all():
            return np.uint8(self._values[winners[0, 0]])
        across, down = grid.step_x / cells.step_x, grid.step_y / cells.step_y
        to_cells = np.array(
            [
                [across, 0, (grid.x - cells.x) / cells.step_x + across / 2 - 0.5],
                [0, down, (grid.y - cells.y) / cells.step_y + down / 2 - 0.5],
            ]
        )
        values, best = np.full(grid.shape, UNKNOWN, np.uint8), np.zeros(grid.shape, np.float32)
        for value, plane in zip(self._values, planes, strict=True):
            if plane.any():
                likelihood = cv2.warpAffine(
                    plane.astype(np.float32),
                    to_cells,
                    (grid.columns, grid.rows),
                    flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                    borderMode=cv2.BORDER_REPLICATE,
                )
                np.copyto(values, value, where=likelihood > best)
                np.maximum(best, likelihood, out=best)
        return values


def _stitch(slide: EmbeddedSlide, predictor: Predictor, classes: int) -> tuple[Grid, Bytes]:
    """The model's grid, and its probabilities as bytes (classes + 1, rows, columns)."""
    whole = slide.slide.box
    step = predictor.probabilities(slide, Box(0, 0, 1, 1)).grid.step_x
    cells = Grid.of_cells(whole, step)
    planes = np.zeros((classes + 1, *cells.shape), np.uint8)
    side = max(1, round(256 * step))
    for rows, columns in Grid.of_cells(whole, 1).blocks(side, side):
        box = Box.between(columns.start, rows.start, columns.stop, rows.stop)
        grid, values = predictor.probabilities(slide, box)
        planes[(slice(classes), *cells.window(grid))] = np.rint(values * 255).transpose(2, 0, 1)
    return cells, planes
