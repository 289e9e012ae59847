"""The embedded store: SQLite in WAL mode, for any number of processes on one host."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

from crawler.store.base import StoreInfo
from crawler.store.job import JobReply
from crawler.store.pool import PoolReply
from crawler.store.sqlite.cleanup import clean_up_in_passing
from crawler.store.sqlite.database import Database, wall_clock
from crawler.store.sqlite.job import SqliteJob
from crawler.store.sqlite.pool import SqlitePool
from crawler.store.sqlite.replies import Replies


class SqliteStore:
    """A `Store` in one SQLite file, or in memory."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._job_replies = Replies[JobReply]()
        self._pool_replies = Replies[PoolReply]()
        self.label = database.label

    @classmethod
    async def open(cls, path: Path | None, clock: Callable[[], int] = wall_clock) -> Self:
        """With no path, the store is in memory."""
        database = Database(path, clock)
        try:
            await database.prepare()
            await clean_up_in_passing(database)
        except BaseException:
            database.close()
            raise
        return cls(database)

    def job(self, name: str) -> SqliteJob:
        return SqliteJob(self._database, name, self._job_replies)

    def pool(self, name: str) -> SqlitePool:
        return SqlitePool(self._database, name, self._pool_replies)

    async def jobs(self) -> list[str]:
        return await self._names("SELECT name FROM jobs WHERE name NOTNULL ORDER BY name")

    async def pools(self) -> list[str]:
        return await self._names("SELECT DISTINCT pool FROM sources ORDER BY pool")

    async def _names(self, query: str) -> list[str]:
        return await self._database.read(lambda db, _: [name for (name,) in db.execute(query)])

    async def info(self) -> StoreInfo:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return StoreInfo("sqlite", await self._database.read(lambda db, _: db.execute(query).fetchone()[0]), [])

    async def close(self) -> None:
        self._database.close()
