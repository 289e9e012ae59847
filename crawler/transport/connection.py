"""One HTTP/1.1 connection: it sends a request, and waits for the answer within the timeouts."""

import asyncio
from collections.abc import AsyncIterator
from time import monotonic
from typing import cast

from crawler.transport.answers import Answer
from crawler.transport.base import FetchError
from crawler.transport.errors import describe

# A body that is still arriving at the timeout, in bytes a second below this, is not a slow proxy's doing.
_TRICKLE_RATE = 2048
_REDIRECTS = (301, 302, 303, 307, 308)
_REDIRECT_BODY_SECONDS = 1.0


class Dropped(FetchError):
    """The connection was closed after the request was written, and before a byte of the answer."""


class Connection(asyncio.Protocol):
    """Takes over an open stream, and carries one request at a time."""

    def __init__(self, stream: asyncio.StreamWriter, timeout: float) -> None:
        self._stream = stream  # It closes its socket when it is collected.
        self._transport = stream.transport
        self.timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._answer: Answer | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._failure: FetchError | None = None
        self._cause_of_loss: Exception | None = None
        self._reads = 0
        self._writable = True
        self.opened_at = self.last_read = monotonic()
        self.lost_at: float | None = None
        self.requests = 0

    def attach(self, transport: asyncio.WriteTransport) -> None:
        """Start to use the stream's transport, or the TLS layer on top of it."""
        self._transport = transport
        transport.set_protocol(self)

    @property
    def usable(self) -> bool:
        return self.lost_at is None and not self._transport.is_closing()

    def abort(self) -> None:
        self.lost_at = self.lost_at or monotonic()
        self._transport.abort()
        self._stream.transport.abort()

    async def round_trip(
        self,
        request: bytes,
        answer: Answer,
        time_left: float,
        patience: float | None,
        rest: AsyncIterator[bytes] | None = None,
    ) -> bytes:
        """Send the request and its `rest`, fill in `answer` and return its body, unless that is streamed.

        `patience` is the longest silence to bear.
        """
        self.requests += 1
        self._answer, self._reads = answer, 0
        self._transport.write(request)
        try:
            if rest:
                await self._send(rest, answer)
            await self._wait(answer, time_left, patience)
            return b"" if answer.streamed else answer.body(reset=self._cause_of_loss is not None)
        except FetchError:
            # A browser follows a redirect whatever becomes of its body, which is read only to keep the connection.
            if not _is_redirect(answer):
                raise
            answer.keep_alive = False
            return b""
        finally:
            if not answer.streamed:
                self._answer = None

    async def read_more(self, answer: Answer) -> bytes:
        """The next piece of a streamed body; empty at its end. Raises FetchError."""
        while not (piece := answer.take()) and not answer.complete:
            if self._failure:
                raise self._failure
            if self.lost_at:
                answer.check_whole(reset=self._cause_of_loss is not None)
                break
            cast(asyncio.Transport, self._transport).resume_reading()
            await self._next_event("no more of the body")
        return piece

    async def _send(self, pieces: AsyncIterator[bytes], answer: Answer) -> None:
        """Write no faster than the site reads, and stop if it has answered already."""
        async for piece in pieces:
            while not (self._writable or answer.complete or self.lost_at):
                await self._next_event("the site took no more of the request")
            if answer.complete or not self.usable:
                answer.keep_alive = False
                return
            self._transport.write(piece)

    async def _next_event(self, otherwise: str) -> None:
        self._waiter = self._loop.create_future()
        try:
            await asyncio.wait_for(self._waiter, self.timeout)
        except TimeoutError:
            raise FetchError(f"timed out: {otherwise} in engine.timeout ({self.timeout:g} s)") from None

    async def _wait(self, answer: Answer, time_left: float, patience: float | None) -> None:
        sent_at = monotonic()
        deadline = sent_at + time_left
        while not (answer.complete or answer.streamed or self._failure or self.lost_at):
            now = monotonic()
            if _is_redirect(answer):
                deadline = min(deadline, now + _REDIRECT_BODY_SECONDS)
            if now >= deadline:
                raise self._timed_out(answer)
            until = min(deadline, max(sent_at, self.last_read) + patience) if patience else deadline
            if now >= until:
                raise FetchError(f"timed out: no {'more of the body' if answer.status else 'answer'} in {patience:g} s")
            self._waiter = self._loop.create_future()
            timer = self._loop.call_later(until - now + 0.001, self._wake)
            try:
                await self._waiter
            finally:
                timer.cancel()
        if self._failure:
            raise self._failure
        if not answer.status:
            raise (FetchError if answer.received else Dropped)(f"no answer: {describe(self._cause_of_loss)}")

    def _timed_out(self, answer: Answer) -> FetchError:
        limit = f"engine.timeout ({self.timeout:g} s)"
        still_coming = answer.status and self._reads >= 3 and monotonic() - self.last_read < self.timeout / 2
        if still_coming and answer.received < _TRICKLE_RATE * self.timeout:
            return FetchError(f"the body was still trickling in at {limit}", "request")
        return FetchError(f"timed out: no {'whole body' if answer.status else 'answer'} in {limit}")

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def data_received(self, data: bytes) -> None:
        answer = self._answer
        if answer is None or answer.complete or self._failure:
            # Nobody asked for this, so where the next answer would begin is in doubt.
            self.abort()
            return
        self._reads += 1
        self.last_read = monotonic()
        try:
            answer.feed(data)
        except FetchError as error:
            self._failure = error
        if answer.streamed:
            cast(asyncio.Transport, self._transport).pause_reading()
        if answer.complete or answer.streamed or self._failure or answer.status in _REDIRECTS:
            self._wake()

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost_at, self._cause_of_loss = self.lost_at or monotonic(), exc
        self._wake()


def _is_redirect(answer: Answer) -> bool:
    return answer.status in _REDIRECTS and "Location" in answer.headers
