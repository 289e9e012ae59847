"""Drops the rows of expired and deleted jobs, a slice at a time.

A million requests take a minute to drop row by row. In one transaction, that would stall every process on the host.
Emptying a whole table takes a moment, so that is done instead where other jobs have few rows in it.
"""

import asyncio
from contextlib import suppress
from itertools import count

from crawler.base.errors import StoreUnavailable
from crawler.store.job import LASTING_NOTES
from crawler.store.sqlite.database import Connection, Database

EXPIRING = -1
"""In place of a job's time of expiry, once some of its rows may be gone."""

_SLICE = 2000
_FEW = 10_000
_SLICES_IN_PASSING = 20
_PAUSE = 0.01

# Each table, and an indexed column that picks out a few of a job's rows.
_EXPIRING = {
    "requests": "rowid",
    "lanes": "lane",
    "seen": "id",
    "sessions": "rowid",
    "workers": "member",
    "job_notes": "rowid",
}
_ALL = _EXPIRING | {
    "log": "rowid",
    "cursors": "output",
    "parcels": "output",
    "lost": "output",
    "counters": "name",
}


async def clean_up(database: Database, slices: int | None = None) -> None:
    # Looking first spares the write lock when there is nothing to do.
    if await database.read(_next_job):
        for _ in count() if slices is None else range(slices):
            if not await database.write(_drop_slice):
                return
            await asyncio.sleep(_PAUSE)


async def clean_up_in_passing(database: Database) -> None:
    """For a caller with other business, which neither a large job nor a full disk should keep from it."""
    with suppress(StoreUnavailable):
        await clean_up(database, _SLICES_IN_PASSING)


def _next_job(db: Connection, now: int) -> tuple[int, str | None] | None:
    query = "SELECT id, name FROM jobs WHERE name ISNULL OR (expires AND expires <= ?) LIMIT 1"
    found: tuple[int, str | None] | None = db.execute(query, (now,)).fetchone()
    return found


def _drop_slice(db: Connection, now: int) -> bool:
    """Return whether there may be more to drop."""
    room = _SLICE
    while found := _next_job(db, now):
        job, name = found
        db.execute("UPDATE jobs SET expires = ?, pending = 0 WHERE id = ?", (EXPIRING, job))
        for table in ("requests", "seen"):
            _drop_at_once(db, table, job)
        for table, key in (_ALL if name is None else _EXPIRING).items():
            spared = f"AND kind != '{LASTING_NOTES}'" if table == "job_notes" and name is not None else ""
            some = f"{key} IN (SELECT {key} FROM {table} WHERE job = :job {spared} LIMIT :room)"
            # Given the job too, SQLite would walk all of its rows instead of going by rowid.
            where = some if key == "rowid" else f"job = :job AND {some}"
            room -= db.execute(f"DELETE FROM {table} WHERE {where}", {"job": job, "room": room}).rowcount
            if room <= 0:
                return True
        db.execute("DELETE FROM jobs WHERE id = ? AND name ISNULL", (job,))
        db.execute("UPDATE jobs SET expires = 0 WHERE id = ?", (job,))
    return False


def _drop_at_once(db: Connection, table: str, job: int) -> None:
    """If the job has many rows and others have few, empty the table and put theirs back."""

    def rows(side: str, most: int) -> int:
        query = f"SELECT count(*) FROM (SELECT 1 FROM {table} WHERE job {side} ? LIMIT ?)"
        return int(db.execute(query, (job, most)).fetchone()[0])

    if rows("=", _SLICE) < _SLICE or rows("<", _FEW) + rows(">", _FEW) >= _FEW:
        return
    others = [row for side in "<>" for row in db.execute(f"SELECT * FROM {table} WHERE job {side} ?", (job,))]
    db.execute(f"DELETE FROM {table}")
    if others:
        db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(others[0]))})", others)
