"""The last of Scrapy's downloader middleware. It answers each request from the pool.

So the request never comes to Scrapy's download slots, whose limits are meant for one IP, while all other middleware
sees it and its response as usual. A request with a proxy of its own goes on to Scrapy's handler, and to those limits.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from time import time
from typing import Any, Self, TypeVar

from msgspec import msgpack
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes
from twisted.internet.defer import Deferred

from crawler import web
from crawler.base.logs import configure_logs, get_logger
from crawler.download import Done, Download, RetryState, Skipped
from crawler.download.clients import TimeUp, client_request, sent_body
from crawler.download.standalone import DownloadError
from crawler.proxies import TIERS
from crawler.reports.records import costs
from crawler.scrapy.addon import check_handlers, logging_errors, read_settings
from crawler.scrapy.pool_thread import PoolThread
from crawler.transport import IDEMPOTENT
from crawler.transport.verbatim import Verbatim

T = TypeVar("T")

_WAITING = "crawler_waiting"
"""In the `meta` of a request that is back in the scheduler: since when it has waited, and its `RetryState`."""
_FAMILIES = {"attempt": "attempts", "ban": "bans"}


class IgnoreProxyVariables:
    """Keeps Scrapy from giving a request the proxy in `http_proxy`, which would then pass for the request's own."""

    def process_request(self, request: Request, spider: object = None) -> None:
        request.meta.setdefault("proxy", None)


class PoolMiddleware:
    """Downloads through the pool. It retries refusals and failed connections; a site's errors are Scrapy's to retry."""

    def __init__(self, crawler: Crawler) -> None:
        with logging_errors():
            check_handlers(crawler.settings)
            self._crawler, self._settings = crawler, read_settings(crawler.settings)
            configure_logs(self._settings.log)
            self._pool = PoolThread(self._settings)
        self._ignored: set[str] = set()
        crawler.signals.connect(self._pool.close, signals.engine_stopped)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request, spider: object = None) -> Request | Response | None:
        if request.meta.get("proxy") or not request.url.startswith(("http:", "https:")):
            return None
        self._signal(signals.request_reached_downloader, request=request)
        try:
            return await self._download(request)
        finally:
            self._signal(signals.request_left_downloader, request=request)

    async def _download(self, request: Request) -> Request | Response:
        since, memo = request.meta.pop(_WAITING, (time(), b""))
        download = self._download_for(request, RetryState.load(memo))
        ending, counters = await _result_of(self._pool.download(download))
        self._count(counters)
        if isinstance(ending, Done):
            request.meta.update(download_latency=time() - since, crawler_exit=download.via)
            response = _response_for(request, ending.response)
            self._signal(signals.response_downloaded, response=response, request=request)
            return response
        if isinstance(ending, Skipped):
            self._count(Counter({"skipped:robots": 1}))
            raise IgnoreRequest("Forbidden by robots.txt (setting: robots.obey)")
        if not isinstance(ending, TimeUp):
            raise DownloadError(ending.reason)
        if 0 < (limit := self._settings.engine.max_stall) < time() - since:
            raise DownloadError(f"no answer within engine.max_stall ({limit:g} s)")
        # Meanwhile Scrapy can send requests that do have an exit, or stop.
        self._count(Counter(postponed=1))
        meta = request.meta | {_WAITING: (since, msgpack.encode(download.state))}
        return request.replace(meta=meta, dont_filter=True, priority=request.priority - 1)

    def _download_for(self, theirs: Request, state: RetryState) -> Download:
        meta = theirs.meta
        headers = ((_text(name), _text(value)) for name, values in theirs.headers.items() for value in values)
        request = client_request(theirs.url, theirs.method, headers)
        request.body, request.allow_private = theirs.body, True
        request.session, request.tier = _session_of(meta), self._option(meta, "tier", _is_tier)
        request.country = (self._option(meta, "country", _is_country) or "").lower() or None
        # Scrapy fills in its own default, in whose place we have engine.timeout.
        timeout = float(meta.get("download_timeout") or 0)
        own_timeout = timeout if timeout != self._crawler.settings.getfloat("DOWNLOAD_TIMEOUT") else None
        # Scrapy sets dont_filter on every one of `start_urls`, which says nothing of those pages.
        request.dont_filter |= theirs.dont_filter and not meta.get("is_start_request")
        request.meta.update(verbatim=Verbatim(timeout=own_timeout), download_maxsize=meta.get("download_maxsize"))
        repeatable = theirs.method in IDEMPOTENT or not meta.get("dont_retry")
        return Download(request, state, repeatable=repeatable, obeys_robots=not meta.get("dont_obey_robotstxt"))

    def _option(self, meta: dict[str, Any], key: str, is_ours: Callable[[Any], bool]) -> Any:
        """A spider that was written without the pool may keep data of its own under the same key."""
        if not (value := meta.get(key)) or is_ours(value):
            return value or None
        if key not in self._ignored:
            self._ignored.add(key)
            get_logger().warning(f'meta["{key}"] names no exit, so it is left to the spider', value=repr(value)[:80])
        return None

    def _count(self, counters: Counter[str]) -> None:
        stats = self._crawler.stats
        assert stats
        for name, count in counters.items():
            family, *rest = name.split(":")
            stats.inc_value("/".join(["crawler", _FAMILIES.get(family, family), *rest[:1]]), count)
        for tier, cost in costs(counters, self._settings.proxies.price).items():
            stats.set_value(f"crawler/cost/{tier}", stats.get_value(f"crawler/cost/{tier}", 0) + cost)

    def _signal(self, signal: object, **arguments: object) -> None:
        self._crawler.signals.send_catch_log(signal, spider=self._crawler.spider, **arguments)


def _is_tier(value: Any) -> bool:
    return all(tier in TIERS for tier in (value if isinstance(value, list | tuple) else [value]))


def _is_country(value: Any) -> bool:
    return isinstance(value, str) and len(value) == 2 and value.isalpha()


def _session_of(meta: dict[str, Any]) -> str | None:
    return next((f"{key} {meta[key]}" for key in ("session", "cookiejar") if meta.get(key) is not None), None)


def _response_for(request: Request, ours: web.Response) -> Response:
    body, stale = sent_body(ours)
    headers = Headers()
    for name, value in ours.headers.items():
        if name.lower() not in (*stale, "transfer-encoding"):
            headers.appendlist(name, value.encode(errors="surrogateescape"))
    url = request.url.partition("#")[0]
    kind = responsetypes.from_args(headers=headers, url=url, body=body)
    return kind(url, status=ours.status, headers=headers, body=body, protocol="HTTP/1.1")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


async def _result_of(future: Future[T]) -> T:
    """Wait for another thread, on asyncio or on any of Twisted's own reactors."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        from twisted.internet import reactor

        done: Deferred[None] = Deferred()
        future.add_done_callback(lambda _: reactor.callFromThread(done.callback, None))
        await done
        return future.result()
    return await asyncio.wrap_future(future)
