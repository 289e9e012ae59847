"""Following a pool from outside: what is true of each of its exits at one moment."""

from collections import Counter
from dataclasses import dataclass
from time import monotonic
from typing import Literal, NamedTuple, get_args

from crawler.broker import Cooldown, Exit, Exits, PoolReplica, decode_listings, decode_samples, fence_end, slowdown
from crawler.store import Pool

ExitState = Literal["free", "leased", "session", "quarantined", "dead"]
EXIT_STATES: tuple[ExitState, ...] = get_args(ExitState)

_BOARD_LIFE = 60.0
"""A store that loses its data does not say so, so the copy of its notes is made anew this often."""


class Lists:
    """A pool's lists, indexed once, since they seldom change and may be long."""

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


class Recent(NamedTuple):
    """An exit's latest requests."""

    kept: bytes
    requests: int
    good: int
    latency: int
    """The median."""

    @classmethod
    def of(cls, kept: bytes) -> "Recent":
        latencies, successes = zip(*decode_samples(kept), strict=True)
        return cls(kept, len(latencies), sum(successes), sorted(latencies)[len(latencies) // 2])


@dataclass(frozen=True)
class Census:
    name: str
    now: int
    lists: Lists
    members: int
    fenced: set[str]
    """Silent members that may be at work on their share."""
    leases: dict[str, str]
    """The site, by the exit's key."""
    bans: dict[str, dict[str, Cooldown]]
    """By key, then site."""
    bound: dict[str, tuple[str, ...]]
    """A session's sites, by key."""
    dead: dict[str, Cooldown]
    """By the exit's id. It stays dead after its cooldown, until a request through it succeeds."""
    recent: dict[str, Recent]
    """By the exit's id."""
    slowdowns: dict[str, float]
    """For each site that was asked for anything lately."""

    def state_of(self, key: str, dead: bool, site: str | None = None) -> ExitState:
        if dead:
            return "dead"
        if key in self.bans and (site is None or site in self.bans[key]):
            return "quarantined"
        if key in self.bound and (site is None or site in self.bound[key]):
            return "session"
        return "leased" if key in self.leases else "free"

    def back_at(self, key: str, dead: bool, site: str | None = None) -> int | None:
        """When an exit that is out may be used again: for this site, or for the first of those that refused it."""
        bans = [ban.until for name, ban in self.bans.get(key, {}).items() if site in (None, name)]
        ends = [min(bans)] if bans else []
        if dead:
            ends.append(min(self.dead[exit.id].until for exit in self.lists.exits.with_key(key)))
        return max(ends, default=None)


class PoolWatcher:
    """Reads only the notes that changed, and the lists only if they did."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._replica, self._copied = PoolReplica(), monotonic()
        self._signal: str | None = None
        self._lists = Lists({})
        self._recent: dict[str, Recent] = {}

    async def census(self) -> Census:
        if monotonic() - self._copied > _BOARD_LIFE:
            self._replica, self._copied = PoolReplica(), monotonic()
        replica = self._replica
        await replica.sync(self._pool)
        signal = replica.signals.get("sources")
        if signal is None or signal != self._signal:
            self._lists, self._signal = Lists(await self._pool.sources()), signal
        state = await self._pool.read()
        lists, now, ids = self._lists, state.now, self._lists.exits.by_id
        self._recent = {id: self._summary(id, kept) for id, kept in state.samples.items() if kept and id in ids}
        bans: dict[str, dict[str, Cooldown]] = {}
        for name, rest in replica.bans.items():
            key, _, site = name.partition(" ")
            if rest.until > now and key in lists.by_key:
                bans.setdefault(key, {})[site] = rest
        silent = [(id, member, replica.silent[id]) for id, member in replica.members.items() if id in replica.silent]
        return Census(
            name=self._pool.name,
            now=now,
            lists=lists,
            members=sum(until > now for until in state.members.values()),
            fenced={id for id, member, since in silent if fence_end(member, since) > now},
            leases={key: site for key, (_, site) in state.leases.items() if key in lists.by_key},
            bans=bans,
            bound={key: b.sites for key, b in replica.bindings.items() if b.until > now and key in lists.by_key},
            dead={id: rest for id, rest in replica.dead.items() if id in ids},
            recent=self._recent,
            slowdowns={site: slowdown(pace, now) for site, pace in replica.paces.items()},
        )

    def _summary(self, id: str, kept: bytes) -> Recent:
        known = self._recent.get(id)
        return known if known and known.kept == kept else Recent.of(kept)
