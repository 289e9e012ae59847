"""Each site's health, shared by the job's processes, and the gate that holds requests back from a site in trouble."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from msgspec.structs import replace

from crawler.base.bounded import keep_latest
from crawler.base.logs import get_logger
from crawler.broker import Broker, Health, Lease, Need
from crawler.download.policy.odds import counted
from crawler.download.policy.sites import after_success, allowance, awaits_next_tier

_UNKNOWN = Health()
_CANARY_AGE = 300_000
_SHARED_EVERY = 100
"""Successes are added to the shared counts in batches of up to this many."""
_VERDICT_DELAY = 2000
"""Time for a slow success to arrive, before a site is said to refuse everything."""
_GRUDGE = 3_600_000
"""A site that refused a first sample gets a new one after this long."""
_JOINING = 2000
"""Processes that start within this many milliseconds of a failure belong to the same run."""
_STAGGER = 300
"""Between the processes' turns to try a paused site. The first that fails puts off the others."""
_MOST_SITES = 20_000


@dataclass(slots=True)
class _Successes:
    """What this process has been served by one site. Times are on the store's clock."""

    canary_shared: int
    canary: bytes = b""
    latest: int = 0
    unshared: int = 0
    """How many are not in the site's `Odds` yet."""


class CircuitBreaker:
    """Keeps the `Health` that `policy/sites.py` works out, and lets through no more requests than it allows."""

    def __init__(self, broker: Broker, keep_alive: bool) -> None:
        self.keep_alive = keep_alive
        self.troubled: set[str] = set()
        """The sites that are paused or held."""
        self._broker, self._table = broker, broker.replica.health
        self._prefix = f"{broker.membership.me.job} "
        self._proven: set[str] = set()
        self._successes: dict[str, _Successes] = {}
        self._table.subscribe(self._changed)
        broker.allocator.add_gate(self._room)

    def of(self, site: str) -> Health:
        return self._table.get(self._prefix + site) or _UNKNOWN

    def _mine(self, site: str) -> _Successes:
        return self._successes.get(site) or _Successes(self._broker.clock.now())

    def canary(self, site: str) -> bytes:
        """A request that the site has served, and that may be sent again."""
        return self._mine(site).canary or self.of(site).canary

    def last_success(self, site: str) -> int:
        return self._mine(site).latest

    def answers(self, site: str) -> Health:
        """The site's health, with the successes that this process has not shared yet."""
        health = self.of(site)
        return replace(health, odds=replace(health.odds, answers=health.odds.answers + self._mine(site).unshared))

    def update(self, site: str, change: Callable[[Health], Health] = lambda old: old, **events: int) -> None:
        """Change the site's health, and add `events` to its odds."""
        now, mine, before = self._broker.clock.now(), self._mine(site), self.of(site).odds
        served, mine.unshared = mine.unshared, 0

        def changed(stored: Health | None) -> Health:
            new = change(stored or _UNKNOWN)
            return replace(new, odds=counted(new.odds, now, served=served, **events))

        self._table.update(self._prefix + site, changed)
        after, pacer = self.of(site).odds, self._broker.pacer
        if after.trial and not before.trial:
            pacer.try_slower(site, after.trial.slower)
        elif before.trial and not after.trial:
            pacer.settle(site, keep=not after.chance)
        elif after.chance and not before.chance:
            pacer.settle(site, keep=False)

    def worked(self, lease: Lease, canary: bytes = b"", expect: str | None = None) -> None:
        """The site has served the lease's request. It is given as `canary` if it may be repeated."""
        site, now, health = lease.site, lease.sent + lease.latency, self.of(lease.site)
        if health.paused and health.proven and lease.sent > health.paused + 1000:
            get_logger().info("The site answers again", site=site)
        mine = keep_latest(self._successes, site, self._mine(site), _MOST_SITES)
        mine.latest, mine.canary, mine.unshared = max(mine.latest, now), canary or mine.canary, mine.unshared + 1
        if stale := bool(canary) and (not health.canary or mine.canary_shared < now - _CANARY_AGE):
            mine.canary_shared = now
        counts_matter = health.odds.trial or (health.odds.recovered and mine.unshared >= _SHARED_EVERY)
        if stale or counts_matter or health.last or not health.proven or expect in health.misses:
            self.update(site, lambda old: after_success(replace(old, canary=canary) if stale else old, now, expect))

    def forget_earlier_runs(self) -> None:
        """A site that has ended a run gets another chance in the next."""
        alone = len(self._broker.membership.colleagues) == 1
        before = self._broker.clock.now() - (0 if alone else _JOINING)
        for key, health in self._table.items():
            if key.startswith(self._prefix) and health.last < before and (health.misses or not health.proven):
                self._start_afresh(key.removeprefix(self._prefix))

    def _start_afresh(self, site: str) -> None:
        self.update(site, lambda old: Health(old.proven, old.canary, odds=old.odds))

    def _changed(self, key: str) -> None:
        if key.startswith(self._prefix):
            site = key.removeprefix(self._prefix)
            health = self.of(site)
            (self.troubled.add if health.paused or health.hold else self.troubled.discard)(site)
            if health.proven and len(self._proven) < 2:
                self._proven.add(site)
            self._broker.allocator.wake_site(site)

    def _room(self, need: Need) -> float:
        """How many more requests with this need may be under way."""
        health, broker = self.of(need.site), self._broker
        if need.probe or (health.proven and not health.last):
            return inf
        colleagues, me = broker.membership.colleagues, broker.membership.id
        now = broker.clock.now() - (_STAGGER * colleagues.index(me) if health.paused and me in colleagues else 0)
        direct = broker.access.is_direct(need.tier, need.country)
        return max(0, allowance(health, need.tier, now, direct, len(colleagues)) - broker.under_way[need.site])

    def tier_is_spent(self, need: Need) -> bool:
        """Whether the tier has no usable exit left, so that a request should move up without trying it.

        False while its refusals may yet prove an outage: the whole queue would move to the dearer tier.
        """
        access = self._broker.access
        if access.is_direct(need.tier, need.country) or access.count_usable(need):
            return False
        return not awaits_next_tier(self.of(need.site), need.tier, self._broker.clock.now())

    def outlives(self, site: str) -> bool:
        """Whether the job has work beyond this site, whose requests must then not hold it up."""
        return self.keep_alive or len(self._proven) > (site in self._proven)

    def verdict(self, site: str) -> str:
        """Why it is no use asking the site any more, if it is not."""
        health, now = self.of(site), self._broker.clock.now()
        if not health.verdict or self._broker.under_way[site] or now < health.last + _VERDICT_DELAY:
            return ""
        if now > health.last + _GRUDGE:
            self._start_afresh(site)
            return ""
        return f"{site} {health.verdict}"

    def gave_up(self, site: str) -> str:
        """The reason to fail a request unsent, if there is one."""
        return self.verdict(site) if site in self.troubled and self.outlives(site) else ""
