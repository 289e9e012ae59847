"""Loading proxy lists into a pool, keeping them fresh, and taking proxies out."""

import asyncio
import os
from collections.abc import Callable, Iterable
from typing import NoReturn

from crawler.base.errors import CrawlerError, UsageError
from crawler.base.logs import get_logger
from crawler.broker.exits import decode_listings, encode_listing, put_source
from crawler.proxies import Proxy, parse_proxy
from crawler.proxies.sharding import scatter
from crawler.settings import Settings
from crawler.store import Pool
from crawler.transport import source_label
from crawler.transport.sources import is_bare_address, is_one_proxy, list_at, read_list

WRITTEN_OUT = "(given directly)"
_ASKED_AT_ONCE = 200


def is_url(source: str) -> bool:
    return source_label(source).lower().startswith(("http://", "https://"))


def source_name(source: str) -> str:
    """What the pool calls a source: a file's whole path, or else a label that shows no secret."""
    return (
        os.path.abspath(source) if source_label(source) == source and os.path.exists(source) else source_label(source)
    )


async def store_listing(pool: Pool, name: str, proxies: list[Proxy]) -> None:
    listing = encode_listing(proxies)
    if (await pool.sources()).get(name) != listing:
        await put_source(pool, name, listing)


async def load_source(pool: Pool, source: str, settings: Settings) -> list[Proxy]:
    """Replace the source's entries with what it lists now. A list that is empty or broken changes nothing."""
    proxies = await read_list(source, settings)
    if not proxies:
        raise UsageError(f"{source_label(source)} lists no proxies. Add some, or run with --direct.")
    await store_listing(pool, source_name(source), proxies)
    return proxies


def source_overrides(proxies: str | os.PathLike[str] | Iterable[str] | None) -> dict[str, list[str]]:
    """The setting for what a program passes as its proxies: one source, or many."""
    if proxies is None:
        return {}
    return {
        "proxies.sources": [
            os.fspath(one) for one in ([proxies] if isinstance(proxies, str | os.PathLike) else proxies)
        ]
    }


async def load_sources(pool: Pool, settings: Settings) -> str:
    """Load `proxies.sources`, and return a digest of what they list. Proxies that are written out form one source."""
    sources = () if settings.proxies.direct else settings.proxies.sources
    asked = await _ask_bare_addresses(await _unsettled(pool, sources), settings)
    lists = [source for source in sources if not is_one_proxy(source) and asked.get(source) != []]
    listed = [parse_proxy(source) for source in sources if source not in lists]
    if listed:
        await store_listing(pool, WRITTEN_OUT, listed)
    for source in lists:
        try:
            if source in asked:
                await store_listing(pool, source_name(source), asked[source])
            listed += asked.get(source) or await load_source(pool, source, settings)
        except UsageError as error:
            if not is_url(source) or source_name(source) not in await pool.sources():
                raise
            get_logger().warning("Using the proxy list as it last was", cause=str(error))
    return f"{scatter(' '.join(proxy.id for proxy in listed)):x}" if listed else ""


async def _unsettled(pool: Pool, sources: Iterable[str]) -> list[str]:
    """The bare addresses that the pool does not know as lists. A list that is down must not become a proxy."""
    bare = list(filter(is_bare_address, sources))
    known = decode_listings(await pool.sources()) if bare else {}

    def is_list(source: str) -> bool:
        # `proxies add` files one proxy under its own address.
        return any(proxy.id != parse_proxy(source).id for proxy in known.get(source_name(source), ()))

    return [source for source in bare if not is_list(source)]


async def _ask_bare_addresses(addresses: list[str], settings: Settings) -> dict[str, list[Proxy]]:
    """What each lists, which is nothing if it is a proxy."""
    answers: list[list[Proxy]] = []
    for start in range(0, len(addresses), _ASKED_AT_ONCE):
        answers += await asyncio.gather(*(list_at(one, settings) for one in addresses[start : start + _ASKED_AT_ONCE]))
    return dict(zip(addresses, answers, strict=True))


async def refresh_sources(pool: Pool, settings: Settings) -> NoReturn:
    """Read the lists that are URLs again and again."""
    urls = list(filter(is_url, () if settings.proxies.direct else settings.proxies.sources))
    while True:
        await asyncio.sleep(settings.proxies.refresh)
        try:
            proxies = set(await _unsettled(pool, urls))
        except CrawlerError:
            continue  # The store is away, which others report.
        for source in (url for url in urls if url not in proxies):
            try:
                await load_source(pool, source, settings)
            except CrawlerError as error:
                get_logger().warning("Could not refresh the proxy list; the pool is unchanged", cause=str(error))


async def remove_proxies(pool: Pool, matches: Callable[[str, Proxy], bool]) -> int:
    """Remove each proxy for which `matches(source, proxy)` holds. The source stays, so work stays off direct."""
    removed = set()
    for name, proxies in decode_listings(await pool.sources()).items():
        if gone := {proxy.id for proxy in proxies if matches(name, proxy)}:
            await put_source(pool, name, encode_listing(proxy for proxy in proxies if proxy.id not in gone))
            removed |= gone
    return len(removed)
