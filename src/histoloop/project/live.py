"""The loop as it runs behind a reader: embedding, retraining and refilling the queue.

Each step does what is due now, with the slides that are `ready`, and is cheap when nothing is.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from time import monotonic

from histoloop.encoders.space import FeatureSpace
from histoloop.errors import NoLabelsError
from histoloop.methods import DEFAULT_METHOD
from histoloop.project.cohort import embedding_order, training_slides
from histoloop.project.entry import Entry
from histoloop.project.model import Model
from histoloop.project.regions import regions_on, still_open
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
        self._space: FeatureSpace | None = None
        self._done: set[Entry] = set()
        self._failed: dict[Entry, tuple[float, str]] = {}
        self.ready: list[int] = []
        self.problems: dict[int, str] = {}

    def take_stock(self, viewed: int | None) -> list[Entry]:
        """The slides to embed now. Those that a reader wants go first."""
        workspace = self._workspace
        entries, labels = workspace.catalog.current(), workspace.log.snapshot()
        fitted, waiting, self.ready = workspace.cohort.fitted_space(), [], []
        self._space = space = fitted[0] if fitted else None
        for entry in entries:
            if entry in self._done or (
                space and workspace.cohort.is_finished(entry, space, labels, retry_unread=False)
            ):
                self._done.add(entry)
                self.ready.append(entry.id)
            else:
                waiting.append(entry)
        self.problems = {e.id: self._failed[e][1] for e in waiting if e in self._failed}
        due = [e for e in embedding_order(waiting) if self._failed.get(e, (0,))[0] < monotonic()]
        return sorted(
            due, key=lambda e: (e in self._failed, not labels.edits_on(e), e.id != viewed)
        )

    def embed(self, entry: Entry) -> None:
        cohort, started = self._workspace.cohort, monotonic()
        space = self._space or cohort.space()[0]
        _, failures = cohort.embed([entry], space, self._workspace.log.snapshot())
        for failure in failures:
            # One that hangs its decoder must leave most of the time to others.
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
    waiting, finished = _this_round(workspace, entries)
    if usable and not waits_for_grades and waiting - held < _LEAST_OPEN:
        # The first slides to be embedded must not use up a whole batch.
        n = batch if usable == entries else min(batch, len(usable) + 2)
        survey = Survey(workspace, ready, model_by_id(workspace, model_id) if model_id else None)
        with workspace.lock("round", "training or suggesting"):
            add_regions(workspace, survey, settings.strategy, n, seed=0)
        _, finished = _this_round(workspace, entries)  # Another command may have closed it.
    labelled = with_labels(entries, workspace.log.snapshot())
    if model_id and finished >= batch and all(entry.id in ready for entry in labelled):
        train(workspace, DEFAULT_METHOD, seed=0, live=True)


def _this_round(workspace: Workspace, entries: Sequence[Entry]) -> tuple[int, int]:
    """How many of its regions are open, and how many have been labelled."""
    regions, round = regions_on(workspace.database, entries), workspace.rounds_done() + 1
    waiting = len(still_open(regions, round, entries, workspace.log.snapshot()))
    return waiting, sum(r.round == round and not r.skipped for r in regions) - waiting
