"""All that a page shows but pictures. A page asks again as soon as it has an answer."""

import asyncio
from dataclasses import asdict
from time import monotonic
from typing import Any

from fastapi import APIRouter, HTTPException
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from histoloop.labels.shapes import area_of
from histoloop.project.auditing import FINISHED_SHARE, labelled_shares
from histoloop.project.editing import accepted_edits
from histoloop.project.label_log import AUDIT_ROUND
from histoloop.project.regions import still_open
from histoloop.server.access import UNREADABLE, Anyone, name_for
from histoloop.server.accounts import Account, Role
from histoloop.server.bench import Bench, TheBench
from histoloop.server.guard import CHALLENGE, SIGN_IN

router = APIRouter()

_BLIND_REASON = "labelled blind by several readers, with no map"
_PATIENCE_SECONDS = 20
# Or each edit would have the state worked out for every reader.
_CALM_SECONDS_A_READER = 0.2


@router.get("/state")
async def state(bench: TheBench, who: Anyone, since: str = "") -> JSONResponse:
    """With `since`, the answer waits until the version is another."""
    asked = monotonic()
    calm = asked + _CALM_SECONDS_A_READER * bench.others_at_work
    while since and monotonic() < asked + _PATIENCE_SECONDS and not bench.is_stopping():
        if since != bench.version and (monotonic() > calm or bench.edited.get(who.id, 0) > asked):
            break
        await asyncio.sleep(0.015)
    now = bench.accounts.all()[who.id] if bench.accounts else who
    if now.session != who.session:
        raise HTTPException(401, SIGN_IN, CHALLENGE)
    return JSONResponse(await run_in_threadpool(_state, bench, now))


def _state(bench: Bench, who: Account) -> dict[str, Any]:
    version, workspace, ready = bench.version, bench.workspace, set(bench.ready)
    embedder, learner, queue = (h.status for h in (bench.embedder, bench.learner, bench.queue))
    labels, entries = bench.viewer.labels(), list(bench.viewer.entries().values())
    training = [entry for entry in entries if entry.split == "train"]
    ids, round = {entry.name: entry.id for entry in entries}, workspace.rounds_done() + 1
    tests = [entry for entry in entries if entry.split == "test"]
    own, everywhere = bench.labels_for(who), bench.viewer.regions()
    on_training, on_tests = ({entry.name for entry in side} for side in (training, tests))
    regions = [r for r in everywhere if r.slide in on_training and not r.skipped]
    hand = waiting = still_open(regions, round, training, labels)
    if bench.dealer:
        labeller = who.role != Role.VIEWER
        hand = bench.dealer.hand(who.name, regions, waiting, training, labels) if labeller else []
    blind = bench.dealer.blind if bench.dealer else ()
    audit = (r for r in everywhere if r.round == AUDIT_ROUND and r.slide in on_tests)
    audited = labelled_shares(audit, tests, labels)
    problems = embedder.get("problems", {}) | {
        str(entry.id): f"{entry.slide.path.name} is not there.\nCheck that its drive is connected."
        for entry in entries
        if entry.id in bench.viewer.missing
    }
    troubles = [s["problem"] for s in (embedder, learner, queue) if s.get("problem")]
    if who.neutral:  # Messages name slides, and so does an order by name.
        problems = dict.fromkeys(problems, UNREADABLE)
        troubles = ["The server has a problem.\nTell the project's owner." for _ in troubles]
        entries.sort(key=lambda entry: entry.id)
    oversees, hidden = who.role != Role.READER, bench.blind_boxes_by_slide(who)
    # In a large cohort most slides have no labels, and need no work.
    edited = [entry for entry in entries if own.edits_on(entry) or own.audited(entry)]
    revisions = {entry.id: own.revision(entry) for entry in edited}
    unedited = next((own.revision(entry) for entry in entries if entry.id not in revisions), "")
    layers = [(entry.slide, own.on(entry)) for entry in edited if entry.split == "train"]
    return {
        "version": version,
        "project": bench.key_for(who),
        "me": {"name": who.name, "role": who.role, "neutral": who.neutral},
        "shared": bool(bench.accounts),
        "readers": sorted({r for e in entries for r in labels.readers_of(e)}) if oversees else [],
        "everyones_position": labels.position if oversees else 0,
        "name": workspace.folder.name,
        "region_um": workspace.settings.region_um,
        "position": own.position,
        "classes": [
            {"id": c.id, "name": c.name, "color": c.color}
            | {
                "mm2": sum(
                    slide.mm2(area_of(layer[c.id])) for slide, layer in layers if c.id in layer
                )
            }
            for c in labels.classes
        ],
        "slides": [
            {
                "id": entry.id,
                "name": name_for(who, entry),
                "scan": entry.slide.scan.fingerprint,
                "width": entry.slide.scan.width,
                "height": entry.slide.scan.height,
                "um_per_px": entry.slide.um_per_px,
                "split": entry.split,
                "ready": entry.id in ready,
                "problem": problems.get(str(entry.id)),
                "revision": revisions.get(entry.id, unedited),
                "hidden": [asdict(box) for box in hidden.get(entry.name, ())],
            }
            for entry in entries
        ],
        "queue": [
            {"number": r.number, "slide": ids[r.slide], "box": asdict(r.box), "reason": r.reason}
            | ({"reason": _BLIND_REASON} if r.number in blind else {})
            for r in hand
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
        "accepted": len(accepted_edits(labels if oversees else own)),
        "model": learner.get("model"),
        "model_position": learner.get("position", 0),
        "embedding": embedder.get("slide"),
        "embedding_progress": embedder.get("progress"),
        "problems": list(set(troubles)),
        "downloads": {
            n: h.status for n, h in bench.downloads.items() if oversees and not who.neutral
        },
        "uploads": [
            upload.model_dump(include={"id", "reader", "state", "problem", "slides"})
            | {"name": upload.name, "size": upload.size}
            for upload in bench.uploads.all.values()
            if who.role == Role.OWNER or upload.reader == who.name
        ],
    }
