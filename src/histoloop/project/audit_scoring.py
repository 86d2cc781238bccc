"""Scoring models on the audit's regions, and on nothing else."""

from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from histoloop.evaluation.audit import Audit, Sample, Tally, judge, rounds_to_compare
from histoloop.evaluation.metrics import confusion, outcomes
from histoloop.geometry import Box, Doubles, Grid
from histoloop.labels.raster import Raster
from histoloop.methods.card import Card
from histoloop.progress import progress
from histoloop.project import auditing
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels
from histoloop.project.mapping import job_for
from histoloop.project.model import Model
from histoloop.project.rounds import saved_cards, saved_model
from histoloop.project.splits import leaked, refuse_leaked
from histoloop.project.truth import Truth
from histoloop.project.workspace import Workspace

if TYPE_CHECKING:
    from histoloop.maps.map import Map


def score_audit(workspace: Workspace, model: Model) -> Audit | None:
    """None until an audit region has a class in it."""
    tests, labels = workspace.catalog.current("test"), workspace.log.snapshot()
    regions, entries = auditing.audit_regions(workspace, tests), {e.name: e for e in tests}
    # A scribble that was there before a region was drawn is no answer to it.
    answered = {
        (r.slide, r.box): share
        for r, share in auditing.labelled_shares(regions, tests, labels).items()
        if share >= auditing.FINISHED_SHARE
        or r.is_labelled(auditing.audit_labels(labels, entries[r.slide]))
    }
    if not answered:
        return None
    refuse_leaked(model.card.fitted_on, workspace.catalog.all())
    earlier = rounds_to_compare(_earlier_cards(workspace, model.card), model.card)
    models = [*(saved_model(workspace, card.round) for card in earlier), model]
    tallies = _tallies(workspace, models, [(entries[name], box) for name, box in answered], labels)
    scored = [p for p, own in zip(answered, tallies[-1].outcomes, strict=True) if own.any()]
    if not scored:
        return None
    due = auditing.up_to_last(auditing.audit_order(workspace, tests), answered)
    sample = Sample(
        regions=len(scored),
        drawn=len(regions),
        slides=len({name for name, _ in scored}),
        passed_over=sum((entry.name, box) not in answered for entry, box in due),
        unlabelled_share=max(0.0, 1 - fmean(answered[place] for place in scored)),
    )
    return judge(tallies, labels.classes, sample)


def region_outcomes(truth: Raster, slide_map: Map, box: Box) -> Doubles:
    """In mm², so that a slide's pixel size gives it no more say."""
    grid = Grid.about(box, truth.grid.step_x)
    counts = outcomes(confusion(truth, slide_map, grid), slide_map.classes)
    return counts * np.float64(slide_map.slide.mm2(grid.step_x * grid.step_y))


def _tallies(
    workspace: Workspace,
    models: Sequence[Model],
    places: Sequence[tuple[Entry, Box]],
    labels: Labels,
) -> list[Tally]:
    truth_of = cache(Truth(workspace, None, {}).of)
    with progress("Scoring the audit", len(models) * len(places)) as advance:

        def counted(model: Model, entry: Entry, box: Box) -> Doubles:
            job = job_for(workspace, model, entry, labels, for_scoring=True, area=box)
            return region_outcomes(truth_of(entry), job.make(advance), box)

        return [Tally(m.card, np.array([counted(m, *place) for place in places])) for m in models]


def _earlier_cards(workspace: Workspace, own: Card) -> list[Card]:
    """The rounds that differ from this model in their labels, and not in how they learn."""
    entries = workspace.catalog.all()
    return [
        card
        for card in saved_cards(workspace)
        if card.log_position < own.log_position
        and card.id != own.id
        and (card.method, card.settings, card.features) == (own.method, own.settings, own.features)
        and not leaked(card.fitted_on, entries)
    ]
