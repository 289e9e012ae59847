"""The default transport: one request, through one exit, on a kept-alive connection.

It drives aiohttp's protocol and parser without `ClientSession`. The session sends a dropped request again
unasked, has no moment between connecting and sending at which to keep the pace, does not speak SOCKS,
loses header bytes that are not UTF-8, and puts proxy passwords in its errors.
"""

import asyncio
import math
from time import monotonic

from aiohttp.http import HttpProcessingError
from aiohttp.http_exceptions import BadStatusLine

from crawler.proxies import Proxy
from crawler.settings.schema import Settings
from crawler.transport.base import FetchError, Trip
from crawler.transport.blame import describe, proxy_answer
from crawler.transport.connection import FAILURES, Connection
from crawler.transport.dialer import dial
from crawler.transport.handshakes import wrong_protocol
from crawler.transport.idle import IdleConnections, idle_capacity
from crawler.transport.messages import Origin, forwards, split_url, write_request
from crawler.transport.trips import check_url, unpaced_trip
from crawler.transport.tunnel import Dialer
from crawler.web import Request, Response

# No server's idle timeout is this short: a connection that ends sooner was turned away.
_TURNED_AWAY_SECONDS = 0.5
_ONE_SHOT_SECONDS = 60.0
_ONE_SHOT_ENTRIES = 10_000


class HttpTransport:
    exact = True
    """The request leaves the moment that `trip.clear()` returns."""

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        self._allow_private = settings.network.allow_private
        self._timeout = settings.engine.timeout
        self._limits = settings.limits
        self._dialer = Dialer(settings)
        self._idle = IdleConnections(idle_capacity(settings.engine.concurrency))
        self._closed = False
        self._one_shot: dict[str | Origin, float] = {}
        """The sites and forwarding proxies that close after each answer without saying so, and until when."""

    async def fetch(self, request: Request, proxy: Proxy | None = None) -> Response:
        """Fetch at once, outside any engine."""
        return await self.exchange(request, proxy, unpaced_trip(request.allow_private or self._allow_private))

    async def exchange(self, request: Request, proxy: Proxy | None, trip: Trip) -> Response:
        origin, path = split_url(request.url)
        check_url(request.url, origin, self._limits, trip)
        forwarder = proxy if proxy and forwards(proxy, origin) else None
        data = write_request(request, origin, path, forwarder)

        # A direct connection that was opened unchecked may lead to a private address.
        route = (origin, proxy or trip.allow_private)
        peer = forwarder.address if forwarder else origin
        time_left = self._timeout
        connection = self._idle.take(route)
        if connection is None:
            connection = await dial(self._dialer, self._limits, origin, proxy, trip.allow_private)
            time_left -= monotonic() - connection.opened_at
        first_reuse = connection.requests == 1
        try:
            await trip.clear()
            if not connection.usable:
                raise _closed_unused(connection, forwarder)
            response = await self._send(connection, request, data, forwarder, trip, time_left)
        except BaseException as error:
            connection.abort()
            if isinstance(error, FetchError) and error.fault == "stale":
                idle = (connection.lost_at or monotonic()) - connection.last_read
                if forwarder or (first_reuse and idle < _TURNED_AWAY_SECONDS):
                    self._note_one_shot(peer)
            raise
        if connection.usable and self._worth_keeping(proxy, peer, response):
            self._idle.put(route, connection)
        else:
            connection.abort()
        return response

    def _note_one_shot(self, peer: str | Origin) -> None:
        if len(self._one_shot) >= _ONE_SHOT_ENTRIES:
            self._one_shot.clear()
        # A site may only have been restarting, and its handshakes are dear.
        self._one_shot[peer] = monotonic() + _ONE_SHOT_SECONDS if isinstance(peer, Origin) else math.inf

    def _worth_keeping(self, proxy: Proxy | None, peer: str | Origin, response: Response) -> bool:
        if self._closed or (proxy and proxy.rotating):
            return False
        # A stale connection wastes the exit's turn, and would break every chain of redirects at its second hop.
        if self._one_shot and self._one_shot.get(peer, 0) > monotonic():
            return False
        return isinstance(peer, Origin) or "tinyproxy" not in response.headers.get("Via", "")

    async def _send(
        self,
        connection: Connection,
        request: Request,
        data: bytes,
        forwarder: Proxy | None,
        trip: Trip,
        time_left: float,
    ) -> Response:
        failure: FetchError | None
        try:
            async with asyncio.timeout(time_left):
                message, body = await connection.round_trip(data, head_only=request.method == "HEAD")
        except FAILURES as error:
            failure = self._failure(error, connection, forwarder)
        else:
            failure = proxy_answer(message.code, message.headers) if forwarder and message.code > 400 else None
        finally:
            trip.count(len(data) + connection.received)
        # Raised out here so that it has no context: the original error may quote what a proxy said.
        if failure:
            raise failure
        response = Response(request.url, status=message.code, headers=message.headers, body=body, request=request)
        response.max_size = self._limits.body
        return response

    def _failure(self, error: Exception, connection: Connection, forwarder: Proxy | None) -> FetchError:
        if isinstance(error, TimeoutError):
            limit = f"engine.timeout ({self._timeout:g} s)"
            if connection.trickled(self._timeout):
                return FetchError(f"the body was still trickling in at {limit}", "request")
            return FetchError(f"timed out: no {'whole body' if connection.answered else 'answer'} in {limit}")
        if connection.answered:
            return FetchError("the body was cut short")
        if isinstance(error, HttpProcessingError):
            if forwarder and connection.requests == 1 and isinstance(error.__cause__, BadStatusLine):
                return wrong_protocol("HTTP")
            return FetchError("the answer is not valid HTTP")
        if connection.requests > 1 and not connection.received:
            return FetchError("a kept-alive connection was closed before any answer", "stale")
        return FetchError(f"no answer: {describe(error)}")

    async def close(self) -> None:
        self._closed = True
        self._idle.clear()
        await asyncio.sleep(0)  # The loop closes aborted sockets on its next turn.


def _closed_unused(connection: Connection, forwarder: Proxy | None) -> FetchError:
    lifetime = (connection.lost_at or monotonic()) - connection.opened_at
    if connection.requests or lifetime > _TURNED_AWAY_SECONDS:
        return FetchError("the connection was closed while the request waited for its turn", "stale")
    if forwarder:
        return FetchError("the proxy closed the connection as soon as it was open", "proxy")
    return FetchError("the connection was closed as soon as it was open")
