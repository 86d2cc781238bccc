"""A slide's segmentation."""

import logging
import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from histoloop.errors import HistoloopError
from histoloop.files import PathLike
from histoloop.geometry import Box, Bytes, Grid, doubt_of
from histoloop.labels.classes import ERASED, EXCLUDED, UNKNOWN, UNSURE, TissueClass
from histoloop.labels.formats import MAP_WRITERS
from histoloop.labels.raster import Painting, Raster
from histoloop.labels.shapes import Layer, Shape, area_of, painted_over
from histoloop.labels.tracing import trace
from histoloop.maps.cleaning import Cleaned, CleanUp
from histoloop.maps.outputs import OutputFolder
from histoloop.maps.overlay import OVERLAY_ENDING, write_overlay
from histoloop.maps.scratch import picked
from histoloop.maps.stitching import Stitched, stitch
from histoloop.methods import Predictor
from histoloop.methods.card import Card
from histoloop.progress import Advance
from histoloop.slides.tissue import TissueSlide

log = logging.getLogger(__name__)

# Outlines are traced at this many points to a cell of the model, then simplified by about one.
_TRACE_POINTS, _TRACE_TOLERANCE = 4, 1.0
_MOST_CLEANING_POINTS = 2**25


@dataclass(frozen=True)
class Reading:
    """How a project now reads a model's output: its classes, and labels that override the model."""

    classes: Sequence[TissueClass]
    merges: Mapping[int, int] = field(default_factory=dict)
    labels: Layer = field(default_factory=dict)

    @cached_property
    def paintings(self) -> tuple[Painting, Painting]:
        """Of the labelled classes, and of what is excluded."""
        values, unused = {c.id: c.value for c in self.classes}, Grid(1, 1, 1, 1)
        return Painting(self.labels, values, unused), Painting(self.labels, {EXCLUDED: 0}, unused)


