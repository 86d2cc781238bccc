"""The project's SQLite file.

It keeps SQLite's default rollback journal, because WAL does not work on network shares. Writers
therefore block readers, and no transaction may be held while computing.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from histoloop.errors import HistoloopError

DATABASE_FILE = "histoloop.sqlite"
FORMAT_VERSION = 2

WAIT_SECONDS = 120

_SCHEMA = Path(__file__).with_name("schema.sql")
_FIXES = {
    "SQLITE_FULL": "Free some disk space and run the command again.",
    "SQLITE_IOERR": "Check that its disk is connected and has space, then run the command again.",
    "SQLITE_BUSY": "Wait for the other command to finish.",
    "SQLITE_READONLY": "Get permission to write to the project's folder.",
    "SQLITE_CANTOPEN": "Check that its disk is connected, has space, and may be written to.",
    "SQLITE_CORRUPT": "Restore it from a backup.",
    "SQLITE_NOTADB": "Restore it from a backup.",
}


class Database:
    def __init__(self, path: Path) -> None:
        self.path, self._commits = path, 0

    @classmethod
    def create(cls, path: Path, tables: Path = _SCHEMA) -> Database:
        path.touch()
        database, schema = cls(path), tables.read_text("utf-8")
        with database._connection() as connection:
            connection.executescript(f"BEGIN; {schema} PRAGMA user_version={FORMAT_VERSION}; END;")
        return database

    def check_version(self) -> None:
        ((version,),) = self.query("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise HistoloopError(
                f"{self.path.parent} was saved by a newer histoloop.\nUpgrade histoloop to open it."
            )
        if version < 1:
            raise HistoloopError(f"{self.path} is empty or damaged.\nRestore it from a backup.")

    def stamp(self) -> tuple[int, int]:
        """It changes with the database, and costs no query. A share's file times may be coarse."""
        return self._commits, self.path.stat().st_mtime_ns

    def query(self, statement: str, *parameters: object) -> list[sqlite3.Row]:
        with self._connection() as connection:
            return connection.execute(statement, parameters).fetchall()

    def query_each(self, statement: str, values: Sequence[object]) -> list[sqlite3.Row]:
        """The rows of a statement with one parameter, for each value in turn."""
        with self._connection() as connection:
            return [row for value in values for row in connection.execute(statement, [value])]

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of the block's changes are saved, or none."""
        with self._connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            # Format 1 has the same tables, but its release would misread some of today's rows.
            connection.execute(f"PRAGMA user_version={FORMAT_VERSION}")
            yield connection
        self._commits += 1

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if not self.path.exists():  # SQLite would make an empty one.
            raise HistoloopError(f"{self.path} is gone.\nReconnect the project's drive.")
        try:
            opened = sqlite3.connect(self.path, timeout=WAIT_SECONDS, isolation_level=None)
            with closing(opened):
                opened.row_factory = sqlite3.Row
                opened.execute("PRAGMA foreign_keys = ON")
                yield opened
        except sqlite3.DatabaseError as error:
            kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            if kind not in _FIXES:
                raise
            raise HistoloopError(f"{self.path} cannot be used: {error}.\n{_FIXES[kind]}") from None


def insert(connection: sqlite3.Connection, table: str, row: Mapping[str, object]) -> int:
    """Add a row, and return its number. The table and column names are never users' text."""
    columns, marks = ", ".join(f'"{column}"' for column in row), ", ".join("?" * len(row))
    cursor = connection.execute(
        f"INSERT INTO {table} ({columns}) VALUES ({marks})", [*row.values()]
    )
    return cursor.lastrowid or 0
