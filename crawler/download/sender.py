"""One hop: a request goes through a leased exit, and comes back as a response with a verdict."""

import asyncio
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from crawler.bans import Detector, Verdict, judge
from crawler.base.version import __version__
from crawler.broker import Lease, LeaseLost
from crawler.download.hooks import SECRET_HEADERS, Hooks
from crawler.download.refreshes import Refreshes
from crawler.download.rendering import RenderChoices
from crawler.reports.stats import Stats
from crawler.settings import Settings
from crawler.transport import FetchError, HttpCache, PacedTransport, open_transport
from crawler.web import CookieJar, Request, Response
from crawler.web.fingerprints import script_route

if TYPE_CHECKING:
    from crawler.transport.browser import BrowserTransport

USER_AGENT = f"crawler/{__version__}"


class _Trip:
    """What the transport may ask of the lease during one fetch. It adds up the bytes, for the bill."""

    def __init__(self, lease: Lease, allow_private: bool) -> None:
        self.clear = lease.clear
        self.allow_private = allow_private
        self.timeout = lease.timeout
        self.size = 0

    def count(self, size: int) -> None:
        self.size += size


def _merged(under: Mapping[str, str], over: dict[str, str]) -> dict[str, str]:
    given = {name.lower() for name in over}
    return {name: value for name, value in under.items() if name.lower() not in given} | over


class Sender:
    """Puts a request on the wire and judges the answer. A process has one, whichever store it is working with."""

    def __init__(self, settings: Settings, hooks: Hooks, stats: Stats) -> None:
        self.settings, self.hooks, self.stats = settings, hooks, stats
        self.cache = HttpCache(settings) if settings.cache.enabled and not hooks.takes_screenshots else None
        self.render_choices = RenderChoices()
        self.in_browser: set[Lease] = set()
        """The leases of pages that the browser is at work on, and which so wait for no answer."""
        self.refreshes = Refreshes(settings.follow.meta_refresh)
        self._detector = Detector(settings.bans)
        self._transport = open_transport(settings)
        self._headers = _merged({"User-Agent": USER_AGENT}, Request("http://a/", headers=hooks.headers).headers)
        self._public_headers = {k: v for k, v in self._headers.items() if k.lower() not in SECRET_HEADERS}
        self._user_agent = Request("http://a/", headers=self._headers).header("User-Agent")

    async def aclose(self) -> None:
        await self._transport.close()
        if "browser" in vars(self):
            await self.browser.close()

    @cached_property
    def browser(self) -> "BrowserTransport":
        from crawler.transport.browser import BrowserTransport

        return BrowserTransport(self.settings)

    def user_agent(self, request: Request) -> str:
        return (request.headers and request.header("User-Agent")) or self._user_agent

    async def prepare(self, request: Request, jar: CookieJar | None, foreign: bool) -> Request:
        """The request as it will be sent. A `foreign` origin, reached by redirect, gets no credentials."""
        sent = request.copy()
        defaults = self._public_headers if foreign else self._headers
        sent.headers = _merged(defaults, sent.headers) if sent.headers else dict(defaults)
        if jar and (cookies := jar.header(sent.url)):
            names = {pair.partition("=")[0] for pair in cookies.split("; ")}
            own = [pair for pair in sent.header("Cookie").split("; ") if pair and pair.partition("=")[0] not in names]
            sent.headers = _merged(sent.headers, {"Cookie": "; ".join([*own, cookies])})
        return await self.hooks.prepare(sent)

    async def send(self, request: Request, sent: Request, lease: Lease, tab: PacedTransport | None = None) -> Response:
        """Send `sent`, which is `request` as prepared, when the pace allows. Raises FetchError or LeaseLost.

        With a browser's `tab`, the page is rendered there.
        """
        transport = tab or self._transport
        trip = _Trip(lease, request.allow_private or self.settings.network.allow_private)
        try:
            async with asyncio.timeout(None) as lease.deadline:
                await lease.pause()
                response = await transport.exchange(sent, lease.proxy, trip)
        except TimeoutError:
            raise LeaseLost from None
        except FetchError:
            lease.arrived(latest=not transport.exact)
            raise
        finally:
            lease.deadline = None
            self.stats.traffic(lease.proxy, trip.size)
        lease.arrived(latest=not transport.exact)
        return self.adopt(response, request)

    def adopt(self, response: Response, request: Request) -> Response:
        """Make a response the answer to the caller's own request, under the limits in force."""
        route = script_route(response.url) if response.rendered else ""
        response.request, response.url = request, response.url.partition("#")[0] + route
        response.max_nesting = self.settings.limits.nesting
        return response

    def looks_refused(self, page: Response, request: Request) -> bool:
        """Whether a page that may not be finished is a block page. Nothing is learnt, and `expect` does not count."""
        page.request = request.replace(expect=None)
        return bool(self._detector.examine(page) and judge(page, self.hooks, self._detector))

    def judge(self, response: Response, lease: Lease, builtin_rules_only: bool) -> Verdict | None:
        """Why the response is a refusal, if it is one. Raises FetchError if it is our proxy's own error page."""
        detector = self._detector
        verdict = detector.examine(response) if builtin_rules_only else judge(response, self.hooks, detector)
        if not verdict or verdict.kind != "proxy":
            return verdict
        if lease.exit and not response.request.url.startswith("https:"):
            raise FetchError(verdict.reason, "proxy" if response.status == 407 else "gateway")
        # Our proxy has no say in a direct request or inside a tunnel; there, such a page is the site's own error.
        return replace(verdict, kind="outage") if response.status < 400 else None
