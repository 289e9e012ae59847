"""The proxy on loopback that a tab talks to. It passes one page's traffic to that page's exit, and nothing else.

Chromium cannot log in to a SOCKS proxy, does not say why a proxy failed, and keeps a context on one proxy for life.
Behind a relay it needs none of that, and every byte is counted. TLS passes through untouched.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from multidict import CIMultiDict

from crawler.proxies import Proxy
from crawler.transport.answers import too_large
from crawler.transport.base import FetchError, Trip
from crawler.transport.errors import proxy_answer
from crawler.transport.messages import Origin, forwards, proxy_login, split_url
from crawler.transport.tunnel import Dialer, Streams

_ANNOUNCEMENT_SECONDS = 5.0
"""Word that the page wants a host can come after the connection that is for it."""
_HOP_HEADERS = (b"connection:", b"proxy-connection:", b"keep-alive:", b"proxy-authorization:")
_CHUNK = 1 << 16
_BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)

Address = tuple[str, int]


def _split(url: str) -> tuple[Origin, str]:
    """The rule on private addresses is applied when dialling, where names are looked up."""
    return split_url("http" + url.removeprefix("ws") if url.startswith("ws") else url, len(url) + 2, True)


def _address(url: str) -> Address:
    origin, _ = _split(url)
    return origin.host, origin.port


class Route:
    """One page's way out: its exit, the hosts that it has asked for, and what went wrong on the way."""

    def __init__(
        self,
        dialer: Dialer,
        proxy: Proxy | None,
        trip: Trip,
        may_be_private: Callable[[str], bool],
        most_bytes: int,
        on_overflow: Callable[[FetchError], None],
    ) -> None:
        self.proxy = proxy
        self.failures: dict[Address, FetchError] = {}
        """For each host whose latest connection failed."""
        self._dialer, self._trip, self._may_be_private = dialer, trip, may_be_private
        self._most_bytes, self._received, self._on_overflow = most_bytes, 0, on_overflow
        self._wanted: defaultdict[Address, asyncio.Event] = defaultdict(asyncio.Event)

    def announce(self, url: str) -> None:
        """The page wants this URL. A host that it never names is wanted only by the browser, and is not reached."""
        with suppress(FetchError, ValueError):  # data: and blob: URLs have no host.
            self._wanted[_address(url)].set()

    def close(self) -> None:
        """Let go of the page's callbacks, which would keep its parsed tree until Python next looks for cycles."""
        self._may_be_private, self._on_overflow = lambda host: False, lambda error: None

    def failure_of(self, url: str) -> FetchError | None:
        return self.failures.get(_address(url))

    async def serve(self, browser: Streams) -> None:
        """Carry one connection: a tunnel, or a single http:// request."""
        head = await _read_head(browser[0])
        method, target, version = head[0].decode().split(" ")
        tunnel = method == "CONNECT"
        origin, path = _split(f"https://{target}/" if tunnel else target)
        async with asyncio.timeout(_ANNOUNCEMENT_SECONDS):
            await self._wanted[origin.host, origin.port].wait()
        forwarder = self.proxy if self.proxy and forwards(self.proxy, origin) else None
        site = await self._dial(origin, forwarder)
        try:
            if tunnel:
                browser[1].write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                line = f"{method} {target if forwarder else path} {version}".encode()
                sent = _closing_head(line, head[1:], proxy_login(forwarder) if forwarder else "")
                self._trip.count(len(sent))
                site[1].write(sent)
            upload = asyncio.create_task(self._upload(browser[0], site[1]))
            try:
                if not tunnel:
                    await self._pass_head(site[0], browser[1], origin, forwarder)
                await _pipe(site[0], browser[1], self._count_received)
            finally:
                upload.cancel()
        finally:
            site[1].transport.abort()

    async def _dial(self, origin: Origin, forwarder: Proxy | None) -> Streams:
        private = self._may_be_private(origin.host)
        self.failures.pop((origin.host, origin.port), None)
        try:
            # The dialer refuses a private address, whichever way the request was to go.
            if forwarder and (private or not origin.private):
                return await self._dialer.connect_to_proxy(forwarder)
            return await self._dialer.tunnel(origin.host, origin.port, self.proxy, allow_private=private)
        except FetchError as error:
            self.failures[origin.host, origin.port] = error
            raise

    async def _upload(self, browser: asyncio.StreamReader, site: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            await _pipe(browser, site, self._trip.count)
        site.transport.abort()

    async def _pass_head(
        self, site: asyncio.StreamReader, browser: asyncio.StreamWriter, origin: Origin, forwarder: Proxy | None
    ) -> None:
        status = 100
        while status < 200:
            head = await _read_head(site, self._count_received)
            status = int(b"".join(head[0].split()[1:2]))
        if forwarder and status > 400:
            fields = (line.decode("latin-1").partition(":") for line in head[1:])
            if failure := proxy_answer(status, CIMultiDict((name, value.strip()) for name, _, value in fields)):
                self.failures[origin.host, origin.port] = failure
                if failure.fault == "proxy":  # The browser would ask for a password.
                    raise failure
        browser.write(_closing_head(head[0], head[1:]))

    def _count_received(self, size: int) -> None:
        self._trip.count(size)
        self._received += size
        if self._received > self._most_bytes:
            self._on_overflow(error := too_large(self._most_bytes))
            raise error


class Relay:
    """One tab's proxy on loopback. It listens for as long as the tab lives, and with no route hangs up on everyone."""

    def __init__(self) -> None:
        self._route: Route | None = None
        self._connections: set[asyncio.Task[None]] = set()
        self._server: asyncio.Server | None = None

    async def start(self) -> str:
        """The URL by which the browser reaches it."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def open(self, route: Route) -> None:
        self.cut()
        self._route = route

    def cut(self) -> None:
        """End every connection, so that nothing leaves through an exit whose lease is over."""
        self._route = None
        for connection in self._connections:
            connection.cancel()

    def close(self) -> None:
        self.cut()
        if self._server:
            self._server.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._route is None:
            writer.transport.abort()
            return
        connection = asyncio.create_task(self._serve(self._route, (reader, writer)))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _serve(self, route: Route, browser: Streams) -> None:
        # To hang up is answer enough: the route knows the reason.
        with suppress(FetchError, *_BROKEN):
            await route.serve(browser)


async def _read_head(reader: asyncio.StreamReader, count: Callable[[int], None] = lambda size: None) -> list[bytes]:
    lines: list[bytes] = []
    while True:
        line = await reader.readuntil()
        count(len(line))
        if line.strip():
            lines.append(line.rstrip(b"\r\n"))
        elif lines:
            return lines


def _closing_head(first: bytes, fields: list[bytes], more: str = "") -> bytes:
    """A head after which the connection ends: the browser's next request on it could be for another host."""
    kept = [field for field in fields if not field.lower().startswith(_HOP_HEADERS)]
    return b"\r\n".join([first, *kept, f"{more}Connection: close\r\n\r\n".encode()])


async def _pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, count: Callable[[int], None]) -> None:
    while (data := await reader.read(_CHUNK)) and not writer.is_closing():
        count(len(data))
        writer.write(data)
        await writer.drain()
