"""One URL through the downloader, for a person to look at. No job is made, and no exit is quarantined."""

import asyncio
from collections import Counter
from typing import NamedTuple, NoReturn

from crawler.base.aio import first
from crawler.base.errors import CrawlerError, UsageError
from crawler.base.logs import redact_url
from crawler.base.words import span
from crawler.broker import Need, ban_key, load_sources
from crawler.download import Again, Done, Download, Downloader, Fail, Postponed, Skipped
from crawler.download.routes import need_of
from crawler.download.standalone import open_downloader
from crawler.engine.running.launch import check_pool
from crawler.engine.working.hooks import SpiderHooks
from crawler.spider import Spider, render_mode, resolve
from crawler.store import Store
from crawler.web import Request, Response

_TRIES = 3
_TIMEOUTS_TO_WAIT = 4


class Fetched(NamedTuple):
    """A page, and where it came from."""

    response: Response
    """Its `verdict` says whether it is a block page."""
    via: str
    """The exit's label, or direct, or cache."""
    screenshot: bytes = b""
    """A PNG, if one was asked for and a browser showed the page."""


class _SingleHooks(SpiderHooks):
    """The spider's hooks, which also keep the last screenshot."""

    def __init__(self, spider: Spider, screenshot: bool) -> None:
        super().__init__(spider)
        self.takes_screenshots, self.screenshot = screenshot, b""

    def on_screenshot(self, png: bytes) -> None:
        self.screenshot = png


async def fetch_one(store: Store, spider: Spider, request: Request, screenshot: bool = False) -> Fetched:
    """Fetch as the spider would: with its headers and tier, at the pool's pace, and as robots.txt allows."""
    if request.problem:
        raise UsageError(f"{redact_url(request.url)} cannot be fetched: {request.problem}")
    request.allow_private, request.render = True, render_mode(request, spider)
    pool = store.pool(spider.config.proxies.pool)
    await load_sources(pool, spider.config)
    await check_pool(pool, spider)

    await resolve(spider.open())
    try:
        hooks = _SingleHooks(spider, screenshot)
        async with open_downloader(store, spider.config, "fetch", hooks) as (downloader, client):
            fetch = _SingleFetch(downloader, request)
            fetched: Fetched = await client.do(first(fetch.run(), fetch.watch()))
            return fetched._replace(screenshot=hooks.screenshot)
    finally:
        await resolve(spider.close())


class _SingleFetch:
    """Unlike a crawl, it shows a refusal and does not retry it, and it gives up where a crawl would wait."""

    def __init__(self, downloader: Downloader, request: Request) -> None:
        self._downloader, self._broker, self._request = downloader, downloader.broker, request
        self._need = need_of(request, downloader.sender.hooks)
        self._broker.access.check(self._need)

    async def run(self) -> Fetched:
        download = Download(self._request, accept_refusals=True)
        while True:
            match await self._downloader.attempt(download):
                case Skipped():
                    raise self._failure("robots.txt forbids it (setting: robots.obey)")
                case Done(response):
                    return Fetched(response, download.via)
                case Fail(reason):
                    raise self._failure(reason)
                case Again() if download.state.tries >= _TRIES:
                    raise self._failure(download.reason)
                case Postponed():
                    for origin, delay in self._downloader.robots.troubles.items():
                        raise self._failure(
                            f"{origin}/robots.txt cannot be read (setting: robots.obey): {delay.reason}"
                        )

    def _failure(self, reason: str) -> CrawlerError:
        return CrawlerError(f"Cannot fetch {redact_url(self._request.url)}: {reason}")

    async def watch(self) -> NoReturn:
        """Give up where a crawl would wait: someone is waiting for this answer."""
        access, need = self._broker.access, self._need
        patience = _TIMEOUTS_TO_WAIT * self._downloader.sender.settings.engine.timeout
        deadline = asyncio.get_running_loop().time() + patience
        while access.is_direct(need.tier, need.country) or self._broker.held or access.count_usable(need):
            if asyncio.get_running_loop().time() > deadline:
                raise self._failure(f"no answer in {span(patience)}; `crawler status` shows what holds the pool")
            await asyncio.sleep(0.1)
        raise self._failure(
            f"every suitable exit is resting, most for this reason: {self._commonest_reason(need)}."
            " See `crawler proxies list`; `crawler proxies unban` frees them."
        )

    def _commonest_reason(self, need: Need) -> str:
        replica = self._broker.replica
        exits = self._broker.access.suitable(need)
        rests = (replica.dead.get(exit.id) or replica.bans.get(ban_key(exit, need.site)) for exit in exits)
        reasons = Counter(rest.reason for rest in rests if rest)
        return max(reasons, key=reasons.__getitem__, default="unknown")
