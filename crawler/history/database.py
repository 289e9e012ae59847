"""The history's tables, behind one small interface for SQLite and PostgreSQL."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from importlib.resources import files
from pathlib import Path
from typing import Any

from crawler.base.errors import OutputError, UsageError
from crawler.outputs.fields import quoted

FORMAT = 1
DEFAULT_NAME = "history"
CHUNK = 900
"""Rows handled at a time. Older SQLites take at most 999 values in a statement."""

Row = tuple[Any, ...]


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


def marks(count: int) -> str:
    return ", ".join("?" * count)


def checked_name(name: str) -> str:
    if not re.fullmatch(r"\w+", name) or len(name.encode()) > 40:
        raise UsageError(f"{name!r} cannot begin the names of a history's tables. Use up to 40 letters, digits and _.")
    return name
