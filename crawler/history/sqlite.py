"""A history in a SQLite file, which belongs to one host."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crawler.base.errors import OutputError
from crawler.history.database import DEFAULT_NAME, Database, Row
from crawler.outputs.sidecar import Sidecar, reporting

_BUSY_SECONDS = 30
_CACHE_KB = 16 * 1024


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
