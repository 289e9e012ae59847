"""A PostgreSQL table, with a column per field, that any number of hosts write to in turn."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from crawler.base.errors import OutputError
from crawler.base.logs import hide_secret, scrub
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
from crawler.outputs.record import Record, RecordedOutput

Connection = psycopg.Connection[tuple[Any, ...]]

_TYPES = {"boolean": "boolean", "number": "numeric", "text": "text", "nested": "jsonb"}
_SYSTEM_COLUMNS = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
_LONGEST_NAME = 63
# The comment on the columns that we added. Only their types are ours to change.
_OURS = "Added by crawler"
_CLIENT_DEFAULTS: dict[str, Any] = {"connect_timeout": 10, "keepalives_idle": 15, "keepalives_interval": 5}
# The keepalives free the lock of a host that vanished; the timeout keeps a change of columns that is
# waiting for a long query from blocking everyone else's.
_SESSION = """
    SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET lock_timeout = '10s'; SET client_encoding = 'UTF8'
"""
_COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod), col_description(attrelid, attnum) = %s
    FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped
"""


class Column(NamedTuple):
    type: str
    ours: bool


class PostgresOutput(RecordedOutput):
    """The record is a row in the table's schema, committed with the items, and the lock is advisory."""

    def __init__(self, url: str) -> None:
        self._options, target = _parse(url)
        self._schema, _, self._name = target.rpartition(".")
        host = ":".join(str(self._options[part]) for part in ("host", "port") if part in self._options)
        self.label = f"postgresql://{host}/{self._options.get('dbname', '')}?table={target}"
        self._connection: Connection | None = None
        self._locked = False

    @property
    def _table(self) -> str:
        return f"{quoted(self._schema)}.{quoted(self._name)}"

    @property
    def _records(self) -> str:
        return f"{quoted(self._schema)}.{RECORDS_TABLE}"

    def check(self, append: bool) -> None:
        try:
            with self._reporting():
                database = self._connect()
                if self._columns(database) and not _one(
                    database, "SELECT has_table_privilege(%s, 'INSERT')", self._table
                ):
                    raise psycopg.ProgrammingError("this user may not insert into the table")
        except OutputError:
            self.close()
            raise

    def lock(self) -> bool:
        if not self._locked:
            with self._reporting():
                database = self._connection or self._connect()
                self._locked = _one(database, "SELECT pg_try_advisory_lock(%s)", _lock_key(self._table))
        return self._locked

    def unlock(self) -> None:
        if self._locked and self._connection:
            try:
                self._connection.execute("SELECT pg_advisory_unlock_all()")
            except psycopg.Error:
                self.close()
        self._locked = False

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self._locked = None, False

    def write(self, job: str, batch: int, items: list[bytes]) -> None:
        rows = rows_of(items)
        fields = names_in(rows)
        with self._database() as database:
            # Committed apart: a change of type stamps every old row with its transaction's id, and
            # `retract` finds a batch's rows by that id.
            with database.transaction():
                types = self._make_room(database, fields, rows)
            with database.transaction():
                self._copy(database, fields, types, rows)
                record = self._load()
                write = record.advance(job, batch, self.label)
                write.start = _one(database, "SELECT txid_current()") % 2**32
                self._save(record)

    def retract(self, job: str, batch: int) -> None:
        with self._database() as database, database.transaction():
            record = self._load()
            if (write := record.last_write(job, batch)) and self._columns(database):
                database.execute(f"DELETE FROM {self._table} WHERE xmin = '{write.start}'")
                record.step_back()
                self._save(record)

    def empty(self) -> None:
        with self._database() as database:
            if self._columns(database):
                database.execute(f"DELETE FROM {self._table}")

    def _connect(self) -> Connection:
        database = psycopg.connect(**(_CLIENT_DEFAULTS | self._options), autocommit=True)
        try:
            database.execute(_SESSION)
            self._schema = self._schema or _one(database, "SELECT coalesce(current_schema(), 'public')")
            with database.transaction():
                # Hosts that start together would collide even in CREATE TABLE IF NOT EXISTS.
                database.execute("SELECT pg_advisory_xact_lock(%s)", [_lock_key(self._records)])
                if not _one(database, "SELECT to_regclass(%s)", self._records):
                    database.execute(f"CREATE TABLE {self._records} (target text PRIMARY KEY, record text NOT NULL)")
        except BaseException:
            database.close()
            raise
        self._connection = database
        return database

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if self._connection and self._connection.closed:
                self.close()
            reason = scrub(str(error).partition("\n")[0])
            raise OutputError(f"Cannot write to {self.label}: {reason}") from None

    @contextmanager
    def _database(self) -> Iterator[Connection]:
        # No quiet reconnection: the lock went with the connection, and others may have written since.
        if not (self._locked and self._connection):
            raise OutputError(f"Cannot write to {self.label}: the connection that held the lock was lost.")
        with self._reporting():
            yield self._connection

    def _load(self) -> Record:
        with self._database() as database:
            query = f"SELECT record FROM {self._records.replace('%', '%%')} WHERE target = %s"
            data = _one(database, query, self._name)
        return Record.decode(data, f"the table {RECORDS_TABLE}") if data else Record()

    def _save(self, record: Record) -> None:
        with self._database() as database:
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
        if _one(database, f"SELECT true FROM {self._table} WHERE {column} IS NOT NULL LIMIT 1"):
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


def _parse(url: str) -> tuple[dict[str, Any], str]:
    """The connection's options and the table. libpq's own errors would quote the password."""
    address, _, query = url.partition("?")
    parameters = [parameter for parameter in query.split("&") if parameter]
    tables = [unquote(p.removeprefix("table=")) for p in parameters if p.startswith("table=")]
    rest = "&".join(p for p in parameters if not p.startswith("table="))
    try:
        options: dict[str, Any] = conninfo_to_dict(f"{address}?{rest}" if rest else address)
    except psycopg.Error:
        options = {"host": "@"}
    # An unescaped @ or / in a password pushes the rest of it into one of these.
    if any("@" in str(options.get(part, "")) for part in ("host", "port", "dbname")):
        raise OutputError(
            "Cannot read the PostgreSQL URL. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?table=NAME, "
            "with any @ / ? % in the password as %40 %2F %3F %25."
        )
    hide_secret(options.get("password") or os.environ.get("PGPASSWORD"))
    table = tables[-1] if tables else DEFAULT_TABLE
    name = table.rpartition(".")[2]
    if not 0 < len(name.encode()) <= _LONGEST_NAME or name == RECORDS_TABLE:
        raise OutputError(f"{table!r} cannot name a PostgreSQL output. Choose a table name of 1 to 63 bytes.")
    return options, table


def _one(database: Connection, query: str, *values: Any) -> Any:
    row = database.execute(query, values or None).fetchone()
    return row[0] if row else None


def _lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"crawler {name}".encode()).digest()[:8], signed=True)


def _column_name(field: str) -> str:
    usable = 0 < len(field.encode()) <= _LONGEST_NAME and "\0" not in field and field not in _SYSTEM_COLUMNS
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
