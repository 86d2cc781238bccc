"""What a reader does. A page may send any of these twice, or long after it was done."""

from time import monotonic
from typing import Annotated, Literal

import shapely
from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from histoloop.errors import HistoloopError
from histoloop.geometry import Box
from histoloop.labels.shapes import Shape
from histoloop.project import agreeing, editing, grading, regions
from histoloop.project.entry import Entry
from histoloop.project.overview import has_effort, record_effort
from histoloop.project.rounds import model_by_id
from histoloop.server.access import Labeller, require
from histoloop.server.accounts import Account, Role
from histoloop.server.bench import Bench, TheBench

router = APIRouter()

MOST_POINTS = 50_000

Id = Annotated[str, Field(pattern="^[0-9a-f]{16,64}$")]
Number = Annotated[int, Field(ge=-(2**31), le=2**31)]
Coordinate = Annotated[float, Field(ge=-1e8, le=1e8)]


class Area(BaseModel):
    x: int = Field(ge=0, le=10**8)
    y: int = Field(ge=0, le=10**8)
    width: int = Field(ge=1, le=10**8)
    height: int = Field(ge=1, le=10**8)

    @property
    def box(self) -> Box:
        return Box(self.x, self.y, self.width, self.height)


class _Edit(BaseModel):
    id: Id
    seconds: float = Field(default=0, ge=0, le=3600)  # The reader's time since their last edit.


class _OnSlide(_Edit):
    slide: int
    scan: str

    def entry(self, bench: Bench) -> Entry:
        return bench.viewer.entry(self.slide, self.scan)


class Stroke(_OnSlide):
    """A brush's path or, with no radius, an outline. `meaning` is a class id or a mark."""

    kind: Literal["stroke", "ruling"]
    meaning: Number
    points: list[tuple[Coordinate, Coordinate]] = Field(min_length=1, max_length=MOST_POINTS)
    radius: float = Field(default=0, ge=0, le=1e7)

    def save(self, bench: Bench, who: Account) -> None:
        if self.radius:
            path = shapely.LineString([self.points[0], *self.points]).simplify(self.radius / 40)
            area = path.buffer(self.radius, quad_segs=8)
        else:
            area = shapely.Polygon([*self.points, *self.points[:1] * 3])
        shapes, entry = [Shape(self.meaning, area)], self.entry(bench)
        editing.paint(
            bench.workspace, entry, shapes, who.name, self.id, settles=self.kind == "ruling"
        )


class Fill(_OnSlide):
    kind: Literal["fill"]
    meaning: Number
    box: Area

    def save(self, bench: Bench, who: Account) -> None:
        entry, box, seen = self.entry(bench), self.box.box, bench.labels_for(who)
        editing.fill_rest(bench.workspace, entry, box, self.meaning, who.name, self.id, seen)


class Settle(_OnSlide):
    kind: Literal["settle"]
    side: Number | str  # A meaning, or a reader.
    box: Area

    def save(self, bench: Bench, who: Account) -> None:
        entry = self.entry(bench)
        agreeing.settle(bench.workspace, entry, self.box.box, self.side, who.name, self.id)


class Accept(_OnSlide):
    kind: Literal["accept"]
    model: Id
    box: Area

    def save(self, bench: Bench, who: Account) -> None:
        entry, model = self.entry(bench), model_by_id(bench.workspace, self.model)
        box, seen = self.box.box, bench.labels_for(who)
        if any(box.overlaps(blind) for blind in bench.blind_boxes(who, entry)):
            raise HistoloopError("The map cannot be accepted in a blind region.\nLabel it by hand.")
        editing.accept_map(bench.workspace, entry, box, model, who.name, self.id, seen)


class Undo(_Edit):
    kind: Literal["undo"]
    target: Id

    def save(self, bench: Bench, who: Account) -> None:
        labels = bench.viewer.labels()
        if any(edit.reader != labels.reader(who.name) for edit in labels.action(self.target)):
            require(who, Role.OWNER)
        editing.undo_action(bench.workspace, self.target, who.name, self.id)


class Withdraw(_Edit):
    kind: Literal["withdraw"]

    def save(self, bench: Bench, who: Account) -> None:
        editing.withdraw_accepted(bench.workspace, who.name, self.id)


class Skip(_Edit):
    kind: Literal["skip", "reopen"]
    region: Number

    def save(self, bench: Bench, who: Account) -> None:
        if bench.dealer and not bench.dealer.skip(self.region, who.name, self.kind == "skip"):
            return
        if self.kind == "skip":
            regions.skip(bench.workspace.database, [self.region])
        else:
            regions.reopen(bench.workspace.database, self.region)


class Grade(_Edit):
    kind: Literal["grade"]
    candidate: Number
    round: Number
    grades: dict[Number, float]

    def save(self, bench: Bench, who: Account) -> None:
        grading.grade(bench.workspace, self.candidate, self.grades, who.name, self.round)


@router.post("/edits")
def edit(
    bench: TheBench,
    who: Labeller,
    edit: Annotated[
        Stroke | Fill | Settle | Accept | Undo | Withdraw | Skip | Grade, Body(discriminator="kind")
    ],
) -> dict[str, int]:
    """It answers once the edit is on disk, with the position in the log that includes it."""
    if edit.kind in ("ruling", "settle", "withdraw"):
        require(who, Role.OWNER)
    # A skip or a grade is not in the label log, but a late copy must not overrule what followed it.
    if not (bench.viewer.labels().action(edit.id) or has_effort(bench.workspace, edit.id)):
        edit.save(bench, who)
        bench.edited[who.id] = monotonic()
        bench.changed()
    record_effort(bench.workspace, edit.id, who.name, edit.seconds)
    return {"position": bench.labels_for(who).position}
