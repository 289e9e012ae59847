"""A row for each proxy of a pool, and a sorted, filtered page of them."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from msgspec import Struct, json

from crawler.broker import Exit
from crawler.monitor.pool_snapshot import ExitState, PoolSnapshot, PoolWatcher, RecentRequests, is_quarantine
from crawler.store import Store

SORT_KEYS = ("label", "tier", "country", "state", "back_in", "requests", "success", "latency_ms")

_BEST_FIRST: tuple[ExitState, ...] = ("session", "leased", "free", "cooling", "quarantined", "dead")


class Quarantine(Struct, gc=False):
    """One site's quarantine of a proxy. `strikes` counts those in a row."""

    site: str
    reason: str
    seconds_left: float
    strikes: int


class ProxyRow(Struct, gc=False):
    """One proxy, as the page's table and `proxies list` show it."""

    label: str
    id: str
    scheme: str
    tier: str
    country: str | None
    sites: tuple[str, ...]
    slots: int
    exit_ip: str | None
    source: str
    state: ExitState
    """A gateway has the best state that any of its slots has."""
    quarantined: tuple[str, ...] = ()
    quarantines: tuple[Quarantine, ...] = ()
    cooling: tuple[str, ...] = ()
    """The sites from which it is kept for a few seconds only."""
    reason: str = ""
    """Why it is dead, quarantined or cooling."""
    back_in: float | None = None
    """Seconds until the first of those ends; 0 for a dead proxy that is due another try."""
    requests: int = 0
    """How many of its latest requests `success` and `latency_ms` cover."""
    success: float | None = None
    latency_ms: int | None = None
    """The median."""


async def proxy_rows(store: Store, pool_name: str) -> list[dict[str, Any]]:
    """A `ProxyRow` for each proxy of a pool, fit for JSON."""
    rows = list(rows_of(await PoolWatcher(store.pool(pool_name)).snapshot()))
    return json.decode(json.encode(rows), type=list[dict[str, Any]])


def rows_of(snapshot: PoolSnapshot) -> Iterator[ProxyRow]:
    """In the order of the lists."""
    for id, slots in snapshot.index.slots.items():
        first, proxy = slots[0], slots[0].proxy
        states = [snapshot.state_of(exit.key, exit.id in snapshot.dead) for exit in slots]
        row = ProxyRow(
            label=proxy.label,
            id=id,
            scheme=proxy.scheme,
            tier=proxy.tier,
            country=proxy.country,
            sites=proxy.sites,
            slots=proxy.slots,
            exit_ip=proxy.exit_ip if first.key == first.id else first.key,
            source=snapshot.index.source[id],
            state=min(states, key=_BEST_FIRST.index),
        )
        _add_cooldowns(row, slots, snapshot)
        if recents := [snapshot.recent[exit.id] for exit in slots if exit.id in snapshot.recent]:
            recent = recents[0] if len(recents) == 1 else RecentRequests.of(b"".join(each.samples for each in recents))
            row.requests, row.success, row.latency_ms = recent.requests, recent.good / recent.requests, recent.latency
        yield row


def _add_cooldowns(row: ProxyRow, slots: list[Exit], snapshot: PoolSnapshot) -> None:
    now = snapshot.now
    by_site = {site: each for exit in slots for site, each in snapshot.cooldowns.get(exit.key, {}).items()}
    deaths = [snapshot.dead[exit.id] for exit in slots if exit.id in snapshot.dead]
    if by_site or deaths:
        long = {site: each for site, each in sorted(by_site.items()) if is_quarantine(each, now)}
        row.quarantined, row.cooling = tuple(long), tuple(sorted(by_site.keys() - long))
        row.quarantines = tuple(
            Quarantine(site, each.reason, (each.until - now) / 1000, each.strikes) for site, each in long.items()
        )
        soonest = min(deaths or long.values() or by_site.values(), key=attrgetter("until"))
        row.reason, row.back_in = soonest.reason, max(0, soonest.until - now) / 1000


def _has_all(row: ProxyRow, words: list[str]) -> bool:
    facts = [row.label, row.tier, row.country or "", row.state, row.exit_ip or "", row.reason]
    facts += [f"quarantined banned refused {each.site} {each.reason}" for each in row.quarantines]
    facts += [f"cooling refused {site}" for site in row.cooling]
    text = " ".join(facts).lower()
    return all(word in text for word in words)


def select(rows: list[ProxyRow], search: str, sort: str, descending: bool) -> list[ProxyRow]:
    """The rows that have every word of `search`. Those with no value to sort by come last, either way."""
    if words := search.lower().split():
        # A whole label means that proxy, and not also 10.0.0.1:8080 for 10.0.0.1:80.
        named = [row for row in rows if row.label.lower() == search.strip().lower()]
        rows = named or [row for row in rows if _has_all(row, words)]
    if not sort:
        return rows
    value = attrgetter(sort)
    known = sorted((row for row in rows if value(row) is not None), key=value, reverse=descending)
    return known + [row for row in rows if value(row) is None]
