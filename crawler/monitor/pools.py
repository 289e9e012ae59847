"""A pool's totals: its exits by state, for the whole, for each tier and country, and for each site."""

from collections import Counter, defaultdict

from msgspec import Struct

from crawler.monitor.pool_snapshot import EXIT_STATES, Census, ExitState

MOST_SITES = 50
"""A broad crawl meets any number of sites. Those with the most exits in use or resting are shown."""
_MOST_REASONS = 20


class Tally(Struct):
    """Exits by state. Proxies that share an IP are one exit, and each slot of a gateway is one."""

    total: int
    free: int
    leased: int
    session: int
    quarantined: int
    dead: int

    @classmethod
    def of(cls, states: Counter[ExitState]) -> "Tally":
        return cls(states.total(), *(states[state] for state in EXIT_STATES))


class Group(Struct):
    tier: str
    country: str
    exits: Tally
    next_back: float | None


class SiteView(Struct):
    site: str
    exits: Tally
    """Those that may serve the site; quarantined means by this site."""
    next_back: float | None
    """Seconds until the next exit that is out may be used again; 0 if only dead ones are out, and all are due a try."""
    slowdown: float


class PoolView(Struct):
    name: str
    proxies: int
    exits: Tally
    """Quarantined means by at least one site."""
    groups: list[Group]
    sites: list[SiteView]
    quarantine_reasons: dict[str, int]
    members: int
    success: float | None
    """Over each exit's latest requests."""
    load: float | None
    """The part of the exits that is leased."""


def view_pool(census: Census) -> PoolView:
    lists, busy = census.lists, _not_free(census)
    groups: dict[tuple[str, str], Counter[ExitState]] = defaultdict(Counter)
    ends: dict[tuple[str, str], list[int | None]] = defaultdict(list)
    for (tier, country, _), count in lists.kinds.items():
        groups[tier, country]["free"] += count
    for key, dead in busy.items():
        proxy = lists.by_key[key].proxy
        kind = (proxy.tier, proxy.country or "")
        ends[kind].append(census.back_at(key, dead))
        states = groups[kind]
        states["free"] -= 1
        states[census.state_of(key, dead)] += 1
    reasons = Counter(rest.reason for rests in census.bans.values() for rest in rests.values())
    requests = sum(recent.requests for recent in census.recent.values())
    return PoolView(
        name=census.name,
        proxies=len(lists.slots),
        exits=Tally.of(sum(groups.values(), Counter())),
        groups=[
            Group(*kind, Tally.of(states), _next_back(ends[kind], census.now))
            for kind, states in sorted(groups.items())
        ],
        sites=[_view_site(census, site, busy) for site in _sites(census)],
        quarantine_reasons=dict(reasons.most_common(_MOST_REASONS)),
        members=census.members,
        success=sum(recent.good for recent in census.recent.values()) / requests if requests else None,
        load=len(census.leases) / len(lists.by_key) if lists.by_key else None,
    )


def _not_free(census: Census) -> dict[str, bool]:
    """Whether each exit that is not free is dead. The free ones, most of a large pool, are never visited."""
    exits = census.lists.exits
    dying = {exits.by_id[id].key for id in census.dead}
    dead = {key: True for key in dying if all(exit.id in census.dead for exit in exits.with_key(key))}
    return dict.fromkeys((*census.bans, *census.bound, *census.leases), False) | dead


def _sites(census: Census) -> list[str]:
    weights = Counter(dict.fromkeys(sorted(census.slowdowns), 0))
    weights.update(site for rests in census.bans.values() for site in rests)
    weights.update(site for sites in census.bound.values() for site in sites)
    weights.update(census.leases.values())
    return sorted(site for site, _ in weights.most_common(MOST_SITES))


def _view_site(census: Census, site: str, busy: dict[str, bool]) -> SiteView:
    lists = census.lists
    serving = [key for key in busy if lists.exits.serves(lists.by_key[key], site)]
    states = Counter(census.state_of(key, busy[key], site) for key in serving)
    total = sum(count for (_, _, sites), count in lists.kinds.items() if not sites or site in sites)
    states["free"] += total - len(serving)
    back = _next_back([census.back_at(key, busy[key], site) for key in serving], census.now)
    return SiteView(site, Tally.of(states), back, census.slowdowns.get(site, 1.0))


def _next_back(ends: list[int | None], now: int) -> float | None:
    waits = [(end - now) / 1000 for end in ends if end is not None]
    return min((wait for wait in waits if wait > 0), default=0) if waits else None
