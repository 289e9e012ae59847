"""Matching waiters with exits: what to ask the store for next, and what to make of its answer."""

from collections import defaultdict
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import NamedTuple

from crawler.broker.access import Access
from crawler.broker.exits import Exit
from crawler.broker.fairness import RECHECK, Fairness
from crawler.broker.lease import Lease, Need
from crawler.broker.membership import Membership
from crawler.broker.pace import Pacer
from crawler.broker.picker import Picker
from crawler.broker.replica import PoolReplica
from crawler.broker.supply import Supplies, Supply
from crawler.broker.wait_queue import Line, Obstacle, WaitQueue
from crawler.store.pool import LEAD, Answer, Want

_GATE_RECHECK = 500
_MOST_EXTRA = 200
_IDLE = 120_000
_AT_WORK = 1000
"""For so long after its last request, a site is taken to have more."""


class Offer(NamedTuple):
    """The exits that one wait queue asks the store for in one batch."""

    queue: WaitQueue
    picker: Picker | None
    exits: dict[str, tuple[Exit, int]]
    want: Want


class Allocator:
    """Keeps a wait queue for each need, and chooses which exits each of them asks for.

    A queue with waiters is ready, or asleep until a time, or in line for an exit that is taken. A freed exit is
    offered down that line until a queue takes it, so those further back cost nothing.
    """

    def __init__(
        self,
        replica: PoolReplica,
        membership: Membership,
        access: Access,
        pacer: Pacer,
        start: float,
        capacity: int,
        on_ready: Callable[[], None],
    ) -> None:
        self.all: dict[Need, WaitQueue] = {}
        self._supplies = Supplies()
        self._supply_of: dict[WaitQueue, Supply] = {}
        self.fairness = Fairness(replica, membership, self._supplies, capacity)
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
        self._ready, self._silent = Line(), Line()
        self._backlog: defaultdict[tuple[str | None, str | None], set[WaitQueue]] = defaultdict(set)
        self._timers: list[tuple[float, int, WaitQueue]] = []
        self._counter = count()
        replica.bans.subscribe(self._ban_changed)
        replica.dead.subscribe(self._death_changed)
        replica.bindings.subscribe(self._binding_changed)

    def add_gate(self, gate: Callable[[Need], float]) -> None:
        """Let `gate` limit how many more leases are given out for a need. Call `wake_site` when it opens."""
        self._gates.append(gate)

    def allowance(self, need: Need) -> float:
        """How many more leases all the gates allow."""
        return min([gate(need) for gate in self._gates], default=inf)

    @property
    def sites(self) -> int:
        """How many have had requests lately."""
        return len(self._by_site)

    def backlog(self, tier: str | None, country: str | None) -> int:
        """How many queues for such exits have their turn, and wait only for a free exit or slot."""
        return len(self._backlog[tier, country])

    def get(self, need: Need) -> WaitQueue:
        queue = self.all.get(need)
        if not queue:
            if not need.exit:
                self._access.check(need)
            if need.site not in self._by_site:
                self.fairness.open_account(need.site)
            queue = self.all[need] = WaitQueue(need)
            self._by_site.setdefault(need.site, {})[queue] = None
            self._equip(queue)
        if supply := self._supply_of.get(queue):
            self.fairness.enter(queue, supply)
        return queue

    def _equip(self, queue: WaitQueue) -> None:
        need, queue.picker = queue.need, None
        if need.exit or not self._access.is_direct(need.tier, need.country):
            supply = self._supply_of[queue] = self._supplies.of(self._access.candidates(need))
            queue.picker = Picker(supply.exits, supply.free.keys(), self._start)

    def repick(self) -> None:
        """The pool's exits, or this process's share of them, have changed."""
        self._supplies.clear()
        self._supply_of.clear()
        for queue in self.all.values():
            self._equip(queue)
            self.wake(queue)
        self.tidy(self._replica.clock.now())

    def tidy(self, now: int) -> None:
        """End the waits that have run out of patience, and forget the queues that have nothing to do."""
        working = []
        for queue in list(self.all.values()):
            if queue.waiters:
                queue.drop_impatient(now)
            if not queue.waiters:
                self._leave_line(queue)
                self._discard_if_idle(queue, now)
            if (queue.waiters or queue.held or queue.used > now - _AT_WORK) and queue in self._supply_of:
                working.append((queue, self._supply_of[queue]))
        self.fairness.recount(working)

    def _discard_if_idle(self, queue: WaitQueue, now: int) -> None:
        need = queue.need
        if queue.waiters or queue.held or not (need.exit or queue.used < now - _IDLE):
            return
        self._leave_line(queue)
        del self.all[need], self._by_site[need.site][queue]
        if (supply := self._supply_of.pop(queue, None)) and need.exit:
            self._supplies.discard(supply)
        if not self._by_site[need.site]:
            del self._by_site[need.site]
            self.fairness.close_account(need.site)

    def wake(self, queue: WaitQueue) -> None:
        if queue.waiters and queue.line is not self._ready:
            self._join(self._ready, queue, backlog=True)
            self._on_ready()

    def wake_site(self, site: str) -> None:
        for queue in self._by_site.get(site, ()):
            self.wake(queue)

    def _join(self, line: Line, queue: WaitQueue, backlog: bool) -> None:
        rank = self.fairness.rank(queue)
        line.join(queue, rank)
        if backlog and not (queue.need.exit or queue.need.silent or self.fairness.is_ahead(rank)):
            self._backlog[queue.need.tier, queue.need.country].add(queue)

    def _leave_line(self, queue: WaitQueue) -> None:
        queue.line = None
        self._backlog[queue.need.tier, queue.need.country].discard(queue)

    def _sleep(self, queue: WaitQueue, obstacle: Obstacle, until: float) -> None:
        queue.block(obstacle)
        queue.wake = until
        if until < inf:
            heappush(self._timers, (until, next(self._counter), queue))

    def _hold_back(self, queue: WaitQueue, obstacle: Obstacle, until: float) -> None:
        """Put a queue to sleep that would take no exit, even if one came free."""
        self._leave_line(queue)
        self.fairness.content(queue, self._supply_of.get(queue))
        self._sleep(queue, obstacle, until)

    def next_wake(self, room: int) -> float:
        if room <= 0:
            return inf
        if self._ready.first() or self._supplies.replenished:
            return 0
        while self._timers and self._timers[0][2].wake != self._timers[0][0]:
            heappop(self._timers)
        return min(self._timers[0][0] if self._timers else inf, self._supplies.next_retry)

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

    def release(self, queue: WaitQueue, lease: Lease, now: int) -> None:
        """One of a queue's leases has ended."""
        self.fairness.released(lease, now)
        self.fairness.count(queue, self._supply_of.get(queue), -1)
        if lease.exit:
            self._supplies.free(lease.exit.key)
        if queue.obstacle != "rate":
            self.wake(queue)
        self._discard_if_idle(queue, now)

    def plan(self, now: int, room: int) -> list[Offer]:
        """What to ask the store for now, for at most `room` more leases."""
        self._supplies.retry(now)
        while self._timers and self._timers[0][0] <= now:
            until, _, queue = heappop(self._timers)
            if queue.wake == until and queue.waiters and queue.line is not self._ready:
                self._join(self._ready, queue, backlog=True)
        offers: list[Offer] = []
        unserved: list[tuple[WaitQueue, bool]] = []
        while room > 0 and (turn := self._whose_turn(now)):
            self._leave_line(turn)
            turn.wake = inf
            if turn.waiters and (offer := self._offer(turn, now, room, unserved)):
                offers.append(offer)
                room -= offer.want.limit
        # Only now, or they would be offered the same exits again.
        for queue, backlog in unserved:
            self._join(self._supply_of[queue].line, queue, backlog)
        return offers

    def _whose_turn(self, now: int) -> WaitQueue | None:
        heads = [self._ready.first(), *(line.first() for line in self._supplies.lines())]
        if (silent := self._silent.first()) and self.fairness.silent_room(self._supply_of.get(silent[2]), now) > 0:
            heads.append(silent)
        return min(filter(None, heads))[2] if any(heads) else None

    def _offer(self, queue: WaitQueue, now: int, room: int, unserved: list[tuple[WaitQueue, bool]]) -> Offer | None:
        """A queue that finds no exit, but could use one that is taken, is added to `unserved`."""
        need, picker, supply = queue.need, queue.picker, self._supply_of.get(queue)
        interval, spacing = self._pacer.of(need.site)
        limit = self._limit(queue, now, room)
        if not limit:
            return None
        exits, dibs = {}, 0
        if picker and supply:
            exits = self._choose(queue, picker, limit + queue.extra, now)
            if not exits:
                self.fairness.found_none(queue, supply, picker.wants_taken, now)
                self._sleep(queue, "pool", picker.next_due() - LEAD)
                if picker.wants_taken:
                    # One that lets a freed exit go by leaves work for other sites.
                    unserved.append((queue, not supply.freed))
                return None
            limit = min(limit, len(exits))
            dibs = queue.shortfall(len(self._membership.live), self.fairness.holds(queue, supply), now)
        self.fairness.count(queue, supply, limit)
        return Offer(queue, picker, exits, Want(need.site, limit, list(exits), interval, spacing, dibs))

    def _limit(self, queue: WaitQueue, now: int, room: int) -> int:
        """How many leases a queue may ask for. If none, it is put to sleep."""
        need, supply = queue.need, self._supply_of.get(queue)
        interval, spacing = self._pacer.of(need.site)
        limit = min(len(queue.waiters), room, self.allowance(need), int(LEAD / spacing) + 1 if spacing else inf)
        if limit <= 0 or (spacing and not self._membership.free_rate):
            self._hold_back(queue, "site" if limit <= 0 else "pool", now + _GATE_RECHECK)
        elif need.silent and (limit := min(limit, self.fairness.silent_room(supply, now))) <= 0:
            self._hold_back(queue, "site", inf)
            self._join(self._silent, queue, backlog=False)
        elif supply and (limit := min(limit, self.fairness.room(queue, supply, interval, now))) <= 0:
            self._hold_back(queue, "pool", now + RECHECK)
        else:
            return int(limit)
        return 0

    def _choose(self, queue: WaitQueue, picker: Picker, wanted: int, now: int) -> dict[str, tuple[Exit, int]]:
        chosen: dict[str, tuple[Exit, int]] = {}
        # A request that only one exit can serve would never get it, if those that take any were always first.
        others = () if queue.need.exit else self._by_site.get(queue.need.site, ())
        reserved = {other.need.exit for other in others if other.waiters}
        while len(chosen) < wanted and (pick := picker.take(now + LEAD)):
            exit = pick[0]
            if until := self._access.barred_until(exit, queue.need, now):
                picker.set_aside(exit, until + LEAD)
            elif exit.id in reserved:
                picker.put_back(exit, now + LEAD + RECHECK)
            else:
                self._supplies.take(exit.key)
                chosen[exit.key] = pick
        return chosen

    def learn(self, offer: Offer, answer: Answer, now: int) -> None:
        """Note which exits the store did not grant and when to ask again, once the leases have been handed out."""
        queue, picker = offer.queue, offer.picker
        refused = dict(answer.refused)
        for key, (exit, since) in offer.exits.items():
            assert picker
            if key not in refused:
                picker.put_back(exit, since)
            else:
                if picker.is_warm(exit):
                    queue.give_way(now)
                retry = now + queue.retry_in(now)
                picker.set_aside(exit, refused[key] or retry + LEAD)
                if not refused[key]:
                    self._supplies.held_elsewhere(key, retry)
                    continue
            self._supplies.free(key)
        self.fairness.count(queue, self._supply_of.get(queue), len(answer.granted) - offer.want.limit)
        queue.extra = min(_MOST_EXTRA, 2 * len(refused)) if len(answer.granted) < offer.want.limit else queue.extra // 2
        if not queue.waiters:
            queue.obstacle = ""
            self.fairness.content(queue, self._supply_of.get(queue))
        elif answer.admit:
            self._hold_back(queue, "rate", answer.admit - LEAD)
        else:
            self.wake(queue)
