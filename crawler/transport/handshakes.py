"""Asks a proxy for a tunnel: HTTP CONNECT, SOCKS5 or SOCKS4a. The proxy always resolves the site's name."""

import re
from asyncio import LimitOverrunError, StreamReader, StreamWriter
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_address

from multidict import MultiDict

from crawler.proxies import Proxy
from crawler.transport.base import FetchError
from crawler.transport.blame import authentication_failed
from crawler.transport.messages import proxy_login
from crawler.transport.vendors import error_header

Send = Callable[[bytes], None]

_SOCKS5_REFUSALS = {
    1: "general failure",
    2: "not allowed by its rules",
    3: "network unreachable",
    4: "host unreachable",
    5: "connection refused",
    6: "timed out",
    7: "command not supported",
    8: "address type not supported",
}


async def ask_for_tunnel(proxy: Proxy, host: str, port: int, reader: StreamReader, writer: StreamWriter) -> None:
    handshake = {"socks5": _socks5, "socks4": _socks4}.get(proxy.scheme, _connect)
    await handshake(proxy, host, port, reader, writer.write)


def wrong_protocol(name: str) -> FetchError:
    return FetchError(f"the proxy does not speak {name}; check its scheme and port", "proxy", sent=False)


def _refused(detail: str) -> FetchError:
    return FetchError(f"the proxy refused the tunnel ({detail})", "gateway", sent=False)


async def _connect(proxy: Proxy, host: str, port: int, reader: StreamReader, send: Send) -> None:
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    send(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{proxy_login(proxy)}\r\n".encode())
    status = 100
    while status < 200:
        status, headers = await _read_head(reader)
    if status in (401, 407):
        raise authentication_failed(f"status {status}")
    if status >= 300:
        header = error_header(headers, proxy)
        raise _refused(f"status {status}, {header}" if header else f"status {status}")


async def _read_head(reader: StreamReader) -> tuple[int, MultiDict[str]]:
    headers: MultiDict[str] = MultiDict()
    if await reader.readexactly(2) != b"HT":
        raise wrong_protocol("HTTP")
    try:
        if not (found := re.match(rb"TP/1\.[01] +([0-9]{3})", await reader.readuntil())):
            raise wrong_protocol("HTTP")
        while line := (await reader.readuntil()).strip():
            name, _, value = line.decode(errors="replace").partition(":")
            if len(headers) < 100:
                headers.add(name, value.strip())
    except LimitOverrunError:
        raise wrong_protocol("HTTP") from None
    return int(found[1]), headers


def _literal(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _counted(text: str, error: FetchError) -> bytes:
    data = text.encode()
    if len(data) > 255:
        raise error
    return bytes([len(data)]) + data


async def _socks5(proxy: Proxy, host: str, port: int, reader: StreamReader, send: Send) -> None:
    """RFC 1928, with the password exchange of RFC 1929."""
    send(b"\x05\x02\x00\x02" if proxy.username or proxy.password else b"\x05\x01\x00")
    version, method = await reader.readexactly(2)
    if version != 5:
        raise wrong_protocol("SOCKS5")
    if method == 2:
        too_long = authentication_failed("SOCKS5 allows 255 bytes for each")
        send(b"\x01" + _counted(proxy.username or "", too_long) + _counted(proxy.password or "", too_long))
        if (await reader.readexactly(2))[1] != 0:
            raise authentication_failed("SOCKS5")
    elif method != 0:
        raise authentication_failed("SOCKS5, no acceptable method")

    if address := _literal(host):
        target = (b"\x01" if address.version == 4 else b"\x04") + address.packed
    else:
        target = b"\x03" + _counted(host, FetchError("the host name is too long", "request"))
    send(b"\x05\x01\x00" + target + port.to_bytes(2))
    if reply := (await reader.readexactly(2))[1]:
        raise _refused(f"SOCKS5: {_SOCKS5_REFUSALS.get(reply, f'code {reply}')}")
    kind = (await reader.readexactly(2))[1]
    size = (await reader.readexactly(1))[0] if kind == 3 else 16 if kind == 4 else 4
    await reader.readexactly(size + 2)


async def _socks4(proxy: Proxy, host: str, port: int, reader: StreamReader, send: Send) -> None:
    """SOCKS4 for an IPv4 address, and its extension 4a for a name. Neither has a password."""
    user = (proxy.username or "").encode() + b"\0"
    if isinstance(address := _literal(host), IPv4Address):
        target = address.packed + user
    else:
        target = b"\0\0\0\x01" + user + host.encode() + b"\0"
    send(b"\x04\x01" + port.to_bytes(2) + target)
    reply = (await reader.readexactly(2))[1]
    if reply in (92, 93):
        raise authentication_failed("SOCKS4")
    if reply == 91:
        raise _refused("SOCKS4: rejected or failed")
    if reply != 90:
        raise wrong_protocol("SOCKS4")
    await reader.readexactly(6)
