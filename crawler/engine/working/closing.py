"""Ending a job because its spider has raised `CloseSpider`."""

import asyncio

from crawler.base.aio import patience, persist
from crawler.base.errors import CloseSpider
from crawler.base.logs import get_logger, scrub
from crawler.engine.working.frontier import Frontier
from crawler.settings import Settings
from crawler.store import Job

_MARGIN = 10.0


class Closing:
    """Carries out a `CloseSpider`. The process winds down as for a clean stop, and then ends the job."""

    def __init__(self, frontier: Frontier, settings: Settings) -> None:
        self.asked = asyncio.Event()
        self._frontier, self._settings = frontier, settings
        self._wish = CloseSpider()

    def ask(self, wish: CloseSpider) -> None:
        if not self.asked.is_set():
            self._wish = wish
            self.asked.set()
            self._frontier.hold("stopping", "the spider is closing the job")
            # If the queue runs dry meanwhile, the job must not end as one that was crawled to its end.
            self._frontier.keep_open(self._settings.engine.stop_grace + _MARGIN)

    async def finish(self) -> None:
        if self.asked.is_set():
            await close_job(self._frontier.job, self._wish, self._settings)


async def close_job(job: Job, wish: CloseSpider, settings: Settings) -> None:
    reason = scrub(wish.reason[:200]).encode(errors="replace").decode()
    get_logger().info("The spider is closing the job", reason=reason)
    await persist(lambda: job.set_state("done", reason), on_error=patience(settings.engine.max_stall))
