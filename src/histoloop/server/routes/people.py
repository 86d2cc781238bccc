"""The owner's list of accounts."""

from collections import Counter
from typing import Annotated, Any

from fastapi import APIRouter, Body
from pydantic import BaseModel

from histoloop.server.access import Owner
from histoloop.server.accounts import Role
from histoloop.server.bench import TheAccounts, TheBench

router = APIRouter(prefix="/people")


class _Person(BaseModel):
    name: str
    role: Role | None = None
    neutral: bool | None = None


@router.get("")
def everyone(bench: TheBench, accounts: TheAccounts, who: Owner) -> list[dict[str, Any]]:
    labels = bench.viewer.labels()
    edits = Counter(edit.reader for edit in labels.edits if edit.slide)
    return [a.to_json() | {"edits": edits[labels.reader(a.name)]} for a in accounts.all().values()]


@router.post("/invite")
def invite(bench: TheBench, accounts: TheAccounts, who: Owner, given: _Person) -> str:
    link = accounts.invite(given.name, given.role, neutral=given.neutral)
    bench.changed()
    return link


@router.post("/change")
def change(bench: TheBench, accounts: TheAccounts, who: Owner, given: _Person) -> None:
    accounts.change(given.name, given.role, neutral=given.neutral)
    bench.changed()


@router.post("/revoke")
def revoke(
    bench: TheBench, accounts: TheAccounts, who: Owner, name: Annotated[str, Body(embed=True)]
) -> None:
    accounts.revoke(name)
    bench.changed()
