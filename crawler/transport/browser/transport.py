"""The browser as a transport, and the queue for its tabs."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from crawler.base.browsers import find_browser
from crawler.proxies import Proxy
from crawler.settings.schema import Settings
from crawler.transport.base import Trip
from crawler.transport.browser.visit import Visit
from crawler.transport.messages import split_url
from crawler.web import Request, Response

if TYPE_CHECKING:
    from crawler.transport.browser.tabs import Tabs


class Seat:
    """One of `browser.pages`, as one page's transport. It is taken before a lease, so no exit waits for a tab."""

    exact = False
    """A page goes on sending until it is read, so its exit's interval counts from then."""

    def __init__(self, tabs: "Tabs", settings: Settings, free: asyncio.Semaphore, visit: Visit) -> None:
        self._tabs, self._limits, self._visit = tabs, settings.limits, visit
        self._free: asyncio.Semaphore | None = free

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def exchange(self, request: Request, proxy: Proxy | None, trip: Trip) -> Response:
        split_url(request.url, self._limits.url, trip.allow_private)  # It raises for a URL that may not be fetched.
        self._visit.on_busy(True)
        try:
            return await self._tabs.render(request, proxy, trip, self._visit)
        finally:
            self._visit.on_busy(False)

    async def close(self) -> None:
        if self._free:
            self._free.release()
            self._free = None


class BrowserTransport:
    """Renders a request's page through one exit. It costs nothing until the first page."""

    exact = Seat.exact

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._free = asyncio.Semaphore(settings.browser.pages)
        self._tabs: Tabs | None = None

    async def reserve(self, visit: Visit, user_agent: str, on_wait: Callable[[], None] | None = None) -> Seat:
        """Wait for a seat in a running browser, calling `on_wait` if there is none at once. Raises NoBrowser."""
        if self._tabs is None:
            executable = find_browser(self._settings.browser.executable)
            from crawler.transport.browser.tabs import Tabs

            self._tabs = Tabs(self._settings, executable)
        if on_wait and (self._free.locked() or not self._tabs.ready):
            on_wait()
        await self._free.acquire()
        seat = Seat(self._tabs, self._settings, self._free, visit)
        try:
            await self._tabs.running(user_agent)
        except BaseException:
            await seat.close()
            raise
        return seat

    async def exchange(self, request: Request, proxy: Proxy | None, trip: Trip, visit: Visit | None = None) -> Response:
        async with await self.reserve(visit or Visit(), request.header("User-Agent")) as seat:
            return await seat.exchange(request, proxy, trip)

    async def close(self) -> None:
        if self._tabs:
            await self._tabs.close()
