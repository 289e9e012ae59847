"""One blind tunnel: the connection through the exit, and the bytes that pass in both directions."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from crawler.base.aio import first, together
from crawler.proxies import Proxy
from crawler.serve.connection import PIECE, Connection
from crawler.transport import Dialer, Trip
from crawler.transport.tunnel import Streams
from crawler.web import Request, Response

Count = Callable[[int], None]
Idle = Callable[[bool], float]
"""The seconds of silence to bear, given whether the client spoke last."""

_TICK = 0.5


class Tunnel:
    """Leads to `host` and `port`. To the downloader it is a transport, whose one request is to open it."""

    exact = False

    def __init__(self, dialer: Dialer, host: str, port: int) -> None:
        self._dialer, self._host, self._port = dialer, host, port
        self._site: Streams | None = None
        self._last_heard = 0.0
        self._client_spoke_last = False

    async def exchange(self, request: Request, proxy: Proxy | None, trip: Trip) -> Response:
        await trip.clear()
        await self.dial(proxy, trip.allow_private)
        return Response(request.url, request=request)

    async def close(self) -> None:
        self.cut()

    async def dial(self, proxy: Proxy | None, allow_private: bool) -> None:
        """Raises FetchError."""
        self.cut()
        self._site = await self._dialer.tunnel(self._host, self._port, proxy, allow_private=allow_private)

    def cut(self) -> None:
        if self._site:
            self._site[1].transport.abort()

    async def relay(self, client: Connection, count: Count, idle: Idle) -> None:
        """Return when the site has finished, either end breaks off, or both have been silent for too long."""
        assert self._site
        reader, writer = self._site

        async def until_idle() -> None:
            await together(self._to_site(client, writer, count), self._time_out(idle))

        self._last_heard = monotonic()
        with suppress(OSError):
            await first(self._to_client(reader, client, count), until_idle())

    async def _to_site(self, client: Connection, site: asyncio.StreamWriter, count: Count) -> None:
        while (data := await client.read()) and not site.is_closing():
            self._last_heard, self._client_spoke_last = monotonic(), True
            count(len(data))
            site.write(data)
            await site.drain()
        if site.is_closing():
            return
        # A client that has finished sending may still be reading.
        if site.can_write_eof():
            site.write_eof()
        elif not self._client_spoke_last:
            self.cut()

    async def _to_client(self, site: asyncio.StreamReader, client: Connection, count: Count) -> None:
        while data := await site.read(PIECE):
            self._last_heard, self._client_spoke_last = monotonic(), False
            count(len(data))
            client.write(data)
            await client.drain()

    async def _time_out(self, idle: Idle) -> None:
        while monotonic() < self._last_heard + idle(self._client_spoke_last):
            await asyncio.sleep(min(_TICK, idle(False) / 4))
        raise TimeoutError
