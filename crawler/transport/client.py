"""The built-in transport: one request, through one exit, on a kept-alive connection.

It is not built on a general client, because those send a dropped request again unasked, have no moment between
connecting and sending at which to keep the pace, and put proxy passwords in their errors.
"""

import asyncio
import math
import ssl
from time import monotonic

from crawler.proxies import Proxy
from crawler.settings.schema import Settings
from crawler.transport.answers import Answer, NotHttp
from crawler.transport.base import FetchError, Trip
from crawler.transport.connection import Connection, Dropped
from crawler.transport.errors import describe, proxy_answer, wrong_protocol
from crawler.transport.idle import IdleConnections, idle_capacity
from crawler.transport.messages import Origin, forwards, limits_for, split_url, write_request
from crawler.transport.trips import unpaced_trip
from crawler.transport.tunnel import Dialer
from crawler.transport.verbatim import Verbatim, VerbatimAnswer
from crawler.web import Request, Response

IDEMPOTENT = frozenset(("GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"))
# A request that cannot be repeated must not meet the server's idle timeout, and the shortest in common use is 2 s.
_FRESH_SECONDS = 1.5
# No server's idle timeout is this short: a connection that ends sooner was turned away.
_TURNED_AWAY_SECONDS = 0.5
_ONE_SHOT_SECONDS = 60.0
_ONE_SHOT_ENTRIES = 10_000


