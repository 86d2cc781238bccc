"""Signing in and out, and taking up an invitation."""

from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Request, Response

from histoloop.server.access import Anyone
from histoloop.server.accounts import MOST_PASSWORD, Account, name_key
from histoloop.server.bench import TheAccounts, TheBench

router = APIRouter()

_Text = Annotated[str, Body(embed=True, max_length=MOST_PASSWORD)]


@router.post("/session")
def sign_in(
    request: Request, bench: TheBench, accounts: TheAccounts, name: _Text, password: _Text
) -> None:
    with bench.attempts.one(_client(request), name_key(name)):
        if not (account := accounts.verified(name, password)):
            raise HTTPException(400, "That name and password do not match, or access has ended.")
    _begin(request, account)


@router.post("/invitation")
def invited(request: Request, bench: TheBench, accounts: TheAccounts, token: _Text) -> str:
    """The name that it is for."""
    with bench.attempts.one(_client(request)):
        return accounts.invited(token).name


@router.post("/password")
def join(
    request: Request, bench: TheBench, accounts: TheAccounts, token: _Text, password: _Text
) -> None:
    with bench.attempts.one(_client(request)):
        accounts.invited(token)
    account = accounts.accept(token, password)
    bench.attempts.forgive(_client(request), name_key(account.name))
    _begin(request, account)
    bench.changed()


@router.post("/sign-out")
def sign_out(request: Request, response: Response, accounts: TheAccounts, who: Anyone) -> None:
    accounts.sign_out(who)
    request.session.clear()
    response.headers["Clear-Site-Data"] = '"cache"'


def _begin(request: Request, account: Account) -> None:
    request.session.update(account=account.id, session=account.session)


def _client(request: Request) -> str:
    """Uvicorn takes it from X-Forwarded-For only where the proxy is on this computer."""
    return request.client.host if request.client else ""
