"""Running a batch on Dask distributed. Workers share the client's files, but not its database."""

import logging
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import dask
from distributed import Client

from histoloop.errors import HistoloopError
from histoloop.progress import Advance
from histoloop.project.cluster.dispatch import Dispatch
from histoloop.project.cluster.places import shared_places
from histoloop.project.tasks import Needs, Outcome, Task

if TYPE_CHECKING:
    from histoloop.project.batches import Workers

_EXAMPLE = "tcp://10.0.0.5:8786"


@contextmanager
def connected(address: str) -> Iterator[Workers]:
    # A network's weights travel with each slide, which Dask would warn of.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}):
        client = _client(address)
        try:
            yield partial(_run, client)
        finally:
            _close(client)


def _close(client: Client) -> None:
    """Quietly: a client that has lost its scheduler logs a traceback as it closes."""
    log = logging.getLogger("distributed.client")
    was_disabled, log.disabled = log.disabled, True
    try:
        client.close()
    finally:
        log.disabled = was_disabled


def _client(address: str) -> Client:
    # Given no address, Dask would start a cluster on this computer.
    if not isinstance(address, str) or not address.strip():
        raise HistoloopError(
            f"{address!r} is not a scheduler's address.\nGive one such as {_EXAMPLE}."
        )
    try:
        return Client(address.strip(), set_as_default=False, name="histoloop")
    except (
        Exception
    ) as error:  # Whatever answers there, or a wrong certificate, may raise anything.
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rpartition(">: ")[2]
        raise HistoloopError(
            f"No Dask scheduler answers at {address} ({cause.rstrip('.') or 'it timed out'}).\n"
            f"Check that it is running, and give the address that it printed, such as {_EXAMPLE}. "
            "For a tls:// address, the environment must name your certificate."
        ) from None


def _run[R](
    client: Client, tasks: Sequence[Task[R]], needs: Needs, advance: Advance
) -> Generator[tuple[int, Outcome[R]]]:
    with shared_places(needs) as places:
        yield from Dispatch(client, tasks, places, needs.folder, advance).outcomes()
