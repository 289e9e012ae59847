"""The exits of a pool, made from the lists in the store, and which of them suit a request."""

from collections.abc import Iterable
from functools import lru_cache
from secrets import token_hex
from typing import NamedTuple

from msgspec import Struct, msgpack

from crawler.base.logs import hide_secret
from crawler.broker.replica import FOREVER, write_notes
from crawler.proxies import Proxy
from crawler.proxies.sharding import divide, scatter
from crawler.settings import parse_shard
from crawler.store.pool import Pool, Write
from crawler.web import site_of

LEARNT = "(exit IPs)"
"""A source that lists no proxies: it maps proxy ids to the addresses that `proxies check` saw."""


class Exit(Struct, frozen=True, gc=False, eq=False):
    """One way out to the web: a plain proxy, or one slot of a gateway."""

    id: str
    key: str
    """What is leased, paced and banned. Proxies with one exit IP have one key."""
    proxy: Proxy
    position: int
    """Its place in its list."""

    @property
    def label(self) -> str:
        _, _, slot = self.id.partition(".")
        return f"{self.proxy.label}/{slot}" if slot else self.proxy.label

    @property
    def replaceable(self) -> bool:
        """Whether a refused IP can be swapped for another, which makes a quarantine pointless."""
        return self.proxy.rotating or self.proxy.gateway


class Wanted(NamedTuple):
    """What a request asks of a proxy, whatever the site."""

    tier: str | None
    country: str | None
    session: bool
    schemes: tuple[str, ...]

    def admits(self, proxy: Proxy) -> bool:
        return (
            self.tier in (None, proxy.tier)
            and self.country in (None, proxy.country)
            and not (self.session and proxy.rotating)
            and (not self.schemes or proxy.scheme in self.schemes)
        )


def encode_listing(proxies: Iterable[Proxy]) -> bytes:
    return msgpack.encode(list(proxies))


def decode_listings(sources: dict[str, bytes]) -> dict[str, list[Proxy]]:
    return {name: msgpack.decode(data, type=list[Proxy]) for name, data in sorted(sources.items()) if name != LEARNT}


def learnt_ips(sources: dict[str, bytes]) -> dict[str, str]:
    return msgpack.decode(sources[LEARNT], type=dict[str, str]) if LEARNT in sources else {}


async def put_source(pool: Pool, name: str, listing: bytes | None) -> None:
    """Replace one source's entries, and tell the running members."""
    await pool.put_source(name, listing)
    await write_notes(pool, [Write("signal sources", msgpack.encode(token_hex(8)), FOREVER)])
    # A vendor's list may be new at every reading, so what is kept for each exit has to go with it.
    if sampled := (await pool.read()).samples:
        listed = Exits(await pool.sources()).by_id
        if gone := [id for id in sampled if id not in listed]:
            await pool.forget(gone)


@lru_cache(maxsize=1024)
def _with_domains(names: tuple[str, ...]) -> tuple[str, ...]:
    """The names, and the site of each. A list may give a host, such as `www.shop.example`, for its site."""
    return (*names, *map(site_of, names))


class Exits:
    """All the exits that a pool's lists describe, looked up by id, key, site, tier, country or shard."""

    def __init__(self, sources: dict[str, bytes], sites: tuple[str, ...] = ()) -> None:
        """Exits that name no site are divided evenly among `sites`."""
        self.given = any(name != LEARNT for name in sources)
        self.by_id: dict[str, Exit] = {}
        self.sharing: dict[str, list[Exit]] = {}
        """The exits behind each key that is an IP."""
        learnt = learnt_ips(sources)
        for proxies in decode_listings(sources).values():
            for position, proxy in enumerate(proxies):
                self._add(proxy, position, learnt)
        # Lists come sorted by subnet; in this order, any run of exits is a sample of the whole.
        self.all = sorted(self.by_id.values(), key=lambda exit: exit.id[::-1])
        self._sites = {exit.key: _with_domains(exit.proxy.sites) for exit in self.all if exit.proxy.sites}
        if sites:
            free = [exit.key for exit in self.all if exit.key not in self._sites]
            self._sites |= {key: (site,) for key, site in divide(free, sorted(sites), slack=1).items()}
        self._named = {site for sites in self._sites.values() for site in sites}
        self._suitable: dict[tuple[str, Wanted], list[Exit]] = {}
        self._shards: dict[tuple[str, str], set[str]] = {}

    def _add(self, proxy: Proxy, position: int, learnt: dict[str, str]) -> None:
        id = proxy.id
        hide_secret(proxy.password or "")
        if proxy.gateway or proxy.rotating:
            for slot in range(proxy.slots):
                self.by_id[f"{id}.{slot}"] = Exit(f"{id}.{slot}", f"{id}.{slot}", proxy, position)
        elif ip := proxy.exit_ip or learnt.get(id):
            sharing = self.sharing.setdefault(ip, [])
            self.by_id[id] = Exit(id, ip, proxy, sharing[0].position if sharing else position)
            sharing.append(self.by_id[id])
        else:
            self.by_id[id] = Exit(id, id, proxy, position)

    def with_key(self, key: str) -> list[Exit]:
        return self.sharing.get(key) or ([self.by_id[key]] if key in self.by_id else [])

    def has(self, tier: str | None, country: str | None) -> bool:
        return any(tier in (None, exit.proxy.tier) and country in (None, exit.proxy.country) for exit in self.all)

    def serves(self, exit: Exit, site: str) -> bool:
        return site in self._sites.get(exit.key, (site,))

    def fits(self, exit: Exit, site: str, wanted: Wanted) -> bool:
        return wanted.admits(exit.proxy) and self.serves(exit, site)

    def suitable(self, site: str, wanted: Wanted) -> list[Exit]:
        """The exits that fit. All sites that no exit names share one list object."""
        kind = (site if site in self._named else "", wanted)
        if kind not in self._suitable:
            self._suitable[kind] = [exit for exit in self.all if self.fits(exit, site, wanted)]
        return self._suitable[kind]

    def shard(self, strategy: str, shard: str) -> set[str]:
        """The keys of a fixed shard."""
        if (strategy, shard) not in self._shards:
            index, count = parse_shard(shard)
            if strategy == "modulo":
                keys = {exit.key for exit in self.all if exit.position % count == index}
            else:
                division = divide((exit.key for exit in self.all), [str(one) for one in range(count)])
                keys = {key for key, owner in division.items() if owner == str(index)}
            self._shards[strategy, shard] = keys
        return self._shards[strategy, shard]


def first_token(pool: str, exit: Exit) -> str:
    return f"{scatter(f'{pool} {exit.id}') % 10**10:010}"
