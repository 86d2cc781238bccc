"""The loop as it runs behind a reader: embedding, retraining and refilling the queue.

Each step does what is due now, with the slides that are `ready`, and is cheap when nothing is.
"""

from collections.abc import Collection
from contextlib import suppress
from time import monotonic

from histoloop.errors import NoLabelsError
from histoloop.methods import DEFAULT_METHOD
from histoloop.project.cohort import embedding_order, training_slides
from histoloop.project.entry import Entry
from histoloop.project.model import Model
from histoloop.project.regions import open_regions, regions_on
from histoloop.project.rounds import drop_live, model_by_id, save_live
from histoloop.project.suggesting import add_regions
from histoloop.project.survey import Survey
from histoloop.project.training import fit_model, train, with_labels
from histoloop.project.workspace import Workspace

# The queue is refilled before it runs out, so that the next region never has to be waited for.
_LEAST_OPEN = 3
_RETRY_SECONDS = 30


class Embedder:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._done: set[Entry] = set()
        self._failed: dict[Entry, tuple[float, str]] = {}
        self.ready: list[int] = []
        self.problems: dict[int, str] = {}

    def next_slide(self, viewed: int | None) -> Entry | None:
        """Take stock, and say which slide to embed now. Those that a reader wants go first."""
        workspace = self._workspace
        entries, labels = workspace.catalog.current(), workspace.log.snapshot()
        if fitted := workspace.cohort.fitted_space():
            for entry in set(entries) - self._done:
                slide = workspace.cohort.peek(entry, fitted[0], labels)
                if slide and not slide.tiles_left():
                    self._done.add(entry)
        self.ready = [entry.id for entry in entries if entry in self._done]
        waiting = [entry for entry in entries if entry not in self._done]
        self.problems = {e.id: self._failed[e][1] for e in waiting if e in self._failed}
        due = [e for e in embedding_order(waiting) if self._failed.get(e, (0,))[0] < monotonic()]
        return min(
            due,
            key=lambda e: (e in self._failed, not labels.edits_on(e), e.id != viewed),
            default=None,
        )

    def embed(self, entry: Entry) -> None:
        cohort, started = self._workspace.cohort, monotonic()
        _, failures = cohort.embed([entry], cohort.space()[0], self._workspace.log.snapshot())
        for (
            failure
        ) in failures:  # One that hangs its decoder must leave most of the time to others.
            pause = _RETRY_SECONDS + min(10 * (monotonic() - started), 3600)
            self._failed[entry] = monotonic() + pause, failure


class Learner:
    """Whatever the project's method, the live model is the quick default one."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._learnt_from = workspace, object()
        self.model: Model | None = None
        self.position = 0  # How much of the log the model has caught up with.

    def step(self, ready: Collection[int]) -> bool:
        """True if there was anything to learn."""
        workspace = self._workspace
        labels = workspace.log.snapshot()
        labelled = with_labels(training_slides(workspace.catalog), labels)
        usable = [entry for entry in labelled if entry.id in ready]
        given = labels.classes, [(entry, labels.revision(entry)) for entry in usable]
        if changed := given != self._learnt_from:
            model = None
            with suppress(NoLabelsError):
                model = fit_model(workspace, DEFAULT_METHOD, labels, usable, validate=False)
                save_live(workspace, model, has_every_label=usable == labelled)
            if not labelled:  # Its labels were all undone or erased.
                drop_live(workspace)
            self.model, self._learnt_from = model, given
        self.position = labels.position
        return changed


def tend_queue(
    workspace: Workspace, ready: Collection[int], model_id: str | None, held: int
) -> None:
    """Refill the queue, and close the round once a batch of regions has been labelled.

    `held` of the open regions have been dealt to readers, and are no longer in the queue.
    """
    entries, settings = training_slides(workspace.catalog), workspace.settings
    usable, batch = [e for e in entries if e.id in ready], settings.round_size(settings.strategy)
    waits_for_grades = settings.strategy == "graded" and (model_id or workspace.rounds_done())
    if usable and not waits_for_grades and len(open_regions(workspace)) - held < _LEAST_OPEN:
        # The first slides to be embedded must not use up a whole batch.
        n = batch if usable == entries else min(batch, len(usable) + 2)
        survey = Survey(workspace, ready, model_by_id(workspace, model_id) if model_id else None)
        with workspace.lock("round", "training or suggesting"):
            add_regions(workspace, survey, settings.strategy, n, seed=0)
    labelled = with_labels(entries, workspace.log.snapshot())
    if model_id and labelled_this_round(workspace) >= batch and set(labelled) <= set(usable):
        train(workspace, DEFAULT_METHOD, seed=0, live=True)


def labelled_this_round(workspace: Workspace) -> int:
    entries, labels = workspace.catalog.current("train"), workspace.log.snapshot()
    by_name, round = {entry.name: entry for entry in entries}, workspace.rounds_done() + 1
    return sum(
        region.round == round
        and not region.skipped
        and region.is_labelled(labels.on(by_name[region.slide]))
        for region in regions_on(workspace.database, entries)
    )
