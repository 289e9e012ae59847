"""Changing a pool from outside a crawl: adding, removing and pardoning proxies by the names that people use."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import msgpack
from msgspec.structs import replace

from crawler.base.errors import UsageError
from crawler.broker.exits import LEARNT, Exit, Exits, decode_listings, learnt_ips, put_source
from crawler.broker.notes import Binding
from crawler.broker.replica import PoolReplica, write_notes
from crawler.broker.sources import load_sources, remove_proxies, source_name, store_listing
from crawler.proxies import DEFAULT_TIER, Proxy, parse_proxy
from crawler.settings import Settings
from crawler.store import Pool
from crawler.store.pool import Write
from crawler.transport import read_source, source_label
from crawler.transport.sources import is_one_proxy
from crawler.web import site_of

Listings = dict[str, list[Proxy]]


class Loaded(NamedTuple):
    """What loading one source did to the pool."""

    source: str
    proxies: int
    added: int
    """Those that the pool did not have."""
    dropped: int
    """Those that the source listed before, and lists no longer."""


class Pardon(NamedTuple):
    """How many quarantines were ended, and how many failed proxies were put back in use."""

    unbanned: int
    revived: int


async def read_listings(
    sources: Sequence[str], settings: Settings, tier: str | None = None, country: str | None = None
) -> Listings:
    """What each source lists, by its name in a pool. `tier` and `country` go to the entries that name none."""
    listings = {}
    for source in sources:
        if not (proxies := await read_source(source, settings, tier or DEFAULT_TIER)):
            raise UsageError(f"{source_label(source)} lists no proxies. Write one per line, such as host:port.")
        listings[source_name(source)] = [replace(proxy, country=proxy.country or country) for proxy in proxies]
    return listings


async def add_listings(pool: Pool, listings: Listings) -> list[Loaded]:
    """Each replaces what its source listed before."""
    before = decode_listings(await pool.sources())
    known = {proxy.id for proxies in before.values() for proxy in proxies}
    loaded = []
    for name, proxies in listings.items():
        await store_listing(pool, name, proxies)
        ids, old = {proxy.id for proxy in proxies}, {proxy.id for proxy in before.get(name, ())}
        loaded.append(Loaded(name, len(ids), len(ids - known), len(old - ids)))
        known |= ids
    return loaded


def _spellings(name: str) -> set[str]:
    """What the pool may call the proxy or source that a person calls `name`."""
    spellings = {name, name.lower(), source_name(name), os.path.abspath(name)}
    if is_one_proxy(name):
        with suppress(UsageError):
            spellings.add(parse_proxy(name).id)
    return spellings


def select(listings: Listings, names: Sequence[str]) -> set[tuple[str, str]]:
    """The source and id of each entry that one of the names means. Every name must mean some."""
    index: dict[str, list[tuple[str, str]]] = {}
    for source, proxies in listings.items():
        for proxy in proxies:
            entry = source, proxy.id
            for key in (*entry, proxy.label, proxy.address):
                index.setdefault(key, []).append(entry)
    chosen: set[tuple[str, str]] = set()
    for name in names:
        found = [entry for spelling in _spellings(name) for entry in index.get(spelling, ())]
        if not found:
            raise UsageError(
                f"No proxy or source in the pool matches {source_label(name)}. `crawler proxies list` shows them."
            )
        chosen.update(found)
    return chosen


async def choose_proxies(pool: Pool, settings: Settings, names: Sequence[str]) -> set[str]:
    """Load `proxies.sources` as a run would, and return the ids of the named proxies, or of all, in this shard."""
    await load_sources(pool, settings)
    sources = await pool.sources()
    listings = decode_listings(sources)
    if names:
        ids = {id for _, id in select(listings, names)}
    elif not (ids := {proxy.id for proxies in listings.values() for proxy in proxies}):
        raise UsageError(f"The pool {pool.name} is empty. Give --proxies FILE, or use `crawler proxies add`.")
    if not (ids := {exit.proxy.id for exit in own_exits(Exits(sources), ids, settings)}):
        raise UsageError(f"None of these proxies falls to proxies.shard {settings.proxies.shard}.")
    return ids


async def remove(pool: Pool, names: Sequence[str]) -> int:
    """Remove the named proxies; with no names, all. Returns how many."""
    chosen = select(decode_listings(await pool.sources()), names)
    removed = await remove_proxies(pool, lambda source, proxy: not names or (source, proxy.id) in chosen)
    sources = await pool.sources()
    if learnt := learnt_ips(sources):
        left = {proxy.id for proxies in decode_listings(sources).values() for proxy in proxies}
        await put_source(pool, LEARNT, msgpack.encode({id: ip for id, ip in learnt.items() if id in left}))
    return removed


def exits_of(exits: Exits, ids: set[str]) -> list[Exit]:
    """The exits of some proxies, in list order. A gateway has several."""
    return [exit for exit in exits.by_id.values() if exit.id.partition(".")[0] in ids]


def own_exits(exits: Exits, ids: set[str], settings: Settings) -> list[Exit]:
    """The exits of some proxies that are in this host's fixed shard, if it has one.

    Those of other shards may be in use by a host that shares no leases with this one.
    """
    strategy, shard = settings.proxies.strategy, settings.proxies.shard
    return [exit for exit in exits_of(exits, ids) if not shard or exit.key in exits.shard(strategy, shard)]


async def unban(pool: Pool, names: Sequence[str], site: str | None = None) -> Pardon:
    """End the quarantines of the named proxies, or of all. With no `site`, dead ones are revived too."""
    replica = PoolReplica()
    await replica.sync(pool)
    bans, dead = dict(replica.bans.items()), {} if site else dict(replica.dead.items())
    if site:
        sites = {site, site_of(site)}
        bans = {key: rest for key, rest in bans.items() if key.partition(" ")[2] in sites}
    if names:
        sources = await pool.sources()
        exits = exits_of(Exits(sources), {id for _, id in select(decode_listings(sources), names)})
        keys = {exit.key for exit in exits}
        bans = {key: rest for key, rest in bans.items() if key.partition(" ")[0] in keys}
        dead = {exit.id: dead[exit.id] for exit in exits if exit.id in dead}
    # Cooldowns that have ended go too, and with them the strikes that would lengthen the next.
    notes = [f"{replica.bans.name} {key}" for key in bans] + [f"{replica.dead.name} {key}" for key in dead]
    # What was taken for a block page would quarantine them again.
    notes += [f"{replica.blocks.name} {key}" for key, _ in replica.blocks.items() if not site or key in sites]
    await write_notes(pool, [Write(note, b"", 0) for note in notes])
    now = replica.clock.now()
    return Pardon(*(sum(rest.until > now for rest in rests.values()) for rests in (bans, dead)))


async def end_sessions(pool: Pool, job: str) -> None:
    """Free the exits that are bound to sessions of the job with this uid."""
    replica = PoolReplica()
    await replica.sync(pool)
    unbind_sessions(replica, job)
    await replica.sync(pool)


def unbind_sessions(replica: PoolReplica, job: str) -> None:
    """`end_sessions`, on a replica that its owner will send."""

    def unless_ours(binding: Binding | None) -> Binding | None:
        return None if binding and binding.session.startswith(f"{job} ") else binding

    for key, binding in replica.bindings.items():
        if not unless_ours(binding):
            replica.bindings.update(key, unless_ours)
