"""A history in a SQLite file, which belongs to one host."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crawler.base.errors import OutputError
from crawler.history.database import DEFAULT_NAME, Database, Row
from crawler.outputs.sidecar import reporting
from crawler.outputs.sqlite_file import SqliteFile

_BUSY_SECONDS = 30
_CACHE_KB = 16 * 1024


class SqliteDatabase(SqliteFile, Database):
    """A history in a file."""

    file: Path

    def __init__(self, path: str, state_dir: Path, name: str, writing: bool) -> None:
        super().__init__(path, state_dir, os.path.normpath(path) + ("" if name == DEFAULT_NAME else f"?table={name}"))
        self.name, self._writing = name, writing
        self.file = self._sidecar.file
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

    def _has_table(self, name: str) -> bool:
        return self.file.exists() and bool(self.rows("SELECT 1 FROM pragma_table_info(?)", name))

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._connection is None:
                # A reader too may have to write: it rolls back what a killed writer left half done.
                self._connection = self._connect(_BUSY_SECONDS, "rwc" if self._writing else "rw")
                self._connection.execute(f"PRAGMA cache_size = -{_CACHE_KB}")
            yield self._connection
        except sqlite3.Error as error:
            raise OutputError(f"Cannot {'write to' if self._writing else 'read'} {self.label}: {error}.") from None
