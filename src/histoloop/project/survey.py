"""Showing the project's training slides to a strategy."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from histoloop.errors import BatchError, HistoloopError
from histoloop.geometry import Box, Grid
from histoloop.labels.coverage import Outline
from histoloop.labels.shapes import Layer, rectangle
from histoloop.project.candidates import (
    TAKEN_SHARE,
    Candidate,
    candidates_on,
    grades_of,
    still_free,
)
from histoloop.project.cohort import training_slides
from histoloop.project.model import Model
from histoloop.project.pool import draw_pool, pool_of, region_size
from histoloop.project.regions import Region
from histoloop.project.rounds import saved_model
from histoloop.project.splits import leaked
from histoloop.project.workspace import Workspace
from histoloop.strategies.view import CohortView, Graded, ModelView, Pool, SlideView

log = logging.getLogger(__name__)

_MOST_COVERED = 1024


class Survey:
    """Making one embeds the training slides. `entries` are those of `everything` that could be.

    `only` keeps it to the slides with these ids, and `model` stands in for the last round's.
    """

    def __init__(
        self, workspace: Workspace, only: Collection[int] | None = None, model: Model | None = None
    ) -> None:
        self._workspace, self._model = workspace, model
        self.everything, self.labels = training_slides(workspace.catalog), workspace.log.snapshot()
        ids = None if only is None else set(only)
        wanted = [entry for entry in self.everything if ids is None or entry.id in ids]
        if not wanted:
            raise HistoloopError("No training slide has been read yet.\nWait for the first one.")
        self._space, _ = workspace.cohort.space()
        embedded, failures = workspace.cohort.embed(wanted, self._space, self.labels)
        if not embedded:
            raise BatchError(failures)
        for failure in failures:
            log.warning("No regions are suggested on one slide. %s", failure)
        self.entries = [entry for entry in self.everything if entry.id in embedded]
        self.slides = [embedded[entry.id] for entry in self.entries]
        self._index = {entry.name: index for index, entry in enumerate(self.entries)}

    def view(
        self,
        regions: Sequence[Region],
        round: int,
        rng: np.random.Generator,
        also_taken: Sequence[Candidate] = (),
    ) -> CohortView:
        """`regions` are all those suggested so far, and `round` is the open one."""
        region_um, by_slide = self._workspace.settings.region_um, defaultdict(list)
        for region in regions:
            by_slide[region.slide].append(region)
        views: list[SlideView] = []
        covered: list[tuple[int, Box]] = []
        skipped: list[tuple[int, Box]] = []
        for index, entry in enumerate(self.entries):
            own, size = by_slide[entry.name], region_size(entry.slide, region_um)
            layer = self.labels.on(entry) if self.labels.edits_on(entry) else {}
            drawn = _labelled_elsewhere(layer, own, Grid.of_cells(entry.slide.box, max(size)))
            taken = [r.box for r in own] + [box for box, share in drawn if share >= TAKEN_SHARE]
            taken += [candidate.box for candidate in also_taken if candidate.slide == entry.name]
            views.append(SlideView(entry.slide.box, size, taken, entry.site or ""))
            kept = [r for r in own if not r.skipped and (r.round == round or r.is_labelled(layer))]
            covered += [(index, r.box) for r in kept] + [(index, box) for box, _ in drawn]
            skipped += [(index, r.box) for r in own if r.skipped]

        def sampled(places: Sequence[tuple[int, Box]]) -> Pool:
            some = [
                places[i] for i in sorted(rng.permutation(len(places))[:_MOST_COVERED].tolist())
            ]
            on_tissue = [
                (i, box)
                for i, box in some
                if self.slides[i].usable(self.slides[i].grid.window(box)).any()
            ]
            return pool_of(self.slides, on_tissue)

        database = self._workspace.database
        candidates = candidates_on(database, self.entries)
        free = still_free(candidates, regions, self.entries, self.labels)
        chosen = any(candidate.imported for candidate in candidates)
        places = sorted(((self._index[c.slide], c.box) for c in free), key=lambda p: p[0])
        pool = (
            pool_of(self.slides, places)
            if chosen
            else draw_pool(self.slides, views, region_um, rng)
        )
        grades = grades_of(database, round - 1, self.labels)
        graded = [
            Graded(self._index[c.slide], c.box, grades[c.number])
            for c in free
            if c.number in grades
        ]
        model = self._model_view()
        return CohortView(views, pool, sampled(covered), sampled(skipped), model, graded, chosen)

    def _model_view(self) -> ModelView | None:
        workspace, slides = self._workspace, self.slides
        if not (self._model or workspace.rounds_done()):
            return None
        model = self._model or saved_model(workspace)
        other_features = model.space and model.space.id != self._space.id
        if other_features or leaked(model.card.fitted_on, workspace.catalog.all()):
            log.warning(
                "The last model predates a change of settings or split, and is not consulted."
            )
            return None
        known = {c.id for c in model.classes if c.name not in model.unlabelled_classes}
        predictor = model.predictor.on(workspace.settings.device)
        return ModelView(
            [c.name for c in model.classes],
            all(c.id in known or c.id == model.card.glass_class for c in self.labels.classes),
            lambda index: predictor.cells(slides[index]),
            lambda index, area: predictor.probabilities(slides[index], area),
            predictor.block,
            getattr(predictor, "head", None),
        )


def _labelled_elsewhere(
    layer: Layer, regions: Sequence[Region], squares: Grid
) -> list[tuple[Box, float]]:
    """The squares that hold labels beyond those in suggested regions, and the share labelled."""
    if not layer:
        return []
    shares = Outline(*layer.values()).shares(squares)
    shares -= Outline([rectangle(region.box) for region in regions]).shares(squares)
    side = int(squares.step_x)
    return [
        (Box(column * side, row * side, side, side), float(shares[row, column]))
        for row, column in np.argwhere(shares > 1e-4).tolist()
    ]
