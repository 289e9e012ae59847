"""The engine, inside someone else's asyncio program."""

import asyncio
import os
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping
from contextlib import aclosing, suppress
from typing import Any

from crawler.base.errors import CrawlerError, StoreUnavailable, UsageError
from crawler.base.logs import configure_logs
from crawler.broker import source_overrides
from crawler.engine.jobs.summary import Summary
from crawler.engine.run import run
from crawler.engine.running.plan import Plan, dated, make_spider, target_of
from crawler.engine.running.reader import ItemReader
from crawler.engine.running.stopping import Stopper
from crawler.settings.schema import LogSettings
from crawler.spider import Spider

Path = str | os.PathLike[str]


class Crawl:
    """What `crawl()` returns. Await it for the summary, or iterate it for the items."""

    summary: Summary
    """Set when the crawl has ended."""

    def __init__(self, spider: Spider, plan: Plan, decimals: bool = False) -> None:
        self._spider, self._plan, self._decimals = spider, plan, decimals

    def __await__(self) -> Generator[Any, None, Summary]:
        return self._run().__await__()

    def __aiter__(self) -> AsyncGenerator[dict[str, Any], None]:
        return self._items()

    async def _run(self, stopper: Stopper | None = None, **options: Any) -> Summary:
        summary, _ = await run(self._plan, self._spider, stopper=stopper, **options)
        if not summary:
            raise StoreUnavailable("The crawl has ended, but the store did not answer for its summary.")
        self.summary = summary
        return summary

    async def _items(self) -> AsyncGenerator[dict[str, Any], None]:
        """Items are acknowledged after they are yielded, so a crawl that is resumed may repeat the last few."""
        stopper, reader = Stopper(), ItemReader(self._decimals)
        running = asyncio.create_task(self._run(stopper, beside=reader.attached))
        try:
            async with aclosing(reader.items(running)) as items:
                async for item in items:
                    yield item
            await running
        finally:
            stopper.ask()
            stopper.hurried.set()
            with suppress(CrawlerError):
                await running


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
    decimals: bool = False,
) -> Crawl:
    """Run a spider as `crawler run` would. `settings` are dotted keys, and rank with the other options.

    With `decimals`, the items that it yields have `Decimal`s in place of floats.
    """
    given = {"redis.url": redis, "proxies.direct": direct, "engine.concurrency": concurrency}
    overrides = {**(settings or {}), **{k: v for k, v in given.items() if v is not None}, **source_overrides(proxies)}
    if proxies is not None and not overrides["proxies.sources"] and not direct:
        raise UsageError("The list of proxies is empty. Add some, or pass direct=True.")
    outputs = [output] if isinstance(output, str | os.PathLike) else output
    plan = Plan(job=job and dated(job), outputs=[target_of(target) for target in outputs])
    made = make_spider(spider, arguments or {}, os.fspath(config) if config else None, overrides)
    if made.config.log != LogSettings():  # Otherwise the program's own structlog configuration gets the events.
        configure_logs(made.config.log)
    return Crawl(made, plan, decimals)
