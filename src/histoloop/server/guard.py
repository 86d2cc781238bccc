"""What every request must pass: the link's token, and no foreign Host or Origin."""

import re
import secrets
import socket

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BODY_BYTES = 4_000_000

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_COOKIE_SECONDS = 90 * 24 * 3600


class Guard:
    def __init__(self, app: ASGIApp, token: str, project: str, host: str, local: bool) -> None:
        self._app, self._token, self._project, self._local = app, token, project, local
        self._cookie = f"histoloop-{project}"
        self._hosts = {"localhost", "127.0.0.1", "[::1]", host.lower(), f"[{host.lower()}]"}
        if not local:
            self._hosts |= {socket.gethostname().lower(), socket.getfqdn().lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-cache")
            await send(message)

        answer = self._answer(Request(scope)) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, with_headers)

    def _answer(self, request: Request) -> Response | None:
        """None for a request that may go on."""
        headers = request.headers
        host = headers.get("host", "").lower()
        if not self._is_ours(re.sub(r":\d+$", "", host)):
            return PlainTextResponse("This server does not answer to that name.", 403)
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Other sites may not use this server.", 403)
        if request.scope["path"] == "/" and self._is_token(request.query_params.get("token", "")):
            answer = RedirectResponse("./", 303)  # The token leaves the address bar.
            answer.set_cookie(self._cookie, self._token, _COOKIE_SECONDS, httponly=True)
            return answer
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        allowed = self._is_token(bearer or request.cookies.get(self._cookie, ""))
        # A page that was left open must not send its edits to another project on the same port.
        if not allowed or headers.get("histoloop-project", self._project) != self._project:
            return PlainTextResponse("Open the link that `histoloop serve` printed.", 401)
        if (
            "transfer-encoding" in headers
            or int(headers.get("content-length", 0)) > MOST_BODY_BYTES
        ):
            return PlainTextResponse("A request must state its length, of at most 4 MB.", 413)
        return None

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self._token.encode())

    def _is_ours(self, name: str) -> bool:
        # Another site can point a name of its own at this computer, but not an address.
        is_address = re.fullmatch(r"\d+(\.\d+){3}|\[[0-9a-f:]+\]", name)
        return name in self._hosts or bool(is_address and not self._local)
