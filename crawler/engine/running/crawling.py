"""Putting one process's parts together, and running them until the job is over or the process has to stop."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing, closing, suppress
from secrets import token_hex
from typing import Any

from crawler.base.aio import first, patience, persist, stop, together
from crawler.base.errors import CloseSpider, CrawlerError, StoreUnavailable
from crawler.base.logs import scrub
from crawler.base.tracebacks import describe_error
from crawler.broker import FOREVER, Broker, Member, Node, StoreClock, unbind_sessions
from crawler.download import Downloader, Sender
from crawler.engine.fallback.offline import Fallback
from crawler.engine.running.exporting import keep_exporting
from crawler.engine.running.launch import Launch
from crawler.engine.running.reporter import Reporter
from crawler.engine.running.stopping import FAREWELL, Stopper
from crawler.engine.running.watchdog import Watchdog, over_budget
from crawler.engine.working.callbacks import CallbackRunner
from crawler.engine.working.closing import Closing, close_job
from crawler.engine.working.frontier import Frontier
from crawler.engine.working.hooks import SpiderHooks
from crawler.engine.working.seeder import Seeder
from crawler.engine.working.worker import Worker
from crawler.reports.stats import Stats
from crawler.spider import resolve
from crawler.spider.base import stats_of
from crawler.store import open_store
from crawler.store.job import JobBatch


async def crawl_job(launch: Launch, stopper: Stopper) -> str:
    """Fetch the job's requests. Returns the reason if a limit stopped this process early."""
    spider, settings, uid, keep_alive = launch.spider, launch.spider.config, launch.state.uid, launch.plan.keep_alive
    if spent := over_budget(settings, launch.state.counters):
        return spent
    async with AsyncExitStack() as stack:
        node, clock = stack.enter_context(closing(Node())), StoreClock()
        stats = Stats(node.name, clock.now, stats_of(spider))
        stack.push_async_callback(_report_last_stats, launch, stats)
        try:
            await _call_hook("open", spider.open)
        except CloseSpider as wish:
            await close_job(launch.job, wish, settings)
            return ""
        stack.push_async_callback(_call_hook, "close", spider.close)
        hooks = SpiderHooks(spider)
        sender = await stack.enter_async_context(aclosing(Sender(settings, hooks, stats)))
        window = settings.cluster.fallback_window if settings.redis.url else 0
        broker = Broker(
            launch.pool, node, uid, settings, capacity=settings.engine.concurrency, window=window, clock=clock
        )
        frontier = Frontier(launch.job, uid, node.member, settings, stats, keep_alive, broker.allocator.backlog)
        ending = Closing(frontier, settings)
        callbacks = CallbackRunner(spider, hooks, stats, ending)
        downloader = Downloader(
            broker, sender, keep_alive=keep_alive, notes=launch.job, queued=lambda: frontier.reply.pending
        )
        worker = Worker(launch.store, frontier, downloader, callbacks)
        seeder = Seeder(frontier, callbacks, hooks, broker.access)
        fallback = Fallback(node, frontier, downloader, callbacks, keep_alive) if settings.redis.url else None

        def on_death(id: str, member: Member) -> None:
            if member.job == uid:
                frontier.report_dead(id)
                stats.event("lost", node=member.node)

        broker.membership.subscribe_to_deaths(on_death)
        early = await _run(launch, stopper, worker, seeder, fallback, ending)
        await ending.finish()
        return early


async def _run(
    launch: Launch, stopper: Stopper, worker: Worker, seeder: Seeder, fallback: Fallback | None, ending: Closing
) -> str:
    settings, frontier, broker, reporter = launch.spider.config, worker.frontier, worker.downloader.broker, None
    stand_in = worker.heartbeat.guard(lambda: open_store(settings), settings.engine.callback_timeout, stopper.hung)
    guard = asyncio.create_task(stand_in)
    try:
        await first(persist(worker.start, on_error=patience(settings.engine.max_stall)), stopper.asked.wait())
        if stopper.asked.is_set():
            return ""
        reporter = Reporter(worker, fallback, launch.listing)
        watchdog = Watchdog(frontier, worker.downloader, fallback, reporter, launch.state)
        duties = [seeder.run(), reporter.run(), *([fallback.run()] if fallback else [])]
        duties += [keep_exporting(exporter, frontier, settings) for exporter in launch.exporters]
        end = await first(
            worker.broken(),
            watchdog.run(),
            frontier.over.wait(),
            stopper.asked.wait(),
            ending.asked.wait(),
            together(*duties),
        )
        return end if isinstance(end, str) else ""
    finally:
        over = frontier.over.is_set()
        await worker.wind_down(0 if over else settings.engine.stop_grace, stopper.hurried)
        if reporter:
            reporter.update(leaving=True)
        if over or ending.asked.is_set():
            unbind_sessions(broker.replica, frontier.uid)
        # What is not handed back comes free by itself, so a store that hangs is not worth the wait.
        await first(worker.leave(), asyncio.sleep(FAREWELL if broker.lifeline.alive else FAREWELL / 4))
        await stop(guard)


async def _report_last_stats(launch: Launch, stats: Stats) -> None:
    """Send what the spider counted after this process left the job, as it may in `close`."""
    if stats.spider.has_news:
        counters, notes = stats.drain()
        # The hold keeps this visitor from ending a job that waits for work, and FOREVER from ending its sessions.
        batch = JobBatch(launch.state.uid, f"visitor/{token_hex(8)}", 1, hold=1, leave=True, session_ttl=FOREVER)
        batch.counters, batch.notes = counters, notes
        with suppress(StoreUnavailable):
            await first(launch.job.exchange(batch), asyncio.sleep(FAREWELL))


async def _call_hook(name: str, method: Callable[[], Any]) -> None:
    try:
        await resolve(method())
    except CloseSpider:
        if name == "open":
            raise
    except CrawlerError:
        raise
    except Exception as error:
        raise CrawlerError(scrub(f"The spider's {name} failed: {describe_error(error)}")) from error
