"""One request through its redirects. Each hop keeps the pace, and the chain keeps its exit where it can."""

from collections.abc import Awaitable, Callable
from types import TracebackType
from typing import Self

from crawler.broker.broker import Broker
from crawler.broker.lease import Lease, Need
from crawler.engine.common.kit import Kit
from crawler.engine.common.routes import may_be_private
from crawler.engine.fetching.sending import Sender, outcome_of
from crawler.transport import FetchError
from crawler.web import CookieJar, Request, Response, origin_of, redirected

PATIENCE = 3.0
"""How long a claim waits here for an exit, before another process gets a chance at it."""


class Postponed(Exception):
    """The request cannot go now, through no fault of its own."""

    def __init__(self, seconds: float = 0) -> None:
        self.seconds = seconds
        """For how long that is known to last."""


class Skipped(Exception):
    """The request must not be sent."""

    def __init__(self, why: str) -> None:
        self.why = why


class TooManyRedirects(FetchError):
    pass


class Chain:
    """Holds its lease until it is released or left, so that blame is settled before anyone else gets the exit."""

    def __init__(self, kit: Kit, broker: Broker, sender: Sender, need: Need, jar: CookieJar | None = None) -> None:
        self.need, self.jar = need, jar
        self.lease: Lease | None = None
        """That of the latest hop. None if it came from the cache."""
        self.to_cache: list[Response] = []
        self.permit: Callable[[Chain, Request], Awaitable[None] | None] = lambda chain, request: None
        """Raises if a hop must not be sent, or returns what to await before asking again."""
        self.on_wait: Callable[[], None] | None = None
        self.on_lease: Callable[[Lease], None] = lambda lease: None
        self.builtin_rules_only = False
        """For a page that is not the spider's, which its `detect_ban` would misjudge."""
        self._kit, self._broker, self._sender = kit, broker, sender

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.release(good=False)

    def release(self, good: bool) -> None:
        if self.lease:
            self._broker.release(self.lease, good)

    def count(self, response: Response) -> None:
        if self.lease:
            self._sender.count(self.lease, outcome_of(response.status))

    async def follow(self, request: Request) -> Response:
        """The last hop's response, which the caller is to `count`."""
        hop, limit = request, self._kit.settings.limits.redirects
        for _ in range(limit + 1):
            response = await self._fetch(
                hop, foreign=hop is not request and origin_of(hop.url) != origin_of(request.url)
            )
            if cookies := response.headers.getall("Set-Cookie", ()):
                if self.jar is None and 300 <= response.status < 400:
                    self.jar = CookieJar()
                if self.jar is not None:
                    self.jar.store(hop.url, cookies)
            try:
                following = redirected(hop, response)
            except ValueError as error:
                self.count(response)
                raise FetchError(str(error), "request") from None
            if not following:
                return response
            self.count(response)
            following.allow_private = may_be_private(hop, following.url)
            hop = following
        raise TooManyRedirects(f"more than limits.redirects ({limit}) redirects", "request")

    async def _fetch(self, hop: Request, foreign: bool) -> Response:
        cache = None if self.need.probe else self._kit.cache
        if cache and (cached := cache.get(hop)):
            self.release(good=True)
            self.lease = None
            return self._sender.adopt(cached, hop)
        while waiting := self.permit(self, hop):
            self.release(good=True)
            await waiting
        lease = await self._lease(self._kit.spider.site(hop.url) if self.lease or foreign else self.need.site)
        sent = await self._sender.dress(hop, self.jar, foreign)
        response = await self._sender.send(hop, sent, lease, self.builtin_rules_only)
        if cache:
            self.to_cache.append(response)
        return response

    async def _lease(self, site: str) -> Lease:
        broker, last = self._broker, self.lease
        if last and last.site == site and last in broker.held:
            return last
        self.release(good=True)
        need, patience = self.need._replace(site=site), PATIENCE
        if last or need.probe:
            # To give up now would be to start again, and end at the same place.
            interval, spacing = broker.pacer.of(site)
            patience += self._kit.settings.engine.timeout + (interval + spacing) / 1000
        if last and last.exit and self.jar and not need.exit and broker.access.may_use(last.exit, need):
            need = need._replace(exit=last.exit.id)
        lease = await broker.acquire(need, patience, self.on_wait)
        if not lease:
            raise Postponed
        self.lease = lease
        self.on_lease(lease)
        return lease
