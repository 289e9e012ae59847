"""What the proxy tells `status`, the live page and the metrics. They read jobs, so it keeps one with no requests."""

import asyncio
from contextlib import suppress
from secrets import token_hex

from msgspec import msgpack

from crawler.base.aio import persist
from crawler.base.errors import StoreUnavailable
from crawler.download.clients import ClientDownloader
from crawler.engine.running.gauge import PERIOD, NodeGauge
from crawler.engine.running.watchdog import over_budget
from crawler.reports.records import READING_PERIOD, READINGS_KEPT, SERVE, JobInfo, info_of, reading_of, with_answers
from crawler.store import Job
from crawler.store.job import JobBatch, JobState


class ServeJob:
    """The job that all `serve` processes of one pool report to. It ends when the last of them stops."""

    _job: Job
    _state: JobState

    def __init__(self, pool: ClientDownloader) -> None:
        self._pool, self._stats, self._settings = pool, pool.sender.stats, pool.sender.settings
        self._member = pool.broker.membership.id
        self._gauge = NodeGauge(pool.downloader, pool.listing)
        self._seq = 0
        self._unanswered: JobBatch | None = None

    @property
    def name(self) -> str:
        return self._job.name

    def obstacle(self) -> str:
        """Why no request may be taken now, if that is so."""
        if self._state.state == "paused":
            return f"the job {self.name} is paused; see `crawler jobs resume`"
        spent = self._settings.proxies.budget and over_budget(
            self._settings, self._state.counters, self._stats.counters
        )
        return f"the job {self.name} takes no more requests: {spent}" if spent else ""

    async def join(self) -> None:
        """Join the job that is running, or else start the next."""
        store, pool = self._pool.store, self._settings.proxies.pool
        family = f"serve-{pool}."
        numbers = [name.removeprefix(family) for name in await store.jobs() if name.startswith(family)]
        number = max((int(one) for one in numbers if one.isdecimal()), default=1)
        while True:
            job = store.job(f"{family}{number}")
            await job.create(token_hex(8), msgpack.encode(JobInfo(SERVE, {}, pool)))
            if (state := await job.read()) and not state.over and info_of(state).spider == SERVE:
                break
            number += 1
        self._job, self._state, self._seq, self._unanswered = job, state, 0, None
        self._stats.event("joined")
        await self._send()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(PERIOD)
            await persist(self._report)

    async def leave(self) -> None:
        with suppress(StoreUnavailable):
            await self._send(leaving=True)
            if (state := await self._job.read()) and state.uid == self._state.uid and not state.live_members:
                await self._job.set_state("done")
                await self._job.retire(int(self._settings.job.keep * 1000))

    async def _report(self) -> None:
        state = await self._job.read()
        if not state or state.over or state.uid != self._state.uid:
            await self.join()
            return
        self._state = state
        if self._member == min(self._pool.broker.membership.colleagues):
            self._stats.note("pulse", str(state.now // READING_PERIOD % READINGS_KEPT), reading_of(with_answers(state)))
        await self._send()

    async def _send(self, leaving: bool = False) -> None:
        job, uid, broker = self._job, self._state.uid, self._pool.broker
        if self._unanswered:
            await job.exchange(self._unanswered)
            self._unanswered = None
        await job.beat(uid, self._member, broker.clock.now() + int(self._settings.cluster.lease_ttl * 1000))
        self._gauge.update(self._pool.downloader, len(broker.held), ("", 0), leaving)
        self._seq += 1
        counters, notes = self._stats.drain()
        self._unanswered = JobBatch(uid, self._member, self._seq, counters=counters, notes=notes, leave=leaving)
        await job.exchange(self._unanswered)
        self._unanswered = None
        if counters and self._settings.proxies.budget:
            self._state = await job.read() or self._state
