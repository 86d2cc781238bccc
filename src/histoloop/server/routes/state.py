"""All that a page shows but pictures. A page asks again as soon as it has an answer."""

import asyncio
from dataclasses import asdict
from time import monotonic
from typing import Any

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from histoloop.labels.shapes import area_of
from histoloop.project.auditing import FINISHED_SHARE, audit_regions, labelled_shares
from histoloop.project.editing import accepted_edits
from histoloop.project.regions import regions_on, still_open
from histoloop.server.bench import Bench, TheBench

router = APIRouter()

_PATIENCE_SECONDS = 20


@router.get("/state")
async def state(bench: TheBench, since: str = "") -> JSONResponse:
    """With `since`, the answer waits until the version is another."""
    deadline = monotonic() + _PATIENCE_SECONDS
    while since == bench.version and monotonic() < deadline and not bench.is_stopping():
        await asyncio.sleep(0.015)
    return JSONResponse(await run_in_threadpool(_state, bench))


def _state(bench: Bench) -> dict[str, Any]:
    version, workspace, ready = bench.version, bench.workspace, set(bench.ready)
    embedder, learner, queue = (h.status for h in (bench.embedder, bench.learner, bench.queue))
    labels, entries = bench.viewer.labels(), list(bench.viewer.entries().values())
    training = [entry for entry in entries if entry.split == "train"]
    ids, round = {entry.name: entry.id for entry in entries}, workspace.rounds_done() + 1
    regions = [r for r in regions_on(workspace.database, training) if not r.skipped]
    waiting = still_open(regions, round, training, labels)
    tests = [entry for entry in entries if entry.split == "test"]
    audited = labelled_shares(audit_regions(workspace, tests), tests, labels)
    problems = embedder.get("problems", {}) | {
        str(entry.id): f"{entry.slide.path.name} is not there.\nCheck that its drive is connected."
        for entry in entries
        if entry.id in bench.viewer.missing
    }
    return {
        "version": version,
        "project": bench.key,
        "name": workspace.folder.name,
        "region_um": workspace.settings.region_um,
        "position": labels.position,
        "classes": [
            {"id": c.id, "name": c.name, "color": c.color}
            | {"mm2": sum(e.slide.mm2(area_of(labels.on(e).get(c.id, []))) for e in training)}
            for c in labels.classes
        ],
        "slides": [
            {
                "id": entry.id,
                "name": entry.name,
                "scan": entry.slide.scan.fingerprint,
                "width": entry.slide.box.width,
                "height": entry.slide.box.height,
                "um_per_px": entry.slide.um_per_px,
                "split": entry.split,
                "ready": entry.id in ready,
                "problem": problems.get(str(entry.id)),
                "revision": labels.revision(entry),
            }
            for entry in entries
        ],
        "queue": [
            {"number": r.number, "slide": ids[r.slide], "box": asdict(r.box), "reason": r.reason}
            for r in waiting
            if str(ids[r.slide]) not in problems
        ],
        "audit": [
            {"number": r.number, "slide": ids[r.slide], "box": asdict(r.box), "reason": r.reason}
            | {"share": share, "finished": share >= FINISHED_SHARE}
            for r, share in audited.items()
        ],
        "queue_settled": queue.get("tended") == list(workspace.database.stamp()),
        "round": round,
        "batch": workspace.settings.round_size(workspace.settings.strategy),
        "finished": sum(region.round == round for region in regions) - len(waiting),
        "accepted": len(accepted_edits(labels)),
        "model": learner.get("model"),
        "model_position": learner.get("position", 0),
        "embedding": embedder.get("slide"),
        "embedding_progress": embedder.get("progress"),
        "problems": list({s["problem"] for s in (embedder, learner, queue) if s.get("problem")}),
        "downloads": {name: helper.status for name, helper in bench.downloads.items()},
    }
