"""One client's connection: it reads requests within limits, and writes no faster than the client reads."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any, cast

from crawler.serve.messages import Head
from crawler.serve.refusals import bad_request

LARGEST_HEAD = 64 * 1024
PIECE = 256 * 1024
_LINGER = 1.0
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,15})[ \t]*(;[^\r\n]*)?\r\n")
_TLS_HANDSHAKE = b"\x16"


class _Tls:
    """The server's end of TLS, in memory.

    `loop.start_tls` would not do: to tell TLS from plain HTTP inside a tunnel, its first bytes must be read first.
    """

    def __init__(self, context: ssl.SSLContext) -> None:
        self._incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.session = context.wrap_bio(self._incoming, self.outgoing, server_side=True)
        self.ended = False

    def decrypt(self, data: bytes) -> bytes:
        """Reading also drives the handshake. Raises SSLError."""
        self._incoming.write(data)
        parts = []
        with suppress(ssl.SSLWantReadError):
            while part := self.session.read(PIECE):
                parts.append(part)
            self.ended = True
        return b"".join(parts)


class Connection(asyncio.Protocol):
    """Runs `talk` for as long as the client stays. `timeout` is the longest that the client may stall."""

    _transport: asyncio.Transport

    def __init__(self, talk: Callable[["Connection"], Coroutine[Any, Any, None]], timeout: float) -> None:
        self._talk, self._timeout = talk, timeout
        self._reader = asyncio.StreamReader(LARGEST_HEAD)
        self._writable = asyncio.Event()
        self._writable.set()
        self._tls: _Tls | None = None
        self.hung_up: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done once the client has sent all that it will."""
        self.tls_error = ""

    @property
    def is_tls(self) -> bool:
        return self._tls is not None

    @property
    def local_address(self) -> tuple[str, int]:
        host, port, *_ = self._transport.get_extra_info("sockname") or ("", 0)
        return host, port

    async def read_head(self) -> Head | None:
        """The next request's head, or None if the client makes no more. Raises a Refusal."""
        start = b""
        try:
            async with asyncio.timeout(self._timeout):
                while not start.strip(b"\r\n"):
                    start = await self._reader.readexactly(1)
                if not start.isalpha():
                    raise bad_request("this is an HTTP proxy: its address begins with http://, also for https sites")
                return Head(start + await self._reader.readuntil(b"\r\n\r\n"))
        except asyncio.IncompleteReadError:
            return None
        except TimeoutError:
            if start.strip():
                raise self._stalled("head") from None
            return None
        except asyncio.LimitOverrunError:
            raise bad_request(f"the request's head is larger than {LARGEST_HEAD:,} bytes", 431) from None
        except ValueError as error:
            raise bad_request(str(error)) from None

    async def read_body(self, head: Head) -> AsyncIterator[bytes]:
        """The request's body, in pieces. Raises a Refusal."""
        if head.headers.get("Expect", "").lower() == "100-continue":
            self.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        try:
            async for piece in self._read_chunks() if head.chunked else self._read_pieces(head.length):
                yield piece
        except TimeoutError:
            raise self._stalled("body") from None
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            raise bad_request("the request's body is cut short or malformed") from None

    async def _read_pieces(self, size: int) -> AsyncIterator[bytes]:
        while size:
            async with asyncio.timeout(self._timeout):
                piece = await self._reader.readexactly(min(size, LARGEST_HEAD))
            size -= len(piece)
            yield piece

    async def _read_chunks(self) -> AsyncIterator[bytes]:
        while (line := _CHUNK_SIZE.fullmatch(await self._read_line())) and (size := int(line[1], 16)):
            async for piece in self._read_pieces(size):
                yield piece
            if await self._read_line() != b"\r\n":
                raise bad_request("a chunk of the request's body is longer than it says")
        if not line:
            raise bad_request("a chunk of the request's body has no valid size")
        async with asyncio.timeout(self._timeout):
            while await self._reader.readuntil(b"\n") != b"\r\n":
                pass  # A trailer, which is not passed on.

    async def _read_line(self) -> bytes:
        async with asyncio.timeout(self._timeout):
            return await self._reader.readuntil(b"\n")

    def _stalled(self, part: str) -> Exception:
        return bad_request(f"the request's {part} stalled for engine.timeout ({self._timeout:g} s)", 408)

    async def read(self) -> bytes:
        """Whatever comes next; empty at the end."""
        return await self._reader.read(PIECE)

    async def accept_tls(self, context: Callable[[], ssl.SSLContext]) -> None:
        """Speak TLS from here on, if that is what the client begins with. Raises TimeoutError."""
        async with asyncio.timeout(self._timeout):
            start = await self._reader.read(1 << 30)
        # All that was buffered has been taken out, so it can be put back in order.
        self._reader = asyncio.StreamReader(LARGEST_HEAD)
        self._reader.set_transport(self._transport)
        if start.startswith(_TLS_HANDSHAKE):
            self._tls = _Tls(context())
        self._reader.feed_data(self._decrypt(start))
        if self.hung_up.done():
            self._reader.feed_eof()

    def write(self, data: bytes) -> None:
        if self._transport.is_closing():
            return
        if self._tls:
            self._tls.session.write(data)
            data = self._tls.outgoing.read()
        self._transport.write(data)

    async def drain(self) -> None:
        """Wait until the client has read enough. Raises ConnectionError if it is gone, or has stopped reading."""
        if not self._writable.is_set():
            try:
                async with asyncio.timeout(self._timeout):
                    await self._writable.wait()
            except TimeoutError:
                self.abort()
        if self._transport.is_closing():
            raise ConnectionResetError

    def write_eof(self) -> None:
        if self._tls and not self._transport.is_closing():
            with suppress(ssl.SSLError):
                self._tls.session.unwrap()
            self._transport.write(self._tls.outgoing.read())
        if not self._transport.is_closing():
            self._transport.write_eof()

    async def close(self) -> None:
        """End in order. To close with bytes unread would reset the connection, and could destroy the last answer."""
        if not self._transport.is_closing():
            self._transport.set_write_buffer_limits(0)
        with suppress(OSError):
            await self.drain()
            self.write_eof()
            async with asyncio.timeout(_LINGER):
                while await self.read():
                    pass
        self._transport.close()

    def abort(self) -> None:
        self._transport.abort()

    def _decrypt(self, data: bytes) -> bytes:
        if not self._tls:
            return data
        try:
            return self._tls.decrypt(data)
        except ssl.SSLError as error:
            self.tls_error, self._tls.ended = error.reason or "a TLS error", True
            return b""
        finally:
            if self._tls.outgoing.pending and not self._transport.is_closing():
                self._transport.write(self._tls.outgoing.read())

    # What follows is called by the event loop.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._reader.set_transport(transport)
        self._task = asyncio.create_task(self._talk(self))

    def data_received(self, data: bytes) -> None:
        if self.hung_up.done():
            return
        self._reader.feed_data(self._decrypt(data))
        if self._tls and self._tls.ended:
            self.eof_received()

    def eof_received(self) -> bool:
        if not self.hung_up.done():
            self.hung_up.set_result(None)
            self._reader.feed_eof()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self.eof_received()
        self._writable.set()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()
