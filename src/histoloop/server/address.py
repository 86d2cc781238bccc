"""Where a project is served. That outlasts the server, so an open page can find it again."""

import json
import re
import secrets
import socket
from dataclasses import asdict, dataclass, field
from ipaddress import ip_address
from pathlib import Path

from histoloop.errors import HistoloopError
from histoloop.files import key_of, replacing, user_folder


@dataclass(frozen=True)
class Address:
    host: str = "127.0.0.1"
    port: int = 0
    is_local: bool = True
    url: str = ""  # As people type it, ending in a slash.
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24), repr=False)
    # Signs sessions. The token cannot, since it may have been passed around in a link.
    secret: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)

    @classmethod
    def last(cls, project: Path) -> Address:
        record = record_of(project)
        saved = json.loads(record.read_bytes()) if record.exists() else {}
        return cls(**{name: saved[name] for name in cls.__dataclass_fields__ if name in saved})

    def at(self, listener: socket.socket, host: str, url: str | None) -> Address:
        address, port = listener.getsockname()[:2]
        shown = f"[{host}]" if ":" in host else host
        shown = socket.gethostname() if ip_address(address).is_unspecified else shown
        url = (url or f"http://{shown}:{port}").rstrip("/") + "/"
        if not re.fullmatch(r"https?://[^/?#@\s]+/[^?#\s]*", url):
            raise HistoloopError(
                f"{url} is not a site's address.\nWrite it like https://slides.example.org."
            )
        return Address(host, port, ip_address(address).is_loopback, url, self.token, self.secret)

    def remember(self, project: Path) -> None:
        with replacing(record_of(project)) as partial:
            partial.touch(0o600)
            partial.write_text(json.dumps(asdict(self)))

    @property
    def is_secure(self) -> bool:
        return self.url.startswith("https:")

    def link(self, shared: bool) -> str:
        return self.url if shared else f"{self.url}?token={self.token}"

    def invitation(self, token: str) -> str:
        """A fragment is never sent, so the token stays out of a proxy's log."""
        return f"{self.url}#invitation={token}"


def project_key(project: Path) -> str:
    return key_of(str(project))


def record_of(project: Path) -> Path:
    return user_folder() / "servers" / f"{project_key(project)}.json"


def listen(host: str, port: int | None, last_port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, last_port if port is None else port), family=family)
    except OSError as error:
        if port is None and last_port:
            return listen(host, 0, 0)
        raise HistoloopError(
            f"The server cannot listen on {host}: {error.strerror}.\n"
            "Choose another address with --host, or another port with --port."
        ) from None
    # Connections inherit it. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
