"""Which exits to ask the store for, for one site: warm ones first, then those that have rested longest.

The picker only believes that an exit is due. The store decides, and the picker learns from its answers.
"""

from collections import deque
from collections.abc import KeysView
from heapq import heappop, heappush
from itertools import count, filterfalse
from math import inf

from crawler.broker.exits import Exit

_STINT = 20
_WARM_FOR = 15_000
"""How long an unused connection is taken to stay open."""
_PROBATION = 30_000
_SLOW = 3
"""An answer is slow when it takes this many times the usual, and `_SLOW_BY` milliseconds more."""
_SLOW_BY = 100
_SLOW_RUN = 3
"""So many slow answers in a row make a slow exit. One or two may be large pages, or this process being busy."""
_LATEST = 32

_Heap = list[tuple[int, int, Exit]]


class Picker:
    """Orders the exits that one wait queue may use.

    Each is untouched, out on offer or lease, passed over because another queue has it, or in one of three heaps by
    when it is due: warm (in use, with an open connection), cold, or spare (slow or failing).
    """

    def __init__(self, exits: list[Exit], free: KeysView[Exit], start: float) -> None:
        """`free` is a live view of those that no queue has.

        Untouched exits are taken in order from `start`, a fraction that differs between processes.
        """
        self.exits, self._free = exits, free
        self._next = int(start * len(exits))
        self._untouched = self._ahead = len(exits)
        self._passed: dict[Exit, tuple[_Heap, int]] = {}
        """With where each goes back to, once it is free."""
        self._warm: _Heap = []
        self._cold: _Heap = []
        self._spare: _Heap = []
        self._tickets: dict[Exit, int] = {}
        """An entry in a heap counts only while it has its exit's ticket."""
        self._counter = count()
        self._stints: dict[Exit, int] = {}
        self._last_due: dict[Exit, int] = {}
        self._latencies: deque[int] = deque(maxlen=_LATEST)
        self._slow_runs: dict[Exit, int] = {}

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
        """The best free exit that is due by then, and since when."""
        if not self._free:
            return None
        for exit in self._passed.keys() & self._free:
            heap, due = self._passed.pop(exit)
            self._push(heap, exit, due)
        while self._first(self._warm) < by - _WARM_FOR:
            self.set_aside(*self._pop(self._warm))
        while self._first(self._warm) <= by:
            if pick := self._pop_if_free(self._warm):
                return pick
        if self._untouched and (untouched := self._next_untouched()):
            self._untouched -= 1
            return untouched, 0
        while True:
            cold, spare = self._first(self._cold), self._first(self._spare)
            if min(cold, spare) > by:
                return None
            if pick := self._pop_if_free(self._cold if cold <= min(by, spare + _PROBATION) else self._spare):
                return pick

    def _pop_if_free(self, heap: _Heap) -> tuple[Exit, int] | None:
        exit, due = self._pop(heap)
        if exit in self._free:
            return exit, due
        self._passed[exit] = heap, due
        return None

    def _next_untouched(self) -> Exit | None:
        while self._ahead:
            self._ahead -= 1
            self._next = (self._next + 1) % len(self.exits)
            if self.exits[self._next] in self._free:
                return self.exits[self._next]
        # Those that were taken when their turn came.
        return next(filterfalse(self._tickets.__contains__, self._free), None)

    @property
    def wants_taken(self) -> bool:
        """After `take` has found nothing: whether an exit that comes free might do."""
        return bool(self._untouched or self._passed or not self._free)

    def next_due(self) -> float:
        """After `take` has found nothing: when it may find something, even if no exit comes free."""
        return min(map(self._first, (self._warm, self._cold, self._spare))) if self._free else inf

    def put_back(self, exit: Exit, due: int) -> None:
        """Return an exit that was not tried, or is only pausing, to be picked from `due` on."""
        self._push(self._warm if exit in self._stints else self._cold, exit, due)

    def set_aside(self, exit: Exit, until: int) -> None:
        """Return an exit that cannot be used until then. It is no longer warm."""
        self._stints.pop(exit, None)
        self._push(self._cold, exit, until)

    def revive(self, exit: Exit, now: int) -> None:
        """Make an exit due now, since what kept it back may have ended."""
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
        # First requests pay for a handshake, and say nothing of the exit.
        if latency is None or (stint > 1 and self._proves_slow(exit, latency)):
            self._push(self._spare, exit, due)
        elif paced and stint >= _STINT:
            self._push(self._cold, exit, due)
        else:
            self._stints[exit] = stint
            self._push(self._warm, exit, due)

    def _proves_slow(self, exit: Exit, latency: int) -> bool:
        """Note a latency, and say whether the exit has now been slow several times in a row.

        Slow is measured against the lower quartile of the latest latencies.
        """
        latest, run = self._latencies, self._slow_runs.pop(exit, 0) + 1
        latest.append(latency)
        if latency <= _SLOW_BY or latency <= sorted(latest)[len(latest) // 4] * _SLOW + _SLOW_BY:
            return False
        self._slow_runs[exit] = run
        return run >= _SLOW_RUN
