"""Decides when a page is ready, and reads it."""

import asyncio
import json
import re
from contextlib import suppress
from time import monotonic
from typing import Any

from playwright.async_api import CDPSession, Error

from crawler.bans.shells import lacks_content
from crawler.settings.schema import Settings
from crawler.transport.answers import too_large
from crawler.transport.browser.documents import labelled_utf8
from crawler.transport.browser.navigation import Navigation
from crawler.transport.browser.traffic import Traffic
from crawler.transport.browser.visit import Visit
from crawler.web import Response

_TICK = 0.1
_QUIET = 0.5
"""Seconds without a request, after which a page is taken to have loaded."""
_LINGER = 2.0
"""The quiet allowed to a refusal, which may be about to move on by itself, and to a page that is still empty."""
_STRAGGLERS = 1.0
"""Once the expected element is there, how long the page's last fetches are given to be captured."""

_OUR_PSEUDO_ELEMENTS = re.compile(r"::(?:text|attr\([^)]*\))")
# A selector that the browser does not know is left to our own parser, which has the last word in any case.
_HAS = "(() => { try { return !!document.querySelector(%s) } catch { return true } })()"
_READ = """(() => {
    const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
    const html = doctype + (document.documentElement?.outerHTML ?? "");
    return [location.href, html.length > %d ? null : html.toWellFormed()];
})()"""


class Reader:
    """Waits until one page is ready, and makes a response of it."""

    def __init__(
        self, cdp: CDPSession, navigation: Navigation, traffic: Traffic, visit: Visit, settings: Settings
    ) -> None:
        self._cdp, self._navigation, self._traffic, self._visit = cdp, navigation, traffic, visit
        self._wait, self._limits = settings.browser.wait, settings.limits
        # The rest of the time is for reading the page.
        self._time = max(settings.engine.timeout - 2, settings.engine.timeout * 0.8)
        self._parsed = 0
        """The number of the last document whose markup is all there."""
        self._since = 0.0

    @property
    def out_of_time(self) -> bool:
        return 0 < self._navigation.left_at < monotonic() - self._time

    def parsed(self) -> None:
        self._parsed, self._since = self._navigation.documents, monotonic()
        self._traffic.touch()

    async def settled(self, expect: str | None, patient: bool = True) -> Response:
        """The page, once it has what is expected or has stopped working on it.

        Without `patient`, a page that has fallen quiet is not waited on for long.
        """
        selector = expect if expect != "json" else None
        self._since, found_at, read_at = monotonic(), 0.0, 0.0
        while True:
            await self._next_change()
            navigation, now = self._navigation, monotonic()
            if not (navigation.head and (self.out_of_time or await self._is_parsed())):
                continue
            if selector and await self._evaluate(_HAS % json.dumps(_OUR_PSEUDO_ELEMENTS.sub("", selector))):
                found_at = found_at or now
                if self._traffic.awaits_data and now < found_at + _STRAGGLERS and not self.out_of_time:
                    continue
                if (page := await self._read()) and page.css(selector):
                    return page
            due = self._traffic.idle >= _QUIET or now > self._since + self._wait
            if (due and now > read_at + _QUIET) or self.out_of_time:
                read_at = now
                if (page := await self._read()) and (self.out_of_time or self._is_final(page, selector, patient)):
                    return page

    async def _is_parsed(self) -> bool:
        """A page that breaks off its own parsing, as by opening an app's link, sends no event."""
        if self._parsed == self._navigation.documents:
            return True
        return self._traffic.idle >= _QUIET and await self._evaluate("document.readyState") == "complete"

    def _is_final(self, page: Response, selector: str | None, patient: bool) -> bool:
        """Of a page that is quiet, or has been restless for all of `browser.wait`."""
        idle, limit = self._traffic.idle, self._since + self._wait
        if page.status in (404, 410):
            return True
        if page.status >= 400 or self._visit.is_refusal(page):
            return idle >= _LINGER or monotonic() > limit
        if not lacks_content(page, selector):
            return True
        if idle >= _LINGER and not (selector and patient):
            return True
        # A slow answer that was asked for in time may yet bring the content.
        return limit < min(monotonic(), self._traffic.waiting_since)

    async def _next_change(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_TICK):
                await self._traffic.changed.wait()
        self._traffic.changed.clear()

    async def _read(self) -> Response | None:
        """None if the page was moving on."""
        head = self._navigation.head
        found = await self._evaluate(_READ % self._limits.body)
        if not found or not head or head is not self._navigation.head or not found[0].startswith("http"):
            return None
        if found[1] is None or len(body := found[1].encode()) > self._limits.body:
            raise too_large(self._limits.body)
        headers = labelled_utf8(list(head.headers.items()), body)
        page = Response(found[0], status=head.status, headers=headers, body=body, encoding="utf-8")
        page.max_nesting = self._limits.nesting
        return page

    async def _evaluate(self, script: str) -> Any:
        """None between documents. Playwright's own `evaluate` would first inject a large script into each."""
        if self._navigation.under_way:
            return None
        try:
            answer = await self._cdp.send("Runtime.evaluate", {"expression": script, "returnByValue": True})
        except Error:
            return None
        return None if self._navigation.under_way else answer["result"].get("value")
