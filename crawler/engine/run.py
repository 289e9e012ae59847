"""The engine's one entry, for the command line and for `crawl()` alike."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext, suppress
from functools import partial
from typing import NamedTuple

from crawler.base.aio import first, patience, persist
from crawler.base.errors import CrawlerError, StoreUnavailable, UsageError
from crawler.broker import refresh_sources
from crawler.engine.ending.ending import Ending, duties_of
from crawler.engine.ending.messenger import Messenger
from crawler.engine.jobs.summary import Summary, summarise
from crawler.engine.running.launch import Launch, launch
from crawler.engine.running.plan import Plan
from crawler.engine.running.process import work
from crawler.engine.running.progress import Progress, ProgressTracker
from crawler.engine.running.stopping import FAREWELL, Stopper
from crawler.engine.running.supervisor import Supervisor
from crawler.history import HistoryOutput
from crawler.spider import Spider

Beside = Callable[[Launch], AbstractAsyncContextManager[object]]

_FAILED_REQUESTS, _FAILED_CHECKS = 3, 4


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
    beside: Beside = lambda launched: nullcontext(),
) -> Result:
    """Work on the plan's job until it is over or `stopper` is asked. `spider` is the plan's, if it is made already.

    `on_progress` is called twice a second, with a message in place of figures while the store is away.
    `beside` makes a context that is entered before the work begins, and left before the store is closed.
    """
    spider, stopper = spider or plan.make_spider(), stopper or Stopper()
    messenger = Messenger(spider.name, spider.config)
    async with AsyncExitStack() as stack:
        try:
            launched = await stack.enter_async_context(launch(spider, plan, duties=duties_of(spider, messenger)))
        except CrawlerError as error:
            # A mistake in the command is for the person who typed it, and a schedule speaks for its own rounds.
            if not (isinstance(error, UsageError) or plan.round):
                await messenger.give_up(None, str(error))
            raise
        await stack.enter_async_context(beside(launched))
        histories = [one.output for one in launched.exporters if isinstance(one.output, HistoryOutput)]
        ending = Ending(spider, launched.store, launched.job, histories, messenger)
        stopper.listen()
        await first(ending.prepare(launched.state), stopper.asked.wait())
        try:
            summary = await _work_to_the_end(launched, ending, stopper, on_progress)
        except CrawlerError as error:
            await first(messenger.give_up(launched.job, str(error)), stopper.hurried.wait())
            raise
    status = summary and (_FAILED_CHECKS if summary.failed_checks else _FAILED_REQUESTS if summary.failed else 0)
    return Result(summary, stopper.status or status or 0)


async def _work_to_the_end(
    launched: Launch, ending: Ending, stopper: Stopper, on_progress: Callable[[Progress | str], None] | None
) -> Summary | None:
    plan, settings, tracker = launched.plan, launched.spider.config, ProgressTracker(launched.job, on_progress)
    # A round has a process of its own, so that no crash or leak of the spider's can end the schedule.
    working = Supervisor(launched, stopper).run() if plan.processes > 1 or plan.round else work(launched, stopper)
    early = await first(working, tracker.run(), refresh_sources(launched.pool, settings))

    async def summarised(conclude: bool) -> Summary:
        async with asyncio.timeout(None if conclude else FAREWELL):
            state = await launched.job.read() or launched.state
        summary = await summarise(launched.job, state, settings, early, tracker.diagnosis)
        return await (ending.conclude(state, summary) if conclude and state.over else ending.interrupted(summary))

    if not stopper.asked.is_set():
        concluding = persist(partial(summarised, True), on_error=patience(settings.engine.max_stall))
        if isinstance(summary := await first(concluding, stopper.asked.wait()), Summary):
            return summary
    with suppress(StoreUnavailable, TimeoutError):
        return await summarised(False)
    return None
