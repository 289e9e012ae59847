"""One SQLite connection, and transactions that wait for the lock without blocking the loop.

Transactions run on the event loop. In a thread, each statement would queue for the GIL while holding the
write lock, and so stall every other process.
"""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

from crawler.base.errors import StoreError, StoreFull, StoreUnavailable
from crawler.store.base import FORMAT, check_format

T = TypeVar("T")
Connection = sqlite3.Connection

_PATIENCE = 10.0
_OLDEST = (3, 24)
"""The first with upserts. RHEL 9 has 3.34, so use nothing newer here, such as RETURNING."""
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=NORMAL",
    # Some builds overwrite every freed page, which makes dropping a large job write it all once more.
    "secure_delete=FAST",
    # On macOS a plain fsync leaves the data in the drive's cache.
    "fullfsync=ON",
)


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class Database:
    """The connection to the embedded store. It runs each piece of work as one transaction."""

    def __init__(self, path: Path | None, clock: Callable[[], int]) -> None:
        self._clock = clock
        self.label = f"the embedded store {path or 'in memory'}"
        if sqlite3.sqlite_version_info < _OLDEST:
            raise StoreError(
                f"The embedded store needs SQLite {_OLDEST[0]}.{_OLDEST[1]} or later, and this Python has "
                f"{sqlite3.sqlite_version}. Use a Python with a newer one, or give --redis."
            )
        try:
            if path:
                # Proxy passwords live here. SQLite gives its side files the same mode.
                path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                if not path.exists():
                    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._db = sqlite3.connect(path or ":memory:", timeout=0, isolation_level=None)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"Cannot open {self.label}: {error}. Set engine.state_dir.") from None

    async def prepare(self) -> None:
        await self._retry(lambda: self._db.executescript("".join(f"PRAGMA {pragma};" for pragma in _PRAGMAS)))
        found = await self.read(_format)
        check_format(found, self.label)
        if not found:
            await self.write(_create)

    async def read(self, work: Callable[[Connection, int], T]) -> T:
        return await self._retry(lambda: self._transact("BEGIN", work))

    async def write(self, work: Callable[[Connection, int], T], *, durable: bool = False) -> T:
        """Run `work(connection, now)` atomically; if `durable`, it and all before it survive a power cut."""
        if not durable:
            return await self._retry(lambda: self._transact("BEGIN IMMEDIATE", work))

        def synced() -> T:
            self._db.execute("PRAGMA synchronous=FULL")
            try:
                return self._transact("BEGIN IMMEDIATE", work)
            finally:
                self._db.execute("PRAGMA synchronous=NORMAL")

        return await self._retry(synced)

    def _transact(self, begin: str, work: Callable[[Connection, int], T]) -> T:
        self._db.execute(begin)
        with self._db:
            return work(self._db, self._clock())

    async def _retry(self, attempt: Callable[[], T]) -> T:
        waited, pause = 0.0, 0.001
        while True:
            try:
                return attempt()
            except sqlite3.DatabaseError as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                    raise StoreFull(f"Cannot write {self.label}: {error}") from None
                if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                    advice = "Move the file away to start afresh, or set engine.state_dir."
                    raise StoreError(f"Cannot use {self.label}: {error}. {advice}") from None
                if code not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
                    raise StoreError(f"Cannot use {self.label}: {error}") from None
            if waited > _PATIENCE:
                raise StoreUnavailable(f"Another process has held {self.label} for {_PATIENCE:g} s")
            await asyncio.sleep(pause)
            waited += pause
            pause = min(0.05, max(0.001, waited / 8))

    def close(self) -> None:
        self._db.close()


def _format(db: Connection, now: int) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _create(db: Connection, now: int) -> None:
    if _format(db, now):
        return
    # `executescript` would commit first.
    for statement in (files("crawler.store.sqlite") / "schema.sql").read_text(encoding="utf-8").split(";\n"):
        db.execute(statement)
    db.execute(f"PRAGMA user_version = {FORMAT}")
