"""A table in an SQLite file, with a column per field."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from itertools import groupby
from pathlib import Path

from crawler.outputs.fields import (
    DEFAULT_TABLE,
    RECORDS_TABLE,
    Row,
    kind_of,
    quoted,
    rows_of,
    stand_in,
    text_of,
)
from crawler.outputs.record import Record, RecordedOutput
from crawler.outputs.sidecar import reporting
from crawler.outputs.sqlite_file import SqliteFile

_BUSY_SECONDS = 5


class SqliteOutput(SqliteFile, RecordedOutput):
    """An SQLite table as an output. Its record is committed with the items; the sidecar only holds the lock."""

    def __init__(self, target: str, state_dir: Path, table: str = DEFAULT_TABLE) -> None:
        label = os.path.normpath(target) + ("" if table == DEFAULT_TABLE else f"?table={table}")
        super().__init__(target, state_dir, label)
        self._table = table

    def check(self, append: bool) -> None:
        with reporting(self.label, sqlite3.Error):
            self._sidecar.check()
            if self._table.lower().startswith(("sqlite_", RECORDS_TABLE)):
                raise sqlite3.DataError(f"the table name {self._table} is reserved")
            if self._sidecar.file.exists():
                with closing(self._connect(_BUSY_SECONDS)) as connection:
                    connection.execute("PRAGMA schema_version")

    def write(self, job: str, batch: int, items: list[bytes]) -> None:
        with self._transaction() as database:
            record = self._load()
            write = record.advance(job, batch, self.label)
            write.start = self._last_row(database)
            for fields, rows in groupby(rows_of(items), key=tuple):
                self._insert(database, fields, list(rows))
            # Rows that bring their own primary key are not a range, and cannot be taken back as one.
            if self._last_row(database) == write.start + len(items):
                write.end = write.start + len(items)
            self._save(record)

    def retract(self, job: str, batch: int) -> None:
        with self._transaction() as database:
            record = self._load()
            write = record.last_write(job, batch)
            if write and write.end and write.end == self._last_row(database):
                database.execute(f"DELETE FROM {quoted(self._table)} WHERE _rowid_ > ?", [write.start])
                record.step_back()
                self._save(record)

    def empty(self) -> None:
        with self._transaction() as database:
            if self._columns(database):
                database.execute(f"DELETE FROM {quoted(self._table)}")
            record = self._load()
            record.last = None
            self._save(record)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with reporting(self.label, sqlite3.Error):
            if self._connection is None:
                self._connection = self._connect(_BUSY_SECONDS)
            self._connection.execute(
                f"CREATE TABLE IF NOT EXISTS {RECORDS_TABLE} "
                "(target TEXT PRIMARY KEY COLLATE NOCASE, record TEXT NOT NULL)"
            )
            yield self._connection

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._database() as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield database

    def _load(self) -> Record:
        with self._database() as database:
            query = f"SELECT record FROM {RECORDS_TABLE} WHERE target = ?"
            row = database.execute(query, [self._table]).fetchone()
        return Record.decode(row[0], f"the table {RECORDS_TABLE}") if row else Record()

    def _save(self, record: Record) -> None:
        with self._database() as database:
            values = [self._table, record.encode().decode()]
            database.execute(f"INSERT OR REPLACE INTO {RECORDS_TABLE} VALUES (?, ?)", values)

    def _columns(self, database: sqlite3.Connection) -> list[str]:
        return [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", [self._table])]

    def _last_row(self, database: sqlite3.Connection) -> int:
        try:
            row = database.execute(f"SELECT max(_rowid_) FROM {quoted(self._table)}").fetchone()
        except sqlite3.OperationalError:  # No table yet, or one WITHOUT ROWID.
            return 0
        return int(row[0] or 0)

    def _insert(self, database: sqlite3.Connection, fields: tuple[str, ...], rows: list[Row]) -> None:
        table = quoted(self._table)
        existing = self._columns(database)
        columns = _columns_for(fields, existing)
        for column in columns:
            if column not in existing:
                # No declared type, so that SQLite converts nothing: "007" stays text.
                change = "ALTER TABLE {} ADD COLUMN {}" if existing else "CREATE TABLE {} ({})"
                database.execute(change.format(table, quoted(column)))
                existing.append(column)
        if columns:
            names, marks = ", ".join(map(quoted, columns)), ", ".join("?" * len(columns))
            values = ([_value(value) for value in row.values()] for row in rows)
            database.executemany(f"INSERT INTO {table} ({names}) VALUES ({marks})", values)
        elif existing:
            database.executemany(f"INSERT INTO {table} DEFAULT VALUES", [()] * len(rows))


def _columns_for(fields: tuple[str, ...], existing: list[str]) -> list[str]:
    """SQLite ignores the case of ASCII letters in names, so one item's `ID` and `id` need telling apart."""
    by_lower_case = {column.encode().lower(): column for column in existing}
    columns: list[str] = []
    for name in fields:
        column = by_lower_case.setdefault(name.encode().lower(), name)
        taken = column != name and (column in fields or column in columns)
        columns.append(stand_in(name) if taken or "\0" in name or name.lower() == "_rowid_" else column)
    return columns


def _value(value: bytes) -> str | int | float | None:
    match kind_of(value):
        case "null":
            return None
        case "boolean":
            return value == b"true"
        case "number":
            return _number(value.decode())
        case _:
            return text_of(value)


def _number(text: str) -> str | int | float:
    """A number that SQLite would round is kept as text."""
    if text.lstrip("-").isdigit():
        return int(text) if len(text) <= 20 and -(2**63) <= int(text) < 2**63 else text
    number = float(text)
    return number if repr(number) == text or Decimal(repr(number)) == Decimal(text) else text
