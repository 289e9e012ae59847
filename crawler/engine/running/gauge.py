"""Measuring one process, for the report that it leaves in its job."""

import resource
import sys
from time import monotonic, process_time

from crawler.download import Downloader
from crawler.engine.running.waits import Waits, unanswered
from crawler.reports.records import NodeReport

PERIOD = 1.0
"""Seconds between two reports."""


def _time_without_a_core() -> float:
    """Seconds for which this thread was ready to run and had to wait. Only Linux tells."""
    try:
        with open("/proc/thread-self/schedstat", "rb") as figures:
            return int(figures.read().split()[1]) / 1e9
    except OSError:
        return 0


class NodeGauge:
    """Keeps this process's `report` up to date, and notes it in the downloader's stats."""

    def __init__(self, downloader: Downloader, listing: str) -> None:
        self._broker, self._stats = downloader.broker, downloader.sender.stats
        settings, now = downloader.sender.settings, self._broker.clock.now()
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
        self._waits = Waits()

    def update(self, working: Downloader, active: int, no_exit: tuple[str, float], leaving: bool) -> None:
        """`working` is the downloader in use just now. `no_exit` is what the pool last lacked, and when."""
        report, stats = self.report, self._stats
        (since, spent), self._last = self._last, (monotonic(), process_time())
        period = max(self._last[0] - since, PERIOD)
        report.rate, report.cpu = (stats.attempts - report.attempts) / period, (self._last[1] - spent) / period
        starved, self._starved = self._starved, _time_without_a_core()
        report.starved = (self._starved - starved) / period
        report.at, report.attempts, report.good = self._broker.clock.now(), stats.attempts, stats.good
        report.active, report.waits = active, self._waits.of(working, no_exit)
        report.unanswered = unanswered(working)
        report.memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        if leaving:
            report.state, report.active, report.rate, report.cpu = "left", 0, 0, 0
            stats.event("left")
        stats.note("nodes", self._broker.membership.me.node, report)
