"""How many requests to claim from which lane, so that a lane which cannot move holds no slots."""

from collections.abc import Callable
from math import ceil, inf
from time import monotonic
from typing import Literal

from crawler.store.job import BOUND, Claim

_AT_HAND = 4
"""Claims to keep for a lane that is waiting for its pace."""
_MOST_STALLED = 2000
_STINT = 32
"""Claims from one lane before the next has its turn; its connections are warm meanwhile."""
_REST = 0.3
_MOST_PER_BATCH = 250

Stage = Literal["fresh", "stalled", "active"]


class Lane:
    __slots__ = ("active", "filled", "fresh", "name", "rests_until", "stalled", "stint")

    def __init__(self, name: str) -> None:
        self.name = name
        self.filled = False
        self.fresh = self.stalled = self.active = self.stint = 0
        self.rests_until = 0.0


class Ticket:
    """A claim in this process: fresh, then perhaps stalled for want of an exit, then active."""

    __slots__ = ("_lanes", "claim", "lane", "stage")

    def __init__(self, lanes: "Lanes", lane: Lane, claim: Claim) -> None:
        self._lanes, self.lane, self.claim = lanes, lane, claim
        self.stage: Stage | None = None
        lanes.move(self, "fresh")

    def stall(self) -> None:
        if self.stage == "fresh":
            self._lanes.move(self, "stalled")

    def activate(self) -> None:
        if self.stage in ("fresh", "stalled"):
            self._lanes.move(self, "active")


class Lanes:
    def __init__(self, concurrency: int, on_room: Callable[[], None]) -> None:
        self.all: dict[str, Lane] = {}
        """Those that have requests in the store or in this process."""
        self.fresh = self.stalled = self.active = 0
        self._concurrency, self._on_room = concurrency, on_room
        self._open: dict[str, Lane] = {}
        """Those that may be worth asking, in turn."""
        self._resting: dict[str, Lane] = {}

    @property
    def room(self) -> int:
        return self._concurrency - self.fresh - self.active

    @property
    def wanting(self) -> bool:
        return self.room > 0 and bool(self._open)

    @property
    def next_wake(self) -> float:
        return min((lane.rests_until for lane in self._resting.values()), default=inf) - monotonic()

    def _lane(self, name: str) -> Lane:
        return self.all.get(name) or self.all.setdefault(name, Lane(name))

    def fill(self, name: str) -> None:
        lane = self._lane(name)
        lane.filled = True
        self._review(lane)

    def drain(self, name: str) -> None:
        if lane := self.all.get(name):
            lane.filled = False
            self._review(lane)

    def admit(self, claim: Claim) -> Ticket:
        lane = self._lane(claim.lane)
        lane.stint += 1
        if lane.stint >= _STINT:
            lane.stint = 0
            self._open.pop(lane.name, None)
        return Ticket(self, lane, claim)

    def rest(self, lane: Lane) -> None:
        """A claim was handed back unserved: give other processes time to take it."""
        if not lane.name.endswith(BOUND):
            lane.rests_until = monotonic() + _REST
            self._resting[lane.name] = lane

    def move(self, ticket: Ticket, stage: Stage | None) -> None:
        lane = ticket.lane
        for name, step in ((ticket.stage, -1), (stage, 1)):
            if name == "fresh":
                lane.fresh += step
                self.fresh += step
            elif name == "active":
                lane.active += step
                self.active += step
            elif name:
                lane.stalled += step
                self.stalled += step
        ticket.stage = stage
        self._review(lane)
        if stage != "fresh" and self._open and self.room > 0:
            self._on_room()

    def _appetite(self, lane: Lane) -> int:
        """A lane that flows may double its load with each batch; one that is stalled only keeps a few at hand."""
        if lane.name.endswith(BOUND):
            # Each of these waits for an exit of its own.
            return 2 * self._concurrency - lane.stalled - lane.fresh
        at_hand = min(self._concurrency, _AT_HAND if len(self.all) < 100 else 2)
        return at_hand - lane.stalled - lane.fresh if lane.stalled else at_hand + lane.active - lane.fresh

    def _review(self, lane: Lane) -> None:
        if lane.filled and lane.name not in self._resting and self._appetite(lane) > 0:
            self._open[lane.name] = lane
        else:
            self._open.pop(lane.name, None)
            if not (lane.filled or lane.fresh or lane.stalled or lane.active) and self.all.get(lane.name) is lane:
                del self.all[lane.name]

    def end_cooldowns(self) -> None:
        for lane in [lane for lane in self._resting.values() if lane.rests_until <= monotonic()]:
            del self._resting[lane.name]
            self._review(self.all.get(lane.name, lane))

    def asks(self) -> list[tuple[str, int]]:
        room = min(self.room, _MOST_STALLED - self.stalled, _MOST_PER_BATCH)
        asks: dict[str, int] = {}
        # First each lane's even part. What is left may go to any, short of a reserve for the lanes that are quick.
        even = ceil(self._concurrency / max(1, len(self.all)))
        for most in (even, max(even, self._concurrency * 3 // 4)):
            for name, lane in self._open.items():
                if room <= 0:
                    return list(asks.items())
                asked = asks.get(name, 0)
                due = min(room, most - lane.fresh - lane.active - asked)
                more = min(due, self._appetite(lane) - asked)
                if more > 0:
                    asks[name] = asked + more
                    # A flowing lane will want the rest of its part in a moment, and a slow one would keep it.
                    room -= due if most == even and not lane.stalled else more
        return list(asks.items())
