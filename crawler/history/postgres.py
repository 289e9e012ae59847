"""A history in PostgreSQL, which any number of hosts write to in turn."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from crawler.history.database import DEFAULT_NAME, Database, Row, checked_name
from crawler.outputs.fields import quoted
from crawler.outputs.postgres_session import Connection, PostgresSession


class PostgresDatabase(Database):
    """A history in PostgreSQL. `?table=[SCHEMA.]NAME` in the URL gives its tables' schema and prefix."""

    def __init__(self, url: str, writing: bool) -> None:
        self._session = PostgresSession(url, DEFAULT_NAME, "write to" if writing else "read")
        self.label, self.name = self._session.label, checked_name(self._session.table)
        self._prepared: Connection | None = None

    def rows(self, statement: str, *values: Any) -> list[Row]:
        with self._connected() as connection:
            # Not prepared: a plan made while a table was small would go on scanning it.
            cursor = connection.execute(self._translated(statement), values, prepare=False)
            return cursor.fetchall() if cursor.description else []

    def many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._connected() as connection:
            connection.cursor().executemany(self._translated(statement), rows)

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        with self._connected() as connection, connection.cursor().copy(self._named(f"COPY {table} FROM STDIN")) as copy:
            for row in rows:
                copy.write_row(row)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._session.while_locked() as connection, connection.transaction():
            yield

    def lock(self) -> bool:
        return self._session.lock()

    def unlock(self) -> None:
        self._session.unlock()

    def close(self) -> None:
        self._session.close()

    def _has_table(self, name: str) -> bool:
        return bool(self.value("SELECT to_regclass(?)", quoted(name)))

    def _schema(self) -> str:
        return super()._schema().replace("INTEGER", "BIGINT").replace("BLOB", "BYTEA")

    def _translated(self, statement: str) -> str:
        return self._named(statement).replace("?", "%s")

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        with self._session.connected() as connection:
            if connection is not self._prepared:
                connection.execute(f"SET search_path = {quoted(self._session.schema)}")
                self._prepared = connection
            yield connection
