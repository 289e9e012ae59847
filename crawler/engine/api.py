"""The engine, inside someone else's asyncio program."""

import asyncio
import os
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping
from contextlib import suppress
from functools import partial
from secrets import token_hex
from typing import Any

from msgspec import json

from crawler.base.aio import first, persist
from crawler.base.errors import CrawlerError, UsageError
from crawler.base.logs import configure_logs
from crawler.broker.sources import refresh_sources, source_overrides
from crawler.engine.jobs.delivery import PARCEL
from crawler.engine.jobs.summary import Summary, summarise
from crawler.engine.running.launch import Launch, launch
from crawler.engine.running.plan import Plan, dated, make_spider, target_of
from crawler.engine.running.process import work
from crawler.engine.running.stopping import Stopper
from crawler.settings.schema import LogSettings
from crawler.spider import Spider

Path = str | os.PathLike[str]

_OUTPUT = "crawl()"
_left: dict[str, list[str]] = {}
"""By a job's uid: the readers that this program's iterations left early, each perhaps with a parcel."""


class Crawl:
    """Await it for the summary, or iterate it for the items."""

    summary: Summary
    """Set when the crawl has ended."""

    def __init__(self, spider: Spider, plan: Plan) -> None:
        self._spider, self._plan = spider, plan

    def __await__(self) -> Generator[Any, None, Summary]:
        return self._run().__await__()

    def __aiter__(self) -> AsyncGenerator[dict[str, Any], None]:
        return self._items()

    async def _run(self) -> Summary:
        async with launch(self._spider, self._plan) as launched:
            await self._work(launched, Stopper())
        return self.summary

    async def _work(self, launched: Launch, stopper: Stopper) -> None:
        settings = self._spider.config
        early = await first(work(launched, stopper), refresh_sources(launched.pool, settings))
        state = await launched.job.read() or launched.state
        self.summary = await summarise(launched.job, state, settings, early, [])

    async def _items(self) -> AsyncGenerator[dict[str, Any], None]:
        """Items are acknowledged after they are yielded, so a crawl that is resumed may repeat the last few."""
        settings, stopper = self._spider.config, Stopper()
        async with launch(self._spider, self._plan) as launched:
            job, uid, reader = launched.job, launched.state.uid, token_hex(8)
            # With no other member at work, an unacknowledged parcel is that of a run that is gone.
            alone = not launched.state.live_members
            await job.take(_OUTPUT, reader, 0)
            working = asyncio.create_task(self._work(launched, stopper))
            try:
                while True:
                    # Each time round: after a `break`, Python closes the iteration only when it gets to it.
                    reader = _left[uid].pop() if _left.get(uid) else reader
                    last = working.done()
                    steal = 0 if alone else int(settings.cluster.lease_ttl * 1000) if last else -1
                    parcel = await persist(partial(job.take, _OUTPUT, reader, PARCEL, steal))
                    alone = alone and bool(parcel.batch)
                    for line in parcel.items:
                        yield json.decode(line)
                    if parcel.batch:
                        await persist(partial(job.acknowledge, _OUTPUT, reader, parcel.batch, settings.job.keep_items))
                    elif last:
                        working.result()
                        state = await persist(job.read)
                        if not (state and state.over and state.undelivered.get(_OUTPUT)):
                            return
                        # Another reader holds a parcel: it will acknowledge it, or lose it to this one.
                        await asyncio.sleep(0.1)
                    else:
                        await asyncio.wait([working], timeout=0.1)
            except BaseException:
                _left.setdefault(uid, []).append(reader)
                raise
            finally:
                stopper.ask()
                stopper.hurried.set()
                with suppress(CrawlerError):
                    await working


def crawl(
    spider: str | type[Spider] | Spider,
    arguments: Mapping[str, Any] | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    config: Path | None = None,
    proxies: Path | Iterable[str] | None = None,
    redis: str | None = None,
    direct: bool | None = None,
    concurrency: int | None = None,
    job: str | None = None,
    output: Path | Iterable[Path] = (),
) -> Crawl:
    """Run a spider as `crawler run` would. `settings` are dotted keys, and rank with the other options."""
    given = {"redis.url": redis, "proxies.direct": direct, "engine.concurrency": concurrency}
    overrides = {**(settings or {}), **{k: v for k, v in given.items() if v is not None}, **source_overrides(proxies)}
    if proxies is not None and not overrides["proxies.sources"] and not direct:
        raise UsageError("The list of proxies is empty. Add some, or pass direct=True.")
    outputs = [output] if isinstance(output, str | os.PathLike) else output
    plan = Plan(job=job and dated(job), outputs=[target_of(target) for target in outputs])
    made = make_spider(spider, arguments or {}, os.fspath(config) if config else None, overrides)
    if made.config.log != LogSettings():  # Otherwise the program's own structlog configuration gets the events.
        configure_logs(made.config.log)
    return Crawl(made, plan)
