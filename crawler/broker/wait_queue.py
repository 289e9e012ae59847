"""The requests that wait for the same kind of exit to the same site."""

import asyncio
from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from math import ceil, inf
from random import randint
from typing import Literal, NamedTuple

from crawler.broker.lease import Latency, Lease, Need
from crawler.broker.picker import Picker

Obstacle = Literal["", "rate", "pool", "site"]
Rank = tuple[int, int]
"""A site's place in a line: the lowest is served first."""

_LONGEST_RETRY = 200


class Waiter(NamedTuple):
    """One request that is waiting for a lease."""

    future: asyncio.Future[Lease | None]
    since: int
    deadline: float
    on_wait: Callable[[], None] | None


class WaitQueue:
    """The requests that wait with one and the same need, and what is keeping them waiting."""

    def __init__(self, need: Need) -> None:
        self.need = need
        self.picker: Picker | None = None
        """None for direct requests."""
        self.waiters: deque[Waiter] = deque()
        self.obstacle: Obstacle = ""
        self.wake: float = inf
        self.line: Line | None = None
        self.ticket = -1
        """Tells its present entry in a line from those that it has left."""
        self.held = 0
        """Its leases, and those that it is asking the store for."""
        self.extra = 0
        """How many more exits to offer than are wanted, going by the last refusals."""
        self.latency = Latency()
        self.used = 0
        self.answered = 0
        """When a request last ended well."""
        self._gives_way_until = 0

    def block(self, obstacle: Obstacle) -> None:
        if not self.obstacle:
            for waiter in self.waiters:
                if waiter.on_wait and not waiter.future.done():
                    waiter.on_wait()
        self.obstacle = obstacle

    def serve(self, lease: Lease) -> bool:
        while self.waiters:
            future = self.waiters.popleft().future
            if not future.done():
                future.set_result(lease)
                return True
        return False

    def drop_impatient(self, now: int) -> None:
        for waiter in self.waiters:
            if waiter.deadline <= now and not waiter.future.done():
                waiter.future.set_result(None)
        self.waiters = deque(waiter for waiter in self.waiters if not waiter.future.done())

    def give_way(self, now: int) -> None:
        """An exit went to another process. Let those that have waited longer, and so ask less often, queue first."""
        self._gives_way_until = now + randint(_LONGEST_RETRY, 3 * _LONGEST_RETRY)

    def shortfall(self, members: int, held: int, now: int) -> int:
        """How many of the exits that others hold to queue for: what this process lacks of its part of a scarce pool.

        `held` is how many of them it has for all sites together.
        """
        if not self.picker or self.obstacle != "pool" or now < self._gives_way_until:
            return 0
        return max(0, ceil(len(self.picker.exits) / members) - max(held, self.picker.in_use))

    def retry_in(self, now: int) -> int:
        """When to ask again for an exit that another process holds: the longer the wait, the less often."""
        return min(_LONGEST_RETRY, max(5, (now - self.waiters[0].since) // 10)) if self.waiters else 5


class Line:
    """Wait queues, in the order in which they are to be served. To join a line is to leave any other."""

    _tickets = count()

    def __init__(self) -> None:
        self._heap: list[tuple[Rank, int, WaitQueue]] = []

    def join(self, queue: WaitQueue, rank: Rank) -> None:
        queue.line, queue.ticket = self, next(self._tickets)
        heappush(self._heap, (rank, queue.ticket, queue))

    def first(self) -> tuple[Rank, int, WaitQueue] | None:
        heap = self._heap
        while heap and not (heap[0][2].line is self and heap[0][2].ticket == heap[0][1]):
            heappop(heap)
        return heap[0] if heap else None
