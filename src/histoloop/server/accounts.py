"""Who may use a shared server. Accounts have a file of their own, which only its user can read."""

import hashlib
import secrets
import threading
import time
import unicodedata
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from sqlite3 import Row

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from histoloop.errors import HistoloopError, choose, some
from histoloop.files import PathLike, replacing
from histoloop.labels.history import Edit, Kind
from histoloop.project.database import Database, insert
from histoloop.project.label_log import DEFAULT_READER, new_id
from histoloop.project.slide_list import same_name_key
from histoloop.project.workspace import SHARING_FILE, Workspace
from histoloop.server.address import Address

INVITATION_DAYS, _MOST_DAYS = 7, 90
LEAST_PASSWORD, MOST_PASSWORD, MOST_NAME = 10, 256, 60

_hasher = PasswordHasher()
_hashing = threading.Semaphore()  # Each hash takes 64 MB and a core.


class Role(StrEnum):
    OWNER = "owner"
    READER = "reader"
    VIEWER = "viewer"


@dataclass(frozen=True)
class Account:
    id: int
    name: str
    role: Role
    neutral: bool
    revoked: bool = False
    joined: bool = True
    invited_until: float | None = None
    session: str = field(default="", repr=False)

    @property
    def labels_alone(self) -> bool:
        """Whether it is shown only its own labels while it labels."""
        return self is not LOCAL and self.role != Role.VIEWER

    def to_json(self) -> dict[str, object]:
        return {key: value for key, value in asdict(self).items() if key != "session"}


# Whoever holds the link of a server that has no accounts.
LOCAL = Account(0, DEFAULT_READER, Role.OWNER, neutral=False)


