"""Sharing exit time between the sites and the jobs that compete for it.

Two rules do it. Sites take turns, by how much exit time they have had. And since an exit cannot be taken back from a
slow request, a slow site or job holds more than its even share of the exits only while no other goes short.
"""

from collections import Counter
from itertools import count
from math import ceil, inf

from crawler.broker.lease import Lease
from crawler.broker.membership import Membership
from crawler.broker.replica import PoolReplica
from crawler.broker.supply import Supplies, Supply
from crawler.broker.wait_queue import Rank, WaitQueue

_TURN = 500
"""Milliseconds of exit time for each site in a round. Within a turn, its connections stay warm."""
_QUICK = 250
"""An exit that comes back within this many milliseconds, or half the interval, keeps nobody waiting."""
RECHECK = 250
"""How often a queue that is at its ceiling looks again."""
_RISE, _FALL = 10_000, 1000
"""The milliseconds in which a ceiling would rise, or fall, by the whole supply."""
_SHORTAGE_TTL = 1500
_SHORTAGE_KEYS = 20
_SILENT_PART, _BUSY_SILENT_PART = 5, 20
"""Silent sites get one in so many of the slots and exits; the second while other sites have work."""
_LATELY = 1000


class Ceiling:
    """The most exits that a slow site or job may hold. It creeps up from an even share, and drops in a shortage."""

    def __init__(self) -> None:
        self._level = 0.0
        self._at = 0

    def room(self, held: int, share: int, size: int, shortage: bool, now: int) -> int:
        """How many more of `size` exits it may take."""
        step, self._at = size * min(now - self._at, RECHECK), now
        if shortage:
            self._level = min(self._level, held + 1) - step / _FALL
        elif held >= int(self._level):
            self._level += step / _RISE
        self._level = max(share, self._level)
        return int(self._level) - held


class Account:
    """One site's use of exit time, in this process."""

    def __init__(self) -> None:
        self.used = 0
        """Milliseconds, with a guess for the leases that have not ended."""
        self.hold = 0.0
        """How long its leases usually last. 0 until one has ended."""
        self.held = self.heard = 0
        """How many leases it has, and since when none has ended."""
        self.rank: Rank = (-1, 0)
        self.ceiling = Ceiling()

    def is_quick(self, limit: float, now: int) -> bool:
        """Whether its leases are known to end within `limit`, and still do."""
        return 0 < self.hold <= limit and (not self.held or now - self.heard <= limit)


class Competition:
    """Who wants the exits of one supply, in this process."""

    def __init__(self) -> None:
        self.held: Counter[str] = Counter()
        """By site: its leases and offers. A site is listed for as long as it has work."""
        self.total = 0
        self.short: set[WaitQueue] = set()
        """The queues that wait for a taken exit, though their site has less than its share."""
        self.ceiling = Ceiling()
        """That of the whole process, against other jobs."""


