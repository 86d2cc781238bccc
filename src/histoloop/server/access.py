"""Whom a route is for, and what each account is told. Every route takes one of these arguments."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from histoloop.errors import BatchError, SlideError
from histoloop.project.entry import Entry
from histoloop.server.accounts import LOCAL, Account, Role

UNREADABLE = "A slide cannot be read.\nTell the project's owner."


def require(account: Account, *roles: Role) -> None:
    if account.role not in roles:
        raise HTTPException(403, f"That is not open to the role {account.role}.")


def _one_of(*roles: Role) -> Any:
    async def account(request: Request) -> Account:
        found: Account = request.state.account
        require(found, *roles)
        return found

    return Depends(account)


Anyone = Annotated[Account, _one_of(*Role)]
Labeller = Annotated[Account, _one_of(Role.OWNER, Role.READER)]
# A reader is never sent another's work, or anything that shows it.
Overseer = Annotated[Account, _one_of(Role.OWNER, Role.VIEWER)]
Owner = Annotated[Account, _one_of(Role.OWNER)]


def name_for(account: Account, entry: Entry) -> str:
    """On a shared server everyone sees the number, so that they can speak of the same slide."""
    if account is LOCAL:
        return entry.name
    return f"Slide {entry.id}" + ("" if account.neutral else f": {entry.name}")


def message_for(account: Account | None, error: Exception) -> str:
    """A slide's errors name its file, and where that lies on the server."""
    hidden = isinstance(error, SlideError | BatchError) and (not account or account.neutral)
    return UNREADABLE if hidden else str(error)
