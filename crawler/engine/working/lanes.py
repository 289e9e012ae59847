"""How many requests to claim from which lane, so that a lane which cannot move holds no slots.

A lane is the job's queue of the requests that need one kind of exit to one site.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, islice
from math import ceil, inf
from time import monotonic
from typing import Literal

from crawler.base.logs import get_logger
from crawler.broker import Need
from crawler.download import Listener
from crawler.download.rendering import callback_name
from crawler.store.job import BOUND, Claim
from crawler.web import Request

_AT_HAND = 4
"""Claims to keep for a lane that is waiting for its pace."""
_MOST_STALLED = 2000
_TURN = 32
"""Claims from one lane before the next has its turn; its connections are warm meanwhile."""
_FEWEST_WAITING = 20
_PAUSE = 0.3
_MOST_PER_BATCH = 250

Stage = Literal["fresh", "stalled", "active"]
Backlog = Callable[[str | None, str | None], int]
"""For a tier and a country: how many sites are already waiting for a free exit or slot."""


def lane_of(need: Need, request: Request) -> str:
    """The name of a request's lane. It is part of the stored format.

    The store adds `BOUND` at the end, once a session has a state. Pages that need a browser have lanes of their own.
    Those with `render="auto"` have one for each callback, since only some callbacks' pages may need it.
    """
    browser = "" if not request.render else "r" if request.render is True else f"r:{callback_name(request)}"
    return f"{need.tier or ''}|{need.country or ''}|{'s' * need.session}|{need.site}|{browser}"


def is_browser_lane(lane: str) -> bool:
    return lane.rpartition("|")[2].startswith("r")


def site_of_lane(lane: str) -> str:
    return lane.split("|", 3)[3].rpartition("|")[0]


def is_session_lane(lane: str) -> bool:
    return bool(lane.split("|", 3)[2])


class Lane:
    """How many of one lane's requests this process holds, at each stage, and whether the store has more."""

    __slots__ = ("active", "filled", "fresh", "kind", "name", "paused_until", "stalled", "turn")

    def __init__(self, name: str) -> None:
        self.name = name
        tier, country, _ = name.split("|", 2)
        self.kind = (tier or None, country or None)
        self.filled = False
        self.fresh = self.stalled = self.active = self.turn = 0
        self.paused_until = 0.0


class Ticket(Listener):
    """A claim in this process: fresh, then perhaps stalled for want of an exit, then active."""

    __slots__ = ("_aside", "_lanes", "claim", "lane", "stage")

    def __init__(self, lanes: "Lanes", lane: Lane, claim: Claim) -> None:
        self._lanes, self.lane, self.claim = lanes, lane, claim
        self.stage: Stage | None = None
        self._aside = False
        lanes.move(self, "fresh")

    def stall(self) -> None:
        # A page that has been fetched plainly may yet have a long wait for the browser.
        if self.stage == "fresh" or (self.stage == "active" and is_browser_lane(self.lane.name)):
            self._lanes.move(self, "stalled")

    def activate(self) -> None:
        if self._aside:
            self.lane = self._lanes.named(self.lane.name)  # It may have been forgotten meanwhile.
        if self._aside or self.stage in ("fresh", "stalled"):
            self._aside = False
            self._lanes.move(self, "active")

    def step_aside(self) -> None:
        if self.stage == "active":
            self._aside = True
            self._lanes.move(self, None)

    def hand_back(self) -> None:
        """The request cannot be served here now. This process leaves its lane to the others for a moment."""
        self._lanes.pause(self.lane)

    def leave_to_others(self, why: str) -> None:
        """Stop claiming from this request's lane, which this process can never serve."""
        self._lanes.shun(self.lane, why)

    def close(self) -> None:
        if not self._aside:
            self._lanes.move(self, None)


