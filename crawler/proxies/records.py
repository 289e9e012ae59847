"""Reads a proxy from named fields, a CSV row or a JSON object, by the names that vendors give them."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from crawler.proxies import fields
from crawler.proxies.fields import OPTIONS, SCHEMES, TIER_NAMES, BadEntry, squash
from crawler.proxies.lines import read_line
from crawler.proxies.proxy import Proxy

# Where a record has several names of one field, the earlier name wins.
_NAMES = {
    "host": "host hostname server entrypoint gateway endpoint address addr ipaddress ipaddr hostip ip ipv4 "
    "хост сервер адрес ipадрес",
    "spelling": "proxy url uri hostport ipport connectionstring string прокси",
    "port": "port portnumber httpport porthttp ports порт",
    "socks_port": "socks5port portsocks5 socksport portsocks",
    "username": "username user login usr authuser логин пользователь имяпользователя",
    "password": "password pass passwd pwd pw authpass пароль",
    "login": "auth credentials userpass loginpassword usernamepassword",
    "scheme": "scheme protocol protocols proto протокол",
    "kind": "type kind network networktype тип",
    "tier": "tier",
    "country": "countrycode countryiso cc isocode country geo location страна",
    "sites": "sites site",
    "slots": "slots",
    "exit_ip": "exitip externalip outgoingip outboundip egressip publicip realip",
    "rotating": "rotating",
    "session_length": "sessionlength",
    "session_ttl": "sessionttl",
    "session_idle": "sessionidle",
}
_FIELDS = {name: (field, rank) for field, names in _NAMES.items() for rank, name in enumerate(names.split())}
_NO_VALUE = frozenset(("", "-", "—", "n/a", "null", "none"))


@lru_cache(maxsize=1024)
def _field_of(name: str) -> tuple[str, int] | None:
    name = squash(re.sub(r"\(.*\)", "", name))
    return _FIELDS.get(name) or _FIELDS.get(name.removeprefix("proxy"))


def is_field_name(name: str) -> bool:
    return _field_of(name) is not None


@lru_cache(maxsize=64)
def columns(names: tuple[str, ...]) -> Mapping[str, int]:
    """The position of each field among these names."""
    known = ((field, position) for position, name in enumerate(names) if (field := _field_of(name)))
    return {field: position for (field, _rank), position in sorted(known, reverse=True)}


def names_a_proxy(found: Iterable[str]) -> bool:
    return any(field in ("host", "spelling") for field in found)


def read_record(record: Mapping[str, str]) -> Proxy:
    """`record` is keyed by the fields that `columns` gives."""
    given = {field: value for field, value in record.items() if value.lower() not in _NO_VALUE}
    changes: dict[str, Any] = {name: OPTIONS[name](given[name]) for name in OPTIONS if name in given}
    kind = given.get("kind", "")
    if kind and "tier" not in changes and (tier := TIER_NAMES.get(squash(kind))):
        changes["tier"] = tier
    if "scheme" in given:
        changes["scheme"] = _scheme_among(given["scheme"]) or fields.read_scheme(given["scheme"])
    elif kind and (scheme := _scheme_among(kind)):
        changes["scheme"] = scheme
    if "socks_port" in given and ("port" not in given or changes.get("scheme") == "socks5"):
        given["port"], changes["scheme"] = given["socks_port"], "socks5"

    proxy = _read_address(given)
    # Beside a password, even "none" is a user name.
    if "username" in given or (record.get("username") and "password" in given):
        login = record["username"], record.get("password", "")
    elif "password" in given:
        raise BadEntry("there is a password but no user name; call its column or key username")
    else:
        username, colon, password = given.get("login", "").partition(":")
        login = (username, password) if colon else ("", "")
    if login[0]:
        changes["username"], changes["password"] = fields.read_credentials(*login)
    return replace(proxy, **changes)


def _scheme_among(text: str) -> str | None:
    """One scheme out of those that a proxy is said to speak, such as `HTTP/HTTPS`."""
    words = re.split(r"[\s,;|/+]+", re.sub(r"socks[\s_-]*v?(?=[45])", "socks", text.lower()))
    offered = {SCHEMES[word] for word in words if word in SCHEMES}
    return next((scheme for scheme in ("http", "socks5", "socks4", "https") if scheme in offered), None)


def _read_address(given: Mapping[str, str]) -> Proxy:
    text = given.get("host") or given.get("spelling")
    if text is None:
        raise BadEntry("the host is missing")
    if "port" in given and (host := fields.host_or_none(text)):
        proxy = Proxy("http", host, fields.read_port(given["port"]), tier="")
        if "host" not in given or "://" not in given.get("spelling", ""):
            return proxy
        # A URL beside the host and port may be the only place that has the scheme and the password.
        try:
            spelt = read_line(given["spelling"])[0]
        except BadEntry:
            return proxy
        return spelt if spelt.address == proxy.address else proxy
    text = given.get("spelling", text)
    if "port" in given and not re.search(r":[0-9]+(?:[:@/]|$)", text):
        text = f"{text}:{fields.read_port(given['port'])}"
    first, *others = read_line(text)
    if others:
        raise BadEntry("one field holds several proxies; give each its own row")
    return first
