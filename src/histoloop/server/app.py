"""The application: its routes, its page, and how errors reach the reader."""

from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles

from histoloop.errors import HistoloopError
from histoloop.server.bench import Bench
from histoloop.server.guard import Guard
from histoloop.server.routes import audit, downloads, edits, pictures, state, study

_PAGE = Path(__file__).with_name("static")


def make_app(bench: Bench, token: str, host: str, local: bool) -> Guard:
    if not _PAGE.is_dir():
        raise HistoloopError(
            "The workbench's page was not built.\nInstall histoloop again with pip."
        )
    app = FastAPI(openapi_url=None)
    app.state.bench = bench
    for routes in (state, pictures, edits, study, audit, downloads):
        app.include_router(routes.router, prefix="/api")
    app.mount("/", StaticFiles(directory=_PAGE, html=True))

    @app.exception_handler(HistoloopError)
    def refused(request: Request, error: HistoloopError) -> PlainTextResponse:
        return PlainTextResponse(str(error), 400)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> PlainTextResponse:
        problem = error.errors()[0]
        return PlainTextResponse(f"{problem['loc'][-1]}: {problem['msg']}.", 422)

    @app.exception_handler(OSError)
    def failed(request: Request, error: OSError) -> PlainTextResponse:
        return PlainTextResponse(f"The server's disk failed: {error.strerror}.", 503)

    return Guard(app, token, bench.key, host, local)
