"""Opens a raw tunnel to a host and port through one exit, and says whose fault it is when that fails."""

import asyncio
import errno
import os
import socket
import ssl
from functools import cached_property

from aiohappyeyeballs import start_connection

from crawler.base.errors import UsageError
from crawler.proxies import Proxy
from crawler.settings.schema import Settings
from crawler.transport.addresses import Resolver, is_private_host, private_address_error
from crawler.transport.base import Fault, FetchError
from crawler.transport.errors import describe
from crawler.transport.handshakes import ask_for_tunnel

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

# What browsers offer, which unlike Python's default includes key exchange by RSA for old servers. It comes last.
_CIPHERS = "ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES:DHE+AES:RSA+AESGCM:RSA+AES:!aNULL:!aDSS:!PSK:!AESCCM:@SECLEVEL=1"
# Connect to servers without secure renegotiation (RFC 5746). Python names this option from 3.12.
_OP_LEGACY_SERVER_CONNECT = 0x4


class Dialer:
    """Opens connections. It holds none: the caller closes the writer that it is given.

    For example: `reader, writer = await Dialer(settings).tunnel("shop.example", 443, proxy)`.
    """

    def __init__(self, settings: Settings) -> None:
        self._network = settings.network
        self.timeout = min(settings.engine.connect_timeout, settings.engine.timeout)
        self._resolver = Resolver()
        # OpenSSL would say nothing, and then trust no site.
        if self._network.verify_tls and (bundle := os.environ.get("SSL_CERT_FILE")) and not os.path.isfile(bundle):
            raise UsageError(f"SSL_CERT_FILE names {bundle}, which is not a file; correct it or unset it")

    @cached_property
    def tls(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.options |= _OP_LEGACY_SERVER_CONNECT
        context.set_ciphers(_CIPHERS)
        context.set_alpn_protocols(["http/1.1"])
        if self._network.verify_tls:
            context.load_default_certs()
        else:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context

    async def tunnel(
        self, host: str, port: int, proxy: Proxy | None, *, allow_private: bool = False, timeout: float | None = None
    ) -> Streams:
        """Streams that lead to `host:port`, through the proxy or, with None, directly. Raises FetchError.

        A private address is refused unless `allow_private` or `network.allow_private` is set. A proxy looks up the
        host's name itself, so through one only literal addresses and `localhost` are recognised as private.
        """
        host = host.strip("[]")
        allow_private = allow_private or self._network.allow_private
        if not host.isascii() or not host.isprintable() or " " in host or not 0 < len(host) < 256:
            raise FetchError("the host name is not valid", "request", sent=False)
        if not allow_private and is_private_host(host):
            raise private_address_error(host)
        deadline = asyncio.get_running_loop().time() + (timeout or self.timeout)
        if proxy is None:
            try:
                async with asyncio.timeout_at(deadline):
                    return await self._connect(host, port, None, allow_private)
            except OSError as error:
                failure = _failure(error, f"cannot connect to {host}:{port}", "network")
                failure.absent = isinstance(error, socket.gaierror | ConnectionRefusedError)
                raise failure from None
        reader, writer = await self.connect_to_proxy(proxy, timeout)
        try:
            async with asyncio.timeout_at(deadline):
                await ask_for_tunnel(proxy, host, port, reader, writer)
        except BaseException as error:
            writer.transport.abort()
            if not isinstance(error, OSError | EOFError):
                raise
            # A silent proxy may itself be waiting, for a host that never answers.
            fault: Fault = "gateway" if isinstance(error, TimeoutError) else "proxy"
            raise _failure(error, "cannot connect through the proxy", fault) from None
        return reader, writer

    async def connect_to_proxy(self, proxy: Proxy, timeout: float | None = None) -> Streams:
        """Streams that lead to the proxy itself, which is how an HTTP proxy takes requests for http:// URLs."""
        try:
            async with asyncio.timeout(timeout or self.timeout):
                return await self._connect(proxy.host, proxy.port, self.tls if proxy.scheme == "https" else None, True)
        except OSError as error:
            raise _failure(error, "cannot connect through the proxy", "proxy") from None

    async def _connect(self, host: str, port: int, tls: ssl.SSLContext | None, allow_private: bool) -> Streams:
        addresses = await self._resolver.resolve(host, port)
        # The addresses that are checked are the ones dialled: a second lookup could give others.
        if not allow_private and any(is_private_host(address[4][0]) for address in addresses):
            raise private_address_error(host)
        sock = await start_connection(addresses, happy_eyeballs_delay=0.25)
        return await asyncio.open_connection(sock=sock, ssl=tls, server_hostname=host if tls else None)


def _failure(error: Exception, step: str, fault: Fault) -> FetchError:
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return FetchError("too many open files; raise `ulimit -n` or lower engine.concurrency", sent=False)
    no_tls = isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLCertVerificationError)
    advice = "; most proxies are http://, even for https sites" if no_tls else ""
    return FetchError(f"{step}: {describe(error)}{advice}", fault, sent=False)
