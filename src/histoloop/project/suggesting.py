"""Opening a round: showing a strategy the cohort, and recording the regions that it picks."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.encoders.space import FeatureSpace
from histoloop.errors import BatchError, HistoloopError, choose, count
from histoloop.geometry import Box, Floats, Grid
from histoloop.labels.coverage import Outline
from histoloop.labels.shapes import Layer, all_polygons, rectangle
from histoloop.project.candidates import draw_pool, region_size, summaries
from histoloop.project.cohort import training_slides
from histoloop.project.database import insert
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels
from histoloop.project.regions import Region, labelled_area, regions_on, still_open
from histoloop.project.splits import leaked
from histoloop.project.training import saved_model
from histoloop.project.workspace import Workspace
from histoloop.strategies import STRATEGIES
from histoloop.strategies.view import CohortView, ModelView, SlideView

log = logging.getLogger(__name__)

_MOST_REGIONS = 1000
_MOST_COVERED = 1024
# A region-sized square with this share of free-hand labels is not suggested.
_TAKEN_SHARE = 0.1


def suggest(workspace: Workspace, n: int, strategy_name: str | None, seed: int) -> list[Region]:
    if not 1 <= n <= _MOST_REGIONS:
        raise HistoloopError(f"Cannot suggest {n} regions.\nAsk for 1 to {_MOST_REGIONS}.")
    strategy_name = (strategy_name or workspace.settings.strategy).strip().lower()
    strategy = choose("strategy", strategy_name, STRATEGIES)
    everything, labels = training_slides(workspace.catalog), workspace.log.snapshot()
    space, _ = workspace.cohort.space()
    embedded, failures = workspace.cohort.embed(everything, space, labels)
    if not embedded:
        raise BatchError(failures)
    for failure in failures:
        log.warning("No regions are suggested on one slide. %s", failure)
    entries = [entry for entry in everything if entry.id in embedded]

    with workspace.lock("round", "training or suggesting"):
        round = workspace.rounds_done() + 1
        regions = regions_on(workspace.database, everything)
        issued = [region for region in regions if region.round == round and not region.skipped]
        if (needed := n - len(issued)) > 0:
            rng = np.random.default_rng([seed, round, len(regions)])
            slides = [embedded[entry.id] for entry in entries]
            view = _view(workspace, entries, slides, space, labels, regions, round, rng)
            picks = strategy(view, needed, rng)
            rows = [
                asdict(box)
                | {"round": round, "reason": reason, "strategy": strategy_name, "seed": seed}
                | {"slide": entries[index].id, "fingerprint": entries[index].slide.scan.fingerprint}
                | {"labelled_before": labelled_area(labels.on(entries[index]), box)}
                for index, box, reason in picks
            ]
            with workspace.database.transaction() as connection:
                for row in rows:
                    insert(connection, "regions", row)
            if len(picks) < needed:
                log.warning(
                    "The free tissue has room for only %s. A smaller region_um gives more.",
                    count(len(issued) + len(picks), "region"),
                )
            regions = regions_on(workspace.database, everything)
    if issued:
        log.info(
            "Round %d is under way. `histoloop train` closes it, and brings new regions.", round
        )
    return still_open(regions, round, everything, labels)[:n]


def _view(
    workspace: Workspace,
    entries: Sequence[Entry],
    slides: Sequence[EmbeddedSlide],
    space: FeatureSpace,
    labels: Labels,
    regions: Sequence[Region],
    round: int,
    rng: np.random.Generator,
) -> CohortView:
    region_um, by_slide = workspace.settings.region_um, defaultdict(list)
    for region in regions:
        by_slide[region.slide].append(region)
    views: list[SlideView] = []
    covered: list[tuple[int, Box]] = []
    skipped: list[tuple[int, Box]] = []
    for index, entry in enumerate(entries):
        own, layer = by_slide[entry.name], labels.on(entry)
        size = region_size(entry.slide, region_um)
        drawn = _labelled_elsewhere(layer, own, Grid.of_cells(entry.slide.box, max(size)))
        taken = [r.box for r in own] + [box for box, share in drawn if share >= _TAKEN_SHARE]
        views.append(SlideView(entry.slide.box, size, taken))
        kept = [r for r in own if not r.skipped and (r.round == round or r.is_labelled(layer))]
        covered += [(index, r.box) for r in kept] + [(index, box) for box, _ in drawn]
        skipped += [(index, r.box) for r in own if r.skipped]

    def summarise(places: Sequence[tuple[int, Box]]) -> Floats:
        sample = (places[i] for i in rng.permutation(len(places))[:_MOST_COVERED])
        rows = np.vstack(
            [summaries(slides[0], []), *(summaries(slides[i], [b]) for i, b in sample)]
        )
        return rows[rows.any(axis=1)]

    pool = draw_pool(slides, views, region_um, rng)
    model = _model_view(workspace, space, slides, labels)
    return CohortView(views, pool, summarise(covered), summarise(skipped), model)


def _labelled_elsewhere(
    layer: Layer, regions: Sequence[Region], squares: Grid
) -> list[tuple[Box, float]]:
    """The squares that hold labels beyond those in suggested regions, and the share labelled."""
    if not layer:
        return []
    shares = Outline(all_polygons([layer])).shares(squares)
    shares -= Outline([rectangle(region.box) for region in regions]).shares(squares)
    side = int(squares.step_x)
    return [
        (Box(column * side, row * side, side, side), float(shares[row, column]))
        for row, column in np.argwhere(shares > 1e-4).tolist()
    ]


def _model_view(
    workspace: Workspace, space: FeatureSpace, slides: Sequence[EmbeddedSlide], labels: Labels
) -> ModelView | None:
    if not workspace.rounds_done():
        return None
    model = saved_model(workspace)
    if model.space.id != space.id or leaked(model.card.fitted_on, workspace.catalog.all()):
        log.warning("The last model predates a change of settings or split, and is not consulted.")
        return None
    known = {c.id for c in model.classes if c.name not in model.unlabelled_classes}
    return ModelView(
        [c.name for c in model.classes],
        all(c.id in known or c.id == model.card.glass_class for c in labels.classes),
        lambda index, box: model.predictor.probabilities(slides[index], box),
    )
