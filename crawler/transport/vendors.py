"""Recognises the error answers that a proxy's vendor gives in the site's place."""

import re
from collections.abc import Mapping

from crawler.proxies import Proxy
from crawler.transport.errors import without_password

_RFC_9209_ERROR = re.compile(r";\s*error=\"?([a-z_]*)")
_VENDOR_HEADERS = ("x-brd-err", "x-error-description", "zyte-error-type", "x-brd-")
"""How their names begin, the most telling first."""


def vendor_answer(
    status: int, headers: Mapping[str, str], *, plain_http: bool, proxy: Proxy | None = None
) -> str | None:
    """Why an answer that came through a proxy looks like its vendor's, or None if it looks like the site's.

    This is evidence and no proof, since CDNs send the same headers. `plain_http` says that the URL is http://.
    Vendors may echo a password, so their own words are quoted only if `proxy` says which password to hide.
    """
    if status < 400:
        return None
    if header := error_header(headers, proxy):
        return f"the proxy's vendor answered in the site's place (status {status}, {header})"
    if status == 402 and plain_http:
        return "the proxy's vendor answered in the site's place (status 402); check the account's balance"
    return None


def error_header(headers: Mapping[str, str], proxy: Proxy | None) -> str | None:
    """The header in which a proxy reports an error of its own, in a form that is safe to show."""
    for name, value in headers.items():
        if name.lower() == "proxy-status" and (error := _RFC_9209_ERROR.search(f";{value}")):
            return f"Proxy-Status: error={without_password(error[1], proxy)[:60]}"
    for start in _VENDOR_HEADERS:
        for name, value in headers.items():
            if name.lower().startswith(start):
                words = "".join(filter(str.isprintable, without_password(value, proxy)))
                return f"{name}: {words[:120]}" if proxy else name
    return None
