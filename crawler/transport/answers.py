"""Reads an HTTP/1.1 answer from bytes as they arrive, accepting what a browser accepts. It does no I/O.

Strict parsers refuse a whole answer for one stray line in its head, which real sites send. So the head is read
here, by skipping what is no header, and httptools reads chunked bodies.
"""

import re
from contextlib import suppress

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser
from multidict import CIMultiDict, CIMultiDictProxy

from crawler.base.errors import CrawlerError, LimitExceeded
from crawler.settings.schema import LimitSettings
from crawler.transport.base import FetchError
from crawler.web.compression import decode_body

Headers = CIMultiDictProxy[str]

_END_OF_HEAD = re.compile(rb"\n\r?\n")
_STATUS = re.compile(r"HTTP/([0-9.]+)[ \t]+([0-9]{3})(?![0-9])", re.IGNORECASE)
_FOLD = re.compile(r"\r?\n[ \t]+")
_FIELD = re.compile(r"\n([!#$%&'*+.^_`|~0-9A-Za-z-]+)[ \t]*:[ \t]*+([^\r\n]*[^ \t\r\n]|)")


class NotHttp(FetchError):
    """The other side speaks some other protocol."""

    def __init__(self) -> None:
        super().__init__("the answer is not valid HTTP")


def too_large(limit: int) -> FetchError:
    return FetchError(f"the body is larger than limits.body ({limit} bytes)", "request")


def read_head(head: bytes) -> tuple[str, int, Headers]:
    """The version, status and headers. Bytes that are not UTF-8 become surrogates, so that they can be sent back."""
    text = head.decode("utf-8", "surrogateescape")
    if not (start := _STATUS.match(text)):
        raise NotHttp
    if "\n " in text or "\n\t" in text:
        text = _FOLD.sub(" ", text)
    return start[1], int(start[2]), CIMultiDictProxy(CIMultiDict(_FIELD.findall(text)))


class Answer:
    """One answer. Feed it until it is `complete` or the connection closes, then ask for its `body()`."""

    headers: Headers
    streamed = False
    """Whether its reader takes the body in pieces, and does not wait for the whole."""

    def __init__(self, limits: LimitSettings, *, head_only: bool) -> None:
        self._limits, self._head_only = limits, head_only
        self._head = b""
        self._parts: list[bytes] = []
        self._size = 0
        self._length: int | None = None
        self._chunks: _Chunks | None = None
        self.received = 0
        """Bytes on the wire."""
        self.status = 0
        """0 until the whole head is in."""
        self.complete = False
        self.keep_alive = False
        """Whether the connection may carry another request."""

    def feed(self, data: bytes) -> None:
        self.received += len(data)
        if not self.status:
            data = self._feed_head(data)
            if not self.status:
                return
        if self._chunks:
            data = self._chunks.feed(data)
        self._parts.append(data)
        self._size += len(data)
        if self._chunks:
            self.complete, surplus = self._chunks.ended, self._chunks.surplus
        elif self._length is not None:
            self.complete, surplus = self._size >= self._length, self._size > self._length
        if self.complete and surplus:
            self.keep_alive = False
        # The second bound is for endless trailers and chunk extensions.
        if self._size > self._limits.body or self.received - self._size > self._limits.body + self._limits.headers:
            raise too_large(self._limits.body)

    def body(self, *, reset: bool = False) -> bytes:
        """The body without its content codings. `reset` says that the connection was not closed in order."""
        data = b"".join(self._parts)
        coded = "Content-Encoding" in self.headers
        if coded and self._length and self._length != len(data):
            # Some servers announce the unpacked size. That it matches is the proof that nothing is missing.
            with suppress(FetchError):
                if len(body := self._decode(data)) == self._length:
                    return body
        self.check_whole(reset=reset)
        return self._decode(data[: self._length]) if coded else data[: self._length]

    def check_whole(self, *, reset: bool) -> None:
        """Raise FetchError unless the body has ended properly, given that no more will come."""
        ends_at_close = self._length is None and not self._chunks
        if not self.complete and (reset or not ends_at_close):
            raise FetchError("the body was cut short")

    def take(self) -> bytes:
        """What has come of the body since the last call, with its content codings."""
        data, self._parts = b"".join(self._parts), []
        surplus = 0 if self._length is None else max(0, self._size - self._length)
        return data[: len(data) - surplus]

    def _decode(self, data: bytes) -> bytes:
        try:
            return decode_body(data, ",".join(self.headers.getall("Content-Encoding")), self._limits.body)
        except CrawlerError as error:
            raise FetchError(str(error), "request" if isinstance(error, LimitExceeded) else "network") from None

    def _feed_head(self, data: bytes) -> bytes:
        """Returns what follows the head. Interim answers, such as 103, are skipped."""
        searched, data = max(len(self._head) - 2, 0), (self._head + data).lstrip()
        while end := _END_OF_HEAD.search(data, searched):
            version, status, headers = read_head(data[: end.start()])
            searched, data = 0, data[end.end() :]
            self._check_head_size(self.received - len(data))
            if status == 101:
                raise FetchError("the site switched to another protocol (status 101)", "request")
            if status >= 200:
                self.status, self.headers = status, headers
                self._find_framing(version)
                return data
            data = data.lstrip()
        if not b"HTTP/".startswith(data[:5].upper()):
            raise NotHttp
        self._check_head_size(self.received)
        self._head = data
        return b""

    def _check_head_size(self, size: int) -> None:
        if size > self._limits.headers:
            raise FetchError(f"the headers are larger than limits.headers ({self._limits.headers} bytes)", "request")

    def _find_framing(self, version: str) -> None:
        """Where the body ends, by RFC 9112, 6.3."""
        connection = self._values("Connection") | self._values("Proxy-Connection")
        self.keep_alive = "close" not in connection and (version == "1.1" or "keep-alive" in connection)
        lengths = {float(text) for text in self._values("Content-Length") if text.isascii() and text.isdigit()}
        if self._head_only or self.status in (204, 304):
            self._length = 0
        elif "chunked" in self._values("Transfer-Encoding"):
            self._chunks = _Chunks()
        elif len(lengths) > 1:
            raise FetchError("the answer is not valid HTTP: it states two lengths")
        elif not lengths:
            self.keep_alive = False
        elif max(lengths) > self._limits.body:
            raise too_large(self._limits.body)
        else:
            self._length = int(max(lengths))

    def _values(self, name: str) -> set[str]:
        if name not in self.headers:
            return set()
        return set(map(str.strip, ",".join(self.headers.getall(name)).lower().split(",")))


class _Chunks:
    """Takes the framing off a chunked body. The `on_` methods are httptools' callbacks."""

    def __init__(self) -> None:
        self.ended = self.surplus = False
        self._parts: list[bytes] = []
        self._parser = HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._parser.feed_data(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")

    def feed(self, data: bytes) -> bytes:
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            if not self.ended:
                raise FetchError("the body was cut short by a broken chunk") from None
            self.surplus = True
        parts, self._parts = self._parts, []
        return b"".join(parts)

    def on_message_begin(self) -> None:
        self.surplus = self.ended

    def on_body(self, data: bytes) -> None:
        if not self.ended:
            self._parts.append(data)

    def on_message_complete(self) -> None:
        self.ended = True
