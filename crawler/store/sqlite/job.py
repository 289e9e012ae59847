"""A job in SQLite."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, TypeVar

from crawler.store.job import PRIORITY_STEP, Entry, ItemBatch, JobBatch, JobReply, JobState, NoteGroup, State
from crawler.store.sqlite import log
from crawler.store.sqlite.cleanup import EXPIRING, clean_up, clean_up_in_passing
from crawler.store.sqlite.database import Connection, Database
from crawler.store.sqlite.frontier import Frontier
from crawler.store.sqlite.replies import Replies

T = TypeVar("T")

_THIS = "(SELECT id FROM jobs WHERE name = ?)"
_QUICKEST_POLL, _SLOWEST_POLL = 0.02, 0.5
"""SQLite cannot wake anyone. The longer a process has had nothing to do, the less often it looks."""


class SqliteJob:
    """A `Job` in SQLite. Its transitions are in `frontier.py` and `log.py`."""

    def __init__(self, database: Database, name: str, replies: Replies[JobReply]) -> None:
        self.name = name
        self._database = database
        self._replies = replies

    async def _rows(self, query: str, *values: object) -> list[Any]:
        """Run a query whose first placeholder is the job's name."""
        return await self._database.read(lambda db, _: db.execute(query, (self.name, *values)).fetchall())

    async def _change(self, work: Callable[[Connection, int, int], T], missing: T, durable: bool = False) -> T:
        def on_job(db: Connection, now: int) -> T:
            job = self._id(db)
            return work(db, now, job) if job else missing

        return await self._database.write(on_job, durable=durable)

    def _id(self, db: Connection) -> int:
        row = db.execute("SELECT id FROM jobs WHERE name = ?", (self.name,)).fetchone()
        return int(row[0]) if row else 0

    def _id_of(self, db: Connection, uid: str) -> int:
        row = db.execute("SELECT id FROM jobs WHERE name = ? AND uid = ?", (self.name, uid)).fetchone()
        return int(row[0]) if row else 0

    async def create(self, uid: str, info: bytes) -> bool:
        def work(db: Connection, now: int) -> bool:
            row = (self.name, uid, info, now, now)
            db.execute("INSERT OR IGNORE INTO jobs (name, uid, info, created, worked) VALUES (?, ?, ?, ?, ?)", row)
            return bool(self._id_of(db, uid))

        await clean_up_in_passing(self._database)
        return await self._database.write(work)

    async def read(self) -> JobState | None:
        def work(db: Connection, now: int) -> JobState | None:
            cursor = db.execute("SELECT * FROM jobs WHERE name = ?", (self.name,))
            row = cursor.fetchone()
            if not row:
                return None
            meta = {column[0]: value for column, value in zip(cursor.description, row, strict=True)}
            job = (meta["id"],)
            for place in ("claimed", "delayed"):
                count = f"SELECT count(*) FROM requests WHERE job = ? AND place = '{place}'"
                (meta[place],) = db.execute(count, job).fetchone()
            meta |= {
                "now": now,
                "seeded": bool(meta["seeded"]),
                "counters": dict(db.execute("SELECT name, value FROM counters WHERE job = ?", job)),
                "members": dict(db.execute("SELECT member, until FROM workers WHERE job = ?", job)),
                "undelivered": log.undelivered(db, meta["id"], meta["items"]),
            }
            return JobState(*(meta[name] for name in JobState._fields))

        return await self._database.read(work)

    async def beat(self, uid: str, member: str, until: int) -> int:
        def work(db: Connection, now: int) -> int:
            if until > now and (job := self._id_of(db, uid)):
                db.execute(
                    "INSERT INTO workers VALUES (?, ?, ?) "
                    "ON CONFLICT (job, member) DO UPDATE SET until = max(until, excluded.until)",
                    (job, member, until),
                )
                db.execute("UPDATE jobs SET worked = ? WHERE id = ?", (now, job))
            return now

        return await self._database.write(work)

    async def exchange(self, batch: JobBatch) -> JobReply:
        def work(db: Connection, now: int) -> JobReply:
            job = self._id_of(db, batch.uid)
            if not job:
                return JobReply.gone()
            return self._replies.recall(sender, batch.seq) or Frontier(db, now, job).exchange(batch)

        sender = (self.name, batch.uid, batch.member)
        return self._replies.keep(sender, batch.seq, await self._database.write(work))

    async def wait(self, version: int, timeout: float) -> None:
        start = time.monotonic()
        while not await self._rows("SELECT 1 FROM jobs WHERE name = ? AND version > ?", version):
            if (waited := time.monotonic() - start) >= timeout:
                return
            await asyncio.sleep(min(timeout - waited, _SLOWEST_POLL, _QUICKEST_POLL + waited / 4))

    async def set_state(self, state: State, reason: str = "") -> bool:
        def work(db: Connection, now: int, job: int) -> bool:
            frontier = Frontier(db, now, job)
            if not frontier.open:
                return False
            frontier.set_state(state, reason)
            frontier.save()
            return True

        return await self._change(work, False)

    async def tail(self, lane: str, count: int) -> list[bytes]:
        if count <= 0:
            return []
        query = f"SELECT id FROM requests WHERE job = {_THIS} AND queue = ? AND place = 'queued'"
        return [id for (id,) in reversed(await self._rows(f"{query} ORDER BY score DESC LIMIT ?", lane, count))]

    async def peek(self, ids: list[bytes]) -> list[Entry]:
        query = f"SELECT lane, score, session, payload FROM requests WHERE job = {_THIS} AND id = ?"

        def work(db: Connection, now: int) -> list[Entry]:
            return [
                Entry(id, lane, -(score // PRIORITY_STEP), session, payload)
                for id in ids
                for lane, score, session, payload in db.execute(f"{query} AND place != 'failed'", (self.name, id))
            ]

        return await self._database.read(work)

    async def failures(self) -> list[bytes]:
        query = f"SELECT memo FROM requests WHERE job = {_THIS} AND place = 'failed' ORDER BY score"
        return [memo for (memo,) in await self._rows(query)]

    async def retry(self) -> int:
        def work(db: Connection, now: int, job: int) -> int:
            (expires,) = db.execute("SELECT expires FROM jobs WHERE id = ?", (job,)).fetchone()
            return 0 if expires == EXPIRING else Frontier(db, now, job).retry()

        return await self._change(work, 0)

    async def note(self, group: NoteGroup, key: str) -> bytes:
        rows = await self._rows(f"SELECT value FROM job_notes WHERE job = {_THIS} AND kind = ? AND key = ?", group, key)
        return bytes(rows[0][0]) if rows else b""

    async def notes(self, group: NoteGroup) -> dict[str, bytes]:
        return dict(await self._rows(f"SELECT key, value FROM job_notes WHERE job = {_THIS} AND kind = ?", group))

    async def swap_note(self, group: NoteGroup, key: str, old: bytes, new: bytes) -> bool:
        def work(db: Connection, now: int, job: int) -> bool:
            query = "SELECT value FROM job_notes WHERE job = ? AND kind = ? AND key = ?"
            (found,) = db.execute(query, (job, group, key)).fetchone() or (b"",)
            if found == old:
                db.execute("REPLACE INTO job_notes VALUES (?, ?, ?, ?)", (job, group, key, new))
            return found in (old, new)

        return await self._change(work, False)

    async def take(self, output: str, reader: str, size: int, steal_after: int = -1) -> ItemBatch:
        # Durable, or a power cut could undo commits whose items the output already has.
        return await self._change(
            lambda db, now, job: log.take(db, now, job, output, reader, size, steal_after),
            ItemBatch(0, [], 0),
            durable=True,
        )

    async def acknowledge(self, output: str, reader: str, batch: int, keep: int) -> None:
        await self._change(lambda db, _, job: log.acknowledge(db, job, output, reader, batch, keep), None)

    async def items(self, after: int, size: int) -> tuple[int, list[bytes]]:
        return await self._database.read(lambda db, _: log.read(db, self._id(db), after, size))

    async def retire(self, ttl: int) -> None:
        query = "UPDATE jobs SET expires = ? WHERE name = ? AND finished AND expires != ?"
        await self._database.write(lambda db, now: db.execute(query, (now + ttl, self.name, EXPIRING)))
        await clean_up(self._database)

    async def delete(self) -> None:
        await self._database.write(lambda db, _: db.execute("UPDATE jobs SET name = NULL WHERE name = ?", (self.name,)))
        await clean_up(self._database)
