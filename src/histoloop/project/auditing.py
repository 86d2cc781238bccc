"""Drawing an audit's regions, and how far readers have got with them.

They are kept with the suggested regions, under a round that never opens. So no queue holds them,
and no strategy overlaps them if their slide becomes a training slide.
"""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from histoloop.errors import HistoloopError, count
from histoloop.geometry import Box
from histoloop.labels.history import BY_HAND, Purpose
from histoloop.labels.shapes import Layer, rectangle
from histoloop.project.audit_sample import Squares
from histoloop.project.entry import Entry
from histoloop.project.label_log import AUDIT_ROUND, Labels
from histoloop.project.regions import Region, labelled_area, record, regions_on
from histoloop.project.workspace import Workspace

log = logging.getLogger(__name__)

USUAL_REGIONS, MOST_REGIONS = 30, 1000
FINISHED_SHARE = 0.9

# The size follows it, so that a change of region_um leaves the audit's squares as they were.
_STRATEGY = "audit/"
_REASON = "blind audit: label all of it"


def draw(workspace: Workspace, n: int | None, seed: int) -> list[Region]:
    """Bring the audit up to `n` regions, and give those that are open."""
    if n is not None and not 1 <= n <= MOST_REGIONS:
        raise HistoloopError(f"An audit cannot have {n} regions.\nAsk for 1 to {MOST_REGIONS}.")
    tests = workspace.catalog.current("test")
    if not tests:
        raise HistoloopError(
            "The project has no test slides, and an audit of training slides would flatter it.\n"
            "Pass --hold-out to set aside some patients that have no labels, or give some the "
            "split 'test' in a slide list and pass it to `histoloop add`."
        )
    with workspace.lock("audit", "drawing the audit"):
        side_um, first_seed = _design(workspace) or (workspace.settings.region_um, seed)
        if seed not in (0, first_seed):
            log.warning("The audit keeps its first seed, %d.", first_seed)
        drawn = {(region.slide, region.box) for region in audit_regions(workspace, tests)}
        order = Squares(workspace, tests, side_um).shuffled(first_seed)
        due = up_to_last(order, drawn)
        due += islice(order, max(0, (n or USUAL_REGIONS * (not due)) - len(due)))
        if not due:
            raise HistoloopError(
                "No tissue was found on the test slides.\n"
                "If it is very pale, set skip_glass = false in histoloop.toml."
            )
        if n and len(due) < n:
            log.warning("The test slides have room for only %s.", count(len(due), "region"))
        labels = workspace.log.snapshot()
        new = [
            (entry, box, _REASON, labelled_area(audit_labels(labels, entry), box))
            for entry, box in due
            if (entry.name, box) not in drawn
        ]
        record(workspace.database, new, AUDIT_ROUND, f"{_STRATEGY}{side_um}", first_seed)
    shares = labelled_shares(audit_regions(workspace, tests), tests, labels)
    return [r for r, share in shares.items() if share < FINISHED_SHARE]


def audit_regions(workspace: Workspace, tests: Sequence[Entry]) -> list[Region]:
    return [r for r in regions_on(workspace.database, tests) if r.round == AUDIT_ROUND]


def audit_order(workspace: Workspace, tests: Sequence[Entry]) -> Iterator[tuple[Entry, Box]]:
    """The order in which the audit takes the squares of these slides. It must have begun."""
    design = _design(workspace)
    assert design
    return Squares(workspace, tests, design[0]).shuffled(design[1])


def up_to_last(
    order: Iterator[tuple[Entry, Box]], places: Collection[tuple[str, Box]]
) -> list[tuple[Entry, Box]]:
    """The shortest beginning of the order that holds these places: a fair sample."""
    taken: list[tuple[Entry, Box]] = []
    left, end = set(places), 0
    while left and (square := next(order, None)):
        taken.append(square)
        if (place := (square[0].name, square[1])) in left:
            left.remove(place)
            end = len(taken)
    return taken[:end]


def audit_labels(labels: Labels, entry: Entry) -> Layer:
    """Where a label lies makes it an audit's, however it was saved."""
    return labels.on(entry, tuple(Purpose), BY_HAND)


def labelled_shares(
    regions: Iterable[Region], tests: Sequence[Entry], labels: Labels
) -> dict[Region, float]:
    """How much of each has a class, or is marked unsure or excluded."""
    by_name = {entry.name: entry for entry in tests}
    return {
        r: labelled_area(audit_labels(labels, by_name[r.slide]), r.box) / rectangle(r.box).area
        for r in regions
    }


def _design(workspace: Workspace) -> tuple[float, int] | None:
    """The side in µm and the seed that the audit began with."""
    statement = "SELECT strategy, seed FROM regions WHERE round = ? LIMIT 1"
    for strategy, seed in workspace.database.query(statement, AUDIT_ROUND):
        return float(strategy.removeprefix(_STRATEGY)), seed
    return None
