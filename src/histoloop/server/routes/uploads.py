"""Slides from a browser, in parts. Announcing an upload again says how much of it is here."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request
from fastapi.concurrency import run_in_threadpool

from histoloop.server.access import Labeller, Owner
from histoloop.server.accounts import Role
from histoloop.server.bench import TheBench
from histoloop.server.uploads import Offer

router = APIRouter()

_Id = Annotated[str, Path(pattern="^[0-9a-f]{16}$")]


@router.post("/uploads")
def announce(bench: TheBench, who: Labeller, offer: Offer) -> dict[str, Any]:
    upload = bench.uploads.announce(offer, who.name)
    return {"id": upload.id, "received": bench.uploads.received(upload)}


@router.put("/uploads/{id}/{file}")
async def receive(
    request: Request,
    bench: TheBench,
    who: Labeller,
    id: _Id,
    file: Annotated[int, Path(ge=0)],
    offset: Annotated[int, Query(ge=0)],
) -> int:
    """How much of the file is now safely on disk. The guard limits a part's size."""
    part = await request.body()
    return await run_in_threadpool(bench.uploads.receive, id, who.name, file, offset, part)


@router.post("/uploads/{id}/discard")
def discard(bench: TheBench, who: Labeller, id: _Id) -> None:
    bench.uploads.discard(id, None if who.role == Role.OWNER else who.name)


@router.post("/slides/{slide}/remove")
def remove(bench: TheBench, who: Owner, slide: int) -> None:
    bench.workspace.catalog.remove([bench.viewer.entry(slide)])
    bench.slides_changed()
