"""A project's slides as they are measured: by a model's map, or by their labels alone."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
import shapely

from histoloop.geometry import Flags, Grid
from histoloop.labels.classes import EXCLUDED, UNSURE, TissueClass
from histoloop.labels.history import Purpose
from histoloop.labels.raster import Painting, Raster
from histoloop.labels.shapes import Layer
from histoloop.maps.cleaning import CleanUp
from histoloop.maps.map import Reading
from histoloop.measurements.subject import Subject
from histoloop.progress import Advance
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels
from histoloop.project.mapping import batch_job
from histoloop.project.model import Model
from histoloop.project.segmenting import Job
from histoloop.project.workspace import Workspace
from histoloop.slides.slide import Slide

_SPECK_CELLS = 0.25  # A cell that one class wins outright is drawn larger than this.


@dataclass(frozen=True)
class Subjects:
    workspace: Workspace
    labels: Labels
    model: Model | None  # None to measure the labels alone.
    clean_up: CleanUp
    device: str | None

    def of(self, entry: Entry) -> SubjectPlan:
        workspace, labels, settings = self.workspace, self.labels, self.workspace.settings
        layer, job = labels.on(entry, tuple(Purpose)), None
        if self.model:
            reading = Reading(labels.classes, labels.merges, _less_exclusions(layer))
            job = batch_job(workspace, self.model, entry, labels, self.device, reading)
        return SubjectPlan(
            *(entry.slide, labels.classes, layer, workspace.cohort.glass_class(labels)),
            *(settings.scale_of(settings.method), self.model, job, self.clean_up),
        )


@dataclass(frozen=True)
class SubjectPlan:
    """All that it takes to make a subject, with no tie to the database."""

    slide: Slide
    classes: Sequence[TissueClass]
    layer: Layer
    glass: int | None
    labels_um_per_px: float  # The scale at which labels alone are measured.
    model: Model | None
    job: Job | None  # The model's.
    clean_up: CleanUp

    def make(self, advance: Advance) -> tuple[Subject, bool]:
        """And whether the slide is unlike those that the model learnt from."""
        model, layer, kept = self.model, self.layer, _less_exclusions(self.layer)
        raster: Raster
        if model and self.job:
            slide_map = self.job.make(advance)
            raster, unfamiliar = slide_map.cleaned(*astuple(self.clean_up)), slide_map.is_unfamiliar
            tissue = slide_map.tissue
            cells = model.predictor.cells(tissue)
            speck = cells.step_x * cells.step_y * _SPECK_CELLS
        else:
            grid, unfamiliar = self.slide.grid(self.labels_um_per_px), False
            raster = Painting(kept, {c.id: c.value for c in self.classes}, grid)
            speck = 0
            advance(1)

        def unmapped(grid: Grid) -> Flags:
            if not model:
                return np.ones(grid.shape, bool)
            near = cells[cells.window(grid, margin=1)]
            rows, columns = near.nearest(grid)
            return tissue.skipped_on(near)[rows[:, 0]].take(columns, axis=1)

        excluded = Painting(layer, {EXCLUDED: 0}, raster.grid)
        drawn = [polygon for meaning in kept if meaning != UNSURE for polygon in kept[meaning]]
        inside = shapely.get_coordinates(shapely.point_on_surface(np.array(drawn, object)))
        parts = raster, excluded, self.glass, unmapped, speck, inside
        return Subject(self.slide, self.classes, *parts), unfamiliar


def _less_exclusions(layer: Layer) -> Layer:
    """Exclusions are kept apart, to tell which class each was taken from."""
    return {meaning: polygons for meaning, polygons in layer.items() if meaning != EXCLUDED}
