"""Everything that is opened and checked before a run's first request."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import NamedTuple

from crawler.bans import Detector
from crawler.base.errors import UsageError
from crawler.base.logs import get_logger, hide_secret_arguments
from crawler.broker import Exits, load_sources, no_exit_error
from crawler.download.routes import checked_tiers
from crawler.engine.jobs.choosing import arguments_of, family_of, is_owed, open_job
from crawler.engine.jobs.exporter import Exporter, place_of
from crawler.engine.jobs.histories import watch_of
from crawler.engine.running.plan import Plan
from crawler.engine.working.frontier import job_gone
from crawler.history import is_history, open_history
from crawler.outputs import Output, open_output
from crawler.reports.records import info_of
from crawler.spider import ItemPipeline, Spider
from crawler.store import Job, Pool, Store, open_store
from crawler.store.job import JobState
from crawler.transport import open_transport
from crawler.web import site_of

log = get_logger()


class Launch(NamedTuple):
    """What a run has opened: its store, job, pool and outputs."""

    spider: Spider
    plan: Plan
    store: Store
    pool: Pool
    job: Job
    state: JobState
    """As it was at the launch."""
    exporters: list[Exporter]
    listing: str
    """A digest of the proxy lists that this run was given."""


async def check_pool(pool: Pool, spider: Spider) -> None:
    """Raise if the pool cannot serve what the spider declares."""
    proxies, country = spider.config.proxies, spider.country and spider.country.lower()
    exits, tiers = Exits(await pool.sources()), checked_tiers(spider.tier)
    if proxies.direct or not (exits.given or country or any(tiers)):
        return
    for tier in tiers:
        if not exits.has(tier, country):
            raise UsageError(f"The spider {spider.name} cannot start. {no_exit_error(tier, country)}")
    if not proxies.shard:
        return
    if not (keys := exits.shard(proxies.strategy, proxies.shard)):
        raise UsageError(f"No proxy of the pool's {len(exits.all)} falls to proxies.shard {proxies.shard}.")
    mine = [exit.proxy for exit in exits.all if exit.key in keys]
    for tier in tiers:
        if not any(tier in (None, proxy.tier) and country in (None, proxy.country) for proxy in mine):
            kind = " ".join(f"{name}={value}" for name, value in (("tier", tier), ("country", country)) if value)
            raise UsageError(
                f"The spider {spider.name} cannot start. No proxy with {kind} falls to proxies.shard {proxies.shard}."
                " Add more of them, use fewer shards, or give this host a list of its own."
            )


async def _check_parts(spider: Spider) -> None:
    settings = spider.config
    ItemPipeline(spider)
    Detector(settings.bans)
    if settings.engine.transport:
        await open_transport(settings).close()
    for name in (*settings.sites, *settings.proxies.sites):
        site = site_of(f"http://{name}/")
        if site != name and type(spider).site is Spider.site:
            raise UsageError(f"The settings name the site {name}, but a site is a registrable domain: write {site}.")


def _open_output(target: str, spider: Spider, append: bool) -> Output:
    folder = spider.config.engine.state_path
    if is_history(target):
        return open_history(target, folder, watch_of(spider, family_of(spider), arguments_of(spider)))
    return open_output(target, folder, append=append)


@asynccontextmanager
async def launch(
    spider: Spider, plan: Plan, listing: str | None = None, duties: Sequence[str] = ()
) -> AsyncIterator[Launch]:
    """A process whose parent has loaded the proxy lists and checked everything is given their `listing`.

    `duties` are what the run does at a job's end. It joins a job that is over if one of them was left undone.
    """
    settings = spider.config
    hide_secret_arguments(spider.arguments)
    async with AsyncExitStack() as stack:
        if listing is None:
            await _check_parts(spider)
        outputs = {}
        for target in dict.fromkeys(plan.outputs):
            outputs[target] = _open_output(target, spider, append=target not in plan.overwrite)
            stack.callback(outputs[target].close)
        places = {target: place_of(target, outputs[target]) for target in plan.overwrite}
        store = await open_store(settings)
        stack.push_async_callback(store.close)
        pool = store.pool(settings.proxies.pool)
        if listing is None:
            for warning in (await store.info()).warnings:
                log.warning(warning)
            listing = await load_sources(pool, settings)
            await check_pool(pool, spider)
            owes = partial(is_owed, store, list(outputs.values()), list(duties))
            job, state = await open_job(store, spider, plan.job, plan.round, owes, list(places.values()), plan.fresh)
        else:
            job = store.job(plan.job or "")
            if not (found := await job.read()):
                raise job_gone(job)
            state = found
        exporters = [
            Exporter(output, job, state.uid, settings, overwrite=places.get(target) in info_of(state).overwrite)
            for target, output in outputs.items()
        ]
        yield Launch(spider, plan, store, pool, job, state, exporters, listing)
