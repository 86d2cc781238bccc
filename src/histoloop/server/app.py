"""The application: its routes, its page, and how errors reach the reader."""

from pathlib import Path

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.sessions import SessionMiddleware
from starlette.types import ASGIApp

from histoloop.errors import HistoloopError
from histoloop.server.access import message_for
from histoloop.server.address import Address
from histoloop.server.bench import Bench
from histoloop.server.guard import Guard
from histoloop.server.routes import (
    agreement,
    audit,
    downloads,
    edits,
    people,
    pictures,
    sessions,
    state,
    study,
    uploads,
)

ROUTES = (pictures, state, edits, study, audit, agreement, downloads, uploads, people, sessions)

_PAGE = Path(__file__).with_name("static")
_SESSION_SECONDS = 14 * 24 * 3600


def make_app(bench: Bench, address: Address) -> ASGIApp:
    if not _PAGE.is_dir():
        raise HistoloopError(
            "The workbench's page was not built.\nInstall histoloop again with pip."
        )
    app = FastAPI(openapi_url=None, telemetry={"auto_configure": False})  # Nothing is sent away.
    app.state.bench = bench
    for routes in ROUTES:
        app.include_router(routes.router, prefix="/api")
    app.mount("/", StaticFiles(directory=_PAGE, html=True))

    @app.exception_handler(HistoloopError)
    def refused(request: Request, error: HistoloopError) -> PlainTextResponse:
        return PlainTextResponse(message_for(request.state.account, error), 400)

    @app.exception_handler(HTTPException)
    def turned_away(request: Request, error: HTTPException) -> PlainTextResponse:
        return PlainTextResponse(error.detail, error.status_code, error.headers)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> PlainTextResponse:
        problem = error.errors()[0]
        return PlainTextResponse(f"{problem['loc'][-1]}: {problem['msg']}.", 422)

    @app.exception_handler(OSError)
    def failed(request: Request, error: OSError) -> PlainTextResponse:
        return PlainTextResponse(f"The server's disk failed: {error.strerror}.", 503)

    guarded, cookie = Guard(app, bench, address), f"histoloop-session-{bench.key}"
    if not bench.accounts:
        return guarded
    return SessionMiddleware(
        guarded, address.secret, cookie, _SESSION_SECONDS, https_only=address.is_secure
    )
