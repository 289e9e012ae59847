"""Ending a run that must not go on: its time or money is spent, its site refuses it, or nothing moves."""

import asyncio
import shlex
from contextlib import suppress
from math import inf
from time import monotonic

from msgspec import msgpack

from crawler.base.commands import command
from crawler.base.errors import CrawlerError, StoreUnavailable
from crawler.base.logs import get_logger
from crawler.base.words import span
from crawler.download import Downloader
from crawler.engine.fallback.offline import Fallback
from crawler.engine.running.reporter import Reporter
from crawler.engine.working.frontier import Frontier
from crawler.engine.working.lanes import site_of_lane
from crawler.reports.diagnosis import diagnose
from crawler.reports.records import KeptPage, costs
from crawler.settings import Settings
from crawler.store.job import JobState

_PERIOD, _CLOSE_PERIOD = 1.0, 0.1
_QUIET = 2.0
_FIRST_WORD, _MOST_SILENCE = 3.0, 60.0
log = get_logger()


def over_budget(settings: Settings, *counters: dict[str, int]) -> str:
    budget, spent = settings.proxies.budget, sum(sum(costs(part, settings.proxies.price).values()) for part in counters)
    return f"it has cost {spent:.4g}, and proxies.budget is {budget:g}" if budget and spent >= budget else ""


class Watchdog:
    """Checks the job's limits and its progress every second, and logs why it is waiting when nothing moves."""

    def __init__(
        self, frontier: Frontier, downloader: Downloader, fallback: Fallback | None, reporter: Reporter, state: JobState
    ) -> None:
        self._frontier, self._fallback, self._reporter, self._state = frontier, fallback, reporter, state
        self._breaker, self._settings, self._stats = (
            downloader.breaker,
            downloader.sender.settings,
            downloader.sender.stats,
        )
        age = (state.now - state.created) / 1000
        self._deadline = monotonic() + (self._settings.job.max_time or inf) - age
        self._mark: object = None
        self._moved = self._spoke = monotonic()

    async def run(self) -> str:
        """Returns why the run is to stop cleanly; raises CrawlerError if it is to fail."""
        frontier, budget = self._frontier, self._settings.proxies.budget
        while True:
            with suppress(StoreUnavailable):
                if budget and not frontier.error:
                    self._state = await frontier.job.read() or self._state
                    if spent := over_budget(self._settings, self._state.counters, self._stats.counters):
                        return spent
                if monotonic() >= self._deadline and not frontier.error:
                    await frontier.job.set_state("done", "job.max_time")
            await self._check_progress()
            urgent = budget or monotonic() + _PERIOD > self._deadline
            await asyncio.sleep(_CLOSE_PERIOD if urgent else _PERIOD)

    async def _check_progress(self) -> None:
        reply, now = self._frontier.reply, monotonic()
        local = self._fallback and self._fallback.local
        mark = (reply.ended, reply.pending, local and local.frontier.reply.ended)
        idle = reply.seeded and not reply.pending and not self._frontier.error
        if mark != self._mark or idle:
            self._mark, self._moved, self._spoke = mark, now, now
        still = now - self._moved
        if reply.state == "paused":
            self._moved = max(self._moved, now - _FIRST_WORD)
        elif still > _QUIET and (refusals := self._refusals()):
            raise CrawlerError(
                f"{refusals}. The rest of the pool is unspent, and no exit stays quarantined. Look at the page with"
                f" `{await self._fetch_command()}`: the site may need another tier or other headers,"
                " or `expect` may be wrong."
            )
        elif still > _QUIET and (why := await self._stranded()):
            raise CrawlerError(
                f"This process cannot go on, since {why}. The job's requests are kept:"
                f" run the same command to resume, or add --job {shlex.quote(self._state.name)}."
            )
        elif 0 < self._settings.engine.max_stall < still:
            raise CrawlerError(
                f"No progress for {span(still)} (engine.max_stall): {await self._why() or 'no request has ended'}."
                f" Run the same command to resume, or add --job {self._state.name}."
            )
        if now - self._spoke >= min(_MOST_SILENCE, max(_FIRST_WORD, still / 2)):
            self._spoke = now
            if why := await self._why():
                log.warning(f"W{why[1:]}" if why.startswith("waiting ") else f"Waiting: {why}")

    async def _fetch_command(self) -> str:
        """The command that fetches the page that was refused last."""
        pages = []
        with suppress(StoreUnavailable):
            pages = [msgpack.decode(note, type=KeptPage) for note in (await self._frontier.job.notes("pages")).values()]
        return command("fetch", max(pages, key=lambda page: page.at).url if pages else "URL")

    def _refusals(self) -> str:
        """The explanation, if all the job's work is for sites that it is no use asking any more."""
        refusing = {site: why for site in self._breaker.troubled if (why := self._breaker.verdict(site))}
        others = any(site_of_lane(lane) not in refusing for lane in self._frontier.lanes.all)
        return "" if others or any(map(self._breaker.outlives, refusing)) else "; ".join(refusing.values())

    async def _stranded(self) -> str:
        """Why this process cannot serve the requests that are left, if no other is working on them either."""
        frontier = self._frontier
        if not frontier.lanes.shunned or frontier.error or self._breaker.keep_alive:
            return ""
        state = await frontier.job.read()
        return "" if not state or state.claimed or state.delayed else next(iter(frontier.lanes.shunned.values()))

    async def _why(self) -> str:
        self._reporter.update()
        report = self._reporter.report
        if report.trouble:
            spent = self._fallback and self._fallback.spent
            return report.trouble + ("; cluster.fallback_window is over" if spent else "")
        try:
            self._state = await self._frontier.job.read() or self._state
        except StoreUnavailable as error:
            return str(error)
        return "; ".join(finding.text for finding in diagnose(self._state, [report])[:2])
