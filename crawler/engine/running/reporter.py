"""Telling the job, about once a second, how this process is doing."""

import asyncio
import resource
import sys
from contextlib import suppress
from time import monotonic, process_time

from crawler.base.errors import StoreUnavailable
from crawler.engine.fallback.offline import Fallback
from crawler.engine.running.waits import Waits, unanswered
from crawler.engine.working.worker import Worker
from crawler.reports.records import READING_PERIOD, READINGS_KEPT, NodeReport, reading_of

_PERIOD = 1.0


def _time_without_a_core() -> float:
    """Seconds for which this thread was ready to run and had to wait. Only Linux tells."""
    try:
        with open("/proc/thread-self/schedstat", "rb") as figures:
            return int(figures.read().split()[1]) / 1e9
    except OSError:
        return 0


class Reporter:
    """Writes this process's report. One process of the job also writes the job's totals, for the charts."""

    def __init__(self, worker: Worker, fallback: Fallback | None, listing: str) -> None:
        self._worker, self._fallback, self._frontier = worker, fallback, worker.frontier
        self._broker, self._stats = worker.downloader.broker, worker.downloader.sender.stats
        settings, now = worker.downloader.sender.settings, self._broker.clock.now()
        self.report = NodeReport(
            member=self._broker.membership.id,
            state="running",
            started=now,
            at=now,
            concurrency=settings.engine.concurrency,
            strategy=settings.proxies.strategy,
            shard=settings.proxies.shard,
            listing=listing,
            price=settings.proxies.price,
        )
        self._last = (monotonic(), process_time())
        self._starved = _time_without_a_core()
        self._last_period = 0
        self._waits = Waits()

    async def run(self) -> None:
        self._stats.event("joined")
        while True:
            self.update()
            membership = self._broker.membership
            if membership.id == min(membership.colleagues):
                with suppress(StoreUnavailable):
                    await self._take_reading()
            await asyncio.sleep(_PERIOD)

    def update(self, leaving: bool = False) -> None:
        report, stats = self.report, self._stats
        working = (self._fallback and self._fallback.local) or self._worker
        (since, spent), self._last = self._last, (monotonic(), process_time())
        period = max(self._last[0] - since, _PERIOD)
        report.rate, report.cpu = (stats.attempts - report.attempts) / period, (self._last[1] - spent) / period
        starved, self._starved = self._starved, _time_without_a_core()
        report.starved = (self._starved - starved) / period
        report.at, report.attempts, report.good = self._broker.clock.now(), stats.attempts, stats.good
        report.active, report.waits = working.frontier.lanes.active, self._waits.of(working.downloader, working.no_exit)
        report.unanswered = unanswered(working.downloader.broker)
        report.memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        report.trouble = self._trouble()
        if leaving:
            report.state, report.active, report.rate, report.cpu = "left", 0, 0, 0
            stats.event("left")
        stats.note("nodes", self._broker.membership.me.node, report)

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
