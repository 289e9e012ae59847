"""Following a pool from outside: what is true of each of its exits at one moment."""

from collections import Counter
from dataclasses import dataclass
from time import monotonic
from typing import Literal, NamedTuple, get_args

from crawler.broker import Cooldown, Exit, Exits, PoolReplica, decode_listings, decode_samples, fence_end, slowdown
from crawler.store import Pool

ExitState = Literal["free", "leased", "session", "cooling", "quarantined", "dead"]
EXIT_STATES: tuple[ExitState, ...] = get_args(ExitState)

_REPLICA_SECONDS = 60.0
"""A store that loses its data does not say so, so the copy of its notes is made anew this often."""
_BRIEF_MS = 5000


def is_quarantine(cooldown: Cooldown, now: int) -> bool:
    """False for a cooldown of a few seconds, which one chance refusal earns and which says little about the exit."""
    # `since` is the first refusal of a series, so it overstates a repeated cooldown. The time left cannot.
    start = cooldown.since if cooldown.kind == "ban" else now
    return cooldown.until - start > _BRIEF_MS


class ProxyIndex:
    """A pool's proxy lists, indexed once, since they seldom change and may be long."""

    def __init__(self, sources: dict[str, bytes]) -> None:
        self.exits = Exits(sources)
        self.source = {proxy.id: name for name, listed in decode_listings(sources).items() for proxy in listed}
        self.slots: dict[str, list[Exit]] = {}
        """Each proxy's exits, in list order."""
        self.by_key: dict[str, Exit] = {}
        for exit in self.exits.by_id.values():
            self.slots.setdefault(exit.id.partition(".")[0], []).append(exit)
            self.by_key.setdefault(exit.key, exit)
        self.kinds = Counter((e.proxy.tier, e.proxy.country or "", e.proxy.sites) for e in self.by_key.values())
        """How many exits have each tier, country and list of sites."""


class RecentRequests(NamedTuple):
    """How an exit's latest requests went."""

    samples: bytes
    requests: int
    good: int
    latency: int
    """The median."""

    @classmethod
    def of(cls, samples: bytes) -> "RecentRequests":
        latencies, successes = zip(*decode_samples(samples), strict=True)
        return cls(samples, len(latencies), sum(successes), sorted(latencies)[len(latencies) // 2])


@dataclass(frozen=True)
class PoolSnapshot:
    """One pool at one moment: its exits, and which of them are leased, held by a session, refused or dead."""

    name: str
    now: int
    index: ProxyIndex
    members: int
    fenced: set[str]
    """Silent members that may be at work on their share."""
    leases: dict[str, str]
    """The site, by the exit's key."""
    cooldowns: dict[str, dict[str, Cooldown]]
    """What keeps an exit from a site, quarantines included. By key, then site."""
    bound: dict[str, tuple[str, ...]]
    """A session's sites, by key."""
    dead: dict[str, Cooldown]
    """By the exit's id. It stays dead after its cooldown, until a request through it succeeds."""
    recent: dict[str, RecentRequests]
    """By the exit's id."""
    slowdowns: dict[str, float]
    """For each site that was asked for anything lately."""

    def state_of(self, key: str, dead: bool, site: str | None = None) -> ExitState:
        if dead:
            return "dead"
        if cooldowns := self._cooldowns_of(key, site):
            return "quarantined" if any(is_quarantine(each, self.now) for each in cooldowns) else "cooling"
        if key in self.bound and (site is None or site in self.bound[key]):
            return "session"
        return "leased" if key in self.leases else "free"

    def back_at(self, key: str, dead: bool, site: str | None = None) -> int | None:
        """When an exit that is out may be used again: for this site, or for the first of those that refused it."""
        cooldowns = self._cooldowns_of(key, site)
        ends = [min(each.until for each in cooldowns)] if cooldowns else []
        if dead:
            ends.append(min(self.dead[exit.id].until for exit in self.index.exits.with_key(key)))
        return max(ends, default=None)

    def _cooldowns_of(self, key: str, site: str | None) -> list[Cooldown]:
        if key not in self.cooldowns:
            return []
        return [cooldown for name, cooldown in self.cooldowns[key].items() if site in (None, name)]


class PoolWatcher:
    """Takes snapshots of one pool. It reads only the notes that changed, and the lists only if they did."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._replica, self._copied = PoolReplica(), monotonic()
        self._signal: str | None = None
        self._index = ProxyIndex({})
        self._recent: dict[str, RecentRequests] = {}

    async def snapshot(self) -> PoolSnapshot:
        if monotonic() - self._copied > _REPLICA_SECONDS:
            self._replica, self._copied = PoolReplica(), monotonic()
        replica = self._replica
        await replica.sync(self._pool)
        signal = replica.signals.get("sources")
        if signal is None or signal != self._signal:
            self._index, self._signal = ProxyIndex(await self._pool.sources()), signal
        state = await self._pool.read()
        index, now, ids = self._index, state.now, self._index.exits.by_id
        self._recent = {
            id: self._summary(id, samples) for id, samples in state.samples.items() if samples and id in ids
        }
        cooldowns: dict[str, dict[str, Cooldown]] = {}
        for name, cooldown in replica.bans.items():
            key, _, site = name.partition(" ")
            if cooldown.until > now and key in index.by_key:
                cooldowns.setdefault(key, {})[site] = cooldown
        silent = [(id, member, replica.silent[id]) for id, member in replica.members.items() if id in replica.silent]
        return PoolSnapshot(
            name=self._pool.name,
            now=now,
            index=index,
            members=sum(until > now for until in state.members.values()),
            fenced={id for id, member, since in silent if fence_end(member, since) > now},
            leases={key: site for key, (_, site) in state.leases.items() if key in index.by_key},
            cooldowns=cooldowns,
            bound={key: b.sites for key, b in replica.bindings.items() if b.until > now and key in index.by_key},
            dead={id: cooldown for id, cooldown in replica.dead.items() if id in ids},
            recent=self._recent,
            slowdowns={site: slowdown(pace, now) for site, pace in replica.paces.items()},
        )

    def _summary(self, id: str, samples: bytes) -> RecentRequests:
        known = self._recent.get(id)
        return known if known and known.samples == samples else RecentRequests.of(samples)
