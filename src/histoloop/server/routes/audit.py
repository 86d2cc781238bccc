"""Drawing the blind audit, and its score."""

from typing import Annotated

from fastapi import APIRouter, Body

from histoloop.errors import HistoloopError
from histoloop.evaluation.audit import Audit
from histoloop.project import auditing, rounds
from histoloop.project.audit_scoring import score_audit
from histoloop.project.holding_out import hold_out
from histoloop.server.access import Anyone, Owner
from histoloop.server.bench import TheBench

router = APIRouter()


@router.post("/audit")
def draw(bench: TheBench, who: Owner, n: Annotated[int | None, Body(embed=True)] = None) -> None:
    """A project with no test slides first gets some."""
    try:
        hold_out(bench.workspace, 0, only_unseen=True)
        auditing.draw(bench.workspace, n, 0)
    finally:
        bench.slides_changed()


@router.get("/audit")
def score(bench: TheBench, who: Anyone) -> Audit | None:
    workspace, labels = bench.workspace, bench.viewer.labels()
    if not rounds.chosen_file(workspace):
        raise HistoloopError("There is no model to score yet.\nLabel some training regions.")
    audited = {e.id for e in bench.viewer.entries().values() if labels.audited(e)}
    if not audited <= set(bench.ready):  # A request must not embed.
        raise HistoloopError("The score comes once the test slides have been read.")
    return score_audit(workspace, rounds.chosen_model(workspace))