class Map:
    """The class of every point of a slide, or 255 where it is unread or excluded.

    It holds the model's grid of probabilities, and makes pixels only as they are asked for.
    """

    def __init__(
        self,
        tissue: TissueSlide,
        predictor: Predictor,
        card: Card,
        advance: Advance,
        reading: Reading | None = None,
        area: Box | None = None,
    ) -> None:
        self._reading = reading or Reading(card.classes)
        self.tissue, self.slide, self.classes = tissue, tissue.slide, self._reading.classes
        self.provenance = {
            "model": card.id,
            "round": str(card.round),
            "scan": self.slide.scan.fingerprint,
            "histoloop": card.histoloop,
        }
        self.grid = self.slide.grid(card.um_per_px)
        self._stitched: Stitched = stitch(
            tissue, predictor, card, self.classes, self._reading.merges, area, advance
        )
        self._classes: Raster = self._stitched
        self._glass = self._reading.merges.get(card.glass_class or 0, card.glass_class)
        # Whether the slide is unlike those that the model's labels came from.
        self.is_unfamiliar = area is None and predictor.is_unfamiliar(tissue)

    def cleaned(self, smallest_island_um2: float = 0, smallest_hole_um2: float = 0) -> Map:
        """The map less the model's smaller islands and holes. Readers' labels stay as they are."""
        cleaned = copy(self)
        if clean_up := CleanUp(smallest_island_um2, smallest_hole_um2):
            box = self.slide.box
            least = math.sqrt(box.width * box.height / _MOST_CLEANING_POINTS)
            grid = Grid.about(box, max(self._trace_step, least))
            glass = next((c.value for c in self.classes if c.id == self._glass), None)
            cleaned._classes = Cleaned(self._classes, grid, clean_up, glass, self.slide.um_per_px)
            steps = filter(None, [self.provenance.get("clean_up"), str(clean_up)])
            cleaned.provenance = self.provenance | {"clean_up": "; ".join(steps)}
            mm2 = self.slide.mm2(cleaned._classes.changed * grid.step_x * grid.step_y)
            log.info("Clean-up changed %.3g mm² of %s.", mm2, self.slide.name)
        return cleaned

    @property
    def _trace_step(self) -> float:
        return max(self.grid.step_x, self._stitched.grid.step_x / _TRACE_POINTS)

    def values(self, grid: Grid | None = None) -> Bytes:
        """Class values (rows, columns) on a grid; by default the whole slide, on `grid`."""
        grid = grid or self.grid
        values, (labelled, excluded) = self._classes.values(grid), self._reading.paintings
        if labelled.reaches(grid):
            own = labelled.values(grid)
            np.copyto(values, own, where=own != UNKNOWN)
        if excluded.reaches(grid):
            values[excluded.values(grid) != UNKNOWN] = UNKNOWN
        return values

    def likelihoods(self, index: int, grid: Grid) -> Bytes:
        """The model's probability of `classes[index]`, 0 to 255, in the cell under each point."""
        total, cells = np.zeros(grid.shape, np.uint8), self._stitched.grid.nearest(grid)
        for own in np.flatnonzero(self._stitched.class_values == self.classes[index].value):
            cv2.add(total, picked(self._stitched.planes[own], *cells), total)  # It stops at 255.
        return total

    def doubts(self, grid: Grid) -> Bytes:
        """How close the model's two likeliest classes are, from 0 to 255."""
        rows, columns = window = self._stitched.grid.window(grid, margin=1)
        probabilities = (self._stitched.planes[:, rows, columns] / 255).astype(np.float32)
        doubts = doubt_of(probabilities.transpose(1, 2, 0))
        return (255 * Stitched.spread(doubts, self._stitched.grid[window], grid)).astype(np.uint8)

    def polygons(self, area: Box | None = None) -> Layer:
        """Level-0 outlines by class id, with no gap or overlap between classes."""
        step = self._stitched.grid.step_x / _TRACE_POINTS
        # An area is small, and can afford outlines as fine as a viewer draws them.
        grid = (
            Grid.about(area, max(min(step, area.width / 512), max(area.width, area.height) / 2048))
            if area
            else Grid.about(self.slide.box, self._trace_step)
        )
        traced = trace(self._classes, grid, _TRACE_TOLERANCE)
        labels = [
            Shape(ERASED if meaning == EXCLUDED else meaning, polygon)
            for meaning, polygons in self._reading.labels.items()
            if meaning != UNSURE
            for polygon in polygons
        ]
        return painted_over(
            {c.id: traced[c.value] for c in self.classes if c.value in traced}, labels
        )

    def areas(self) -> dict[str, float]:
        """mm² by class name, and under "excluded" whatever readers took out of the measurement."""
        pixels = np.zeros(256)
        for strip in self.grid.strips():
            pixels += cv2.calcHist(
                [self.values(self.grid[strip])], [0], None, [256], [0, 256]
            ).ravel()
        each = self.slide.mm2(self.grid.step_x * self.grid.step_y)
        areas = {c.name: float(pixels[c.value] * each) for c in self.classes}
        if excluded := self._reading.labels.get(EXCLUDED):
            areas["excluded"] = self.slide.mm2(area_of(excluded))
        return areas

    def save(self, path: PathLike, overwrite: bool = False) -> Path:
        """Write the format that the name ends in, such as `.ome.tiff` or `.overlay.png`."""
        path = Path(path)
        return self.write(OutputFolder(path.parent, overwrite, [self.slide.path]), path.name)

    def write(self, folder: OutputFolder, name: str) -> Path:
        ending = name.lower() + "f" * name.lower().endswith(".tif")
        if ending.endswith(OVERLAY_ENDING):
            return folder.write(name, write_overlay, self, self.tissue)
        fitting = (w for w in MAP_WRITERS.values() if ending.endswith(w.ending))
        if not (writer := max(fitting, key=lambda w: len(w.ending), default=None)):
            endings = ", ".join([*(w.ending for w in MAP_WRITERS.values()), OVERLAY_ENDING])
            raise HistoloopError(f"A map cannot be saved as {name}.\nEnd the name in: {endings}.")
        return folder.write(name, writer.write, self)
