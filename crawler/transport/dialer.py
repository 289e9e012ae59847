"""Opens a connection to a site, directly or through a proxy, and blames the step that fails."""

import asyncio
import errno
import os
import ssl
from contextlib import ExitStack
from functools import cached_property

from aiohappyeyeballs import start_connection

from crawler.base.errors import UsageError
from crawler.proxies import Proxy
from crawler.settings.schema import Settings
from crawler.transport.addresses import Resolver, is_private_host, private_address_error
from crawler.transport.base import FetchError
from crawler.transport.blame import describe
from crawler.transport.connection import Connection
from crawler.transport.handshakes import open_tunnel
from crawler.transport.messages import Origin, forwards


class Dialer:
    def __init__(self, settings: Settings) -> None:
        self._limits = settings.limits
        self._verify = settings.network.verify_tls
        self._timeout = min(settings.engine.connect_timeout, settings.engine.timeout)
        self._resolver = Resolver()
        # OpenSSL would say nothing, and then trust no site.
        if self._verify and (bundle := os.environ.get("SSL_CERT_FILE")) and not os.path.isfile(bundle):
            raise UsageError(f"SSL_CERT_FILE names {bundle}, which is not a file; correct it or unset it")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_alpn_protocols(["http/1.1"])
        if self._verify:
            context.load_default_certs()
        else:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context

    async def dial(self, origin: Origin, proxy: Proxy | None, allow_private: bool) -> Connection:
        loop = asyncio.get_running_loop()
        connection = Connection(loop, self._limits)
        failing_proxy, tunnelling = proxy, False
        try:
            with ExitStack() as on_failure:
                async with asyncio.timeout(self._timeout):
                    reader = asyncio.StreamReader()
                    if proxy:
                        transport = await self._open(proxy.host, proxy.port, reader, proxy.scheme == "https")
                    else:
                        transport = await self._open(origin.host, origin.port, reader, False, allow_private)
                    on_failure.callback(transport.abort)
                    if proxy and not forwards(proxy, origin):
                        tunnelling = True
                        await open_tunnel(proxy, origin, reader, transport.write)
                        failing_proxy, tunnelling = None, False
                    if transport.is_closing() or reader.at_eof():
                        raise EOFError
                    if origin.tls:
                        name = origin.host.rstrip(".")
                        secured = await loop.start_tls(transport, connection, self._tls, server_hostname=name)
                        if secured is None:
                            raise EOFError
                        transport = secured
                    else:
                        transport.set_protocol(connection)
                    connection.connection_made(transport)
                on_failure.pop_all()
                return connection
        except (OSError, EOFError) as error:
            failure = _dial_failure(error, origin, failing_proxy)
            if tunnelling and isinstance(error, TimeoutError):
                # The proxy may itself be waiting, for a host that never answers.
                failure.fault = "gateway"
            elif proxy and not failing_proxy and isinstance(error, ssl.SSLCertVerificationError):
                failure.fault = "certificate"
        raise failure

    async def _open(
        self, host: str, port: int, reader: asyncio.StreamReader, tls: bool, allow_private: bool = True
    ) -> asyncio.Transport:
        addresses = await self._resolver.resolve(host, port)
        # The addresses that are checked are the ones dialled: a second lookup could give others.
        if not allow_private and any(is_private_host(address[4][0]) for address in addresses):
            raise private_address_error(host)
        sock = await start_connection(addresses, happy_eyeballs_delay=0.25)
        transport, _ = await asyncio.get_running_loop().create_connection(
            lambda: asyncio.StreamReaderProtocol(reader),
            sock=sock,
            ssl=self._tls if tls else None,
            server_hostname=host if tls else None,
        )
        return transport


def _dial_failure(error: Exception, origin: Origin, proxy: Proxy | None) -> FetchError:
    """`proxy` is given if the failure came before the proxy had done its part."""
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return FetchError("too many open files; raise `ulimit -n` or lower engine.concurrency")
    if proxy:
        plain = isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLCertVerificationError)
        advice = "; most proxies are http://, even for https sites" if plain else ""
        return FetchError(f"cannot connect through the proxy: {describe(error)}{advice}", "proxy")
    reason = f"cannot connect to {origin.authority}: {describe(error)}"
    if isinstance(error, ssl.SSLCertVerificationError):
        return FetchError(f"{reason}; trust its issuer with SSL_CERT_FILE, or see network.verify_tls", "request")
    return FetchError(reason)
