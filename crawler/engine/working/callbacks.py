"""Running the spider's callbacks, and turning what they yield into queue entries and items."""

import asyncio
import os
from collections.abc import Callable, Container
from contextlib import nullcontext
from types import GeneratorType
from typing import Any

from crawler.base.errors import CloseSpider, CrawlerError, LimitExceeded
from crawler.base.logs import get_logger, redact_url
from crawler.download import Hooks
from crawler.download.routes import may_be_private, need_of
from crawler.engine.working.closing import Closing
from crawler.engine.working.lanes import lane_of
from crawler.engine.working.restarts import RESTART_PRIORITY, restart_id
from crawler.engine.working.twins import TwinWatch
from crawler.reports.stats import Stats
from crawler.spider import ItemPipeline, Spider, encode_request, iterate, render_mode
from crawler.store.job import DUPLICATE_REQUESTS, MAX_PRIORITY, Entry
from crawler.web import Request, fingerprint
from crawler.web.files import file_id
from crawler.web.fingerprints import SIZE, digest

log = get_logger()


def entry_of(request: Request, id: bytes, spider: Spider, hooks: Hooks, boost: int = 0) -> Entry:
    """A request as the store queues it. `boost` is added to its priority."""
    priority = max(-MAX_PRIORITY, min(MAX_PRIORITY, request.priority + boost))
    lane = lane_of(need_of(request, hooks), request)
    return Entry(id, lane, priority, request.session or "", encode_request(request, spider))


class CallbackResult:
    """All that one callback yielded. It is held back until the callback has ended without an error."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.items: list[tuple[bytes, bytes]] = []
        """Each item's dedupe key, and its line of JSON."""
        self.requests = 0
        """How many were yielded, counting those that are skipped or already known."""
        self.fields: list[dict[str, Any]] = []
        self.counts: list[str] = []
        """Counters to raise by one."""
        self.drops: list[str] = []
        """Why each dropped item was dropped."""


class CallbackRunner:
    """Calls one of the spider's methods within its limits, and collects what it yields."""

    def __init__(self, spider: Spider, hooks: Hooks, stats: Stats, closing: Closing) -> None:
        self.closing, self.twins = closing, TwinWatch()
        self.spider, self._hooks, self._stats = spider, hooks, stats
        self._settings = spider.config
        self._pipeline = ItemPipeline(spider)

    async def run(
        self, call: Callable[[], object], parent: Request, known: Container[bytes], restarts: int, page: bytes
    ) -> CallbackResult:
        """`known` holds ids that the job has, and `restarts` is how often the parent's session has started afresh.

        With `page`, items are stored once for that id, however often the callback runs.
        """
        result, limit = CallbackResult(), self._settings.engine.callback_timeout
        deadline = None
        try:
            returned = call()
            # Code that never awaits cannot be interrupted, so it is spared the timer. The heartbeat's guard watches it.
            if self._pipeline.may_wait or not isinstance(returned, GeneratorType):
                deadline = asyncio.timeout(limit)
            async with deadline or nullcontext():
                await self._collect(result, returned, parent, known, restarts, page)
        except CloseSpider as wish:
            self.closing.ask(wish)
        except SystemExit:
            raise CrawlerError("the callback called sys.exit(); `crawler jobs cancel` or a limit ends a job") from None
        except TimeoutError:
            if deadline and deadline.expired():
                raise CrawlerError(f"the callback ran past engine.callback_timeout ({limit:g} s)") from None
            raise
        self.count(result, parent.url)
        return result

    def count(self, result: CallbackResult, page: str = "") -> None:
        for reason in result.drops:
            self._stats.drop(reason)
            if log.is_debugging:
                log.debug("Dropped an item", page=redact_url(page), reason=reason)
        for fields in result.fields:
            self._stats.item(fields)
        for name in result.counts:
            self._stats.counters[name] += 1

    async def add_item(self, result: CallbackResult, yielded: Any, default_key: bytes) -> None:
        if item := await self._pipeline.process(yielded, result.drops.append):
            result.items.append((item.key or default_key, item.data))
            result.fields.append(item.fields)

    def entry(self, request: Request, id: bytes, boost: int = 0) -> Entry:
        return entry_of(request, id, self.spider, self._hooks, boost)

    async def _collect(
        self,
        result: CallbackResult,
        returned: Any,
        parent: Request,
        known: Container[bytes],
        restarts: int,
        page: bytes,
    ) -> None:
        limits = self._settings.limits
        async for yielded in iterate(returned):
            if isinstance(yielded, Request):
                result.requests += 1
                if result.requests > limits.requests_per_page:
                    raise LimitExceeded(f"over limits.requests_per_page ({limits.requests_per_page})")
                self._add_request(result, yielded, parent, known, restarts if yielded.session == parent.session else 0)
            else:
                if len(result.items) >= limits.items_per_page:
                    raise LimitExceeded(f"over limits.items_per_page ({limits.items_per_page})")
                await self.add_item(result, yielded, page and digest(b"item %d %s" % (len(result.items), page)))

    def _add_request(
        self, result: CallbackResult, request: Request, parent: Request, known: Container[bytes], restarts: int
    ) -> None:
        if why := self._reason_to_skip(request, parent):
            result.counts.append(f"skipped:{why}")
            if log.is_debugging:
                log.debug(
                    "Skipped", url=redact_url(request.url), why=request.problem or why, page=redact_url(parent.url)
                )
            return
        request.render = render_mode(request, self.spider)
        id = os.urandom(SIZE) if request.dont_filter else file_id(request) if request.is_file else fingerprint(request)
        if restarts:
            id = restart_id(id, restarts)
        self.twins.see(id, request)
        if id in known:
            result.counts.append(DUPLICATE_REQUESTS)
        else:
            request.depth = parent.depth + 1
            request.allow_private = may_be_private(parent, request.url)
            entry = self.entry(request, id, boost=restarts * RESTART_PRIORITY)
            result.entries.append(entry._replace(dedupe=False) if request.dont_filter else entry)

    def _reason_to_skip(self, request: Request, parent: Request) -> str:
        if request.problem:
            return "link"
        if request.is_file:  # It leads nowhere, and is often on another site.
            return ""
        if not self.spider.allows(request.url):
            return "offsite"
        max_depth = self._settings.job.max_depth
        return "depth" if max_depth is not None and parent.depth >= max_depth else ""
