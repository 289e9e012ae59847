"""Which exits to ask the store for, for one site: warm ones first, then those that have rested longest.

The picker only believes that an exit is due. The store decides, and the picker learns from its answers.
"""

from heapq import heappop, heappush
from itertools import count
from math import inf

from crawler.broker.exits import Exit

_STINT = 20
_WARM_FOR = 15_000
"""How long an unused connection is taken to stay open."""
_PROBATION = 30_000
_SLOW = 3
"""An exit is slow when it takes this many times the usual, and `_SLOW_BY` milliseconds more."""
_SLOW_BY = 100

_Heap = list[tuple[int, int, Exit]]


class Picker:
    """Orders the exits that one wait queue may use.

    Each is untouched, out on offer or lease, or in one of three heaps by when it is due: warm (in use, with an open
    connection), cold, or spare (slow or failing).
    """

    def __init__(self, exits: list[Exit], start: float) -> None:
        """Untouched exits are taken in order from `start`, a fraction that differs between processes."""
        self.exits = exits
        self._next = int(start * len(exits))
        self._untouched = len(exits)
        self._warm: _Heap = []
        self._cold: _Heap = []
        self._spare: _Heap = []
        self._tickets: dict[Exit, int] = {}
        """An entry in a heap counts only while it has its exit's ticket."""
        self._counter = count()
        self._stints: dict[Exit, int] = {}
        self._last_due: dict[Exit, int] = {}
        self._usual = inf

    @property
    def in_use(self) -> int:
        """How many exits this process has been using lately."""
        return len(self._stints)

    def is_warm(self, exit: Exit) -> bool:
        return exit in self._stints

    def is_connected(self, exit: Exit, now: int) -> bool:
        return self._last_due.get(exit, 0) > now - _WARM_FOR

    def _push(self, heap: _Heap, exit: Exit, due: int) -> None:
        ticket = self._tickets[exit] = next(self._counter)
        heappush(heap, (due, ticket, exit))

    def _first(self, heap: _Heap) -> float:
        while heap and self._tickets.get(heap[0][2]) != heap[0][1]:
            heappop(heap)
        return heap[0][0] if heap else inf

    def _pop(self, heap: _Heap) -> tuple[Exit, int]:
        due, _, exit = heappop(heap)
        del self._tickets[exit]
        return exit, due

    def take(self, by: int) -> tuple[Exit, int] | None:
        """The best exit that is due by then, and since when."""
        while self._first(self._warm) < by - _WARM_FOR:
            self.set_aside(*self._pop(self._warm))
        if self._first(self._warm) <= by:
            return self._pop(self._warm)
        if self._untouched:
            self._untouched -= 1
            self._next = (self._next + 1) % len(self.exits)
            return self.exits[self._next], 0
        cold, spare = self._first(self._cold), self._first(self._spare)
        if cold <= min(by, spare + _PROBATION):
            return self._pop(self._cold)
        return self._pop(self._spare) if spare <= by else None

    def next_due(self) -> float:
        return 0 if self._untouched else min(map(self._first, (self._warm, self._cold, self._spare)))

    def put_back(self, exit: Exit, due: int) -> None:
        """It was not tried, or is only pausing."""
        self._push(self._warm if exit in self._stints else self._cold, exit, due)

    def set_aside(self, exit: Exit, until: int) -> None:
        """It cannot be used until then, and is no longer warm."""
        self._stints.pop(exit, None)
        self._push(self._cold, exit, until)

    def revive(self, exit: Exit, now: int) -> None:
        """What kept the exit back may have ended."""
        if exit in self._tickets:
            self.put_back(exit, now)

    def try_again(self, exit: Exit, at: int) -> None:
        """Have an exit that was just released picked as soon as its cooldown ends, to learn whether it works."""
        self._stints[exit] = 0
        self._push(self._warm, exit, at)

    def granted(self, exit: Exit) -> None:
        self._stints.setdefault(exit, 0)

    def used(self, exit: Exit, due: int, latency: int | None, paced: bool) -> None:
        """A request ended; with no `latency`, badly. Slow and failing exits go to the back for a while."""
        stint, self._last_due[exit] = self._stints.pop(exit, 0) + 1, due
        if latency is not None and stint > 1:
            # Tracks a low quantile, and leaves out first requests, which pay for a handshake.
            self._usual = min(latency, self._usual * 1.05 + 1)
        if latency is None or (stint > 1 and latency > self._usual * _SLOW + _SLOW_BY):
            self._push(self._spare, exit, due)
        elif paced and stint >= _STINT:
            self._push(self._cold, exit, due)
        else:
            self._stints[exit] = stint
            self._push(self._warm, exit, due)
