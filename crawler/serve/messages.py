"""HTTP/1.1 heads as clients send and expect them. It does no I/O."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from http.client import responses
from urllib.parse import quote_from_bytes

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from multidict import CIMultiDict, MultiMapping

EXIT_HEADER = "X-Crawler-Exit"

_ASCII = bytes(range(128))
_HOP_BY_HOP = frozenset(("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"))


def _text(data: bytes) -> str:
    """Bytes that are not UTF-8 become surrogates, and go on as they came."""
    return data.decode("utf-8", "surrogateescape")


class Head:
    """A request's line and headers. The `on_` methods are httptools' callbacks."""

    def __init__(self, data: bytes) -> None:
        """Raises ValueError for a head that is malformed, or that leaves the length of its body in doubt."""
        self.target = ""
        self.headers: CIMultiDict[str] = CIMultiDict()
        if not data.isascii():  # curl sends a query as it was typed.
            line, end, fields = data.partition(b"\r\n")
            data = quote_from_bytes(line, safe=_ASCII).encode() + end + fields
        parser = HttpRequestParser(self)
        try:
            with suppress(HttpParserUpgrade):
                parser.feed_data(data)
        except HttpParserError as error:
            raise ValueError(f"the request is not valid HTTP/1.1: {error}") from None
        self.method = parser.get_method().decode()
        self.is_http_11 = parser.get_http_version() == "1.1"
        options = tokens(self.headers, "Connection") | tokens(self.headers, "Proxy-Connection")
        self.keep_alive = "close" not in options and (self.is_http_11 or "keep-alive" in options)
        self.chunked = "Transfer-Encoding" in self.headers
        if self.chunked and tokens(self.headers, "Transfer-Encoding") != {"chunked"}:
            raise ValueError("the only Transfer-Encoding that is understood is chunked")
        self.length = int(self.headers.get("Content-Length", 0))

    @property
    def has_body(self) -> bool:
        return self.chunked or self.length > 0

    def on_url(self, part: bytes) -> None:
        self.target += _text(part)

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.add(_text(name), _text(value).rstrip(" \t"))


def tokens(headers: MultiMapping[str], name: str) -> set[str]:
    """The members of a header that is a list, in lower case."""
    if name not in headers:
        return set()
    return {token.strip() for token in ",".join(headers.getall(name)).lower().split(",")}


def end_to_end(headers: MultiMapping[str], *without: str) -> Iterator[tuple[str, str]]:
    """The headers that a proxy passes on, less those named in lower case.

    No `Proxy-` header goes either way: they hold our token, or could pass for an answer of our own.
    """
    dropped = _HOP_BY_HOP.union(tokens(headers, "Connection"), without)
    for name, value in headers.items():
        if (key := name.lower()) not in dropped and not key.startswith("proxy-"):
            yield name, value


def write_head(status: int, headers: Iterable[tuple[str, str]]) -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers)
    return f"HTTP/1.1 {status} {responses.get(status, '')}\r\n{lines}\r\n".encode("utf-8", "surrogateescape")
