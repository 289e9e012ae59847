"""Telling the job, about once a second, how this process is doing."""

import asyncio
from contextlib import suppress

from crawler.base.errors import StoreUnavailable
from crawler.engine.fallback.offline import Fallback
from crawler.engine.running.gauge import PERIOD, NodeGauge
from crawler.engine.working.worker import Worker
from crawler.reports.records import READING_PERIOD, READINGS_KEPT, reading_of


class Reporter:
    """Writes this process's report. One process of the job also writes the job's totals, for the charts."""

    def __init__(self, worker: Worker, fallback: Fallback | None, listing: str) -> None:
        self._worker, self._fallback, self._frontier = worker, fallback, worker.frontier
        self._broker, self._stats = worker.downloader.broker, worker.downloader.sender.stats
        self._gauge = NodeGauge(worker.downloader, listing)
        self.report = self._gauge.report
        self._last_period = 0

    async def run(self) -> None:
        self._stats.event("joined")
        while True:
            self.update()
            membership = self._broker.membership
            if membership.id == min(membership.colleagues):
                with suppress(StoreUnavailable):
                    await self._take_reading()
            await asyncio.sleep(PERIOD)

    def update(self, leaving: bool = False) -> None:
        working = (self._fallback and self._fallback.local) or self._worker
        self.report.trouble = self._trouble()
        self._gauge.update(working.downloader, working.frontier.lanes.active, working.no_exit, leaving)

    def _trouble(self) -> str:
        frontier = self._frontier
        error = frontier.error or self._broker.lifeline.error
        outputs = (reason for who, reason in frontier.holds.items() if who.startswith("output"))
        return str(error) if error else next(outputs, "")

    async def _take_reading(self) -> None:
        period = self._broker.clock.now() // READING_PERIOD
        if period != self._last_period and not self._frontier.error and (state := await self._frontier.job.read()):
            self._last_period = period
            self._stats.note("pulse", str(period % READINGS_KEPT), reading_of(state))
