"""The workbench's server: routes over the project, and the background work behind a reader."""

import json
import logging
import secrets
import socket
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from ipaddress import ip_address
from pathlib import Path

import uvicorn
from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from histoloop.errors import HistoloopError
from histoloop.files import PathLike, replacing, user_folder
from histoloop.project.workspace import Workspace
from histoloop.server.app import make_app
from histoloop.server.bench import Bench, project_key

log = logging.getLogger(__name__)


def serve(
    project: PathLike,
    host: str = "127.0.0.1",
    port: int | None = None,
    announce: Callable[[str], object] = print,
) -> None:
    """Run the workbench until Ctrl+C. `announce` is given the link once it works."""
    workspace = Workspace(project)
    # The token and port outlast the server, so an open page can send its edits once it is back.
    record = user_folder() / "servers" / f"{project_key(workspace)}.json"
    record.parent.mkdir(0o700, parents=True, exist_ok=True)
    last = json.loads(record.read_bytes()) if record.exists() else {}
    token = last.get("token") or secrets.token_urlsafe(24)
    try:
        lock = FileLock(record.with_suffix(".lock")).acquire(timeout=0)
    except Timeout:
        raise HistoloopError(
            f"{project} is already being served.\nOpen {last.get('link', 'its link')}"
        ) from None
    with lock, _listen(host, port, last.get("port", 0)) as listener, suppress(KeyboardInterrupt):
        address, port = listener.getsockname()[:2]
        link = f"http://{_shown(host, address)}:{port}/?token={token}"
        _remember(record, {"token": token, "port": port, "link": link})
        if not ip_address(address).is_loopback:
            log.warning("Other computers can reach this server, and its traffic is not encrypted.")
        # Many small pictures are made at once, so NumPy's own threads would only get in the way.
        with closing(Bench(workspace)) as bench, threadpool_limits(1, "blas"):
            app = make_app(bench, token, host, ip_address(address).is_loopback)
            config = uvicorn.Config(app, log_level="warning", ws="none", timeout_keep_alive=60)
            server = uvicorn.Server(config)
            bench.is_stopping = lambda: server.should_exit
            # A picture is many short NumPy calls, and after each its thread waits out this turn.
            sys.setswitchinterval(0.0005)
            announce(link)
            server.run([listener])


def _listen(host: str, port: int | None, last_port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, last_port if port is None else port), family=family)
    except OSError as error:
        if port is None and last_port:
            return _listen(host, 0, 0)
        raise HistoloopError(
            f"The server cannot listen on {host}: {error.strerror}.\n"
            "Choose another address with --host, or another port with --port."
        ) from None
    # Connections inherit it. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _shown(host: str, address: str) -> str:
    if ip_address(address).is_unspecified:
        return socket.gethostname()
    return f"[{host}]" if ":" in host else host


def _remember(record: Path, values: dict[str, object]) -> None:
    with replacing(record) as partial:
        partial.touch(0o600)
        partial.write_text(json.dumps(values))
