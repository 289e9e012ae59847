"""Helpers for asyncio: waking a loop, repeating a store operation, and running tasks side by side."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from time import monotonic
from typing import Any, TypeVar

from crawler.base.errors import StoreUnavailable
from crawler.base.logs import get_logger

T = TypeVar("T")

_RETRY = 0.2
_BUSY = 12
"""With fewer requests than this under way, a batch is not worth delaying for more of them to finish."""
_LINGER = 0.004


class Alarm:
    """Wakes a loop that sleeps between batches. A ring that comes while the loop is busy is not lost."""

    def __init__(self) -> None:
        self._rung = self._urgent = False
        self._sleeper: asyncio.Future[None] | None = None

    def ring(self, urgent: bool = False) -> None:
        self._rung = True
        self._urgent |= urgent
        self._wake()

    def _wake(self) -> None:
        if self._sleeper and not self._sleeper.done():
            self._sleeper.set_result(None)

    async def wait(self, timeout: float) -> None:
        """Sleep until it rings, or for `timeout` seconds. Others get a turn in any case."""
        if self._rung or timeout <= 0:
            await asyncio.sleep(0)
            return
        loop = asyncio.get_running_loop()
        self._sleeper = loop.create_future()
        timer = loop.call_later(max(timeout, 0.001), self._wake)
        try:
            await self._sleeper
        finally:
            timer.cancel()

    async def gather(self, finished: int, under_way: int) -> None:
        """Let a few more requests finish, if many are about to, so that one round trip carries them all."""
        if under_way >= _BUSY and 0 < finished < under_way // 4 and not self._urgent:
            await asyncio.sleep(_LINGER)

    def clear(self) -> None:
        """Forget the rings so far: what they were about is being seen to."""
        self._rung = self._urgent = False


async def persist(
    attempt: Callable[[], Awaitable[T]],
    on_fresh: Callable[[T, float], None] | None = None,
    on_error: Callable[[StoreUnavailable], None] | None = None,
) -> T:
    """Repeat a store operation until it is answered.

    `on_fresh` gets the result, and when it was asked for, unless it may be the echo of an earlier attempt.
    """
    while True:
        asked = monotonic()
        try:
            result = await attempt()
        except StoreUnavailable as error:
            on_fresh = None
            if on_error:
                on_error(error)
            await asyncio.sleep(_RETRY)
        else:
            if on_fresh:
                on_fresh(result, asked)
            return result


def patience(seconds: float) -> Callable[[StoreUnavailable], None]:
    """An `on_error` for `persist` that warns once, and gives up after `seconds` unless that is 0."""
    deadline, told = monotonic() + seconds, False

    def check(error: StoreUnavailable) -> None:
        nonlocal told
        if seconds and monotonic() > deadline:
            raise error
        if not told:
            told = True
            get_logger().warning(f"Waiting: {error}")

    return check


async def together(*work: Awaitable[object]) -> None:
    """Run until all have ended or one fails; then stop the others, and raise that one's own error."""
    tasks = [asyncio.ensure_future(one) for one in work]
    try:
        # Not `gather`: it passes a cancellation on, and the second, from `stop`, would cut their clean-up short.
        pending = set(tasks)
        while pending:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
    finally:
        await stop(*tasks)


async def stop(*tasks: asyncio.Future[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def first(*work: Coroutine[Any, Any, Any]) -> Any:
    """The result of whichever ends first."""
    tasks = [asyncio.create_task(one) for one in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task in done).result()
    finally:
        await stop(*tasks)
