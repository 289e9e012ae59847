"""A public page cannot lead to a private address. Lookups and sockets are mocked: nothing is dialled."""

import asyncio
import socket

import pytest

from crawler.proxies import Proxy
from crawler.transport import is_private_host
from tests.support.wire import NotedTrip, answer

NAMES = {"public.test": ["203.0.113.5"], "inside.test": ["203.0.113.5", "10.0.0.1"]}


@pytest.fixture
def dialled(monkeypatch):
    """The far ends of the socket pairs that stand in for connections."""
    ends = []

    async def resolve(self, host, port):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port)) for address in NAMES[host]]

    async def start_connection(addresses, **options):
        near, far = socket.socketpair()
        ends.append(far)
        asyncio.get_running_loop().add_reader(far, lambda: far.recv(4096) and far.send(answer()))
        return near

    monkeypatch.setattr("crawler.transport.addresses.Resolver.resolve", resolve)
    monkeypatch.setattr("crawler.transport.tunnel.start_connection", start_connection)
    yield ends
    for far in ends:
        far.close()


def test_private_hosts_are_known_in_every_notation():
    private = "127.0.0.1 127.1 0x7f.1 2130706433 0.0.0.0 10.1.2.3 172.31.0.1 192.168.0.1 169.254.1.1 100.64.0.1"
    private += " [::1] :: fe80::1%eth0 fd00::1 ::ffff:10.0.0.1 64:ff9b::7f00:1 LocalHost. a.localhost"
    public = "203.0.113.5 172.32.0.1 2001:db8::1 ::ffff:203.0.113.5 shop.test localhost.shop.test 10.shop.test"
    assert [host for host in private.split() if not is_private_host(host)] == []
    assert [host for host in public.split() if is_private_host(host)] == []


async def test_a_private_literal_is_refused_with_or_without_a_proxy(client, dialled):
    for url in ("http://10.0.0.1/", "https://[::1]/", "http://localhost:81/"):
        for proxy in (None, Proxy("http", "public.test", 8000)):
            error = await client.fail(url, proxy, NotedTrip(allow_private=False))
            assert (error.fault, "network.allow_private" in error.reason) == ("request", True)
    assert dialled == []


async def test_a_name_with_a_private_address_is_refused_even_when_a_connection_is_warm(client, dialled):
    await client.get("http://inside.test/")
    assert (await client.fail("http://inside.test/", trip=NotedTrip(allow_private=False))).fault == "request"
    assert len(dialled) == 1


async def test_public_sites_and_private_proxies_are_allowed(client, dialled):
    for proxy in (None, Proxy("http", "inside.test", 8000)):
        assert (await client.get("http://public.test/", proxy, NotedTrip(allow_private=False))).status == 200
