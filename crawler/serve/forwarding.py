"""A request whose URL can be seen: it is downloaded like a crawl's, and the client gets the site's own bytes."""

import asyncio
from collections.abc import AsyncIterator

from crawler.base.errors import UsageError
from crawler.broker import Lease
from crawler.download import Done, Download, Fail
from crawler.download.clients import ClientDownloader, Ending, Patience, client_request, sent_body
from crawler.serve.connection import Connection
from crawler.serve.login import Options
from crawler.serve.messages import EXIT_HEADER, Head, end_to_end, write_head
from crawler.serve.refusals import bad_request, refusal_for
from crawler.serve.sender import Carrier
from crawler.transport import IDEMPOTENT, FetchError
from crawler.transport.verbatim import LONG_BODY, BodyStream, Upload, Verbatim, VerbatimResponse
from crawler.web import Request, Response


def request_for(url: str, head: Head, options: Options) -> Request:
    """The client's request as it goes to the site, but for its body. Raises a Refusal."""
    try:
        request = client_request(url, head.method, end_to_end(head.headers, "host", "expect"))
    except UsageError as error:
        raise bad_request(str(error)) from None
    request.session, request.tier, request.country = options
    return request


async def _chained(start: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield start
    async for piece in rest:
        yield piece


class Exchange(Carrier):
    """One request of a client, and the answer to it."""

    def __init__(self, pool: ClientDownloader, client: Connection, head: Head, request: Request) -> None:
        self._pool, self._client, self._head, self._request = pool, client, head, request
        self._download = Download(request, repeatable=request.method in IDEMPOTENT)
        self._verbatim = Verbatim(streams=True)
        self._streams: dict[BodyStream, Lease] = {}
        """More than one only if the downloader has tried two exits at once."""
        self._keep_alive = head.keep_alive

    async def run(self, patience: Patience) -> bool:
        """Answer the client, and say whether its connection may be used again. Raises a Refusal."""
        if self._head.has_body:
            await self._read_body()
        self._request.meta.update(carrier=self, verbatim=self._verbatim)
        try:
            response = self._answer(await self._pool.download(self._download, patience))
            if (upload := self._verbatim.upload) and not upload.ended:
                self._keep_alive = False
            if isinstance(response, VerbatimResponse) and response.stream:
                self._close_streams(but=response.stream)
                await self._stream(response, response.stream)
            else:
                self._send(response)
        finally:
            self._request.meta.clear()
            self._close_streams()
        await self._client.drain()
        return self._keep_alive

    def opened(self, response: Response, lease: Lease) -> None:
        assert isinstance(response, VerbatimResponse) and response.stream
        self._streams[response.stream] = self._pool.broker.hand_over(lease)

    async def _read_body(self) -> None:
        """A short body is kept, so that it can be sent again. A long one is passed on as it comes."""
        settings, body, pieces = self._pool.sender.settings, bytearray(), self._client.read_body(self._head)
        async for piece in pieces:
            body += piece
            if len(body) > LONG_BODY and not settings.engine.transport:
                length = None if self._head.chunked else self._head.length
                self._verbatim.upload = Upload(_chained(bytes(body), pieces), length)
                self._download.repeatable = False
                return
            if len(body) > max(LONG_BODY, settings.limits.body):
                raise bad_request("with engine.transport, a request's body may be no larger than limits.body", 413)
        self._request.body = bytes(body)

    def _answer(self, ending: Ending) -> Response:
        """A refusal is kept from the client, unless it is the only answer there can be and does not pass for a page."""
        if isinstance(ending, Done):
            return ending.response
        last = self._download.response
        if isinstance(ending, Fail) and last and last.status >= 400 and not self._download.repeatable:
            return last
        raise refusal_for(ending, self._download, self._pool)

    def _send(self, response: Response) -> None:
        if self._head.method == "HEAD" or response.status in (204, 304):
            self._client.write(self._write_head(response, None))
            return
        body, stale = sent_body(response)
        self._client.write(self._write_head(response, {"Content-Length": str(len(body))}, *stale) + body)

    async def _stream(self, start: Response, body: BodyStream) -> None:
        """Pass a long body on as it comes, for as long as its lease holds."""
        client, lease, length = self._client, self._streams[body], start.headers.get("Content-Length", "")
        sized = length.isascii() and length.isdigit() and "Transfer-Encoding" not in start.headers
        chunked = not sized and self._head.is_http_11
        self._keep_alive &= sized or chunked
        framing = {"Content-Length": length} if sized else {"Transfer-Encoding": "chunked"} if chunked else {}
        client.write(self._write_head(start, framing))
        try:
            async with self._pool.sessions.keeping(self._request.session or "", lease):
                async with asyncio.timeout(None) as lease.deadline:
                    while piece := await body.read():
                        self._pool.sender.stats.traffic(lease.proxy, len(piece))
                        client.write(b"%x\r\n%b\r\n" % (len(piece), piece) if chunked else piece)
                        await client.drain()
        except (FetchError, TimeoutError):
            # Nothing else can tell the client that the body is not whole.
            client.abort()
        finally:
            lease.deadline = None
        if chunked:
            client.write(b"0\r\n\r\n")

    def _close_streams(self, but: BodyStream | None = None) -> None:
        for stream in [stream for stream in self._streams if stream is not but]:
            stream.cut()
            self._pool.broker.release(self._streams.pop(stream), good=True)

    def _write_head(self, response: Response, framing: dict[str, str] | None, *stale: str) -> bytes:
        """With no `framing` there is no body, and the site's headers describe the one that there would be."""
        if framing is not None:
            stale += ("content-length",)
        ours = {EXIT_HEADER: self._download.via, "Connection": "keep-alive" if self._keep_alive else "close"}
        theirs = end_to_end(response.headers, EXIT_HEADER.lower(), *stale)
        return write_head(response.status, [*theirs, *((framing or {}) | ours).items()])
