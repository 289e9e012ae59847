"""One page in one tab, from its request to a response or an error."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from inspect import isawaitable
from time import monotonic
from typing import Any

from playwright.async_api import Request as BrowserRequest

from crawler.bans.shells import lacks_content
from crawler.base.aio import stop
from crawler.base.errors import CrawlerError
from crawler.proxies import Proxy
from crawler.settings.schema import Settings
from crawler.transport.addresses import is_private_host
from crawler.transport.base import FetchError, Trip
from crawler.transport.browser.chromium import CLOSING_SECONDS, first_line
from crawler.transport.browser.cookies import CookieBridge
from crawler.transport.browser.navigation import Event, Navigation
from crawler.transport.browser.reading import Reader
from crawler.transport.browser.relay import Route
from crawler.transport.browser.tab import Tab
from crawler.transport.browser.traffic import Traffic
from crawler.transport.browser.visit import Visit
from crawler.transport.tunnel import Dialer
from crawler.web import Request, Response, host_of

_HARMLESS = ("net::ERR_ABORTED", "net::ERR_BLOCKED_BY_CLIENT")
_BARE_STATUS = "net::ERR_HTTP_RESPONSE_CODE_FAILURE"
_WANTS_PASSWORD = "net::ERR_INVALID_AUTH_CREDENTIALS"


class PageLoad:
    """Loads one page. It ends when the page is read, or at a redirect, an error, a crash or the deadline."""

    def __init__(
        self,
        tab: Tab,
        request: Request,
        proxy: Proxy | None,
        trip: Trip,
        visit: Visit,
        dialer: Dialer,
        settings: Settings,
    ) -> None:
        self._tab, self._request, self._trip, self._visit, self._settings = tab, request, trip, visit, settings
        self._route = Route(dialer, proxy, trip, self._may_be_private, settings.limits.body, self._end)
        self.navigation = Navigation(tab, request, trip, self._route, settings.limits, visit)
        self._traffic = Traffic(request, settings.limits)
        self._reader = Reader(tab.cdp, self.navigation, self._traffic, visit, settings)
        self._cookies = CookieBridge(tab.cdp, request, visit.cookies)
        self._outcome: asyncio.Future[Response | Exception] = asyncio.get_running_loop().create_future()
        self._tasks: set[asyncio.Task[None]] = set()
        self._mishap = ""
        """What may have kept the page from its content, through no doing of the site's defences."""

    async def run(self) -> Response:
        tab = self._tab
        with ExitStack() as listening:
            self._listen(listening)
            tab.relay.open(self._route)
            try:
                self._start(self._load())
                outcome = await self._await_outcome()
            finally:
                tab.relay.cut()
                self._route.close()
                await stop(*self._tasks)
        if isinstance(outcome, Exception):
            raise outcome
        try:
            cookies = await asyncio.wait_for(tab.context.cookies(), CLOSING_SECONDS)
        except Exception as error:
            raise browser_error(error) from None
        self._visit.cookies = self._cookies.collect(cookies)
        outcome.request, outcome.max_size = self._request, self._settings.limits.body
        outcome.rendered, outcome.captured = True, self._traffic.captured
        return outcome

    def _listen(self, listening: ExitStack) -> None:
        page, traffic = self._tab.page, self._traffic
        listeners: list[tuple[Any, str, Callable[[Any], object]]] = [
            (self._tab.cdp, "Fetch.requestPaused", lambda event: self._start(self._paused(event))),
            (page, "request", traffic.began),
            # The context also hears of the windows that `on_page` opens.
            (self._tab.context, "request", lambda request: self._route.announce(request.url)),
            # Playwright tells of a WebSocket only once it is connected.
            (self._tab.cdp, "Network.webSocketCreated", lambda event: self._route.announce(event["url"])),
            (page, "response", traffic.answered),
            (page, "requestfinished", lambda request: self._start(traffic.finished(request))),
            (page, "requestfailed", self._request_failed),
            (page, "domcontentloaded", lambda _: self._reader.parsed()),
            (page, "dialog", lambda _: self._note("it opened a dialog")),
            (page, "download", lambda _: self._note("it started a download")),
            (page, "crash", lambda _: self._end(FetchError("the page crashed its tab", "browser"))),
            (page, "close", lambda _: self._end(FetchError("the browser or its tab was closed", "browser"))),
        ]
        for source, event, listener in listeners:
            source.on(event, listener)
            listening.callback(source.remove_listener, event, listener)

    async def _await_outcome(self) -> Response | Exception:
        """The wait for the page's turn to leave is no part of `engine.timeout`."""
        navigation, timeout = self.navigation, self._settings.engine.timeout
        began = monotonic()
        while not self._outcome.done():
            waits_for_turn = navigation.under_way and not navigation.left_at
            left = timeout if waits_for_turn else (navigation.left_at or began) + timeout - monotonic()
            if left <= 0:
                limit = f"engine.timeout ({timeout:g} s)"
                if navigation.left_at and not navigation.head:
                    return FetchError(f"timed out: no answer in {limit}")
                return FetchError(
                    f"{'on_page' if navigation.steered else 'the page'} did not finish in {limit}", "browser"
                )
            await asyncio.wait([self._outcome], timeout=left)
        return self._outcome.result()

    async def _load(self) -> None:
        request, reader = self._request, self._reader
        await self._cookies.send()
        await self.navigation.watch()
        self._route.announce(request.url)
        await self._tab.cdp.send("Page.navigate", {"url": request.url})
        page = await reader.settled(request.expect, patient=not request.on_page)
        if request.on_page and page.status < 300 and not self._visit.is_refusal(page):
            await self._steer(request.on_page)
            page = await reader.settled(request.expect)
        if self._visit.screenshot is not None:
            self._visit.screenshot = await self._tab.page.screenshot(full_page=True)
        self._end(self._failure_behind(page) or page)

    async def _steer(self, on_page: Callable[..., Any]) -> None:
        self._tab.spoiled = self.navigation.steered = True
        try:
            if isawaitable(steering := on_page(self._tab.page)):
                await steering
        except Exception as error:
            # Playwright's errors, such as a click on what never appeared, may not come again. The spider's own will.
            if type(error).__module__.startswith("playwright"):
                error = FetchError(f"on_page failed: {first_line(error)}", "browser")
            self._end(error)
        self.navigation.steered = False
        self._traffic.touch()

    def _failure_behind(self, page: Response) -> FetchError | None:
        """Why a page is incomplete, if that is known. The detector would take it for a refusal, and blame its exit."""
        expect, failures = self._request.expect, self._route.failures.values()
        if page.status >= 300:
            return None
        lacking = lacks_content(page, expect)
        if (lacking or not expect) and (dead := next((one for one in failures if one.fault == "proxy"), None)):
            return FetchError(dead.reason, "proxy")
        if not lacking or self._visit.is_refusal(page):
            return None
        if self.navigation.tried_download:
            self._note("it started a download")
        if self._reader.out_of_time:
            self._note(f"it was still loading at engine.timeout ({self._settings.engine.timeout:g} s)")
        return FetchError(f"the page lacks its content: {self._mishap}", "browser") if self._mishap else None

    async def _paused(self, event: Event) -> None:
        shown, arrived = self.navigation.documents, monotonic()
        if response := await self.navigation.paused(event):
            self._end(response)
        elif self.navigation.documents != shown:
            self._traffic.forget_pending(before=arrived)

    def _request_failed(self, request: BrowserRequest) -> None:
        self._traffic.ended(request)
        error, navigation = request.failure or "", self.navigation
        if not request.url.startswith("http") or error.startswith(_HARMLESS):
            return
        if not (request.is_navigation_request() and request.frame == self._tab.page.main_frame):
            if request.resource_type in ("script", "fetch", "xhr") and host_of(request.url) == host_of(
                self._request.url
            ):
                self._note(f"one of its requests failed ({error})")
        elif error == _BARE_STATUS and navigation.head:
            self._end(navigation.head)
        elif error == _WANTS_PASSWORD:
            self._end(Response(request.url, status=401))
        else:
            self._end(self._route.failure_of(request.url) or _network_error(error, self._route.proxy))

    def _may_be_private(self, host: str) -> bool:
        """The rule for links: a page that may be private passes that to its own host, or to all if it is private."""
        if self._settings.network.allow_private:
            return True
        own = host_of(self._request.url)
        return self._trip.allow_private and (host == own or is_private_host(own))

    def _note(self, mishap: str) -> None:
        self._mishap = self._mishap or mishap

    def _start(self, work: Any) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._task_done)

    def _task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._end(error if isinstance(error, CrawlerError) else browser_error(error))

    def _end(self, outcome: Response | Exception) -> None:
        if not self._outcome.done():
            self._outcome.set_result(outcome)


def browser_error(error: Exception) -> Exception:
    """Playwright's error as ours. It raises a bare Exception when its driver is gone."""
    if type(error) in (Exception, TimeoutError) or type(error).__module__.startswith("playwright"):
        return FetchError(f"the browser failed: {first_line(error) or 'it did not answer'}", "browser")
    return error


def _network_error(code: str, proxy: Proxy | None) -> FetchError:
    if code.startswith("net::ERR_CERT_"):
        advice = "trust its issuer with SSL_CERT_FILE, or see network.verify_tls"
        return FetchError(f"bad TLS certificate ({code}); {advice}", "certificate" if proxy else "request", sent=False)
    if code.startswith(("net::ERR_UNSAFE_", "net::ERR_BLOCKED_", "net::ERR_RESPONSE_HEADERS_TOO_BIG")):
        return FetchError(f"the browser will not load the page ({code})", "request")
    return FetchError(f"the page did not load ({code})")
