"""The server side of HTTP/1.1, as the shop and the proxies both speak it."""

import asyncio
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple, cast

from multidict import CIMultiDict

from crawler.sandbox.messages import Reply
from crawler.sandbox.network import Network

MAX_HEAD = 1 << 20
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class Head(NamedTuple):
    """An HTTP request's first line and headers."""

    method: str
    target: str
    version: str
    headers: CIMultiDict[str]

    @property
    def keep_alive(self) -> bool:
        return self.version == "HTTP/1.1" and self.headers.get("Connection", "").lower() != "close"


def encode_head(first_line: str, headers: list[tuple[str, str]]) -> bytes:
    # Surrogate escapes carry the bytes that are not UTF-8, both ways.
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers])
    return f"{first_line}\r\n{lines}\r\n".encode(errors="surrogateescape")


def reply_head(reply: Reply, length: int | None, close: bool) -> bytes:
    """The status line and headers. No `length` means chunks."""
    headers = list(reply.headers.items() if isinstance(reply.headers, Mapping) else reply.headers)
    given = {name.lower() for name, _ in headers}
    if reply.content_type and "content-type" not in given:
        headers.append(("Content-Type", reply.content_type))
    if length is None:
        headers.append(("Transfer-Encoding", "chunked"))
    elif "content-length" not in given and "transfer-encoding" not in given:
        headers.append(("Content-Length", str(length)))
    if close:
        headers.append(("Connection", "close"))
    return encode_head(f"HTTP/1.1 {reply.status} {_PHRASES.get(reply.status, 'Unknown')}", headers)


def _take_head(buffer: bytearray) -> Head | None:
    end = buffer.find(b"\r\n\r\n")
    if end < 0:
        if len(buffer) > MAX_HEAD or not buffer[:1].isupper():
            raise ValueError("not an HTTP request")
        return None
    first, *lines = buffer[:end].decode(errors="surrogateescape").split("\r\n")
    del buffer[: end + 4]
    method, target, version = first.split(" ")
    fields = [line.split(":", 1) for line in lines]
    return Head(method, target, version, CIMultiDict([(name, value.strip()) for name, value in fields]))


def _take_body(head: Head, buffer: bytearray) -> bytes | None:
    if "Transfer-Encoding" in head.headers:
        return _take_chunks(buffer)
    length = _size(head.headers.get("Content-Length", "0"), 10)
    if len(buffer) < length:
        return None
    body = bytes(buffer[:length])
    del buffer[:length]
    return body


def _take_chunks(buffer: bytearray) -> bytes | None:
    spans: list[slice] = []
    start = 0
    while (line_end := buffer.find(b"\r\n", start)) >= 0:
        size = _size(buffer[start:line_end].decode().partition(";")[0], 16)
        if size == 0:
            if (end := buffer.find(b"\r\n\r\n", line_end)) < 0:
                break
            body = b"".join(buffer[span] for span in spans)
            del buffer[: end + 4]
            return body
        spans.append(slice(line_end + 2, line_end + 2 + size))
        start = line_end + size + 4
    return None


def _size(text: str, base: int) -> int:
    if (size := int(text, base)) < 0:
        raise ValueError("a negative length")
    return size


class Connection(asyncio.Protocol):
    """A connection that ends with the sandbox."""

    transport: asyncio.Transport

    def __init__(self, network: Network) -> None:
        self.network = network

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.network.transports.add(self.transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.network.transports.discard(self.transport)

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)


class RequestReader(Connection):
    """Hands whole requests to `request_received`, and holds further ones back while `busy`."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self.busy = False
        self.buffer = bytearray()
        self._head: Head | None = None

    def request_received(self, head: Head, body: bytes) -> None:
        raise NotImplementedError

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        self._read_requests()

    def resume(self) -> None:
        self.busy = False
        if self.buffer:
            self.network.loop.call_soon(self._read_requests)

    def _read_requests(self) -> None:
        while self.buffer and not self.busy and not self.transport.is_closing():
            try:
                head = self._head = self._head or _take_head(self.buffer)
                body = _take_body(head, self.buffer) if head else None
            except ValueError:
                self.write(reply_head(Reply(status=400), 0, close=True))
                self.transport.close()
                return
            if head is None or body is None:
                return
            self._head = None
            self.request_received(head, body)
