"""One process's part in a job: register its outputs, crawl, and deliver the last items."""

import asyncio
from contextlib import suppress

from crawler.base.aio import first, patience, persist
from crawler.base.commands import command, store_flags
from crawler.base.errors import CrawlerError, OutputError, StoreUnavailable
from crawler.base.logs import get_logger
from crawler.engine.fallback.journal import journal_folder
from crawler.engine.fallback.merge import merge_journals
from crawler.engine.running.crawling import crawl_job
from crawler.engine.running.launch import Launch
from crawler.engine.running.stopping import FAREWELL, Stopper
from crawler.engine.working.frontier import job_gone
from crawler.store.job import JobState

log = get_logger()


async def work(launch: Launch, stopper: Stopper) -> str:
    """Work until the job is over or the run is stopped, and deliver the items. Returns why it stopped early."""
    await first(_register(launch), stopper.asked.wait())
    while not stopper.asked.is_set():
        if not launch.state.over:
            early = await _crawl_and_save(launch, stopper)
            if early or stopper.asked.is_set():
                return early
        state = await first(_close_job(launch), stopper.asked.wait())
        if stopper.asked.is_set() or state.over:
            break
        log.warning("The job is open again: its failed requests were retried, or Redis was rolled back")
        launch = launch._replace(state=state)
    return ""


async def _register(launch: Launch) -> None:
    for exporter in launch.exporters:
        await persist(exporter.register, on_error=patience(launch.spider.config.engine.max_stall))


async def _crawl_and_save(launch: Launch, stopper: Stopper) -> str:
    """A run that ends before its job still writes out the items so far, if it can reach them."""
    try:
        early = await crawl_job(launch, stopper)
    except CrawlerError:
        with suppress(CrawlerError):
            await _deliver_what_waits(launch)
        raise
    if early or stopper.asked.is_set():
        with suppress(StoreUnavailable):
            await _deliver_what_waits(launch)
    return early


async def _deliver_what_waits(launch: Launch) -> None:
    state = await first(launch.job.read(), asyncio.sleep(FAREWELL))
    for exporter in launch.exporters if state and state.uid == launch.state.uid and state.items else ():
        await exporter.deliver_in_turn(launch.spider.config.cluster.lease_ttl)


async def _close_job(launch: Launch) -> JobState:
    """Deliver the last items, and return the job's state after that."""
    settings = launch.spider.config
    on_error = patience(settings.engine.max_stall)
    for exporter in launch.exporters:
        try:
            await persist(exporter.drain, on_error=on_error)
        except OutputError as error:
            flags = store_flags(settings, launch.plan.config, launch.plan.overrides)
            export = command("export", launch.job.name, "-o", "items.jsonl", flags=flags)
            raise OutputError(f"{error} The items stay in the job: run again, or use `{export}`.") from error.__cause__
    state = await persist(launch.job.read, on_error=on_error)
    if not state or state.uid != launch.state.uid:
        raise job_gone(launch.job)
    if state.over:
        await merge_journals(journal_folder(settings, state.uid), launch.pool, None)
        with suppress(StoreUnavailable):
            await launch.job.retire(int(settings.job.keep * 1000))
    return state
