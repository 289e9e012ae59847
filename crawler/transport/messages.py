"""Writes a request as HTTP/1.1 bytes, with its URL and headers exactly as given."""

import re
from base64 import b64encode
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec.structs import replace

from crawler.proxies import Proxy
from crawler.settings.schema import LimitSettings
from crawler.transport.addresses import is_private_host, private_address_error
from crawler.transport.base import FetchError
from crawler.web import Request
from crawler.web.compression import ACCEPT_ENCODING

_PORTS = {"http": 80, "https": 443}
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_LINE_BREAK = re.compile("[\r\n\0]")
# The framing is the transport's to state, and a proxy's credentials come only from the proxy in use.
_NOT_PASSED_ON = frozenset(("content-length", "transfer-encoding", "proxy-authorization"))


class Origin(NamedTuple):
    """The server that a URL names."""

    tls: bool
    host: str
    port: int
    authority: str
    """The host and port as the URL has them."""
    private: bool


def split_url(url: str, max_length: int, allow_private: bool) -> tuple[Origin, str]:
    """The origin, and the path with its query. Raises FetchError for a URL that may not be fetched."""
    if len(url) > max_length:
        raise _unsendable(f"the URL is longer than limits.url ({max_length} characters)")
    url = url.partition("#")[0]
    start = url.find("/", len("https://"))
    origin, path = (_read_origin(url[:start]), url[start:]) if start > 0 else (_read_origin(url), "/")
    if origin.private and not allow_private:
        raise private_address_error(origin.host)
    return origin, path


def _unsendable(reason: str) -> FetchError:
    return FetchError(reason, "request", sent=False)


@lru_cache(maxsize=4096)
def _read_origin(prefix: str) -> Origin:
    parts = urlsplit(prefix)
    if parts.scheme not in _PORTS or not parts.hostname:
        raise _unsendable("only http and https URLs can be fetched")
    port = _PORTS[parts.scheme] if parts.port is None else parts.port
    authority = parts.netloc.rpartition("@")[2]
    return Origin(parts.scheme == "https", parts.hostname, port, authority, is_private_host(parts.hostname))


def limits_for(request: Request, limits: LimitSettings) -> LimitSettings:
    """The limits, with the request's own for the body if it has one. The key is Scrapy's."""
    size = request.meta.get("download_maxsize")
    return replace(limits, body=size) if isinstance(size, int) and size > 0 else limits


def forwards(proxy: Proxy, origin: Origin) -> bool:
    """Whether the proxy reads the request itself, so that no tunnel is needed."""
    return not origin.tls and proxy.scheme in ("http", "https")


def proxy_login(proxy: Proxy) -> str:
    """The `Proxy-Authorization` line, or nothing."""
    if not proxy.username and not proxy.password:
        return ""
    login = f"{proxy.username or ''}:{proxy.password or ''}"
    return f"Proxy-Authorization: Basic {b64encode(login.encode()).decode()}\r\n"


@lru_cache(maxsize=256)
def _header_key(name: str) -> str:
    if not _TOKEN.fullmatch(name):
        raise _unsendable(f"{name!r} is not a valid header name")
    return name.lower()


def write_request(request: Request, origin: Origin, path: str, forwarder: Proxy | None, framing: str = "") -> bytes:
    """`forwarder` is the HTTP proxy that will read the request, where there is no tunnel.

    `framing` is the header line for a body that is sent apart.
    """
    method, body = request.method, request.body
    if method != "GET" and not _TOKEN.fullmatch(method):
        raise _unsendable(f"{method!r} is not a valid method")
    lines = {"host": f"Host: {origin.authority}\r\n"}
    for name, value in request.headers.items():
        if _LINE_BREAK.search(value):
            raise _unsendable(f"the {name} header holds a line break")
        if (key := _header_key(name)) not in _NOT_PASSED_ON:
            lines[key] = f"{name}: {value}\r\n"
    lines.setdefault("accept", "Accept: */*\r\n")
    lines.setdefault("accept-encoding", f"Accept-Encoding: {ACCEPT_ENCODING}\r\n")
    if framing or body or method in ("POST", "PUT", "PATCH"):
        lines["content-length"] = framing or f"Content-Length: {len(body)}\r\n"
    if forwarder:
        path = f"http://{origin.authority}{path}"
        lines["proxy-authorization"] = proxy_login(forwarder)
    head = f"{method} {path} HTTP/1.1\r\n{''.join(lines.values())}\r\n"
    try:
        # Bytes that were not UTF-8 in a Set-Cookie were read as surrogates, and go back as they came.
        return head.encode("utf-8", "surrogateescape") + body
    except UnicodeEncodeError:
        raise _unsendable("a header holds text that cannot be encoded") from None
