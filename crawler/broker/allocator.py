"""Matching waiters with exits: what to ask the store for next, and what to make of its answer."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import NamedTuple

from crawler.broker.access import Access
from crawler.broker.exits import Exit
from crawler.broker.lease import Need
from crawler.broker.membership import Membership
from crawler.broker.pace import Pacer
from crawler.broker.picker import Picker
from crawler.broker.replica import PoolReplica
from crawler.broker.wait_queue import Obstacle, WaitQueue
from crawler.store.pool import LEAD, Answer, Want

_RECHECK, _GATE_RECHECK = 250, 500
_MOST_EXTRA = 200
_IDLE = 120_000


class Offer(NamedTuple):
    """The exits that one wait queue asks the store for in one batch."""

    queue: WaitQueue
    picker: Picker | None
    exits: dict[str, tuple[Exit, int]]
    want: Want


class Allocator:
    """Keeps a wait queue for each need, and chooses which exits each of them asks for."""

    def __init__(
        self,
        replica: PoolReplica,
        membership: Membership,
        access: Access,
        pacer: Pacer,
        start: float,
        on_ready: Callable[[], None],
    ) -> None:
        self.all: dict[Need, WaitQueue] = {}
        self.taken: set[str] = set()
        """The keys that this process holds or has on offer."""
        self._on_ready = on_ready
        self._gates: list[Callable[[Need], float]] = []
        self._replica, self._membership, self._access, self._pacer, self._start = (
            replica,
            membership,
            access,
            pacer,
            start,
        )
        self._by_site: dict[str, dict[WaitQueue, None]] = {}
        self._ready: dict[WaitQueue, None] = {}
        self._timers: list[tuple[float, int, WaitQueue]] = []
        self._counter = count()
        self._parked: dict[str, dict[WaitQueue, Exit]] = {}
        """For each key in `taken`, the other queues that would like it."""
        replica.bans.subscribe(self._ban_changed)
        replica.dead.subscribe(self._death_changed)
        replica.bindings.subscribe(self._binding_changed)

    def add_gate(self, gate: Callable[[Need], float]) -> None:
        """Let `gate` limit how many more leases are given out for a need. Call `wake_site` when it opens."""
        self._gates.append(gate)

    def allowance(self, need: Need) -> float:
        """How many more leases all the gates allow."""
        return min([gate(need) for gate in self._gates], default=inf)

    def get(self, need: Need) -> WaitQueue:
        queue = self.all.get(need)
        if not queue:
            if not need.exit:
                self._access.check(need)
            queue = self.all[need] = WaitQueue(need, self._picker(need))
            self._by_site.setdefault(need.site, {})[queue] = None
        return queue

    def _picker(self, need: Need) -> Picker | None:
        direct = not need.exit and self._access.is_direct(need.tier, need.country)
        return None if direct else Picker(self._access.candidates(need), self._start)

    def repick(self) -> None:
        """The pool's exits, or this process's share of them, have changed."""
        self._parked.clear()
        for queue in self.all.values():
            queue.picker = self._picker(queue.need)
            self.wake(queue)

    def discard_if_idle(self, queue: WaitQueue, now: int) -> None:
        if not queue.waiters and (queue.need.exit or queue.used < now - _IDLE) and self.all.get(queue.need) is queue:
            del self.all[queue.need], self._by_site[queue.need.site][queue]
            if not self._by_site[queue.need.site]:
                del self._by_site[queue.need.site]

    def wake(self, queue: WaitQueue) -> None:
        if queue.waiters and queue not in self._ready:
            self._ready[queue] = None
            self._on_ready()

    def wake_site(self, site: str) -> None:
        for queue in self._by_site.get(site, ()):
            self.wake(queue)

    def _sleep(self, queue: WaitQueue, obstacle: Obstacle, until: float) -> None:
        queue.block(obstacle)
        queue.wake = until
        if until < inf:
            heappush(self._timers, (until, next(self._counter), queue))

    def next_wake(self, room: int) -> float:
        if room <= 0:
            return inf
        while self._timers and self._timers[0][2].wake != self._timers[0][0]:
            heappop(self._timers)
        return 0 if self._ready else self._timers[0][0] if self._timers else inf

    def _revive(self, exits: list[Exit], queues: list[WaitQueue]) -> None:
        now = self._replica.clock.now()
        for queue in queues:
            if queue.picker:
                for exit in exits:
                    queue.picker.revive(exit, now)
                self.wake(queue)

    def _ban_changed(self, key: str) -> None:
        exit_key, _, site = key.partition(" ")
        if site in self._by_site and not self._replica.bans.get(key):
            self._revive(self._access.exits.with_key(exit_key), list(self._by_site[site]))

    def _death_changed(self, id: str) -> None:
        if not self._replica.dead.get(id) and (exit := self._access.exits.by_id.get(id)):
            self._revive([exit], list(self.all.values()))

    def _binding_changed(self, key: str) -> None:
        if not self._replica.bindings.get(key):
            self._revive(self._access.exits.with_key(key), list(self.all.values()))

    def free(self, key: str, now: int) -> None:
        """This process is done with an exit. Another of its queues that wanted it goes first."""
        self.taken.discard(key)
        parked = self._parked.get(key)
        while parked:
            queue = next(iter(parked))
            exit = parked.pop(queue)
            if queue.picker:
                queue.picker.revive(exit, now)
            if queue.waiters:
                self.wake(queue)
                break

    def plan(self, now: int, room: int) -> list[Offer]:
        """What to ask the store for now, for at most `room` more leases."""
        while self._timers and self._timers[0][0] <= now:
            until, _, queue = heappop(self._timers)
            if queue.wake == until:
                self._ready[queue] = None
        offers = []
        while self._ready and room > 0:
            queue = next(iter(self._ready))
            del self._ready[queue]
            queue.wake = inf
            if queue.waiters and (offer := self._offer(queue, now, room)):
                offers.append(offer)
                room -= offer.want.limit
        return offers

    def _offer(self, queue: WaitQueue, now: int, room: int) -> Offer | None:
        need, picker = queue.need, queue.picker
        interval, spacing = self._pacer.of(need.site)
        limit = int(min(len(queue.waiters), room, self.allowance(need)))
        if limit <= 0 or (spacing and not self._membership.free_rate):
            self._sleep(queue, "site" if limit <= 0 else "pool", now + _GATE_RECHECK)
            return None
        if spacing:
            limit = min(limit, int(LEAD / spacing) + 1)
        exits = self._choose(queue, picker, limit + queue.extra, now) if picker else {}
        if picker and not exits:
            self._sleep(queue, "pool", picker.next_due() - LEAD)
            return None
        dibs = queue.shortfall(len(self._membership.live), now)
        return Offer(queue, picker, exits, Want(need.site, limit, list(exits), interval, spacing, dibs))

    def _choose(self, queue: WaitQueue, picker: Picker, wanted: int, now: int) -> dict[str, tuple[Exit, int]]:
        chosen: dict[str, tuple[Exit, int]] = {}
        # A request that only one exit can serve would never get it, if those that take any were always first.
        others = () if queue.need.exit else self._by_site.get(queue.need.site, ())
        reserved = {other.need.exit for other in others if other.waiters}
        while len(chosen) < wanted and (pick := picker.take(now + LEAD)):
            exit = pick[0]
            if until := self._access.barred_until(exit, queue.need, now):
                picker.set_aside(exit, until + LEAD)
            elif exit.key in self.taken or exit.id in reserved:
                picker.put_back(exit, now + LEAD + _RECHECK)
                self._parked.setdefault(exit.key, {})[queue] = exit
            else:
                self.taken.add(exit.key)
                chosen[exit.key] = pick
        return chosen

    def learn(self, offer: Offer, answer: Answer, now: int) -> None:
        """Note which exits the store did not grant and when to ask again, once the leases have been handed out."""
        queue, picker = offer.queue, offer.picker
        refused = dict(answer.refused)
        for key, (exit, since) in offer.exits.items():
            assert picker
            if key in refused:
                if picker.is_warm(exit):
                    queue.give_way(now)
                picker.set_aside(exit, refused[key] or now + LEAD + queue.retry_in(now))
            else:
                picker.put_back(exit, since)
            self.free(key, now)
        queue.extra = min(_MOST_EXTRA, 2 * len(refused)) if len(answer.granted) < offer.want.limit else queue.extra // 2
        if not queue.waiters:
            queue.obstacle = ""
        elif answer.admit:
            self._ready.pop(queue, None)
            self._sleep(queue, "rate", answer.admit - LEAD)
        else:
            self.wake(queue)