class Accounts:
    """A shared project's accounts. A change takes effect at once, also on a running server."""

    def __init__(self, project: PathLike) -> None:
        self._workspace = Workspace(project)
        self.database = Database(self._workspace.folder / SHARING_FILE)
        if not self.database.path.exists():
            raise HistoloopError(
                f"{project} has no accounts.\n"
                "Share it first: `histoloop serve PROJECT --owner NAME`."
            )
        self._known: tuple[object, dict[int, Account]] = None, {}

    @classmethod
    def begin(cls, workspace: Workspace, owner: str) -> Accounts:
        """Share a project. Work that has no reader's name becomes its first owner's."""
        if not (path := workspace.folder / SHARING_FILE).exists():
            name, claim = workspace.log.snapshot().reader(_checked(owner)), new_id()
            workspace.log.append(Edit(claim, claim, Kind.CLAIM, name, target=DEFAULT_READER))
            with replacing(path) as partial:
                partial.touch(0o600)
                database = Database.create(partial, Path(__file__).with_name("sharing.sql"))
                with database.transaction() as connection:
                    row = {"name": name, "role": Role.OWNER, "neutral": False}
                    insert(connection, "accounts", row | {"session": new_id()})
        return cls(workspace.folder)

    def all(self) -> dict[int, Account]:
        """By id. Every request asks, so the file is read only when it has changed."""
        if (stamp := self.database.stamp()) != self._known[0]:
            rows = self.database.query("SELECT * FROM accounts ORDER BY id")
            self._known = stamp, {row["id"]: _account(row) for row in rows}
        return self._known[1]

    def named(self, name: str) -> Account | None:
        return next((a for a in self.all().values() if name_key(a.name) == name_key(name)), None)

    def invite(
        self,
        name: str,
        role: str | None = None,
        *,
        neutral: bool | None = None,
        days: float = INVITATION_DAYS,
    ) -> str:
        """A link with which `name` sets a password, once. Earlier links stop working.

        It also resets a forgotten password, and brings back an account that was revoked.
        """
        if not 0 < days <= _MOST_DAYS:
            raise HistoloopError(f"A link cannot last {days:g} days.\nGive up to {_MOST_DAYS}.")
        name, token = _checked(name), secrets.token_urlsafe(24)
        if not (address := Address.last(self._workspace.folder)).url:
            raise HistoloopError("The server's address is not known.\nRun `histoloop serve` first.")
        with self._workspace.lock("accounts", "changing the accounts"):
            if not (account := self.named(name)):
                given = _role(role or Role.READER)
                row = {"name": self._workspace.log.snapshot().reader(name), "role": given}
                row |= {"session": new_id()}
                with self.database.transaction() as connection:
                    id = insert(connection, "accounts", row | {"neutral": given == Role.READER})
                account = self.all()[id]
        self.change(account.name, role, neutral=neutral)
        until = time.time() + days * 86_400
        self._set(account, revoked=False, invitation=_digest(token), expires=until)
        return address.invitation(token)

    def change(self, name: str, role: str | None = None, *, neutral: bool | None = None) -> None:
        with self._workspace.lock("accounts", "changing the accounts"):
            account = self._existing(name)
            if (given := _role(role or account.role)) != Role.OWNER:
                self._keep_an_owner(account)
            neutral = account.neutral if neutral is None else neutral
            self._set(account, role=given, neutral=neutral and given != Role.OWNER)

    def revoke(self, name: str) -> None:
        """Its sessions, password and link end. Its labels stay."""
        with self._workspace.lock("accounts", "changing the accounts"):
            self._keep_an_owner(account := self._existing(name))
            self._set(account, revoked=True, password=None, session=new_id(), **_UNINVITED)

    def invited(self, token: str) -> Account:
        statement = "SELECT * FROM accounts WHERE invitation = ? AND expires > ?"
        for row in self.database.query(statement, _digest(token), time.time()):
            return _account(row)
        raise HistoloopError("This link was used, or has expired.\nAsk the owner for a new one.")

    def accept(self, token: str, password: str) -> Account:
        self.invited(token)
        if not LEAST_PASSWORD <= len(password) <= MOST_PASSWORD or len(set(password)) < 5:
            raise HistoloopError(
                f"That password is too easy to guess.\nUse {LEAST_PASSWORD} varied characters."
            )
        with _hashing:
            hashed = _hasher.hash(_typed(password))
        with self._workspace.lock("accounts", "changing the accounts"):
            account = self.invited(token)
            self._set(account, password=hashed, session=new_id(), **_UNINVITED)
        return self.all()[account.id]

    def verified(self, name: str, password: str) -> Account | None:
        account = self.named(name)
        statement = "SELECT password FROM accounts WHERE id = ? AND password IS NOT NULL"
        rows = self.database.query(statement, account and account.id)
        with _hashing:
            if not rows:  # As slow as a wrong password, so that time does not tell who has one.
                _hasher.hash(password)
                return None
            try:
                _hasher.verify(rows[0]["password"], _typed(password))
            except VerificationError:
                return None
        return account

    def sign_out(self, account: Account) -> None:
        """In every browser."""
        self._set(account, session=new_id())

    def _existing(self, name: str) -> Account:
        if account := self.named(name):
            return account
        names = some([each.name for each in self.all().values()])
        raise HistoloopError(f"There is no account called {name!r}.\nThere are: {names}.")

    def _keep_an_owner(self, leaving: Account) -> None:
        others = (a for a in self.all().values() if a.id != leaving.id and a.joined)
        if leaving.role == Role.OWNER and not any(a.role == Role.OWNER for a in others):
            raise HistoloopError(f"{leaving.name} is the only owner.\nMake another owner first.")

    def _set(self, account: Account, **values: object) -> None:
        columns = ", ".join(f"{column} = ?" for column in values)
        with self.database.transaction() as connection:
            statement = f"UPDATE accounts SET {columns} WHERE id = ?"
            connection.execute(statement, [*values.values(), account.id])


_UNINVITED = {"invitation": None, "expires": None}


def name_key(name: str) -> str:
    return same_name_key(" ".join(name.split()))


def _checked(name: str) -> str:
    name = " ".join(name.split())
    if not (0 < len(name) <= MOST_NAME and name.isprintable()) or name_key(name) == DEFAULT_READER:
        raise HistoloopError(
            f"{name[:MOST_NAME]!r} cannot be an account's name.\n"
            f"Give the person's own, in up to {MOST_NAME} characters."
        )
    return name


def _role(name: str) -> Role:
    return choose("role", name, {role.value: role for role in Role})


def _typed(password: str) -> str:
    """Keyboards differ in how they spell an accent."""
    return unicodedata.normalize("NFKC", password)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _account(row: Row) -> Account:
    return Account(
        *(row["id"], row["name"], Role(row["role"]), bool(row["neutral"]), bool(row["revoked"])),
        *(row["password"] is not None, row["expires"], row["session"]),
    )
