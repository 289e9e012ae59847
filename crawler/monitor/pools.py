"""A pool's totals: its exits by state, for the whole, for each tier and country, and for each site."""

from collections import Counter, defaultdict

from msgspec import Struct

from crawler.monitor.pool_snapshot import EXIT_STATES, ExitState, PoolSnapshot, is_quarantine

MOST_SITES = 50
"""A broad crawl meets any number of sites. Those with the most exits in use or out are shown."""
_MOST_REASONS = 20


class ExitCounts(Struct):
    """Exits by state. Proxies that share an IP are one exit, and each slot of a gateway is one."""

    total: int
    free: int
    leased: int
    session: int
    cooling: int
    quarantined: int
    dead: int

    @classmethod
    def of(cls, states: Counter[ExitState]) -> "ExitCounts":
        return cls(states.total(), *(states[state] for state in EXIT_STATES))


class GroupView(Struct):
    """The exits of one tier and country."""

    tier: str
    country: str
    exits: ExitCounts
    next_back: float | None


class SiteView(Struct):
    """A pool's exits as they stand with one site."""

    site: str
    exits: ExitCounts
    """Those that may serve the site; only this site's cooldowns and quarantines count."""
    next_back: float | None
    """Seconds until the next exit that is out may be used again; 0 if only dead ones are out, and all are due a try."""
    slowdown: float


class PoolView(Struct):
    """A pool's totals, as `status`, the page and /metrics show them."""

    name: str
    proxies: int
    exits: ExitCounts
    """Quarantined means by at least one site."""
    groups: list[GroupView]
    sites: list[SiteView]
    quarantine_reasons: dict[str, int]
    members: int
    success: float | None
    """Over each exit's latest requests."""
    load: float | None
    """The part of the exits that is leased."""


def view_pool(snapshot: PoolSnapshot) -> PoolView:
    index, busy = snapshot.index, _not_free(snapshot)
    groups: dict[tuple[str, str], Counter[ExitState]] = defaultdict(Counter)
    ends: dict[tuple[str, str], list[int | None]] = defaultdict(list)
    for (tier, country, _), count in index.kinds.items():
        groups[tier, country]["free"] += count
    for key, dead in busy.items():
        proxy = index.by_key[key].proxy
        kind = (proxy.tier, proxy.country or "")
        ends[kind].append(snapshot.back_at(key, dead))
        states = groups[kind]
        states["free"] -= 1
        states[snapshot.state_of(key, dead)] += 1
    cooldowns = (cooldown for by_site in snapshot.cooldowns.values() for cooldown in by_site.values())
    reasons = Counter(cooldown.reason for cooldown in cooldowns if is_quarantine(cooldown, snapshot.now))
    requests = sum(recent.requests for recent in snapshot.recent.values())
    return PoolView(
        name=snapshot.name,
        proxies=len(index.slots),
        exits=ExitCounts.of(sum(groups.values(), Counter())),
        groups=[
            GroupView(*kind, ExitCounts.of(states), _next_back(ends[kind], snapshot.now))
            for kind, states in sorted(groups.items())
        ],
        sites=[_view_site(snapshot, site, busy) for site in _sites(snapshot)],
        quarantine_reasons=dict(reasons.most_common(_MOST_REASONS)),
        members=snapshot.members,
        success=sum(recent.good for recent in snapshot.recent.values()) / requests if requests else None,
        load=len(snapshot.leases) / len(index.by_key) if index.by_key else None,
    )


def _not_free(snapshot: PoolSnapshot) -> dict[str, bool]:
    """Whether each exit that is not free is dead. The free ones, most of a large pool, are never visited."""
    exits = snapshot.index.exits
    dying = {exits.by_id[id].key for id in snapshot.dead}
    dead = {key: True for key in dying if all(exit.id in snapshot.dead for exit in exits.with_key(key))}
    return dict.fromkeys((*snapshot.cooldowns, *snapshot.bound, *snapshot.leases), False) | dead


def _sites(snapshot: PoolSnapshot) -> list[str]:
    weights = Counter(dict.fromkeys(sorted(snapshot.slowdowns), 0))
    weights.update(site for cooldowns in snapshot.cooldowns.values() for site in cooldowns)
    weights.update(site for sites in snapshot.bound.values() for site in sites)
    weights.update(snapshot.leases.values())
    return sorted(site for site, _ in weights.most_common(MOST_SITES))


def _view_site(snapshot: PoolSnapshot, site: str, busy: dict[str, bool]) -> SiteView:
    index = snapshot.index
    serving = [key for key in busy if index.exits.serves(index.by_key[key], site)]
    states = Counter(snapshot.state_of(key, busy[key], site) for key in serving)
    total = sum(count for (_, _, sites), count in index.kinds.items() if not sites or site in sites)
    states["free"] += total - len(serving)
    back = _next_back([snapshot.back_at(key, busy[key], site) for key in serving], snapshot.now)
    return SiteView(site, ExitCounts.of(states), back, snapshot.slowdowns.get(site, 1.0))


def _next_back(ends: list[int | None], now: int) -> float | None:
    waits = [(end - now) / 1000 for end in ends if end is not None]
    return min((wait for wait in waits if wait > 0), default=0) if waits else None
