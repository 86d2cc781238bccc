"""What every request must pass: a session or the link's token, and no foreign Host or Origin."""

import re
import secrets
import socket
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from histoloop.server.accounts import LOCAL, Account
from histoloop.server.address import Address
from histoloop.server.bench import Bench

MOST_BODY_BYTES = 4_000_000
# On a shared server, all that can be had without a session, besides the page's own files.
DOORS = ("/api/session", "/api/invitation", "/api/password")
SIGN_IN, CHALLENGE = "Sign in to go on.", {"WWW-Authenticate": "Session"}

_MOST_BYTES_AT_A_DOOR = 4000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_COOKIE_SECONDS = 90 * 24 * 3600


class Guard:
    def __init__(self, app: ASGIApp, bench: Bench, address: Address) -> None:
        self._app, self._bench, self._address = app, bench, address
        self._cookie, host = f"histoloop-{bench.key}", address.host.lower()
        self._hosts = {"localhost", "127.0.0.1", "[::1]", host, f"[{host}]"}
        self._hosts.add(_without_port(urlsplit(address.url).netloc))
        if not address.is_local:
            self._hosts |= {socket.gethostname().lower(), socket.getfqdn().lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "private, no-cache")
            await send(message)

        answer = self._answer(Request(scope)) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, with_headers)

    def _answer(self, request: Request) -> Response | None:
        """None for a request that may go on."""
        headers, path, shared = request.headers, request.scope["path"], self._bench.accounts
        host = headers.get("host", "").lower()
        if not self._is_ours(_without_port(host)):
            return PlainTextResponse("This server does not answer to that name.", 403)
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Other sites may not use this server.", 403)
        if path == "/" and self._is_token(request.query_params.get("token", "")):
            answer = RedirectResponse("./", 303)  # The token leaves the address bar.
            token, secure = self._address.token, self._address.is_secure
            answer.set_cookie(self._cookie, token, _COOKIE_SECONDS, secure=secure, httponly=True)
            return answer
        account = request.state.account = self._account(request)
        if not account and not shared:
            return PlainTextResponse("Open the link that `histoloop serve` printed.", 401)
        if not account and path.startswith("/api") and path not in DOORS:
            return PlainTextResponse(SIGN_IN, 401, CHALLENGE)
        most = MOST_BODY_BYTES if account else _MOST_BYTES_AT_A_DOOR
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > most:
            return PlainTextResponse(f"A request must state its length: up to {most:,} bytes.", 413)
        return None

    def _account(self, request: Request) -> Account | None:
        found = None
        if accounts := self._bench.accounts:
            known = accounts.all().get(request.session.get("account", 0))
            found = known if known and known.session == request.session.get("session") else None
        else:
            bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
            found = (
                LOCAL if self._is_token(bearer or request.cookies.get(self._cookie, "")) else None
            )
        # A page that was left open must not send its edits to another project, or as someone else.
        key = found and self._bench.key_for(found)
        return found if request.headers.get("histoloop-project", key) == key else None

    def _is_token(self, given: str) -> bool:
        fits = secrets.compare_digest(given.encode(), self._address.token.encode())
        return fits and not self._bench.accounts

    def _is_ours(self, name: str) -> bool:
        # Another site can point a name of its own at this computer, but not an address.
        is_address = re.fullmatch(r"\d+(\.\d+){3}|\[[0-9a-f:]+\]", name)
        return name in self._hosts or bool(is_address and not self._address.is_local)


def _without_port(host: str) -> str:
    return re.sub(r":\d+$", "", host.lower())