class HttpTransport:
    """Fetches over HTTP/1.1, directly or through an HTTP, HTTPS or SOCKS proxy. Close it when you are done."""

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
        """Fetch at once. Called from a user's transport, it keeps the crawl's rule on private addresses."""
        return await self.exchange(request, proxy, unpaced_trip(request.allow_private or self._allow_private))

    async def exchange(self, request: Request, proxy: Proxy | None, trip: Trip) -> Response:
        """Connect, wait for the trip's turn, and fetch."""
        origin, path = split_url(request.url, self._limits.url, trip.allow_private)
        forwarder = proxy if proxy and forwards(proxy, origin) else None
        verbatim = wish if isinstance(wish := request.meta.get("verbatim"), Verbatim) else None
        upload = verbatim.upload if verbatim else None
        data = write_request(request, origin, path, forwarder, upload.framing if upload else "")
        patience: float | None = getattr(trip, "timeout", None)
        repeatable = request.method in IDEMPOTENT and not upload

        # A direct connection that was opened unchecked may lead to a private address.
        route = (origin, proxy or trip.allow_private)
        peer = forwarder.address if forwarder else origin
        time_left = timeout = (verbatim and verbatim.timeout) or self._timeout
        connection = self._idle.take(route) if repeatable else self._idle.take(route, _FRESH_SECONDS)
        if connection is None:
            started = monotonic()
            connection = await self._connect(origin, proxy, trip.allow_private, patience)
            time_left -= monotonic() - started
        connection.timeout = timeout
        limits, head = limits_for(request, self._limits), request.method == "HEAD"
        answer = VerbatimAnswer(limits, verbatim, head_only=head) if verbatim else Answer(limits, head_only=head)
        try:
            await trip.clear()
            if not connection.usable:
                raise self._closed_unused(connection, peer)
            try:
                body = await connection.round_trip(data, answer, time_left, patience, upload.wire() if upload else None)
            except (Dropped, NotHttp) as error:
                raise self._no_answer(error, connection, peer, repeatable) from None
            finally:
                # Whoever reads a streamed body counts it.
                trip.count(len(data) + (upload.size if upload else 0) + (0 if answer.streamed else answer.received))
            if forwarder and answer.status > 400 and (failure := proxy_answer(answer.status, answer.headers)):
                raise failure
        except BaseException:
            connection.abort()
            raise
        if not answer.streamed:
            if answer.keep_alive and connection.usable and self._worth_keeping(proxy, peer, answer):
                self._idle.put(route, connection)
            else:
                connection.abort()
        if isinstance(answer, VerbatimAnswer):
            return answer.response(request, body, connection)
        response = Response(request.url, status=answer.status, headers=answer.headers, body=body, request=request)
        response.max_size = limits.body
        return response

    async def close(self) -> None:
        self._closed = True
        self._idle.clear()
        await asyncio.sleep(0)  # The loop closes aborted sockets on its next turn.

    async def _connect(
        self, origin: Origin, proxy: Proxy | None, allow_private: bool, patience: float | None
    ) -> Connection:
        loop, dialer = asyncio.get_running_loop(), self._dialer
        timeout = min(dialer.timeout, patience or math.inf)
        deadline = loop.time() + timeout
        if proxy and forwards(proxy, origin):
            reader, writer = await dialer.connect_to_proxy(proxy, timeout)
        else:
            host, port = origin.host, origin.port
            reader, writer = await dialer.tunnel(host, port, proxy, allow_private=allow_private, timeout=timeout)
        connection = Connection(writer, self._timeout)
        try:
            if reader.at_eof() or writer.is_closing():
                connection.abort()
            elif origin.tls:
                async with asyncio.timeout_at(deadline):
                    name = origin.host.rstrip(".")
                    secured = await loop.start_tls(writer.transport, connection, dialer.tls, server_hostname=name)
                connection.attach(secured or writer.transport)
            else:
                connection.attach(writer.transport)
        except BaseException as error:
            connection.abort()
            if not isinstance(error, OSError):
                raise
            reason = f"cannot connect to {origin.authority}: {describe(error)}"
            if not isinstance(error, ssl.SSLCertVerificationError):
                raise FetchError(reason, sent=False) from None
            reason += "; trust its issuer with SSL_CERT_FILE, or see network.verify_tls"
            raise FetchError(reason, "certificate" if proxy else "request", sent=False) from None
        return connection

    def _closed_unused(self, connection: Connection, peer: str | Origin) -> FetchError:
        """The error for a connection that was closed before the request could be written."""
        if connection.requests or (connection.lost_at or monotonic()) - connection.opened_at > _TURNED_AWAY_SECONDS:
            self._note_stale(connection, peer, connection.requests)
            return FetchError("the connection was closed while the request waited for its turn", "stale", sent=False)
        if isinstance(peer, Origin):
            return FetchError("the connection was closed as soon as it was open", sent=False)
        return FetchError("the proxy closed the connection as soon as it was open", "proxy", sent=False)

    def _no_answer(self, error: FetchError, connection: Connection, peer: str | Origin, repeatable: bool) -> FetchError:
        """The error for a request that was written, and got nothing or nonsense."""
        answered_before = connection.requests - 1
        if isinstance(error, Dropped) and answered_before:
            self._note_stale(connection, peer, answered_before)
            reason = "a kept-alive connection was closed before any answer"
            return FetchError(reason, "stale" if repeatable else "network")
        if isinstance(error, NotHttp) and not answered_before and not isinstance(peer, Origin):
            return FetchError(wrong_protocol("HTTP").reason, "proxy")
        return FetchError(error.reason)

    def _note_stale(self, connection: Connection, peer: str | Origin, answers: int) -> None:
        """Remember a peer that seems to close after each answer."""
        if len(self._one_shot) >= _ONE_SHOT_ENTRIES:
            self._one_shot.clear()
        if not isinstance(peer, Origin):
            self._one_shot[peer] = math.inf
        elif answers == 1 and (connection.lost_at or monotonic()) - connection.last_read < _TURNED_AWAY_SECONDS:
            # A site may only have been restarting, and its handshakes are dear.
            self._one_shot[peer] = monotonic() + _ONE_SHOT_SECONDS

    def _worth_keeping(self, proxy: Proxy | None, peer: str | Origin, answer: Answer) -> bool:
        if self._closed or (proxy and proxy.rotating):
            return False
        # A stale connection wastes the exit's turn, and would break every chain of redirects at its second hop.
        if self._one_shot and self._one_shot.get(peer, 0) > monotonic():
            return False
        return isinstance(peer, Origin) or "tinyproxy" not in answer.headers.get("Via", "")
