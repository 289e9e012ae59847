"""Turning what a spider yields into entries and items, which are held until it has finished without error."""

import os
from collections.abc import Container
from typing import Any

from crawler.base.errors import LimitExceeded
from crawler.base.logs import get_logger
from crawler.engine.common.routes import lane_of, may_be_private, need_of
from crawler.engine.common.tally import Tally
from crawler.settings import Settings
from crawler.spider import ItemPipeline, Spider, encode_request, iterate
from crawler.store.job import MAX_PRIORITY, Entry
from crawler.web import Request, fingerprint
from crawler.web.fingerprints import SIZE, digest

_RESTART_PRIORITY = 1000
log = get_logger()


def restart_id(id: bytes, restarts: int) -> bytes:
    """A session that starts afresh may ask again for what it had."""
    return digest(b"restart %d %s" % (restarts, id))


class Harvest:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.items: list[tuple[bytes, bytes]] = []
        self.requests = 0
        """All that were yielded, the skipped and the known among them."""
        self.fields: list[dict[str, Any]] = []
        self.counts: list[str] = []


class Harvester:
    def __init__(self, spider: Spider, settings: Settings, tally: Tally) -> None:
        self._spider, self._tally = spider, tally
        self._limits, self._max_depth = settings.limits, settings.job.max_depth
        self._pipeline = ItemPipeline(spider)

    async def collect(
        self, results: Any, parent: Request, known: Container[bytes], restarts: int, page: bytes
    ) -> Harvest:
        """`known` holds ids that the job has, and `restarts` is how often the parent's session has started afresh.

        With `page`, items are stored once for that id, however often they are collected.
        """
        harvest, limits = Harvest(), self._limits
        async for result in iterate(results):
            if isinstance(result, Request):
                harvest.requests += 1
                if harvest.requests > limits.requests_per_page:
                    raise LimitExceeded(f"over limits.requests_per_page ({limits.requests_per_page})")
                self._add_child(harvest, result, parent, known, restarts if result.session == parent.session else 0)
            else:
                if len(harvest.items) >= limits.items_per_page:
                    raise LimitExceeded(f"over limits.items_per_page ({limits.items_per_page})")
                await self.add_item(harvest, result, page and digest(b"item %d %s" % (len(harvest.items), page)))
        self.count(harvest)
        return harvest

    def count(self, harvest: Harvest) -> None:
        for fields in harvest.fields:
            self._tally.item(fields)
        for name in harvest.counts:
            self._tally.counters[name] += 1

    async def add_item(self, harvest: Harvest, result: Any, default_key: bytes) -> None:
        if item := await self._pipeline.process(result):
            harvest.items.append((item.key or default_key, item.data))
            harvest.fields.append(item.fields)
        else:
            harvest.counts.append("dropped")

    def _add_child(
        self, harvest: Harvest, request: Request, parent: Request, known: Container[bytes], restarts: int
    ) -> None:
        if why := self._reason_to_skip(request, parent):
            harvest.counts.append(f"skipped:{why}")
            return
        id = os.urandom(SIZE) if request.dont_filter else fingerprint(request)
        if restarts:
            id = restart_id(id, restarts)
        if id not in known:
            request.depth = parent.depth + 1
            request.allow_private = may_be_private(parent, request.url)
            entry = self.entry(request, id, boost=restarts * _RESTART_PRIORITY)
            harvest.entries.append(entry._replace(dedupe=False) if request.dont_filter else entry)

    def _reason_to_skip(self, request: Request, parent: Request) -> str:
        if request.problem:
            log.debug("Skipped a link", page=parent.url, problem=request.problem)
            return "link"
        if not self._spider.allows(request.url):
            return "offsite"
        return "depth" if self._max_depth is not None and parent.depth >= self._max_depth else ""

    def entry(self, request: Request, id: bytes, boost: int = 0) -> Entry:
        priority = max(-MAX_PRIORITY, min(MAX_PRIORITY, request.priority + boost))
        lane = lane_of(need_of(request, self._spider))
        return Entry(id, lane, priority, request.session or "", encode_request(request, self._spider))
