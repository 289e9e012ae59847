"""URLs as a browser reads and writes them, and the site that one belongs to."""

import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from ipaddress import ip_address
from typing import Any
from urllib.parse import quote_from_bytes, urlencode

from ada_url import join_url, normalize_url

Fields = Mapping[str, Any] | Iterable[tuple[str, Any]]

WEB_SCHEMES = ("http://", "https://")

_PARTS = re.compile(r"([a-z][a-z0-9+.-]*://)(?:[^/?#]*@)?((\[[^\]/]*\]|[^/?#:]*)[^/?#]*)", re.I)
_USERINFO = re.compile(r"(?<=//)[^/]*@")
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")
# Most links are written as the standard would serialise them, and are recognised several times faster than parsed.
_PLAIN = re.compile(r"(https?://[a-z0-9.:-]{1,260}+)?(/[!#-&(-;=?-\[\]_a-z~]*+)")


def normalize(url: str) -> str:
    """An absolute http(s) URL, serialised. ValueError, with a reason fit to show, for anything else."""
    if (plain := _PLAIN.fullmatch(url)) and _is_final(plain[1], plain[2]):
        return url
    try:
        href = normalize_url(url)
    except ValueError:
        raise ValueError(f"{shown(url)} is not a valid absolute URL, such as https://example.com/") from None
    if not href.startswith(WEB_SCHEMES):
        raise ValueError(f"{shown(url)} is not an http:// or https:// URL")
    return href


def join(base: str, link: str, codec: str = "utf-8") -> str:
    """Resolve a link found on a page written in `codec`. One that cannot be resolved comes back unchanged."""
    if plain := _PLAIN.fullmatch(link):
        origin, rest = plain.groups()
        if not origin and not rest.startswith("//"):
            origin = _plain_origin(base)
        if _is_final(origin, rest):
            return f"{origin}{rest}"
    if codec != "utf-8" and not link.isascii():
        link = encode_query(link, codec)
    try:
        return join_url(base, link)
    except ValueError:
        return link


def _is_final(origin: str | None, rest: str) -> bool:
    """Whether a URL in plain characters has no dot segment to resolve, and nothing to tidy in its host or port."""
    if not origin or "/." in rest or ("%2" in rest and ("/%2e" in rest or "/%2E" in rest)):
        return False
    return _is_serialised(origin)


@lru_cache(maxsize=8192)
def _is_serialised(origin: str) -> bool:
    try:
        return bool(normalize_url(f"{origin}/") == f"{origin}/")
    except ValueError:
        return False


@lru_cache(maxsize=8)
def _plain_origin(url: str) -> str | None:
    plain = _PLAIN.match(url)
    return plain[1] if plain else None


def shown(url: str) -> str:
    """A URL that may be malformed, quoted for a message: short, and without credentials."""
    return repr(without_credentials(url)[:200])


def without_credentials(url: str) -> str:
    return _USERINFO.sub("", url, count=1)


def encode_form(fields: Fields, codec: str = "utf-8") -> str:
    """Fields as a query or a form body. A list repeats its name, and None is left out."""
    pairs = [(name, value) for name, value in pairs_of(fields) if value is not None]
    return urlencode(pairs, safe="*", encoding=codec, errors="xmlcharrefreplace")


def pairs_of(fields: Fields) -> list[tuple[str, Any]]:
    return [
        (name, value)
        for name, values in (fields.items() if isinstance(fields, Mapping) else fields)
        for value in (values if isinstance(values, list | tuple) else (values,))
    ]


def add_query(url: str, query: str) -> str:
    """Append to a URL's query, leaving what is there exactly as written."""
    if not query:
        return url
    rest, mark, fragment = url.partition("#")
    separator = "?" if "?" not in rest else "" if rest.endswith(("?", "&")) else "&"
    return f"{rest}{separator}{query}{mark}{fragment}"


def host_of(url: str) -> str:
    """The host of a serialised URL, with no port, brackets or final dot."""
    match = _PARTS.match(url)
    return match[3].strip("[].").lower() if match else ""


def origin_of(url: str) -> str:
    """The scheme, host and port of a serialised URL, as in `https://example.com:8443`."""
    match = _PARTS.match(url)
    return (match[1] + match[2]).lower() if match else ""


def site_of(url: str) -> str:
    """The registrable domain of a URL or of a bare host name, or else its address."""
    return _registrable(host_of(url) or host_of(f"http://{url}"))


def is_address(host: str) -> bool:
    # The URL standard reads any host that ends in a number as an IPv4 address.
    return ":" in host or host.rpartition(".")[2].isdigit()


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


def is_public_suffix(domain: str) -> bool:
    return bool(_suffixes().is_public(domain))


def ascii_host(host: str) -> str:
    """A host name as it appears in a serialised URL."""
    return host if host.isascii() else host_of(join("http://host/", f"//{host}"))


@lru_cache(maxsize=8192)
def _registrable(host: str) -> str:
    if "." not in host or is_address(host):
        return host
    host = ascii_host(host)
    return _suffixes().privatesuffix(host) or host


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


def encode_query(link: str, codec: str) -> str:
    """A browser sends a link's path in UTF-8, but its query in the page's own encoding."""

    def escape(match: re.Match[str]) -> str:
        encoded = match[0].encode(codec, "xmlcharrefreplace")
        return quote_from_bytes(encoded, safe="@[\\]^`{|}")

    rest, mark, fragment = link.partition("#")
    path, question, query = rest.partition("?")
    return f"{path}{question}{_NON_ASCII.sub(escape, query)}{mark}{fragment}"
