"""Results as files. They may take minutes to make, so a page asks first and fetches later."""

from typing import Literal

from fastapi import APIRouter, Depends, HTTPException
from fastapi.responses import FileResponse

from histoloop.server.access import Overseer
from histoloop.server.bench import TheBench


async def _may_see_names(who: Overseer) -> None:
    if who.neutral:
        raise HTTPException(403, "Downloads hold the slides' names, which you are not shown.")


router = APIRouter(prefix="/downloads/{name}", dependencies=[Depends(_may_see_names)])

Name = Literal["maps.zip", "labels.zip", "areas.csv", "report.html"]


@router.post("")
def prepare(bench: TheBench, name: Name) -> None:
    bench.prepare_download(name)
    bench.changed()


@router.get("")
def fetch(bench: TheBench, name: Name) -> FileResponse:
    if name not in bench.downloads or not bench.downloads[name].status.get("available"):
        raise HTTPException(404)
    return FileResponse(bench.download_path(name), filename=f"{bench.workspace.folder.name}-{name}")
