"""Classes, look-alikes, grading and the overview."""

from typing import Annotated, Any

from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from histoloop.errors import HistoloopError
from histoloop.labels.classes import EXCLUDED
from histoloop.labels.shapes import area_of
from histoloop.project import editing, grading, overview, rounds
from histoloop.project.candidates import grades_of
from histoloop.project.lookalikes import lookalikes
from histoloop.project.model import read_card
from histoloop.project.suggesting import add_chosen
from histoloop.server.access import Anyone, Labeller, Owner
from histoloop.server.accounts import Role
from histoloop.server.bench import TheBench
from histoloop.server.routes.edits import Area, Coordinate, Id

router = APIRouter()

_LOOKALIKES = 24


class _Class(BaseModel):
    current: str | None = None  # None adds a class.
    name: str
    color: str | None = None


class _Merge(BaseModel):
    id: Id
    name: str
    into: str


class _Place(BaseModel):
    slide: int
    box: Area


@router.post("/classes")
def save_class(bench: TheBench, who: Owner, given: _Class) -> None:
    log = bench.workspace.log
    if given.current is None:
        log.add_class(given.name, None, given.color)
    else:
        log.change_class(log.snapshot().matcher().class_id(given.current), given.name, given.color)
    bench.changed()


@router.post("/merges")
def merge(bench: TheBench, who: Owner, given: _Merge) -> None:
    editing.merge_classes(bench.workspace, [given.name], given.into, who.name, given.id)
    bench.changed()


@router.post("/viewed")
def view(bench: TheBench, who: Anyone, slide: Annotated[int, Body(embed=True)]) -> None:
    bench.viewed = slide


@router.get("/lookalikes")
def find(
    bench: TheBench, who: Anyone, slide: int, x: Coordinate, y: Coordinate
) -> list[dict[str, Any]]:
    if slide not in bench.ready:
        raise HistoloopError("This slide has not been read yet.\nTry again once it has.")
    found = lookalikes(bench.workspace, bench.viewer.entry(slide), x, y, _LOOKALIKES, bench.ready)
    return bench.with_slide_ids(found)


@router.post("/queue")
def enqueue(
    bench: TheBench, who: Labeller, places: Annotated[list[_Place], Field(max_length=100)]
) -> None:
    chosen = [(bench.viewer.entry(place.slide), place.box.box) for place in places]
    with bench.choosing(who):
        add_chosen(bench.workspace, chosen, "looks like what you pointed at")


@router.post("/grading")
def begin_grading(bench: TheBench, who: Labeller) -> dict[str, Any]:
    """Grades belong to a round, so a live model is first kept as one."""
    workspace = bench.workspace
    rounds.keep_live(workspace)
    if not workspace.rounds_done():
        raise HistoloopError("There is no map to grade yet.\nLabel a few regions first.")
    card = read_card(workspace.model_file(workspace.rounds_done()))
    candidates = bench.with_slide_ids(grading.to_grade(workspace, 0, bench.ready))
    given = grades_of(workspace.database, card.round, bench.viewer.labels(), who.name)
    return {
        "round": card.round,
        "model": card.id,
        "top": workspace.settings.graded.top_grade,
        "candidates": [c | {"grades": given.get(c["number"], [None])[0]} for c in candidates],
    }


@router.post("/grading/worst")
def enqueue_worst(bench: TheBench, who: Labeller) -> None:
    with bench.choosing(who):
        grading.queue_worst(bench.workspace, bench.ready)


@router.get("/overview")
def summary(bench: TheBench, who: Anyone) -> dict[str, Any]:
    workspace, viewer, live = bench.workspace, bench.viewer, bench.learner.status.get("model")
    labels = bench.labels_for(who) if who.role == Role.READER else viewer.labels()
    ready, file = set(bench.ready), rounds.chosen_file(workspace)
    return {
        "rounds": overview.round_records(workspace),
        "seconds": overview.seconds_by_round(workspace).total(),
        "chosen": file and read_card(file).id,
        "slides": [
            {
                "id": entry.id,
                **vars(
                    viewer.outlook(live, entry)
                    if live and entry.id in ready
                    else overview.Outlook()
                ),
                "labelled_mm2": sum(mm2[c] for c in mm2 if c > 0),
                "excluded_mm2": mm2.get(EXCLUDED, 0),
            }
            for entry in viewer.entries().values()
            for mm2 in [{c: entry.slide.mm2(area_of(p)) for c, p in labels.on(entry).items()}]
        ],
    }


@router.post("/pin")
def pin(bench: TheBench, who: Owner, model: Annotated[Id | None, Body(embed=True)] = None) -> None:
    workspace = bench.workspace
    kept = rounds.as_round(workspace, rounds.model_by_id(workspace, model)) if model else None
    rounds.pin(workspace, kept)
    bench.changed()
