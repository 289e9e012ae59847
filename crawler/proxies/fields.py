"""Checks and normalises each field of a proxy, whichever kind of list it came from."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from ipaddress import IPv6Address, ip_address
from typing import Any

from crawler.base.conversion import TRUTH
from crawler.base.errors import UsageError
from crawler.proxies.proxy import SESSION
from crawler.settings.schema import LONGEST, TIERS
from crawler.settings.values import parse_duration

MAX_SLOTS = 100_000
_SHORTEST_TOKEN, _LONGEST_TOKEN = 4, 64

_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
IPV4 = re.compile(rf"{_OCTET}(?:\.{_OCTET}){{3}}")
_PADDED_IPV4 = re.compile(r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}")
_NAME = re.compile(r"(?:[a-z0-9_-]+\.)*(?![0-9]+$)[a-z0-9_-]+")
_PLACEHOLDER = re.compile(re.escape(SESSION), re.IGNORECASE)
_CONTROL = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")

SCHEMES = {
    "http": "http",
    "https": "https",
    "http(s)": "http",
    "socks": "socks5",
    "socks5": "socks5",
    "socks5h": "socks5",
    "socks4": "socks4",
    "socks4a": "socks4",
}
TIER_NAMES = {tier: tier for tier in TIERS} | {"datacentre": "datacenter", "dc": "datacenter"}
_TRUTH = TRUTH | {"да": True, "истина": True, "нет": False, "ложь": False}


class BadEntry(ValueError):
    """An entry cannot be read. The message never quotes it: any part of it may be a password."""


def squash(name: str) -> str:
    """A name without case, spaces or punctuation: `Exit IP` and `exit_ip` are one."""
    return re.sub(r"[\W_]+", "", name.lower())


def host_or_none(text: str) -> str | None:
    if IPV4.fullmatch(text):
        return text
    if ":" in text:
        try:
            return str(IPv6Address(text.removeprefix("[").removesuffix("]")))
        except ValueError:
            return None
    if _PADDED_IPV4.fullmatch(text):
        # The resolver would read 010 as octal; lists that align their columns mean ten.
        address = ".".join(str(int(octet)) for octet in text.split("."))
        return address if IPV4.fullmatch(address) else None
    name = text.lower().removesuffix(".")
    if not name.isascii():
        try:
            name = name.encode("idna").decode()
        except UnicodeError:
            return None
    return name if _NAME.fullmatch(name.replace(SESSION, "x")) else None


def read_host(text: str) -> str:
    if (host := host_or_none(text)) is None:
        raise BadEntry("the host is not a name or an IP address")
    return host


def whole_number(text: str) -> int | None:
    """Also as a spreadsheet saves one: 8080.0, 8,080, 8 080 or 8.08E+03."""
    if re.fullmatch(r"[0-9](?:\.[0-9]+)?[eE]\+?0?[0-9]", text):
        return int(float(text)) if float(text).is_integer() else None
    if not re.fullmatch(r"[0-9]{1,9}", text):
        found = re.fullmatch(r"([0-9]{1,6}|[0-9]{1,3}[,.'\s][0-9]{3})(?:[.,]00?)?", text)
        if not found:
            return None
        text = re.sub(r"\D", "", found[1])
    return int(text)


def read_port(text: str) -> int:
    port = whole_number(text)
    if not port or port > 65535:
        raise BadEntry("the port must be a number from 1 to 65535")
    return port


def read_scheme(text: str) -> str:
    if (scheme := SCHEMES.get(text.lower())) is None:
        raise BadEntry("the scheme must be http, https, socks4 or socks5")
    return scheme


def read_credentials(username: str, password: str) -> tuple[str | None, str | None]:
    if not username and not password:
        return None, None
    both = username + password
    if _CONTROL.search(both):
        raise BadEntry("the user name or password holds a control character")
    if "{" in both:
        return _PLACEHOLDER.sub(SESSION, username), _PLACEHOLDER.sub(SESSION, password)
    return username, password


def _tier(text: str) -> str:
    if (tier := TIER_NAMES.get(squash(text))) is None:
        raise BadEntry(f"tier must be one of {', '.join(TIERS)}")
    return tier


def _sites(text: str) -> tuple[str, ...]:
    # Not checked as host names: `Spider.site` may call a site anything.
    names = (re.sub(r"^https?://|/$", "", name) for name in re.split(r"[\s,;|]+", text.lower()))
    return tuple(dict.fromkeys(host_or_none(name) or name for name in names if name))


def _slots(text: str) -> int:
    slots = whole_number(text)
    if not slots or slots > MAX_SLOTS:
        raise BadEntry(f"slots must be a number from 1 to {MAX_SLOTS}")
    return slots


def _exit_ip(text: str) -> str:
    try:
        return str(ip_address(read_host(text)))
    except ValueError:
        raise BadEntry("exit_ip must be an IP address") from None


def _rotating(text: str) -> bool:
    if (value := _TRUTH.get(text.lower())) is None:
        raise BadEntry("rotating must be true or false")
    return value


def _session_length(text: str) -> int:
    length = whole_number(text)
    if not length or not _SHORTEST_TOKEN <= length <= _LONGEST_TOKEN:
        raise BadEntry(f"session_length must be a number from {_SHORTEST_TOKEN} to {_LONGEST_TOKEN}")
    return length


def _lifetime(name: str, text: str) -> float:
    with suppress(UsageError):
        if 0 < (seconds := parse_duration(text)) <= LONGEST:
            return seconds
    raise BadEntry(f"{name} must be a length of time, such as 60s or 10m")


OPTIONS: dict[str, Callable[[str], Any]] = {
    "tier": _tier,
    "country": str.lower,
    "sites": _sites,
    "slots": _slots,
    "exit_ip": _exit_ip,
    "rotating": _rotating,
    "session_length": _session_length,
    "session_ttl": partial(_lifetime, "session_ttl"),
    "session_idle": partial(_lifetime, "session_idle"),
}
