"""A connection to PostgreSQL, and the advisory lock under which hosts take turns at one target."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from crawler.base.errors import OutputError
from crawler.base.logs import hide_secret, scrub
from crawler.outputs.fields import RECORDS_TABLE, quoted

Connection = psycopg.Connection[tuple[Any, ...]]

LONGEST_NAME = 63
_CLIENT_DEFAULTS: dict[str, Any] = {"connect_timeout": 10, "keepalives_idle": 15, "keepalives_interval": 5}
# The keepalives free the lock of a host that vanished; the timeout keeps a change of columns that is
# waiting for a long query from blocking everyone else's.
_SESSION = """
    SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET lock_timeout = '10s'; SET client_encoding = 'UTF8'
"""


class PostgresSession:
    """Connects on first use. Its errors are `OutputError`s that name the target, and never the password."""

    def __init__(self, url: str, default_table: str, verb: str = "write to") -> None:
        self._options, target = _parse(url, default_table)
        self.schema, _, self.table = target.rpartition(".")
        host = ":".join(str(self._options[part]) for part in ("host", "port") if part in self._options)
        self.label = f"postgresql://{host}/{self._options.get('dbname', '')}?table={target}"
        self._verb = verb
        self._connection: Connection | None = None
        self._locked = False

    def lock(self) -> bool:
        if not self._locked:
            with self.connected() as database:
                key = lock_key(f"{quoted(self.schema)}.{quoted(self.table)}")
                self._locked = one(database, "SELECT pg_try_advisory_lock(%s)", key)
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

    @contextmanager
    def connected(self) -> Iterator[Connection]:
        try:
            yield self._connection or self._connect()
        except psycopg.Error as error:
            if self._connection and self._connection.closed:
                self.close()
            reason = scrub(str(error).partition("\n")[0])
            raise OutputError(f"Cannot {self._verb} {self.label}: {reason}") from None

    @contextmanager
    def while_locked(self) -> Iterator[Connection]:
        # No quiet reconnection: the lock went with the connection, and others may have written since.
        if not self._locked:
            raise OutputError(f"Cannot {self._verb} {self.label}: the connection that held the lock was lost.")
        with self.connected() as database:
            yield database

    def _connect(self) -> Connection:
        database = psycopg.connect(**(_CLIENT_DEFAULTS | self._options), autocommit=True)
        try:
            database.execute(_SESSION)
            self.schema = self.schema or one(database, "SELECT coalesce(current_schema(), 'public')")
        except BaseException:
            database.close()
            raise
        self._connection = database
        return database


def _parse(url: str, default_table: str) -> tuple[dict[str, Any], str]:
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
    table = tables[-1] if tables else default_table
    name = table.rpartition(".")[2]
    if not 0 < len(name.encode()) <= LONGEST_NAME or name == RECORDS_TABLE:
        raise OutputError(f"{table!r} cannot name a PostgreSQL output. Choose a table name of 1 to 63 bytes.")
    return options, table


def one(database: Connection, query: str, *values: Any) -> Any:
    row = database.execute(query, values or None).fetchone()
    return row[0] if row else None


def lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"crawler {name}".encode()).digest()[:8], signed=True)
