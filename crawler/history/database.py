"""The history's tables, behind one small interface for SQLite and PostgreSQL."""

import os
import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from crawler.base.errors import OutputError, UsageError
from crawler.base.logs import redact_url
from crawler.outputs.fields import quoted
from crawler.outputs.sidecar import Sidecar, reporting
from crawler.outputs.targets import NEEDS_POSTGRES, SQLITE_EXTENSIONS, sqlite_location

PREFIX = "history:"
FORMAT = 1
DEFAULT_NAME = "history"
CHUNK = 900
"""Rows handled at a time. Older SQLites take at most 999 values in a statement."""

Row = tuple[Any, ...]

_BUSY_SECONDS = 30
_CACHE_KB = 16 * 1024


class Database(ABC):
    """Statements have `?` for values, and call the tables `history_...` whatever prefix the user chose."""

    label: str
    name: str
    """The prefix of the tables' names."""
    file: Path | None = None

    @abstractmethod
    def rows(self, statement: str, *values: Any) -> list[Row]: ...

    @abstractmethod
    def many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]:
        """All or nothing. It needs the lock."""

    @abstractmethod
    def lock(self) -> bool: ...

    @abstractmethod
    def unlock(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _has_table(self, name: str) -> bool: ...

    def value(self, statement: str, *values: Any) -> Any:
        rows = self.rows(statement, *values)
        return rows[0][0] if rows else None

    def among(self, statement: str, values: Sequence[Any]) -> Iterator[Row]:
        """The rows of a statement in which `(...)` stands for a list of any number of values."""
        for start in range(0, len(values), CHUNK):
            part = values[start : start + CHUNK]
            yield from self.rows(statement.replace("(...)", f"({marks(len(part))})"), *part)

    def chunks(self, statement: str, *values: Any) -> Iterator[list[Row]]:
        """The rows of a statement that ends in its WHERE clause, by `id`, which must be the first column."""
        after = 0
        while rows := self.rows(f"{statement} AND id > ? ORDER BY id LIMIT {CHUNK}", *values, after):
            after = rows[-1][0]
            yield rows

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        if rows:
            self.many(f"INSERT INTO {table} VALUES ({marks(len(rows[0]))})", rows)

    def last_id(self, table: str) -> int:
        return self.value(f"SELECT max(id) FROM {table}") or 0

    def holds_history(self) -> bool:
        """Whether the tables are there. Raises if they are of a format that this version does not know."""
        if not self._has_table(f"{self.name}_meta"):
            return False
        found = self.value("SELECT value FROM history_meta WHERE name = 'format'")
        if found != str(FORMAT):
            raise OutputError(
                f"The history in {self.label} has format {found}, and this version of crawler knows format {FORMAT}."
                " Upgrade crawler, or name another history."
            )
        return True

    def create(self) -> None:
        if self.holds_history():
            return
        with self.transaction():
            for statement in self._schema().split(";"):
                self.rows(statement)
            self.insert("history_meta", [("format", str(FORMAT))])

    def _schema(self) -> str:
        return re.sub(r"--.*", "", (files("crawler.history") / "schema.sql").read_text())

    def _named(self, statement: str) -> str:
        return re.sub(r"\bhistory(_\w+)", lambda match: quoted(self.name + match[1]), statement)


class SqliteDatabase(Database):
    """A history in a file. The sidecar holds its lock."""

    file: Path

    def __init__(self, path: str, state_dir: Path, name: str, writing: bool) -> None:
        self.label = os.path.normpath(path) + ("" if name == DEFAULT_NAME else f"?table={name}")
        self.name, self._writing = name, writing
        self._sidecar = Sidecar(path, state_dir)
        self.file = self._sidecar.file
        self._connection: sqlite3.Connection | None = None
        if writing:
            with reporting(self.label):
                self._sidecar.check()

    def rows(self, statement: str, *values: Any) -> list[Row]:
        with self._connected() as connection:
            return connection.execute(self._named(statement), values).fetchall()

    def many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._connected() as connection:
            connection.executemany(self._named(statement), rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._connected() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    def lock(self) -> bool:
        with reporting(self.label):
            return self._sidecar.lock()

    def unlock(self) -> None:
        # Not kept open: rows written to a file that the user has since deleted would be lost.
        if self._connection is not None:
            self._connection.close()
            self._connection = None
        self._sidecar.unlock()

    def close(self) -> None:
        self.unlock()

    def _has_table(self, name: str) -> bool:
        return self.file.exists() and bool(self.rows("SELECT 1 FROM pragma_table_info(?)", name))

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._connection is None:
                # A reader too may have to write: it rolls back what a killed writer left half done.
                uri = f"{self.file.as_uri()}?mode={'rwc' if self._writing else 'rw'}"
                self._connection = sqlite3.connect(
                    uri, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
                )
                self._connection.execute(f"PRAGMA cache_size = -{_CACHE_KB}")
            yield self._connection
        except sqlite3.Error as error:
            raise OutputError(f"Cannot {'write to' if self._writing else 'read'} {self.label}: {error}.") from None


def marks(count: int) -> str:
    return ", ".join("?" * count)


def is_history(target: str) -> bool:
    return target.lower().startswith(PREFIX)


def open_database(target: str, state_dir: Path, *, writing: bool) -> Database:
    """The database that `target` names, with or without `history:` before it."""
    place = target[len(PREFIX) :].strip() if is_history(target) else target
    scheme = place.partition("://")[0].lower() if "://" in place else ""
    if scheme in ("postgres", "postgresql"):
        try:
            from crawler.history.postgres import PostgresDatabase
        except ImportError:
            raise UsageError(NEEDS_POSTGRES) from None
        return PostgresDatabase(f"postgresql://{place.partition('://')[2]}", writing)
    if scheme == "sqlite":
        path, name = sqlite_location(place, DEFAULT_NAME)
        return SqliteDatabase(path, state_dir, checked_name(name), writing)
    if scheme or (writing and not place.lower().endswith(SQLITE_EXTENSIONS)):
        raise UsageError(
            f"A history cannot be kept in {redact_url(place)!r}. Name a file that ends in .db, as in history:prices.db,"
            " or a database, as in history:postgresql://HOST/DATABASE."
        )
    return SqliteDatabase(place, state_dir, DEFAULT_NAME, writing)


def checked_name(name: str) -> str:
    if not re.fullmatch(r"\w+", name) or len(name.encode()) > 40:
        raise UsageError(f"{name!r} cannot begin the names of a history's tables. Use up to 40 letters, digits and _.")
    return name
