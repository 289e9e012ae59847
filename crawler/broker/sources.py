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
from crawler.transport import read_source, source_label
from crawler.transport.sources import is_one_proxy

WRITTEN_OUT = "(given directly)"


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
    proxies = await read_source(source, settings)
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
    listed = [parse_proxy(source) for source in sources if is_one_proxy(source)]
    if listed:
        await store_listing(pool, WRITTEN_OUT, listed)
    for source in sources:
        try:
            listed += [] if is_one_proxy(source) else await load_source(pool, source, settings)
        except UsageError as error:
            if not is_url(source) or source_name(source) not in await pool.sources():
                raise
            get_logger().warning("Using the proxy list as it last was", cause=str(error))
    return f"{scatter(' '.join(proxy.id for proxy in listed)):x}" if listed else ""


async def refresh_sources(pool: Pool, settings: Settings) -> NoReturn:
    """Read the lists that are URLs again and again."""
    while True:
        await asyncio.sleep(settings.proxies.refresh)
        for source in filter(is_url, () if settings.proxies.direct else settings.proxies.sources):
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
