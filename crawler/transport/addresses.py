"""Tells private addresses from public ones, and looks up names."""

import asyncio
import socket
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from time import monotonic
from typing import Any

from crawler.transport.base import FetchError

AddressInfo = tuple[Any, ...]

_DNS_TTL = 30.0
_DNS_ENTRIES = 1024

# Listed, because `is_private` differs between Python releases and includes the documentation ranges.
_PRIVATE = tuple(
    ip_network(network)
    for network in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
        *("192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3"),
        *("::/96", "64:ff9b:1::/48", "fc00::/7", "fe80::/10", "fec0::/10", "ff00::/8"),
    )
)
_NAT64 = ip_network("64:ff9b::/96")


@lru_cache(maxsize=4096)
def is_private_host(host: str) -> bool:
    """Whether the host is a loopback, private, link-local or unspecified address, or a `localhost` name.

    No name is looked up.
    """
    host = host.lower().strip("[]").rstrip(".")
    if host in ("localhost", "localhost.localdomain") or host.endswith(".localhost"):
        return True
    try:
        # inet_aton also reads the short, octal and hexadecimal forms that a resolver would accept.
        address = ip_address(host if ":" in host else socket.inet_aton(host))
    except (OSError, ValueError):
        return False
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = inner or address.ipv4_mapped or address.sixtofour or address
    return any(address in network for network in _PRIVATE)


def private_address_error(host: str) -> FetchError:
    return FetchError(
        f"{host} is a private address, reached from a public page; set network.allow_private to allow it",
        "request",
        sent=False,
    )


class Resolver:
    """Remembers answers briefly: a rotating gateway is dialled for every request."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, int], tuple[float, list[AddressInfo]]] = {}

    async def resolve(self, host: str, port: int) -> list[AddressInfo]:
        known = self._known.get((host, port))
        if known and known[0] > monotonic():
            return known[1]
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except UnicodeError:
            raise socket.gaierror(socket.EAI_NONAME, "not a valid host name") from None
        if len(self._known) >= _DNS_ENTRIES:
            self._known.clear()
        self._known[host, port] = (monotonic() + _DNS_TTL, list(found))
        return list(found)
