"""The next hop of a redirect, by the Fetch standard."""

import re

from crawler.web import urls
from crawler.web.request import Request
from crawler.web.response import Response

_STATUSES = frozenset({301, 302, 303, 307, 308})
_BODY_HEADERS = {"content-encoding", "content-language", "content-length", "content-location", "content-type"}
_ORIGIN_HEADERS = {"authorization", "cookie", "host", "proxy-authorization"}
_RAW_BYTE = re.compile("[\udc80-\udcff]")


def redirected(request: Request, response: Response) -> Request | None:
    """The request that `response` points to, or None. ValueError says why a redirect cannot be followed."""
    if response.status not in _STATUSES:
        return None
    locations = response.headers.getall("Location", ())
    if not locations:
        return None
    if len(set(locations)) > 1:
        raise ValueError("bad redirect: it has several different Location headers")

    # Bytes that are not UTF-8 arrive as surrogates, and go back as the same bytes.
    location = _RAW_BYTE.sub(lambda match: f"%{ord(match[0]) & 0xFF:02X}", locations[0])
    try:
        url = urls.normalize(urls.join(request.url, location))
    except ValueError as error:
        raise ValueError(f"bad redirect: {error}") from None
    if "#" not in url:
        url += "".join(request.url.partition("#")[1:])
    return next_hop(request, url, as_get=_turns_into_get(request.method, response.status))


def next_hop(request: Request, url: str, *, as_get: bool) -> Request:
    """The request sent on to another URL, without the headers that must not go there."""
    method, body, dropped = request.method, request.body, set()
    if as_get:
        method, body = "GET", b""
        dropped |= _BODY_HEADERS
    if urls.origin_of(url) != urls.origin_of(request.url):
        dropped |= _ORIGIN_HEADERS
    if request.url.startswith("https:") and url.startswith("http:"):
        dropped.add("referer")
    headers = {name: value for name, value in request.headers.items() if name.lower() not in dropped}
    return request.replace(url=url, method=method, body=body, headers=headers)


def _turns_into_get(method: str, status: int) -> bool:
    return (status in (301, 302) and method == "POST") or (status == 303 and method not in ("GET", "HEAD"))
