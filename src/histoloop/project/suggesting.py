"""Opening a round: asking a strategy for regions, and recording them."""

import logging
from collections.abc import Iterable

import numpy as np

from histoloop.errors import HistoloopError, choose, count
from histoloop.geometry import Box
from histoloop.project.entry import Entry
from histoloop.project.regions import Region, labelled_area, record, regions_on, still_open
from histoloop.project.settings import MOST_REGIONS
from histoloop.project.survey import Survey
from histoloop.project.workspace import Workspace
from histoloop.strategies import STRATEGIES

log = logging.getLogger(__name__)


def suggest(
    workspace: Workspace, n: int | None, strategy_name: str | None, seed: int
) -> list[Region]:
    strategy_name = (strategy_name or workspace.settings.strategy).strip().lower()
    choose("strategy", strategy_name, STRATEGIES)
    n = workspace.settings.round_size(strategy_name) if n is None else n
    if not 1 <= n <= MOST_REGIONS:
        raise HistoloopError(f"Cannot suggest {n} regions.\nAsk for 1 to {MOST_REGIONS}.")
    survey = Survey(workspace)
    with workspace.lock("round", "training or suggesting"):
        round = workspace.rounds_done() + 1
        regions = regions_on(workspace.database, survey.everything)
        issued = [region for region in regions if region.round == round and not region.skipped]
        if (needed := n - len(issued)) > 0:
            add_regions(workspace, survey, strategy_name, needed, seed)
            regions = regions_on(workspace.database, survey.everything)
    if issued:
        log.info(
            "Round %d is under way. `histoloop train` closes it, and brings new regions.", round
        )
    return still_open(regions, round, survey.everything, survey.labels)[:n]


def add_regions(workspace: Workspace, survey: Survey, strategy: str, n: int, seed: int) -> None:
    """Have a strategy add up to n regions to the open round. The caller holds the round lock."""
    round, regions = workspace.rounds_done() + 1, regions_on(workspace.database, survey.everything)
    rng = np.random.default_rng([seed, round, len(regions)])
    view = survey.view(regions, round, rng)
    picks = choose("strategy", strategy, STRATEGIES)(view, n, rng)
    issue(workspace, [(survey.entries[i], box, why) for i, box, why in picks], strategy, seed)
    if len(picks) < n:
        found = count(len(picks), "more region")
        if view.pool_only or (strategy == "graded" and view.graded):
            log.warning("The candidates give only %s. Import or grade more.", found)
        else:
            log.warning("The tissue has room for only %s. A smaller region_um gives more.", found)


def add_chosen(workspace: Workspace, places: Iterable[tuple[Entry, Box]], reason: str) -> None:
    """Add a reader's own choice to the open round, less what overlaps an earlier region."""
    with workspace.lock("round", "training or suggesting"):
        for entry, box in places:
            earlier = regions_on(workspace.database, [entry])
            if entry.split == "train" and not any(box.overlaps(region.box) for region in earlier):
                issue(workspace, [(entry, box, reason)], "readers' choice", 0)


def issue(
    workspace: Workspace, picks: Iterable[tuple[Entry, Box, str]], strategy: str, seed: int
) -> None:
    """Add regions, each with its reason, to the open round."""
    round, labels = workspace.rounds_done() + 1, workspace.log.snapshot()
    new = [(e, box, reason, labelled_area(labels.on(e), box)) for e, box, reason in picks]
    record(workspace.database, new, round, strategy, seed)
