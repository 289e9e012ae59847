"""A pool in SQLite."""

from crawler.store.pool import PoolBatch, PoolReply, PoolState
from crawler.store.sqlite.database import Connection, Database
from crawler.store.sqlite.leases import Exchange, sweep
from crawler.store.sqlite.replies import Replies

_SWEEP_EVERY = 10_000


class SqlitePool:
    """A `Pool` in SQLite. Its transitions are in `leases.py`."""

    def __init__(self, database: Database, name: str, replies: Replies[PoolReply]) -> None:
        self.name = name
        self._database = database
        self._replies = replies
        self._swept = 0

    async def beat(self, member: str, until: int) -> int:
        def work(db: Connection, now: int) -> int:
            if until > now:
                db.execute(
                    "INSERT INTO members VALUES (?, ?, ?, 0) "
                    "ON CONFLICT (pool, member) DO UPDATE SET until = max(until, excluded.until), departed = 0",
                    (self.name, member, until),
                )
            if now > self._swept + _SWEEP_EVERY:
                self._swept = now
                sweep(db, now)
            return now

        return await self._database.write(work)

    async def exchange(self, batch: PoolBatch) -> PoolReply:
        def work(db: Connection, now: int) -> PoolReply:
            return self._replies.recall(sender, batch.seq) or Exchange(db, now, self.name, batch).apply()

        sender = (self.name, batch.member)
        changes = batch.writes or batch.releases or batch.wants or batch.bookings or batch.samples or batch.dead
        reply = await (self._database.write(work) if changes else self._database.read(work))
        return self._replies.keep(sender, batch.seq, reply) if batch.member else reply

    async def read(self) -> PoolState:
        def work(db: Connection, now: int) -> PoolState:
            pool = (self.name,)
            members = dict(db.execute("SELECT member, until FROM members WHERE pool = ? AND departed = 0", pool))
            rows = db.execute("SELECT exit, member, site FROM leases WHERE pool = ?", pool)
            leases = {exit: (member, site) for exit, member, site in rows if members.get(member, 0) > now}
            samples = dict(db.execute("SELECT exit, kept FROM samples WHERE pool = ?", pool))
            return PoolState(now, members, leases, samples)

        return await self._database.read(work)

    async def forget(self, exits: list[str]) -> None:
        def work(db: Connection, now: int) -> None:
            db.execute("DELETE FROM dibs WHERE pool = ?", (self.name,))
            db.executemany("DELETE FROM samples WHERE pool = ? AND exit = ?", [(self.name, exit) for exit in exits])

        await self._database.write(work)

    async def sources(self) -> dict[str, bytes]:
        query = "SELECT name, listing FROM sources WHERE pool = ?"
        return await self._database.read(lambda db, _: dict(db.execute(query, (self.name,))))

    async def put_source(self, name: str, listing: bytes | None) -> None:
        def work(db: Connection, now: int) -> None:
            if listing is None:
                db.execute("DELETE FROM sources WHERE pool = ? AND name = ?", (self.name, name))
            else:
                db.execute("REPLACE INTO sources VALUES (?, ?, ?)", (self.name, name, listing))

        await self._database.write(work)
