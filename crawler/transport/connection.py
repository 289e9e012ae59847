"""One HTTP/1.1 connection: aiohttp's protocol and parser, with the crawler's limits and byte counts."""

import asyncio
from time import monotonic
from typing import Any, cast

from aiohttp import ClientError, StreamReader
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError, RawResponseMessage
from aiohttp.http_exceptions import LineTooLong

from crawler.settings.schema import LimitSettings
from crawler.transport.base import FetchError
from crawler.transport.decoding import BodyDecoder, too_large
from crawler.transport.lenient_http import ForgivingParser

FAILURES = (ClientError, HttpProcessingError, OSError)
"""What reading a response can raise besides FetchError."""

# A body that is still arriving at the timeout, in bytes a second below this, is not a slow proxy's doing.
_TRICKLE_RATE = 2048
_REDIRECTS = (301, 302, 303, 307, 308)
_REDIRECT_BODY_SECONDS = 1.0


class Connection(ResponseHandler):
    def __init__(self, loop: asyncio.AbstractEventLoop, limits: LimitSettings) -> None:
        super().__init__(loop)
        self._limits = limits
        self._reset = self._head_only = False
        self._body_reads = 0
        self.writer: asyncio.StreamWriter | None = None
        self.opened_at = monotonic()
        self.lost_at: float | None = None
        self.last_read = 0.0
        self.requests = 0
        self.received = 0
        """Bytes read since the last request was sent."""
        self.answered = False
        """Whether that request's status and headers are in."""

    @property
    def usable(self) -> bool:
        return self.is_connected() and not self.should_close

    def trickled(self, seconds: float) -> bool:
        """Whether, that long after the request, the body is still coming drop by drop."""
        still_coming = self._body_reads >= 3 and monotonic() - self.last_read < seconds / 2
        return still_coming and self.received < _TRICKLE_RATE * seconds

    async def round_trip(self, data: bytes, *, head_only: bool) -> tuple[RawResponseMessage, bytes]:
        """Send a request, and read its answer with the body decoded."""
        self.requests += 1
        self.received = self._body_reads = 0
        self.answered = False
        self._head_only = head_only
        self._parser = cast(Any, ForgivingParser(self._new_parser(), self._new_parser))
        assert self.transport is not None
        self.transport.write(data)
        message, payload = await self._read_head()
        if payload.at_eof():
            return message, b""
        if message.code in _REDIRECTS and "Location" in message.headers:
            return message, await self._read_redirect_body(message, payload)
        return message, await self._read_body(message, payload)

    def _new_parser(self) -> Any:
        limit = self._limits.headers
        self.set_response_params(
            skip_payload=self._head_only,
            read_until_eof=True,
            auto_decompress=False,
            max_line_size=limit,
            max_field_size=limit,
            max_headers=limit,
        )
        return self._parser

    async def _read_redirect_body(self, message: RawResponseMessage, payload: StreamReader) -> bytes:
        """A browser follows a redirect whatever becomes of its body, which is read only to keep the connection."""
        try:
            async with asyncio.timeout(_REDIRECT_BODY_SECONDS):
                return await self._read_body(message, payload)
        except (FetchError, *FAILURES):
            self.abort()
            return b""

    async def _read_head(self) -> tuple[RawResponseMessage, StreamReader]:
        try:
            message, payload = await self.read()
            while message.code < 200 and message.code != 101:
                message, payload = await self.read()
        except HttpProcessingError as error:
            if isinstance(error.__cause__, LineTooLong):
                raise self._headers_too_large() from None
            raise
        if message.code == 101:
            raise FetchError("the site switched to another protocol (status 101)", "request")
        limit = self._limits.headers
        if self.received > limit and sum(len(k) + len(v) + 4 for k, v in message.raw_headers) > limit:
            raise self._headers_too_large()
        return message, payload

    async def _read_body(self, message: RawResponseMessage, payload: StreamReader) -> bytes:
        length = message.headers.get("Content-Length", "")
        if length.isdecimal() and float(length) > self._limits.body:
            raise too_large(self._limits.body)
        decoder = BodyDecoder(",".join(message.headers.getall("Content-Encoding", ())), self._limits.body)
        while not payload.at_eof():
            decoder.feed(await payload.readany())
            self._body_reads += 1
        if self._reset and not length and not message.chunked:
            # Only the close marks the end of such a body, and a reset is no close.
            raise ConnectionResetError
        return decoder.finish()

    def _headers_too_large(self) -> FetchError:
        return FetchError(f"the headers are larger than limits.headers ({self._limits.headers} bytes)", "request")

    def data_received(self, data: bytes) -> None:
        self.received += len(data)
        self.last_read = monotonic()
        super().data_received(data)
        # aiohttp leaves a body whose framing is broken waiting for more.
        if self._exception and self._payload is not None and not self._payload.is_eof():
            self._payload.set_exception(self._exception)
        # aiohttp limits each header, but not their sum.
        if not self.answered and self.received > self._limits.headers and self.transport:
            self.set_exception(self._headers_too_large())
            self.transport.pause_reading()

    def feed_data(self, data: Any, size: int = 0) -> None:
        self.answered = self.answered or data[0].code >= 200
        super().feed_data(data, size)

    def connection_lost(self, exc: BaseException | None) -> None:
        self.lost_at = monotonic()
        self._reset = isinstance(exc, ConnectionResetError)
        super().connection_lost(exc)
