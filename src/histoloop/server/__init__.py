"""The workbench's server: routes over the project, and the background work behind its readers."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import closing, suppress

import uvicorn
from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from histoloop.errors import HistoloopError
from histoloop.files import PathLike
from histoloop.project.workspace import SHARING_FILE, Workspace
from histoloop.server.accounts import Accounts, Role
from histoloop.server.address import Address, listen, record_of
from histoloop.server.app import make_app
from histoloop.server.bench import Bench
from histoloop.slides.isolation import MEMORY_LIMIT

log = logging.getLogger(__name__)

_DECODER_BYTES = 8 * 10**9  # A small upload may unpack to any size.


def serve(
    project: PathLike,
    host: str = "127.0.0.1",
    port: int | None = None,
    announce: Callable[[str], object] = print,
    *,
    owner: str | None = None,
    url: str | None = None,
) -> None:
    """Run the workbench until Ctrl+C. `announce` is given the link once it works.

    `owner` shares the project: from then on everyone signs in. Until that owner has a password, the
    link is one that sets it. `url` is the address that people use, behind a proxy.
    """
    workspace = Workspace(project)
    folder, last = workspace.folder, Address.last(workspace.folder)
    record_of(folder).parent.mkdir(0o700, parents=True, exist_ok=True)
    shared = (folder / SHARING_FILE).exists()
    try:
        lock = FileLock(record_of(folder).with_suffix(".lock")).acquire(timeout=0)
    except Timeout:
        fix = "Stop that server first." if owner else f"Open {last.link(shared)}"
        raise HistoloopError(f"{project} is already being served.\n{fix}") from None
    with lock, listen(host, port, last.port) as listener, suppress(KeyboardInterrupt):
        address = last.at(listener, host, url)
        accounts = Accounts.begin(workspace, owner or "") if shared or owner is not None else None
        address.remember(folder)
        link = _first_link(accounts, owner) if accounts else None
        if accounts:
            os.environ.setdefault(MEMORY_LIMIT, str(_DECODER_BYTES))
        if not address.is_local:
            log.warning("Other computers can reach this server, and its traffic is not encrypted.")
        # Many small pictures are made at once, so NumPy's own threads would only get in the way.
        with closing(Bench(workspace, accounts)) as bench, threadpool_limits(1, "blas"):
            app = make_app(bench, address)
            config = uvicorn.Config(app, log_level="warning", ws="none", timeout_keep_alive=60)
            server = uvicorn.Server(config)
            bench.is_stopping = lambda: server.should_exit
            # A picture is many short NumPy calls, and after each its thread waits out this turn.
            sys.setswitchinterval(0.0005)
            announce(link or address.link(bool(accounts)))
            server.run([listener])


def _first_link(accounts: Accounts, owner: str | None) -> str | None:
    """An invitation, while no owner can sign in."""
    owners = [a for a in accounts.all().values() if a.role == Role.OWNER and not a.revoked]
    if owner and accounts.named(owner) not in owners:
        raise HistoloopError(
            f"The project is already shared, and {owners[0].name} is its owner.\n"
            "Leave --owner out. `histoloop invite --role owner` adds another."
        )
    return None if any(a.joined for a in owners) else accounts.invite(owners[0].name)
