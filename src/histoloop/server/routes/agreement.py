"""How well the readers agree, and how their labels are fused."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Body

from histoloop.labels.fusion import Fusion
from histoloop.project import agreeing
from histoloop.server.access import Overseer, Owner
from histoloop.server.bench import TheBench

router = APIRouter()


@router.get("/agreement")
def measure(bench: TheBench, who: Overseer) -> dict[str, Any]:
    entries = list(bench.viewer.entries().values())
    found = agreeing.measure_agreement(bench.workspace, bench.viewer.labels(), entries)
    blind = bench.dealer.blind_progress() if bench.dealer else []
    return asdict(found) | {"disputes": bench.with_slide_ids(found.disputes), "blind": blind}


@router.post("/fusion")
def choose(bench: TheBench, who: Owner, fusion: Annotated[Fusion, Body(embed=True)]) -> None:
    agreeing.choose_fusion(bench.workspace, fusion, who.name)
    bench.changed()
