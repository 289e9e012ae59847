"""The engine's one entry, for the command line and for `crawl()` alike."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import NamedTuple

from crawler.base.aio import first
from crawler.base.errors import StoreUnavailable
from crawler.broker import refresh_sources
from crawler.engine.jobs.summary import Summary, summarise
from crawler.engine.running.launch import Launch, launch
from crawler.engine.running.plan import Plan
from crawler.engine.running.process import work
from crawler.engine.running.progress import Progress, ProgressTracker
from crawler.engine.running.stopping import FAREWELL, Stopper
from crawler.engine.running.supervisor import Supervisor
from crawler.spider import Spider

_FAILED_REQUESTS = 3


class Result(NamedTuple):
    """How a run ended."""

    summary: Summary | None
    """None if the store was out of reach at the end."""
    status: int
    """The command line's exit status."""


async def run(
    plan: Plan,
    spider: Spider | None = None,
    *,
    stopper: Stopper | None = None,
    on_progress: Callable[[Progress | str], None] | None = None,
    beside: Callable[[Launch], AbstractAsyncContextManager[object]] = lambda launched: nullcontext(),
) -> Result:
    """Work on the plan's job until it is over or `stopper` is asked. `spider` is the plan's, if it is made already.

    `on_progress` is called twice a second, with a message in place of figures while the store is away.
    `beside` makes a context that is entered before the work begins, and left before the store is closed.
    """
    spider, stopper = spider or plan.make_spider(), stopper or Stopper()
    async with launch(spider, plan) as launched, beside(launched):
        stopper.listen()
        tracker = ProgressTracker(launched.job, on_progress)
        working = work(launched, stopper) if plan.processes == 1 else Supervisor(launched, stopper).run()
        early = await first(working, tracker.run(), refresh_sources(launched.pool, spider.config))
        with suppress(StoreUnavailable, TimeoutError):
            async with asyncio.timeout(FAREWELL if stopper.asked.is_set() else None):
                state = await launched.job.read() or launched.state
            summary = await summarise(launched.job, state, spider.config, early, tracker.diagnosis)
            return Result(summary, stopper.status or (_FAILED_REQUESTS if state.failed else 0))
        return Result(None, stopper.status)
