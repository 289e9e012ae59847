"""Opens an HTTP connection to a site, over a tunnel or to a proxy that forwards."""

import asyncio
import ssl

from crawler.proxies import Proxy
from crawler.settings.schema import LimitSettings
from crawler.transport.base import FetchError
from crawler.transport.blame import describe
from crawler.transport.connection import Connection
from crawler.transport.messages import Origin, forwards
from crawler.transport.tunnel import Dialer


async def dial(
    dialer: Dialer, limits: LimitSettings, origin: Origin, proxy: Proxy | None, allow_private: bool
) -> Connection:
    loop = asyncio.get_running_loop()
    deadline = loop.time() + dialer.timeout
    connection = Connection(loop, limits)
    if proxy and forwards(proxy, origin):
        _, writer = await dialer.connect_to_proxy(proxy)
    else:
        _, writer = await dialer.tunnel(origin.host, origin.port, proxy, allow_private=allow_private)
    connection.writer = writer
    try:
        if writer.is_closing():
            raise EOFError
        if origin.tls:
            async with asyncio.timeout_at(deadline):
                name = origin.host.rstrip(".")
                transport = await loop.start_tls(writer.transport, connection, dialer.tls, server_hostname=name)
            if transport is None:
                raise EOFError
            connection.connection_made(transport)
        else:
            writer.transport.set_protocol(connection)
            connection.connection_made(writer.transport)
    except BaseException as error:
        writer.transport.abort()
        if not isinstance(error, OSError | EOFError):
            raise
        reason = f"cannot connect to {origin.authority}: {describe(error)}"
        if not isinstance(error, ssl.SSLCertVerificationError):
            raise FetchError(reason, sent=False) from None
        reason += "; trust its issuer with SSL_CERT_FILE, or see network.verify_tls"
        raise FetchError(reason, "certificate" if proxy else "request", sent=False) from None
    return connection
