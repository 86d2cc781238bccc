"""Working through a batch of slides, here or on a cluster."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from histoloop.errors import HistoloopError
from histoloop.progress import Advance, part_of, progress
from histoloop.project.tasks import Needs, Outcome, Task

# It yields each task's index and outcome as it ends.
type Workers = Callable[[Sequence[Task[Any]], Needs, Advance], Generator[tuple[int, Outcome[Any]]]]


@contextmanager
def workers_at(cluster: str | None) -> Iterator[Workers]:
    """Those of the Dask scheduler at this address or, with none, this process."""
    if cluster is None:
        yield _here
        return
    try:
        from histoloop.project.cluster import connected
    except ImportError as error:
        raise HistoloopError(
            f"A cluster needs Dask, which cannot be loaded: {error}.\n"
            'Install it with: pip install "histoloop[cluster]"'
        ) from None
    with connected(cluster) as workers:
        yield workers


def run_batch[R](
    workers: Workers,
    description: str,
    tasks: Sequence[Task[R]],
    needs: Needs,
    keep: Callable[[R], object] = lambda result: None,
) -> tuple[list[R], list[str]]:
    """The results and the failures, in the tasks' order. `keep` gets each result as it comes."""
    outcomes = {}
    with (
        progress(description, sum(task.weight for task in tasks)) as advance,
        closing(workers(tasks, needs, advance)) as ended,
    ):
        for index, outcome in ended:
            outcomes[index] = outcome
            if outcome.result is not None:
                keep(outcome.result)
    ordered = [outcomes[index] for index in range(len(tasks))]
    results = [outcome.result for outcome in ordered if outcome.result is not None]
    return results, [failure for outcome in ordered for failure in outcome.failures]


def _here[R](
    tasks: Sequence[Task[R]], needs: Needs, advance: Advance
) -> Generator[tuple[int, Outcome[R]]]:
    for index, task in enumerate(tasks):
        yield index, task.attempt(needs.folder, part_of(advance, task.weight))
