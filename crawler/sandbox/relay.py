"""HTTP forwarding: absolute-form requests over kept-alive connections, and CONNECT tunnels."""

import asyncio
import base64
import ipaddress
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from crawler.sandbox.messages import Reply
from crawler.sandbox.network import LOOPBACK, Network
from crawler.sandbox.wire import Connection, Head, RequestReader, encode_head, reply_head

_NOT_FORWARDED = {"proxy-authorization", "proxy-connection", "transfer-encoding"}


class Forwarder:
    """What the connections of one proxy share."""

    def __init__(self, hosts: Mapping[str, tuple[str, int]]) -> None:
        self.hosts = hosts
        self.clients: set[Client] = set()
        self.dead = False
        self.hanging = False
        self.refusal: int | None = None
        self.refusal_headers: Mapping[str, str] | None = None
        self.connections = 0
        """Connections accepted."""
        self.tunnels = 0
        """CONNECT tunnels opened."""
        self.requests = 0
        """Plain http:// requests passed on."""
        self.failed_logins = 0

    def exit_for(self, username: str, password: str, current: str | None) -> str | None:
        """The IP for this login, or None if it is wrong. `current` is the connection's IP so far."""
        raise NotImplementedError


def _login(header: str) -> tuple[str, str]:
    scheme, _, encoded = header.partition(" ")
    try:
        text = base64.b64decode(encoded).decode() if scheme.lower() == "basic" else ""
    except ValueError:
        text = ""
    username, _, password = text.partition(":")
    return username, password


def _split_target(head: Head) -> tuple[str, int, str]:
    """Host, port, and the path as it was written. Raises ValueError."""
    tunnel = head.method == "CONNECT"
    url = urlsplit(f"//{head.target}" if tunnel else head.target)
    if not url.hostname or not (tunnel or url.scheme == "http"):
        raise ValueError("not a request for a proxy")
    path = head.target.partition(url.netloc)[2]
    return url.hostname, url.port or 80, path if path.startswith("/") else f"/{path}"


@lru_cache(maxsize=4096)
def _on_loopback(host: str) -> bool:
    try:
        return ipaddress.IPv4Address(host).is_loopback
    except ValueError:
        return False


class Client(RequestReader):
    """The connection from a client to a proxy."""

    def __init__(self, network: Network, proxy: Forwarder) -> None:
        super().__init__(network)
        self.proxy = proxy
        self.upstream: Upstream | None = None
        self._exit: str | None = None
        self._route: tuple[str, tuple[str, int]] | None = None
        self._tunnel: Upstream | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.proxy.clients.add(self)
        self.proxy.connections += 1
        if self.proxy.dead:  # It was accepted just before the kill.
            self.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.proxy.clients.discard(self)
        self._drop_upstream()

    def pause_writing(self) -> None:
        if self.upstream:
            self.upstream.transport.pause_reading()

    def resume_writing(self) -> None:
        if self.upstream:
            self.upstream.transport.resume_reading()

    def data_received(self, data: bytes) -> None:
        if self.proxy.hanging:
            return
        if self._tunnel:
            self._tunnel.write(data)
        else:
            super().data_received(data)

    def request_received(self, head: Head, body: bytes) -> None:
        proxy = self.proxy
        self._exit = proxy.exit_for(*_login(head.headers.get("Proxy-Authorization", "")), self._exit)
        if self._exit is None:
            proxy.failed_logins += 1
            return self._refuse(407, "http_request_denied")
        if proxy.refusal:
            return self._refuse(proxy.refusal, "proxy_internal_error", proxy.refusal_headers)
        try:
            host, port, path = _split_target(head)
        except ValueError:
            return self._refuse(400, "http_request_error")
        target = proxy.hosts.get(host, (LOOPBACK if host == "localhost" else host, port))
        # No name is looked up and nothing leaves the machine, whatever a spider under test asks for.
        if not _on_loopback(target[0]):
            return self._refuse(502, "destination_ip_prohibited")
        request = None if head.method == "CONNECT" else _origin_form(head, path, body)
        if request and self.upstream and self._route == (self._exit, target):
            proxy.requests += 1
            return self.upstream.write(request)
        self._drop_upstream()
        self._route, self.busy = (self._exit, target), True
        self.network.spawn(self._connect(self._exit, target, request))
        return None

    async def _connect(self, ip: str, target: tuple[str, int], request: bytes | None) -> None:
        network = self.network
        source = (ip, 0) if network.many_addresses else None
        try:
            transport, upstream = await network.loop.create_connection(
                lambda: Upstream(self), *target, local_addr=source
            )
        except OSError:
            self._refuse(502, "connection_refused")
            return
        if self.transport.is_closing() or transport.is_closing():
            transport.abort()
            self.transport.close()
            return
        if source is None:
            network.exits_by_port[transport.get_extra_info("sockname")[1], target[1]] = ip
        self.upstream = upstream
        if request:
            self.proxy.requests += 1
            upstream.write(request)
            self.resume()
        else:
            self.proxy.tunnels += 1
            self._tunnel = upstream
            self.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            upstream.write(bytes(self.buffer))

    def _drop_upstream(self) -> None:
        if upstream := self.upstream:
            self.upstream = None
            upstream.transport.close()

    def _refuse(self, status: int, error: str, marks: Mapping[str, str] | None = None) -> None:
        """Answer with the proxy's own error, marked as such by RFC 9209 unless other `marks` are given."""
        headers = {"Proxy-Status": f"sandbox; error={error}"} if marks is None else dict(marks)
        if status == 407:
            headers["Proxy-Authenticate"] = 'Basic realm="sandbox"'
        body = f"<html><head><title>Proxy error</title></head><body>{status}: {error}</body></html>".encode()
        self.write(reply_head(Reply(body, status, headers), len(body), close=True) + body)
        self.transport.close()


def _origin_form(head: Head, path: str, body: bytes) -> bytes:
    headers = [(name, value) for name, value in head.headers.items() if name.lower() not in _NOT_FORWARDED]
    if body and "Content-Length" not in head.headers:
        headers.append(("Content-Length", str(len(body))))
    return encode_head(f"{head.method} {path} {head.version}", headers) + body


class Upstream(Connection):
    """The connection from a proxy to a site. Replies pass through unread."""

    def __init__(self, client: Client) -> None:
        super().__init__(client.network)
        self._client = client

    def data_received(self, data: bytes) -> None:
        if not self._client.proxy.hanging:
            self._client.write(data)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._client.upstream is self:
            self._client.upstream = None
            self._client.transport.close()
