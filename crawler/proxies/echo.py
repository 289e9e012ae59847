"""Reads the visitor's address from an address-echo page."""

import ipaddress
import json
import re
from typing import NamedTuple

from crawler.proxies.fields import squash

_MOST = 200_000
_KEYS = ("ip", "origin", "query", "ipaddress", "ipaddr", "clientip", "yourip", "remoteaddr", "ipv4", "ipv6")
_LINE = re.compile(r"^ip(?:_addr)? ?[=:] ?(\S+)\s*$", re.IGNORECASE | re.MULTILINE)
_LABELLED = re.compile(r"\bIP(?:v[46])?\b[^\d]{0,40}?(?<![\w.])([0-9a-f]{0,4}[.:][0-9a-f.:]{4,40})", re.IGNORECASE)


class Echo(NamedTuple):
    """The IP address that an echo page reported."""

    ip: str
    sure: bool
    """False for an address picked out of prose, which may be anyone's."""


def read_echo(text: str) -> Echo | None:
    """The address in plain text, JSON, `ip=` lines or HTML; None if the page is no echo."""
    text = text[:_MOST].strip()
    if text.startswith(("{", '"')):
        try:
            ip = _in_json(json.loads(text))
        except (ValueError, RecursionError):
            return None
        return Echo(ip, True) if ip else None
    if text.startswith("<"):
        from selectolax.lexbor import LexborHTMLParser

        # Only the start, since the parser is quadratic in the depth of nesting.
        page = LexborHTMLParser(text[:50_000])
        page.strip_tags(["script", "style"])
        text = " ".join(page.body.text(separator=" ").split()) if page.body else ""
    line = _LINE.search(text)
    if ip := _address(line[1] if line else text):
        return Echo(ip, True)
    found = {ip for candidate in _LABELLED.findall(text) if (ip := _address(candidate.rstrip(".")))}
    return Echo(found.pop(), False) if len(found) == 1 else None


def _in_json(data: object) -> str | None:
    if not isinstance(data, dict):
        return _address(data)
    values = {squash(key): value for key, value in data.items()}
    inner = (value.get("ip") for key, value in values.items() if isinstance(value, dict) and key != "headers")
    return next(filter(None, map(_address, (*map(values.get, _KEYS), *inner))), None)


def _address(value: object) -> str | None:
    """Of a forwarded chain, such as "client, proxy", the last is the one that the site saw."""
    if not isinstance(value, str):
        return None
    text = value.rpartition(",")[2].strip()
    try:
        address = ipaddress.ip_address(re.sub(r"^([\d.]+):\d+$", r"\1", text))
    except ValueError:
        return None
    return str(getattr(address, "ipv4_mapped", None) or address)