class Fairness:
    """Says whose turn it is, and how many more exits a queue may take."""

    def __init__(self, replica: PoolReplica, membership: Membership, supplies: Supplies, capacity: int) -> None:
        self._shortages, self._membership, self._supplies = replica.shortages, membership, supplies
        self._capacity = capacity
        self._accounts: dict[str, Account] = {}
        self._competitions: dict[Supply, Competition] = {}
        self._round = 0
        self._places = count()
        self._silent = 0
        self._served = self._told = 0
        """When a site that is not silent was last served, and when other jobs were last told of a shortage."""
        self._jobs = self._parts = 1

    def members_changed(self) -> None:
        me = self._membership.me
        self._jobs = len({member.job for member in self._membership.live.values()})
        shares_exits = me.strategy == "broker" and not me.shard
        self._parts = self._jobs * (len(self._membership.colleagues) if shares_exits else 1)

    def open_account(self, site: str) -> None:
        self._accounts[site] = Account()

    def close_account(self, site: str) -> None:
        del self._accounts[site]

    def recount(self, working: list[tuple[WaitQueue, Supply]]) -> None:
        """Leave only these queues in the competitions: the others have run out of work, or have another supply."""
        old, self._competitions = self._competitions, {}
        for queue, supply in working:
            contest = self.enter(queue, supply)
            contest.held[queue.need.site] += queue.held
            contest.total += queue.held
            if before := old.get(supply):
                contest.ceiling = before.ceiling
                if queue.waiters and queue in before.short:
                    contest.short.add(queue)

    def enter(self, queue: WaitQueue, supply: Supply) -> Competition:
        """The competition for a supply, with the queue's site in it."""
        contest = self._competitions.get(supply) or self._competitions.setdefault(supply, Competition())
        contest.held.setdefault(queue.need.site, 0)
        return contest

    def rank(self, queue: WaitQueue) -> Rank:
        """The round of the site's next turn, and its place in that round, which it keeps until its turn is spent."""
        account = self._accounts[queue.need.site]
        account.used = max(account.used, self._round * _TURN)
        turn, place = account.rank
        if turn < 0:
            place = next(self._places)
        account.rank = (account.used // _TURN, place)
        return account.rank

    def is_ahead(self, rank: Rank) -> bool:
        """Whether a site of this rank has had more than its turn."""
        return rank[0] > self._round + 1

    def count(self, queue: WaitQueue, supply: Supply | None, change: int) -> None:
        """Note that a queue has more, or fewer, leases and offers."""
        queue.held += change
        self._silent += change * queue.need.silent
        if supply:
            contest = self.enter(queue, supply)
            contest.held[queue.need.site] += change
            contest.total += change

    def granted(self, lease: Lease, now: int) -> None:
        account = self._accounts[lease.site]
        self._round = max(self._round, account.rank[0])
        if not lease.need.silent:
            self._served = now
        if not account.held:
            account.heard = now
        account.held += 1
        lease.granted, lease.expected_end = now, now + int(account.hold)
        self._charge(account, int(account.hold))

    def released(self, lease: Lease, now: int) -> None:
        account, took = self._accounts[lease.site], max(1, now - lease.granted)
        account.held, account.heard = account.held - 1, now
        self._charge(account, now - lease.expected_end)
        # How long robots.txt took says little about the pages.
        if lease.sent and not lease.need.probe:
            # Quick to rise, so that a site that turns slow is soon known for it.
            account.hold += (took - account.hold) / (1 if not account.hold else 2 if took > account.hold else 8)

    def _charge(self, account: Account, milliseconds: int) -> None:
        before, account.used = account.used // _TURN, account.used + milliseconds
        if account.used // _TURN > before:
            account.rank = (account.rank[0], next(self._places))

    def silent_room(self, supply: Supply | None, now: int) -> int:
        """How many more leases may go to sites that have never answered."""
        slots = min(self._capacity, len(supply.exits)) if supply else self._capacity
        part = _BUSY_SILENT_PART if self._served > now - _LATELY else _SILENT_PART
        return max(1, slots // part) - self._silent

    def room(self, queue: WaitQueue, supply: Supply, interval: int, now: int) -> float:
        """How many more of a supply's exits the queue may take."""
        site, size = queue.need.site, len(supply.exits)
        account, contest = self._accounts[site], self.enter(queue, supply)
        if queue.need.exit or account.is_quick(max(_QUICK, interval / 2), now):
            return inf
        room = inf
        if len(contest.held) > 1:
            room = account.ceiling.room(contest.held[site], self._share(contest, size), size, bool(contest.short), now)
        if self._jobs > 1:
            shortage = self._another_job_is_short(supply)
            room = min(room, contest.ceiling.room(contest.total, ceil(size / self._parts), size, shortage, now))
        return room

    def _share(self, contest: Competition, size: int) -> int:
        return max(1, size // (self._parts * len(contest.held)))

    def holds(self, queue: WaitQueue, supply: Supply) -> int:
        """How many of a supply's exits this process has."""
        return self.enter(queue, supply).total

    def found_none(self, queue: WaitQueue, supply: Supply, some_are_taken: bool, now: int) -> None:
        """Note that a queue got no exit. If it or this job has less than its share, that is a shortage."""
        contest, size = self.enter(queue, supply), len(supply.exits)
        if some_are_taken and contest.held[queue.need.site] < self._share(contest, size):
            contest.short.add(queue)
        else:
            contest.short.discard(queue)
        wanted = self._supplies.elsewhere
        if self._jobs > 1 and wanted and contest.total < size / self._parts and now > self._told + _SHORTAGE_TTL // 2:
            self._told = now
            self._shortages.put(self._membership.me.job, tuple(wanted)[:_SHORTAGE_KEYS], _SHORTAGE_TTL)

    def content(self, queue: WaitQueue, supply: Supply | None) -> None:
        """Note that a queue is not waiting for an exit."""
        if supply and (contest := self._competitions.get(supply)):
            contest.short.discard(queue)

    def _another_job_is_short(self, supply: Supply) -> bool:
        others = (keys for job, keys in self._shortages.items() if job != self._membership.me.job)
        return any(self._supplies.has(supply, key) for keys in others for key in keys)
