"""Reads a source of proxies: a file, standard input, a URL, or one proxy written out."""

import asyncio
import os
import re
from hashlib import blake2b

from msgspec.structs import replace

from crawler.base.errors import UsageError
from crawler.base.textfiles import read_text
from crawler.proxies import DEFAULT_TIER, Proxy, parse_proxies, parse_proxy
from crawler.settings.schema import Settings
from crawler.transport.base import FetchError
from crawler.transport.client import HttpTransport
from crawler.web import Request, redirected

_URL = re.compile(r"(https?://)(?:[^/?#]*@)?([^/?#@]*)(.*)", re.IGNORECASE)
# Credentials and a port, but no path: that is how a proxy is written, not where a list is kept.
_PROXY_URL = re.compile(r"https?://(?:[^/]*/?[^/]*@[^/?#]+:[0-9]+|[^/?#:]+:[0-9]+[:@].*)(?:\s.*)?", re.I)
_BARE_ADDRESS = re.compile(r"https?://[^/?#@\s]+:[0-9]+/?", re.IGNORECASE)
_LISTED_PROXY = re.compile(rb"^[^\s<]{0,300}\w\.\w{1,63}:[0-9]{2,5}\b", re.MULTILINE)


def is_bare_address(source: str) -> bool:
    """Whether it is like `http://host:3128`, which may be a proxy or the address of a list."""
    return _BARE_ADDRESS.fullmatch(source) is not None


def is_one_proxy(source: str) -> bool:
    if _URL.fullmatch(source):
        return _PROXY_URL.fullmatch(source) is not None
    return ":" in os.path.splitdrive(source)[1] and not os.path.exists(source)


def source_label(source: str) -> str:
    """A name that is safe to show. Vendors put their keys in a URL's path as well as in its query."""
    if source == "-":
        return "stdin"
    digest = blake2b(os.fsencode(source), digest_size=4).hexdigest()
    if is_one_proxy(source):
        try:
            return parse_proxy(source).label
        except UsageError:
            return f"proxy#{digest}"
    if url := _URL.fullmatch(source):
        # An "@" further on may mean that a "/" or "#" in the password cut the host short.
        return f"{url[1]}{'...' if '@' in url[3] else url[2]}/...#{digest}"
    return source


async def read_source(source: str, settings: Settings, tier: str = DEFAULT_TIER) -> list[Proxy]:
    """Raises UsageError if the source cannot be read. An empty list is for the caller to judge."""
    if is_one_proxy(source):
        try:
            return [parse_proxy(source, tier)]
        except UsageError as error:
            raise UsageError(f"the proxy source is no file or URL, and {error}") from None
    if is_bare_address(source):
        return await list_at(source, settings, tier) or [parse_proxy(source, tier)]
    return await read_list(source, settings, tier)


async def list_at(address: str, settings: Settings, tier: str = DEFAULT_TIER) -> list[Proxy]:
    """The proxies that a bare address lists. Empty for a proxy, which when asked for `/` gives an error or a page."""
    quick = replace(settings, engine=replace(settings.engine, timeout=settings.engine.connect_timeout))
    data = b""
    try:
        data = await _download(address, address, quick)
        return await asyncio.to_thread(parse_proxies, data, source_label(address), tier)
    except UsageError:
        # A list with a bad line is still a list, and its fault is reported.
        if _LISTED_PROXY.search(data):
            raise
        return []


async def read_list(source: str, settings: Settings, tier: str = DEFAULT_TIER) -> list[Proxy]:
    """The proxies of a file, of standard input or of a URL that is known to be a list's."""
    label = source_label(source)
    if _URL.fullmatch(source):
        data: bytes | str = await _download(source, label, settings)
    else:
        data = await asyncio.to_thread(read_text, source)
    # In a thread, so that a long list does not hold up a running crawl.
    return await asyncio.to_thread(parse_proxies, data, label, tier)


async def _download(url: str, label: str, settings: Settings) -> bytes:
    """The list is fetched directly: it may be the only way to learn of a proxy."""
    transport = HttpTransport(settings)
    try:
        # A connection that is not kept cannot be stale at the next hop.
        request = Request(url, headers={"User-Agent": "crawler", "Connection": "close"})
        problem = "too many redirects"
        for _ in range(settings.limits.redirects + 1):
            response = await transport.fetch(request)
            if response.status == 200:
                return response.body
            if (hop := redirected(request, response)) is None:
                problem = f"status {response.status}; check the URL and its key"
                break
            request = hop
    except FetchError as error:
        problem = error.reason
    except ValueError:
        problem = "its URL, or one that it redirects to, is not valid"
    finally:
        await transport.close()
    raise UsageError(f"cannot fetch the proxy list {label}: {problem}")
