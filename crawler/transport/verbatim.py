"""Fetching on behalf of someone else's client, which wants the site's own bytes, and long bodies as they come."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from msgspec.structs import replace

from crawler.settings.schema import MB, LimitSettings
from crawler.transport.answers import Answer
from crawler.transport.base import FetchError
from crawler.transport.connection import Connection
from crawler.web import Request, Response

LONG_BODY = MB
"""A body of more bytes than this is passed on as it comes, where the caller can take it so."""
_ENDLESS = 2**62


class Upload:
    """A request's body that is still arriving, and so can be sent only once. `length` is None if it is unknown."""

    def __init__(self, pieces: AsyncIterator[bytes], length: int | None) -> None:
        self._pieces, self._length = pieces, length
        self.begun = self.ended = False
        self.size = 0

    @property
    def framing(self) -> str:
        return "Transfer-Encoding: chunked\r\n" if self._length is None else f"Content-Length: {self._length}\r\n"

    async def wire(self) -> AsyncIterator[bytes]:
        """The pieces, framed."""
        if self.begun:
            raise FetchError("the request's body was partly sent, and is too long to be kept", "request")
        self.begun = True
        async for piece in self._pieces:
            self.size += len(piece)
            yield b"%x\r\n%b\r\n" % (len(piece), piece) if self._length is None else piece
        self.ended = True
        if self._length is None:
            yield b"0\r\n\r\n"


@dataclass
class Verbatim:
    """As a request's `meta["verbatim"]`, it makes `HttpTransport` answer with a `VerbatimResponse`."""

    streams: bool = False
    upload: Upload | None = None
    """Sent in place of the request's body."""
    timeout: float | None = None
    """In place of `engine.timeout`."""


class BodyStream:
    """A body that is still arriving. Its connection stays open until `cut`."""

    def __init__(self, connection: Connection, answer: Answer) -> None:
        self._connection, self._answer = connection, answer

    async def read(self) -> bytes:
        """The next piece; empty at the end. Raises FetchError."""
        return await self._connection.read_more(self._answer)

    def cut(self) -> None:
        self._connection.abort()


class VerbatimResponse(Response):
    """Has the body as it was sent, content codings and all: whole in `raw`, or else still to come in `stream`."""

    raw = b""
    stream: BodyStream | None = None


def is_streamed(response: Response) -> bool:
    """Whether its body is still to come, so that there is nothing of it to judge."""
    return isinstance(response, VerbatimResponse) and response.stream is not None


class VerbatimAnswer(Answer):
    """An answer that keeps its body as it came. If it `streams`, a long or live body is not waited for."""

    def __init__(self, limits: LimitSettings, wish: Verbatim, *, head_only: bool) -> None:
        super().__init__(limits, head_only=head_only)
        self._streams, self._usual_limits = wish.streams, limits

    def feed(self, data: bytes) -> None:
        super().feed(data)
        if self._limits is not self._usual_limits and not (self.streamed or self.complete):
            live = self.headers.get("Content-Type", "").startswith("text/event-stream")
            self.streamed = live or max(self._size, self._length or 0) > min(LONG_BODY, self._usual_limits.body)

    def _find_framing(self, version: str) -> None:
        # Any other status may be a refusal, which has to be read whole to be judged.
        if self._streams and self.status in (200, 206):
            self._limits = replace(self._limits, body=_ENDLESS)
        super()._find_framing(version)

    def _decode(self, data: bytes) -> bytes:
        """Here the body is unpacked only to be judged. A part of it, or one that swells too much, cannot be."""
        self._limits = self._usual_limits
        try:
            return super()._decode(data)
        except FetchError as error:
            if self.status == 206 or error.fault == "request":
                return data
            raise

    def response(self, request: Request, body: bytes, connection: Connection) -> VerbatimResponse:
        response = VerbatimResponse(request.url, status=self.status, headers=self.headers, body=body, request=request)
        if self.streamed:
            response.stream = BodyStream(connection, self)
        else:
            response.raw = self.take()
        return response
