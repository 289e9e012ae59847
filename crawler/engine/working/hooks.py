"""The spider, as the downloader sees it."""

import asyncio
from contextlib import suppress
from typing import Any

from crawler.base.errors import Banned, UsageError
from crawler.download import Hooks
from crawler.spider import Spider, call_back, decode_request, encode_request, iterate, resolve
from crawler.spider.statuses import handles_status
from crawler.web import Request, Response

_STATUS_RULES = ("status", "block-title")
"""The detector's rules that go by the status, or by a title that only spells it out."""


class SpiderHooks(Hooks):
    """Answers the downloader's questions from the spider's attributes and methods."""

    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self.headers, self.tier, self.country = spider.headers, spider.tier, spider.country and spider.country.lower()
        self._processes_requests = type(spider).process_request is not Spider.process_request

    def site(self, url: str) -> str:
        return self._spider.site(url)

    def allows(self, url: str) -> bool:
        return self._spider.allows(url)

    def handles(self, request: Request, status: int) -> bool:
        return not request.is_file and handles_status(self._spider, request, status)

    async def prepare(self, request: Request) -> Request:
        if not self._processes_requests:
            return request
        sent = await resolve(self._spider.process_request(request)) or request
        if not isinstance(sent, Request) or sent.problem:
            raise UsageError(f"process_request must return None or a Request that can be fetched, not {sent!r}")
        return sent

    def detect_ban(self, response: Response) -> Any:
        verdict = response.verdict
        if response.request.is_file and not (response.body and (response.is_html or response.is_json)):
            return verdict  # The spider's rules are about pages, and a photo would break them.
        # Whatever the spider handles, a request to slow down is obeyed, and a recognised block page is a refusal.
        by_status = verdict and verdict.rule in _STATUS_RULES and verdict.kind in ("ban", "outage")
        if by_status and verdict.retry_after is None and self._declares(response):
            response.verdict = None
        return self._spider.detect_ban(response)

    def _declares(self, response: Response) -> bool:
        return response.status >= 400 and self.handles(response.request, response.status)

    async def check_probe(self, response: Response) -> None:
        """Run the callback, and drop whatever it yields."""
        try:
            async with asyncio.timeout(self._spider.config.engine.timeout):
                async for _ in iterate(call_back(self._spider, response)):
                    pass
        except Banned:
            raise
        except Exception:  # The callback's own mistakes were reported when the page was first fetched.
            return

    def found_nothing(self, result: Any) -> bool:
        return bool(result) and not (result.requests or result.items or result.drops)

    def pack(self, request: Request) -> bytes:
        # An `on_page` may click, and so do more than ask for a page. A file may be large, and is fetched once.
        if request.on_page or request.is_file:
            return b""
        with suppress(UsageError):  # Its callback may have put something in `meta` that cannot travel.
            return encode_request(request, self._spider)
        return b""

    def unpack(self, packed: bytes) -> Request:
        return decode_request(packed, self._spider)
