"""What the downloader expects of a transport, and the errors that one may raise."""

from typing import Literal, Protocol

from crawler.base.errors import CrawlerError
from crawler.proxies import Proxy
from crawler.web import Request, Response

Fault = Literal["proxy", "gateway", "network", "stale", "certificate", "browser", "request"]


class FetchError(CrawlerError):
    """A fetch that gave no answer from the site. The message never holds a password.

    `fault` says whose it is:

    - proxy: the proxy's own (unreachable, refused, 407, connect timeout, spoke nonsense);
    - gateway: the proxy answered that it could not or would not reach the site, or never opened the tunnel;
    - network: a timeout, reset or cut body, or a direct connection that failed;
    - stale: a kept-alive connection was closed before any answer, and the request is safe to repeat; nobody's;
    - certificate: the site's certificate is bad as seen through a proxy, which may be forging it;
    - browser: the page hung or crashed, or the browser died; it costs an attempt, and is no exit's;
    - request: trying again cannot help (a limit, a bad certificate with no proxy, a forbidden address).

    `sent` is false if nothing of the request was written, so that the site cannot have acted on it.
    `absent` is true if a direct connection found no such host, or nothing listening there.
    """

    def __init__(self, reason: str, fault: Fault = "network", *, sent: bool = True) -> None:
        super().__init__(reason)
        self.reason = reason
        self.fault: Fault = fault
        self.sent = sent
        self.absent = False


class Transport(Protocol):
    """What a user's transport implements: it fetches one request through one exit.

    It follows no redirect, keeps no cookie and never retries. `custom.py` makes a `PacedTransport` of it.
    """

    async def fetch(self, request: Request, proxy: Proxy | None) -> Response: ...

    async def close(self) -> None: ...


class Trip(Protocol):
    """The caller's side of one fetch: its rules, its turn to send, and its count of bytes.

    A trip may also have `timeout: float | None`, to give up sooner than the settings would: the seconds allowed for
    connecting with its handshakes, for the first byte, and for any silence after that.
    """

    allow_private: bool
    """Whether the URL may lead to a loopback, private or link-local address."""

    async def clear(self) -> None:
        """Awaited once the connection is open; the request leaves as soon as it returns.

        The wait is not part of `engine.timeout`. Whatever it raises passes through unchanged.
        """

    def count(self, size: int) -> None:
        """Report bytes sent or received on the wire, also when the fetch then fails."""


class PacedTransport(Protocol):
    """What the downloader calls, and the built-in transports implement.

    It connects first and then waits for its turn, so that requests leave at the right pace.
    """

    exact: bool
    """Whether the request leaves the moment that `trip.clear()` returns, with no handshake still to come."""

    async def exchange(self, request: Request, proxy: Proxy | None, trip: Trip) -> Response: ...

    async def close(self) -> None: ...
