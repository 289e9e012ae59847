"""One connection to a shop: it turns requests into visits, and replies into bytes."""

import asyncio
import inspect
import socket
import struct
import time
from collections.abc import AsyncIterable, Awaitable, Coroutine
from typing import Any

from crawler.sandbox.messages import HUNG_UP, Reply, Visit
from crawler.sandbox.network import Network
from crawler.sandbox.record import Record
from crawler.sandbox.shop import Shop
from crawler.sandbox.wire import Head, RequestReader, reply_head


class Storefront(RequestReader):
    """Serves one client's requests, one at a time, and tells the record of each."""

    def __init__(self, network: Network, shop: Shop, record: Record, scheme: str) -> None:
        super().__init__(network)
        self._shop, self._record, self._scheme = shop, record, scheme
        self._ip = ""
        self._keep_alive = True
        self._visit: Visit | None = None
        self._pending: asyncio.Handle | asyncio.Task[None] | None = None
        self._writable = asyncio.Event()
        self._writable.set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # A client that has already left has no address, and will send nothing.
        self._peer = transport.get_extra_info("peername") or ("", 0)
        self._address = transport.get_extra_info("sockname") or ("", 0)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._end(None, HUNG_UP)
        if self._pending:
            self._pending.cancel()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def request_received(self, head: Head, body: bytes) -> None:
        if not self._ip:
            self._ip = self.network.exits_by_port.pop((self._peer[1], self._address[1]), self._peer[0])
        path = head.target.partition("?")[0]
        visit = Visit(time.monotonic(), self._ip, self._address[0], head.method, head.target, path, head.headers, body)
        self._visit, self._keep_alive, self.busy = visit, head.keep_alive, True
        self._record.begin(visit)
        try:
            answer = self._shop.refusal(visit, self._record)
            found = self._shop.handler(visit) if answer is None and self._shop.handler else answer
            if inspect.isawaitable(found):
                self._start(self._await_handler(visit, found))
            else:
                self._schedule(visit, found)
        except Exception as error:
            self._fail(error)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        def report(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                self._fail(error)

        self._pending = task = self.network.spawn(work)
        task.add_done_callback(report)

    async def _await_handler(self, visit: Visit, answer: Awaitable[Reply | None]) -> None:
        self._schedule(visit, await answer)

    def _schedule(self, visit: Visit, reply: Reply | None) -> None:
        if reply is None:
            reply = self._shop.page(visit, self._record, self._scheme)
        elif not isinstance(reply, Reply):
            raise TypeError(f"The handler gave {reply!r} for {visit.target}. Return a Reply or None.")
        delay = self._shop.delay(visit) + reply.delay
        if delay > 0:
            self._pending = self.network.loop.call_later(delay, self._send, visit, reply)
        else:
            self._send(visit, reply)

    def _send(self, visit: Visit, reply: Reply) -> None:
        close = reply.close or not self._keep_alive
        try:
            body = reply.body.encode(errors="surrogateescape") if isinstance(reply.body, str) else reply.body
            if reply.reset:
                self._reset(reply.verdict)
            elif reply.raw is not None:
                self._finish(None, reply.verdict, reply.raw, close=True)
            elif isinstance(body, bytes):
                head = reply_head(reply, len(body), close)
                bodiless = visit.method == "HEAD" or reply.status in (204, 304)
                self._finish(reply.status, reply.verdict, head if bodiless else head + body, close)
            elif visit.method == "HEAD":
                self._finish(reply.status, reply.verdict, reply_head(reply, None, close), close)
            else:
                self._start(self._stream(reply, body, close))
        except Exception as error:
            self._fail(error)

    async def _stream(self, reply: Reply, chunks: AsyncIterable[bytes], close: bool) -> None:
        self.write(reply_head(reply, None, close))
        async for chunk in chunks:
            if chunk:
                self.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            await self._writable.wait()
            await asyncio.sleep(0)  # An endless body must not hold the loop.
        self._finish(reply.status, reply.verdict, b"0\r\n\r\n", close)

    def _reset(self, verdict: str) -> None:
        if not self.transport.is_closing():
            self._end(None, verdict)
            # Closing a socket that may not linger sends RST in place of FIN.
            no_linger = struct.pack("ii", 1, 0)
            self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
            self.transport.abort()

    def _fail(self, error: Exception) -> None:
        self._record.errors.append(error)
        self._finish(500, "error", reply_head(Reply(status=500), 0, close=True), close=True)

    def _finish(self, status: int | None, verdict: str, data: bytes, close: bool) -> None:
        if self.transport.is_closing():
            return  # The client hung up, which connection_lost is about to record.
        if self.buffer:  # The next request came down this connection early, and has only been kept waiting.
            self._record.overlaps += 1
        self._end(status, verdict)
        self.transport.write(data)
        if close:
            self.transport.close()
        else:
            self.resume()

    def _end(self, status: int | None, verdict: str) -> None:
        if self._visit:
            self._record.end(self._visit, status, verdict)
            self._visit = None
