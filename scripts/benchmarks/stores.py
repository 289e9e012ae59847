"""Preparing and reading a run's store directly, where a crawl would take too long to get there."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice
from typing import TypeVar

from msgspec import msgpack

from benchmarks.rig import JOB, Rig
from crawler import Request, Spider
from crawler.broker.notes import Cooldown
from crawler.broker.replica import DAY, PoolReplica
from crawler.download import Hooks
from crawler.download.routes import need_of
from crawler.engine.working.lanes import lane_of
from crawler.proxies import Proxy
from crawler.reports.records import JobInfo
from crawler.spider import encode_request
from crawler.store import Store, open_store
from crawler.store.job import Entry, JobBatch, JobState
from crawler.web import fingerprint

T = TypeVar("T")

_BATCH = 2000


def _with_store(rig: Rig, use: Callable[[Store], Awaitable[T]]) -> T:
    async def main() -> T:
        store = await open_store(rig.settings)
        try:
            return await use(store)
        finally:
            await store.close()

    return asyncio.run(main())


def job_state(rig: Rig) -> JobState | None:
    return _with_store(rig, lambda store: store.job(JOB).read())


def quarantine(rig: Rig, proxies: Iterable[Proxy], site: str) -> None:
    async def write(store: Store) -> None:
        pool, board = store.pool(rig.settings.proxies.pool), PoolReplica()
        await board.sync(pool)
        now = board.clock.now()
        for proxy in proxies:
            board.bans.put(f"{proxy.id} {site}", Cooldown("ban", "status 403", now, now + DAY))
        await board.sync(pool)

    _with_store(rig, write)


def enqueue(rig: Rig, spider: Spider, requests: Iterable[Request]) -> None:
    """Create the job with these as its start requests."""

    def entry(request: Request) -> Entry:
        request.allow_private = True
        return Entry(
            fingerprint(request), lane_of(need_of(request, Hooks()), request), 0, "", encode_request(request, spider)
        )

    async def write(store: Store) -> None:
        job, entries, seq = store.job(JOB), map(entry, requests), 1
        await job.create(JOB, msgpack.encode(JobInfo(spider.name, spider.arguments, rig.settings.proxies.pool)))
        while batch := list(islice(entries, _BATCH)):
            await job.exchange(JobBatch(JOB, "seeder", seq, entries=batch))
            seq += 1
        await job.exchange(JobBatch(JOB, "seeder", seq, leave=True))

    _with_store(rig, write)
