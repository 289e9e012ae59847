"""A PostgreSQL table, with a column per field, that any number of hosts write to in turn."""

import re
from contextlib import suppress
from typing import NamedTuple

import psycopg

from crawler.base.errors import OutputError
from crawler.outputs.fields import (
    DEFAULT_TABLE,
    RECORDS_TABLE,
    Row,
    kind_of,
    names_in,
    quoted,
    rows_of,
    stand_in,
    text_of,
)
from crawler.outputs.postgres_session import LONGEST_NAME, Connection, PostgresSession, lock_key, one
from crawler.outputs.record import Record, RecordedOutput

_TYPES = {"boolean": "boolean", "number": "numeric", "text": "text", "nested": "jsonb"}
_SYSTEM_COLUMNS = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
# The comment on the columns that we added. Only their types are ours to change.
_OURS = "Added by crawler"
_RECORD_COLUMNS = "(target text PRIMARY KEY, record text NOT NULL)"
_COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod), col_description(attrelid, attnum) = %s
    FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped
"""


class Column(NamedTuple):
    """A column of the table: its SQL type, and whether this output added it and so may change that type."""

    type: str
    ours: bool


class PostgresOutput(RecordedOutput):
    """A PostgreSQL table as an output. Its record is committed with the items, and its lock is advisory."""

    def __init__(self, url: str) -> None:
        self._session = PostgresSession(url, DEFAULT_TABLE)
        self.label, self._name = self._session.label, self._session.table

    @property
    def _table(self) -> str:
        return f"{quoted(self._session.schema)}.{quoted(self._name)}"

    @property
    def _records(self) -> str:
        return f"{quoted(self._session.schema)}.{RECORDS_TABLE}"

    def check(self, append: bool) -> None:
        try:
            with self._session.connected() as database:
                with database.transaction():
                    # Hosts that start together would collide even in CREATE TABLE IF NOT EXISTS.
                    database.execute("SELECT pg_advisory_xact_lock(%s)", [lock_key(self._records)])
                    if not one(database, "SELECT to_regclass(%s)", self._records):
                        database.execute(f"CREATE TABLE {self._records} {_RECORD_COLUMNS}")
                may_insert = "SELECT has_table_privilege(%s, 'INSERT')"
                if self._columns(database) and not one(database, may_insert, self._table):
                    raise psycopg.ProgrammingError("this user may not insert into the table")
        except OutputError:
            self.close()
            raise

    def lock(self) -> bool:
        return self._session.lock()

    def unlock(self) -> None:
        self._session.unlock()

    def close(self) -> None:
        self._session.close()

    def write(self, job: str, batch: int, items: list[bytes]) -> None:
        rows = rows_of(items)
        fields = names_in(rows)
        with self._session.while_locked() as database:
            # Committed apart: a change of type stamps every old row with its transaction's id, and
            # `retract` finds a batch's rows by that id.
            with database.transaction():
                types = self._make_room(database, fields, rows)
            with database.transaction():
                self._copy(database, fields, types, rows)
                record = self._load()
                write = record.advance(job, batch, self.label)
                write.start = one(database, "SELECT txid_current()") % 2**32
                self._save(record)

    def retract(self, job: str, batch: int) -> None:
        with self._session.while_locked() as database, database.transaction():
            record = self._load()
            if (write := record.last_write(job, batch)) and self._columns(database):
                database.execute(f"DELETE FROM {self._table} WHERE xmin = '{write.start}'")
                record.step_back()
                self._save(record)

    def empty(self) -> None:
        with self._session.while_locked() as database:
            if self._columns(database):
                database.execute(f"DELETE FROM {self._table}")

    def _load(self) -> Record:
        with self._session.while_locked() as database:
            query = f"SELECT record FROM {self._records.replace('%', '%%')} WHERE target = %s"
            data = one(database, query, self._name)
        return Record.decode(data, f"the table {RECORDS_TABLE}") if data else Record()

    def _save(self, record: Record) -> None:
        with self._session.while_locked() as database:
            database.execute(
                f"INSERT INTO {self._records.replace('%', '%%')} VALUES (%s, %s) "
                "ON CONFLICT (target) DO UPDATE SET record = excluded.record",
                [self._name, record.encode().decode()],
            )

    def _columns(self, database: Connection) -> dict[str, Column]:
        found = database.execute(_COLUMNS, [_OURS, self._table])
        return {name: Column(kind, bool(ours)) for name, kind, ours in found}

    def _make_room(self, database: Connection, fields: list[str], rows: list[Row]) -> list[str]:
        """Give each field a column that can hold its values, and return the columns' types."""
        columns = self._columns(database)
        if not columns:
            database.execute(f"CREATE TABLE IF NOT EXISTS {self._table} ()")
        types = []
        for field in fields:
            name = _column_name(field)
            needed = _type_for({kind_of(row[field]) for row in rows if field in row})
            column = columns.get(name)
            if column is None:
                types.append(needed or "text")
                database.execute(f"ALTER TABLE {self._table} ADD COLUMN {quoted(name)} {types[-1]}")
                database.execute(f"COMMENT ON COLUMN {self._table}.{quoted(name)} IS '{_OURS}'")
            elif needed and needed != column.type and column.ours and column.type in _TYPES.values():
                types.append(self._retype(database, quoted(name), column.type, needed))
            else:
                types.append(column.type)
        return types

    def _retype(self, database: Connection, column: str, current: str, needed: str) -> str:
        """A column of nulls takes the type of its first value; one of mixed values becomes text."""
        if one(database, f"SELECT true FROM {self._table} WHERE {column} IS NOT NULL LIMIT 1"):
            if current in ("text", "jsonb"):
                return current
            needed = "text"
        change = f"ALTER TABLE {self._table} ALTER {column} TYPE {needed} USING {column}::text::{needed}"
        # A view of the user's forbids the change; the values may still fit.
        with suppress(psycopg.errors.FeatureNotSupported), database.transaction():
            database.execute(change)
            return needed
        return current

    def _copy(self, database: Connection, fields: list[str], types: list[str], rows: list[Row]) -> None:
        if not fields:
            for _ in rows:
                database.execute(f"INSERT INTO {self._table} DEFAULT VALUES")
            return
        names = ", ".join(quoted(_column_name(field)) for field in fields)
        columns = [(field, kind in ("json", "jsonb")) for field, kind in zip(fields, types, strict=True)]
        with database.cursor().copy(f"COPY {self._table} ({names}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row([_value(row.get(field, b"null"), as_json) for field, as_json in columns])


def _column_name(field: str) -> str:
    usable = 0 < len(field.encode()) <= LONGEST_NAME and "\0" not in field and field not in _SYSTEM_COLUMNS
    return field if usable else stand_in(field)


def _type_for(kinds: set[str]) -> str | None:
    types = {_TYPES[kind] for kind in kinds - {"null"}}
    return "text" if len(types) > 1 else next(iter(types), None)


def _value(value: bytes, as_json: bool) -> str | None:
    if value == b"null":
        return None
    if b"\\u0000" in value:
        # Neither text nor jsonb can hold a NUL. An escaped backslash is matched only to step over it.
        value = re.sub(rb"(\\\\)|\\u0000", lambda match: match[1] or b"\\ufffd", value)
    return value.decode() if as_json else text_of(value)
