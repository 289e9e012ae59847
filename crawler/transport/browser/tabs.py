"""Keeps a browser running, and its tabs ready for their next page."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from crawler.base.browsers import NoBrowser
from crawler.proxies import Proxy
from crawler.settings.schema import Settings
from crawler.transport.base import FetchError, Trip
from crawler.transport.browser.chromium import Chromium
from crawler.transport.browser.load import PageLoad, browser_error
from crawler.transport.browser.tab import Owner, Tab
from crawler.transport.browser.visit import Visit
from crawler.transport.tunnel import Dialer
from crawler.web import Request, Response

_PAGES_PER_BROWSER = 500
"""Then it is replaced, with whatever it has leaked."""
_OPENING_SECONDS = 60.0
_STARTS = 2
"""Failures in a row to start, after which this process has no browser."""


class Tabs:
    """The browser's open tabs. There are at most `browser.pages`, provided that no more pages are asked for at once."""

    def __init__(self, settings: Settings, executable: str | None) -> None:
        self._settings, self._executable = settings, executable
        self._dialer = Dialer(settings)
        self._browsers: list[Chromium] = []
        """The last takes new pages. Any other is only finishing those that it has."""
        self._starting = asyncio.Lock()
        self._idle: list[Tab] = []
        self._in_use = self._failed_starts = 0
        self._start_error = ""
        self._chores: set[asyncio.Task[None]] = set()

    @property
    def ready(self) -> bool:
        """Whether the next page needs no browser to be started."""
        return bool(self._browsers) and self._takes_pages(self._browsers[-1])

    async def running(self, user_agent: str) -> Chromium:
        """The browser for the next page, started if need be. Raises NoBrowser."""
        async with self._starting:
            if not (self.ready and await self._browsers[-1].check()):
                while self._idle:
                    await self._idle.pop().close()
                await self._close_unused()
                self._browsers.append(await self._start(user_agent))
            return self._browsers[-1]

    async def _start(self, user_agent: str) -> Chromium:
        while self._failed_starts < _STARTS:
            chromium = Chromium(self._settings)
            try:
                await chromium.start(self._executable, user_agent)
            except NoBrowser as error:
                self._failed_starts, self._start_error = self._failed_starts + 1, str(error)
            else:
                self._failed_starts = 0
                return chromium
        raise NoBrowser(self._start_error)

    async def render(self, request: Request, proxy: Proxy | None, trip: Trip, visit: Visit) -> Response:
        tab, reusable = None, False
        self._in_use += 1
        try:
            owner = Owner.of(request)
            chromium = await self.running(owner.user_agent)
            chromium.pages += 1
            if (tab := self._take_idle(owner)) is None:
                tab = Tab(chromium, owner)
                await self._open(tab)
            load = PageLoad(tab, request, proxy, trip, visit, self._dialer, self._settings)
            response = await load.run()
            reusable = await tab.wipe(load.navigation.origins) and self._takes_pages(chromium)
            return response
        except FetchError as error:
            # A dying browser drops its connections first, which is no fault of the exit's.
            if error.fault == "network" and tab and not await tab.chromium.check():
                raise FetchError("the browser died", "browser") from None
            raise
        finally:
            self._in_use -= 1
            if tab and reusable:
                self._idle.append(tab)
            elif tab:
                self._in_background(self._discard(tab))

    async def close(self) -> None:
        for tab in self._idle:
            tab.relay.close()
        self._idle.clear()
        await asyncio.gather(*(chromium.close() for chromium in self._browsers))
        await asyncio.gather(*self._chores)
        self._browsers.clear()

    def _takes_pages(self, chromium: Chromium) -> bool:
        return chromium.alive and chromium.pages < _PAGES_PER_BROWSER

    def _take_idle(self, owner: Owner) -> Tab | None:
        for tab in reversed(self._idle):
            if tab.owner == owner and not tab.spoiled:
                self._idle.remove(tab)
                return tab
        if self._idle and len(self._idle) + self._in_use > self._settings.browser.pages:
            self._in_background(self._discard(self._idle.pop(0)))
        return None

    async def _open(self, tab: Tab) -> None:
        try:
            async with asyncio.timeout(_OPENING_SECONDS):
                await tab.open(self._settings.network.verify_tls)
        except Exception as error:
            await tab.chromium.close()
            raise browser_error(error) from None

    async def _discard(self, tab: Tab) -> None:
        await tab.close()
        await self._close_unused()

    async def _close_unused(self) -> None:
        for chromium in [one for one in self._browsers if not one.tabs and not self._takes_pages(one)]:
            await chromium.close()
            if chromium in self._browsers:
                self._browsers.remove(chromium)

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """So that it goes on when the request is cancelled, and holds up no lease."""
        task = asyncio.create_task(work)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
