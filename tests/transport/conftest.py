import asyncio
import ssl
import traceback

import msgspec
import pytest
import trustme
import uvloop

from crawler.settings.schema import Settings
from crawler.transport import FetchError, open_transport
from crawler.web import Request
from tests.support.wire import NotedTrip, WireServer, replies


def pytest_asyncio_loop_factories(config, item):
    """The command line runs on uvloop; `crawl()` runs on whichever loop its caller has."""
    return {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}


class Client:
    def __init__(self, **sections):
        self.transport = open_transport(msgspec.convert(sections, Settings))

    async def get(self, url, proxy=None, trip=None, **options):
        return await self.transport.exchange(Request(url, **options), proxy, trip or NotedTrip())

    async def fail(self, url, proxy=None, trip=None, **options):
        """The error of a fetch that must fail, checked to hold no password however it is printed."""
        with pytest.raises(FetchError) as caught:
            await self.get(url, proxy, trip, **options)
        if proxy and proxy.password:
            assert proxy.password not in repr(caught.value)
            assert len(traceback.format_exception(caught.value)) == len(
                traceback.format_exception(caught.value, chain=False)
            )
        return caught.value


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture
def tls(authority, tmp_path, monkeypatch):
    """A server's context, whose issuer the client trusts through SSL_CERT_FILE."""
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "::1", "shop.test").configure_cert(context)
    return context


@pytest.fixture
async def serve():
    servers = []

    async def start(script=None, **options):
        servers.append(await WireServer(script or replies()).start(**options))
        return servers[-1]

    yield start
    for server in servers:
        await server.stop()


@pytest.fixture
async def client_with():
    clients = []

    def make(**sections):
        clients.append(Client(**sections))
        return clients[-1]

    yield make
    for client in clients:
        await client.transport.close()


@pytest.fixture
def client(client_with):
    return client_with(engine={"timeout": 20})
