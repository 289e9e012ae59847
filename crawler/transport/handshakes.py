"""Asks a proxy for a tunnel: HTTP CONNECT, SOCKS5 or SOCKS4a. The proxy always resolves the site's name."""

from asyncio import LimitOverrunError, StreamReader, StreamWriter

from socksio import SOCKS4ARequest, SOCKS4Command, SOCKS4Request, SOCKSError
from socksio import socks5 as socks

from crawler.proxies import Proxy
from crawler.transport.answers import NotHttp, read_head
from crawler.transport.base import FetchError
from crawler.transport.errors import authentication_failed, wrong_protocol
from crawler.transport.messages import proxy_login
from crawler.transport.vendors import error_header

_MAX_HEAD = 64 * 1024
_SOCKS5_REPLIES = {code[0]: code.name.lower().replace("_", " ") for code in socks.SOCKS5ReplyCode}


async def ask_for_tunnel(proxy: Proxy, host: str, port: int, reader: StreamReader, writer: StreamWriter) -> None:
    handshake = {"socks5": _socks5, "socks4": _socks4}.get(proxy.scheme, _connect)
    try:
        await handshake(proxy, host, port, reader, writer)
    except (NotHttp, LimitOverrunError):
        raise wrong_protocol("HTTP") from None


def _refused(detail: str) -> FetchError:
    return FetchError(f"the proxy refused the tunnel ({detail})", "gateway", sent=False)


async def _connect(proxy: Proxy, host: str, port: int, reader: StreamReader, writer: StreamWriter) -> None:
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    writer.write(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{proxy_login(proxy)}\r\n".encode())
    status = 100
    while status < 200:
        head = await reader.readexactly(2)
        while not head.endswith((b"\n\r\n", b"\n\n")):
            if not head.startswith(b"HT") or len(head) > _MAX_HEAD:
                raise NotHttp
            head += await reader.readuntil()
        _, status, headers = read_head(head)
    if status in (401, 407):
        raise authentication_failed(f"status {status}")
    if status >= 300:
        header = error_header(headers, proxy)
        raise _refused(f"status {status}, {header}" if header else f"status {status}")


async def _socks5(proxy: Proxy, host: str, port: int, reader: StreamReader, writer: StreamWriter) -> None:
    """socksio writes the requests. Of a reply only the code is read, since proxies fill in the rest carelessly."""
    login = (proxy.username or "").encode(), (proxy.password or "").encode()
    if max(map(len, login)) > 255:
        raise authentication_failed("SOCKS5 allows 255 bytes for each")
    anonymous, password = socks.SOCKS5AuthMethod.NO_AUTH_REQUIRED, socks.SOCKS5AuthMethod.USERNAME_PASSWORD
    writer.write(socks.SOCKS5AuthMethodsRequest([anonymous, password] if any(login) else [anonymous]).dumps())
    reply = await reader.readexactly(2)
    if reply[0] != 5:
        raise wrong_protocol("SOCKS5")
    if reply[1:] == password:
        writer.write(socks.SOCKS5UsernamePasswordRequest(*login).dumps())
        if (await reader.readexactly(2))[1]:
            raise authentication_failed("SOCKS5")
    elif reply[1:] != anonymous:
        raise authentication_failed("SOCKS5, no acceptable method")
    writer.write(socks.SOCKS5CommandRequest.from_address(socks.SOCKS5Command.CONNECT, (host, port)).dumps())
    if code := (await reader.readexactly(2))[1]:
        raise _refused(f"SOCKS5: {_SOCKS5_REPLIES.get(code, code)}")
    kind = (await reader.readexactly(2))[1]
    address_size = (await reader.readexactly(1))[0] if kind == 3 else 16 if kind == 4 else 4
    await reader.readexactly(address_size + 2)


async def _socks4(proxy: Proxy, host: str, port: int, reader: StreamReader, writer: StreamWriter) -> None:
    """SOCKS4 for an IPv4 address, and its extension 4a for a name. Neither has a password."""
    user = (proxy.username or "").encode()
    try:
        writer.write(SOCKS4Request.from_address(SOCKS4Command.CONNECT, (host, port), user).dumps())
    except SOCKSError:
        writer.write(SOCKS4ARequest(SOCKS4Command.CONNECT, port, host.encode(), user).dumps())
    reply = (await reader.readexactly(2))[1]
    if reply in (92, 93):
        raise authentication_failed("SOCKS4")
    if reply == 91:
        raise _refused("SOCKS4: rejected or failed")
    if reply != 90:
        raise wrong_protocol("SOCKS4")
    await reader.readexactly(6)