class Lanes:
    """Shares this process's `engine.concurrency` slots among the lanes."""

    def __init__(self, concurrency: int, backlog: Backlog, on_room: Callable[[], None]) -> None:
        self.all: dict[str, Lane] = {}
        """Those that have requests in the store or in this process."""
        self.shunned: dict[str, str] = {}
        """Those that this process cannot serve, and why."""
        self.fresh = self.stalled = self.active = 0
        self._concurrency, self._backlog, self._on_room = concurrency, backlog, on_room
        self._open: dict[str, Lane] = {}
        """Those that are having their turn, and may be worth asking."""
        self._unbegun: defaultdict[tuple[str | None, str | None], dict[str, Lane]] = defaultdict(dict)
        """By kind, those that wait for a turn. With many sites, to open all at once would only make all wait."""
        self._paused: dict[str, Lane] = {}

    @property
    def room(self) -> int:
        return self._concurrency - self.fresh - self.active

    @property
    def wanting(self) -> bool:
        return self.room > 0 and (bool(self._open) or any(self._unbegun.values()))

    @property
    def next_wake(self) -> float:
        return min((lane.paused_until for lane in self._paused.values()), default=inf) - monotonic()

    def named(self, name: str) -> Lane:
        return self.all.get(name) or self.all.setdefault(name, Lane(name))

    def fill(self, name: str) -> None:
        lane = self.named(name)
        lane.filled = True
        self._review(lane)

    def drain(self, name: str) -> None:
        if lane := self.all.get(name):
            lane.filled = False
            self._review(lane)

    def admit(self, claim: Claim) -> Ticket:
        lane = self.named(claim.lane)
        lane.turn += 1
        return Ticket(self, lane, claim)

    def pause(self, lane: Lane) -> None:
        if not lane.name.endswith(BOUND):
            lane.paused_until = monotonic() + _PAUSE
            self._paused[lane.name] = lane
            lane.turn = 0

    def shun(self, lane: Lane, why: str) -> None:
        if why not in self.shunned.values():
            get_logger().error(f"Requests are kept for another process, since {why}")
        self.shunned[lane.name] = why
        self._review(lane)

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
        if stage != "fresh" and self.wanting:
            self._on_room()

    def _wanted(self, lane: Lane) -> int:
        """How many more to claim. A lane that flows may double its load each batch; a stalled one keeps only a few."""
        if lane.name.endswith(BOUND):
            # Each of these waits for an exit of its own.
            return 2 * self._concurrency - lane.stalled - lane.fresh
        at_hand = min(self._concurrency, _AT_HAND if len(self.all) < 100 else 2)
        return at_hand - lane.stalled - lane.fresh if lane.stalled else at_hand + lane.active - lane.fresh

    def _review(self, lane: Lane) -> None:
        name, unbegun, busy = lane.name, self._unbegun[lane.kind], lane.fresh or lane.stalled or lane.active
        if not (lane.filled and name not in self._paused and name not in self.shunned and self._wanted(lane) > 0):
            self._open.pop(name, None)
            unbegun.pop(name, None)
            if not (lane.filled or busy) and self.all.get(name) is lane:
                del self.all[name]
        elif 0 < lane.turn < _TURN or name.endswith(BOUND):
            unbegun.pop(name, None)
            self._open[name] = lane
        else:
            self._open.pop(name, None)
            unbegun[name] = lane

    def end_cooldowns(self) -> None:
        for lane in [lane for lane in self._paused.values() if lane.paused_until <= monotonic()]:
            del self._paused[lane.name]
            self._review(self.all.get(lane.name, lane))

    def asks(self) -> list[tuple[str, int]]:
        """How many requests to claim from each lane now."""
        room = min(self.room, _MOST_STALLED - self.stalled, _MOST_PER_BATCH)
        asks: dict[str, int] = {}
        # First each lane's even part. What is left may go to any, short of a reserve for the lanes that are quick.
        even = ceil(self._concurrency / max(1, len(self.all)))
        for most in (even, max(even, self._concurrency * 3 // 4)):
            for name, lane in chain(self._open.items(), *self._newcomers()):
                if room <= 0:
                    return list(asks.items())
                asked = asks.get(name, 0)
                due = min(room, most - lane.fresh - lane.active - asked)
                more = min(due, self._wanted(lane) - asked)
                if more > 0:
                    asks[name] = asked + more
                    if lane.turn >= _TURN:
                        lane.turn = 0
                    # A flowing lane will want the rest of its part in a moment, and a slow one would keep it.
                    room -= due if most == even and not lane.stalled else more
        return list(asks.items())

    def _newcomers(self) -> Iterator[Iterator[tuple[str, Lane]]]:
        """For each kind, the lanes to open: enough that a freed exit or slot always finds a site waiting."""
        enough = max(_FEWEST_WAITING, self._concurrency // 4)
        for kind, lanes in self._unbegun.items():
            yield islice(lanes.items(), max(0, enough - self._backlog(*kind)))
