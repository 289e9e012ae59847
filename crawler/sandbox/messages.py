"""What a handler gets and what it gives back."""

import json
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from multidict import CIMultiDict

from crawler.sandbox.network import LOOPBACK

HUNG_UP = "hung up"


@dataclass(slots=True, eq=False)
class Visit:
    """One request, as the shop saw it. Times are on the `time.monotonic()` clock."""

    arrived: float
    ip: str
    site: str
    """The address that it came to."""
    method: str
    target: str
    """Path and query, exactly as sent."""
    path: str
    """The path alone, with its escapes."""
    headers: CIMultiDict[str] = field(repr=False)
    body: bytes = field(repr=False)
    ended: float | None = None
    status: int | None = None
    verdict: str | None = None
    """The reply's verdict, or "hung up" if the client left first."""

    @property
    def direct(self) -> bool:
        return self.ip == LOOPBACK

    @property
    def host(self) -> str:
        """The Host header without its port."""
        return self.headers.get("Host", "").partition(":")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def cookies(self) -> dict[str, str]:
        pairs = (pair.strip().partition("=") for pair in self.headers.get("Cookie", "").split(";"))
        return {name: value for name, equals, value in pairs if equals}

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(slots=True)
class Reply:
    """An answer. Content-Type and Content-Length are added unless `headers` has them."""

    body: bytes | str | AsyncIterable[bytes] = b""
    """Text goes as UTF-8, and an async iterable in chunks."""
    status: int = 200
    headers: Mapping[str, str] | Sequence[tuple[str, str]] = ()
    """Give pairs to repeat a header."""
    _: KW_ONLY
    content_type: str | None = "text/html; charset=utf-8"
    verdict: str = "ok"
    """The label under which the record counts it."""
    delay: float = 0.0
    """Seconds on top of the shop's latency. With `math.inf`, it is never sent."""
    close: bool = False
    raw: bytes | None = None
    """Send exactly these bytes in place of all the above, and close. Empty: just hang up."""
    reset: bool = False
    """Send nothing, and reset the connection."""

    @classmethod
    def json(cls, value: Any, status: int = 200, **options: Any) -> "Reply":
        options.setdefault("content_type", "application/json")
        return cls(json.dumps(value, ensure_ascii=False), status, **options)

    @classmethod
    def redirect(cls, location: str, status: int = 302) -> "Reply":
        return cls(b"", status, [("Location", location)])


Handler = Callable[[Visit], Reply | Awaitable[Reply | None] | None]
