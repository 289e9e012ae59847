"""Staying alive in the store, and knowing until when.

A member's claims and leases last as long as it does, so one beat renews them all.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

from crawler.base.aio import together
from crawler.base.errors import StoreError, StoreUnavailable
from crawler.store import Store

Beat = Callable[[Store, int], Awaitable[int]]
"""Keeps the member alive until the given time, and returns the store's time."""

_MARGIN = 0.1
"""The part of its time that a member leaves unused, to get off its exits."""


class Lifeline:
    """Tracks until when one pool or one job counts this member as alive.

    A beat asks for `ttl` after the last time that was heard, not after the store's present. So when only
    the replies are lost, the store still gives the member up, and at a time that the member knows.
    """

    def __init__(self, beat: Beat, ttl: float) -> None:
        self.ttl = ttl
        self.term = 0
        """Grows when life resumes after a lapse. Whatever was held in an earlier term is lost."""
        self.heard_at = 0.0
        """When the last reply came that the next beat builds on."""
        self.error: StoreUnavailable | None = None
        self.suspended = False
        """While set, beats only learn whether the store answers."""
        self.deadline = 0.0
        """Until when the store is sure to count this member alive."""
        self._beat = beat
        self._heard = 0

    @property
    def alive(self) -> bool:
        return monotonic() < self.deadline

    async def beat(self, store: Store) -> None:
        for _ in range(2):
            asked, until = monotonic(), 0 if self.suspended else self._heard + int(self.ttl * 1000)
            try:
                now = await self._beat(store, until)
            except StoreUnavailable as error:
                self.error = error
                return
            self.error = None
            if self.suspended:
                return
            self._heard, self.heard_at = now, monotonic()
            deadline = asked + (until - now) / 1000 - self.ttl * _MARGIN
            if deadline > monotonic():
                self.term += not self.alive
                self.deadline = max(self.deadline, deadline)
            if deadline > monotonic() + self.ttl / 2:
                return


class Heartbeat:
    """Beats from the event loop, and from a thread while a callback blocks the loop."""

    def __init__(self, store: Store, lifelines: list[Lifeline]) -> None:
        self._store, self._lifelines = store, lifelines
        self._period = min(2.0, lifelines[0].ttl / 6)
        self._loop_seen = monotonic()

    async def start(self) -> None:
        for lifeline in self._lifelines:
            await lifeline.beat(self._store)
            if lifeline.error:
                raise lifeline.error

    async def run(self) -> None:
        await together(*map(self._keep, self._lifelines))

    async def _keep(self, lifeline: Lifeline) -> None:
        while True:
            await asyncio.sleep(self._period if lifeline.alive else min(self._period, 0.25))
            await lifeline.beat(self._store)

    async def guard(self, reopen: Callable[[], Awaitable[Store]], patience: float, on_hang: Callable[[], None]) -> None:
        """Stand in for a blocked loop, for up to `patience` seconds at a time."""
        stop = threading.Event()
        threading.Thread(target=self._watch, args=(stop, reopen, patience, on_hang), daemon=True).start()
        try:
            while True:
                self._loop_seen = monotonic()
                await asyncio.sleep(self._period / 2)
        finally:
            stop.set()

    def _watch(
        self,
        stop: threading.Event,
        reopen: Callable[[], Awaitable[Store]],
        patience: float,
        on_hang: Callable[[], None],
    ) -> None:
        # Counted in waits, not by the clock, so that a process which was frozen is not taken for hung.
        blocked = 0.0
        while not stop.wait(self._period):
            blocked = blocked + self._period if monotonic() - self._loop_seen > self._period else 0
            if blocked > patience:
                on_hang()
            elif blocked:
                with suppress(StoreError):
                    asyncio.run(self._stand_in(reopen))

    async def _stand_in(self, reopen: Callable[[], Awaitable[Store]]) -> None:
        store = await reopen()
        try:
            for lifeline in self._lifelines:
                await lifeline.beat(store)
        finally:
            await store.close()
