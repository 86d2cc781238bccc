"""A project's slides as they are measured: by a model's map, or by their labels alone."""

from dataclasses import astuple, dataclass

import numpy as np
import shapely

from histoloop.geometry import Flags, Grid
from histoloop.labels.classes import EXCLUDED, UNSURE
from histoloop.labels.history import Purpose
from histoloop.labels.raster import Painting, Raster
from histoloop.maps.cleaning import CleanUp
from histoloop.maps.map import Reading
from histoloop.measurements.subject import Subject
from histoloop.progress import Advance
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels
from histoloop.project.mapping import seen_by
from histoloop.project.model import Model
from histoloop.project.workspace import Workspace

_SPECK_CELLS = 0.25  # A cell that one class wins outright is drawn larger than this.


@dataclass(frozen=True)
class Subjects:
    workspace: Workspace
    labels: Labels
    model: Model | None  # None to measure the labels alone.
    clean_up: CleanUp
    device: str | None

    def of(self, entry: Entry, advance: Advance) -> tuple[Subject, bool]:
        """And whether the slide is unlike those that the model learnt from."""
        labels, model, settings = self.labels, self.model, self.workspace.settings
        layer = labels.on(entry, tuple(Purpose))
        # Exclusions are kept apart, to tell which class each was taken from.
        kept = {meaning: polygons for meaning, polygons in layer.items() if meaning != EXCLUDED}
        raster: Raster
        if model:
            tissue = seen_by(self.workspace, model, entry, labels)
            reading = Reading(labels.classes, labels.merges, kept)
            slide_map = model.map_of(tissue, self.device or settings.device, advance, reading)
            raster, unfamiliar = slide_map.cleaned(*astuple(self.clean_up)), slide_map.is_unfamiliar
            cells = model.predictor.cells(tissue)
            speck = cells.step_x * cells.step_y * _SPECK_CELLS
        else:
            grid, unfamiliar = entry.slide.grid(settings.scale_of(settings.method)), False
            raster = Painting(kept, {c.id: c.value for c in labels.classes}, grid)
            speck = 0
            advance(1)

        def unmapped(grid: Grid) -> Flags:
            if not model:
                return np.ones(grid.shape, bool)
            near = cells[cells.window(grid, margin=1)]
            rows, columns = near.nearest(grid)
            return tissue.skipped_on(near)[rows[:, 0]].take(columns, axis=1)

        excluded = Painting(layer, {EXCLUDED: 0}, raster.grid)
        glass = self.workspace.cohort.glass_class(labels)
        drawn = [polygon for meaning in kept if meaning != UNSURE for polygon in kept[meaning]]
        inside = shapely.get_coordinates(shapely.point_on_surface(np.array(drawn, object)))
        parts = raster, excluded, glass, unmapped, speck, inside
        return Subject(entry.slide, labels.classes, *parts), unfamiliar
