"""Every kind of proxy carries requests, and its failures are blamed rightly."""

import asyncio
import socket
from base64 import b64encode

import pytest

from crawler.proxies import Proxy, parse_proxy
from crawler.transport.addresses import Resolver
from tests.support.programs import free_port
from tests.support.servers import Microsocks, Tinyproxy
from tests.support.wire import NotedTrip, answer, http_proxy, once, replies, socks4_proxy, socks5_proxy

SCRIPTS = {"http": http_proxy, "https": http_proxy, "socks5": socks5_proxy, "socks4": socks4_proxy}
SECRET = "s3cret"


def login(text):
    return b"Proxy-Authorization: Basic " + b64encode(text.encode()) + b"\r\n"


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize("scheme", SCRIPTS)
async def test_the_proxy_resolves_the_name_and_is_reused(serve, tls, client, monkeypatch, scheme, secure):
    looked_up, resolve = [], Resolver.resolve
    monkeypatch.setattr(Resolver, "resolve", lambda *args: looked_up.append(args[1]) or resolve(*args))
    site = await serve(replies(answer(b"x" * 700_000)), tls=tls if secure else None)
    proxy = await serve(SCRIPTS[scheme], tls=tls if scheme == "https" else None)
    for _ in range(3):
        response = await client.get(site.url.replace("127.0.0.1", "shop.test"), proxy.proxy("ann", SECRET, scheme))
        assert response.body == b"x" * 700_000
    assert looked_up == ["127.0.0.1"]
    assert proxy.connections == 1
    assert "shop.test" in str(proxy.requests[0])


async def test_ipv6_proxies_and_sites(serve, tls, client):
    try:
        proxy = await serve(http_proxy, host="::1")
    except OSError:
        pytest.skip("no IPv6 loopback")
    site, socks = await serve(tls=tls), await serve(socks5_proxy)
    for via in (parse_proxy(f"[::1]:{proxy.port}"), socks.proxy(scheme="socks5")):
        await client.get(f"https://[::1]:{site.port}/", via)
    assert proxy.requests[0].startswith(f"CONNECT [::1]:{site.port} ".encode())
    assert socks.requests == [(None, None, socket.inet_pton(socket.AF_INET6, "::1"))]


async def test_the_proxy_gets_the_intended_password_bytes(serve, tls, client):
    site, proxy, socks = await serve(tls=tls), await serve(http_proxy), await serve(socks5_proxy)
    for password in ("a@b", "a%40b", "50%zz", "x#y", "p:q", "", "пароль"):
        await client.get(site.url, parse_proxy(f"127.0.0.1:{proxy.port}:ann:{password}"))
        await client.get(site.url, socks.proxy("ann", password, "socks5"))
        assert login(f"ann:{password}") in proxy.requests[-1]
        assert socks.requests[-1][:2] == (b"ann", password.encode())


async def test_a_kept_alive_proxy_sees_its_credentials_each_time(serve, client):
    proxy = await serve(replies(answer(status=503), answer(status=302), answer()))
    statuses = [(await client.get("http://shop.test/", proxy.proxy("ann", SECRET))).status for _ in range(3)]
    assert (statuses, proxy.connections) == ([503, 302, 200], 1)
    assert [login(f"ann:{SECRET}") in head for head in proxy.requests] == [True] * 3


async def test_a_proxy_that_closes_unannounced_wastes_only_one_turn(serve, client):
    async def script(peer):
        await once(answer())(peer)
        await peer.request()

    proxy = (await serve(script)).proxy()
    await client.get("http://shop.test/", proxy)
    assert (await client.fail("http://shop.test/", proxy)).fault == "stale"
    assert [(await client.get("http://shop.test/", proxy)).status for _ in range(3)] == [200] * 3


async def test_credentials_reach_only_their_own_proxy(serve, tls, client):
    plain, secure = await serve(), await serve(tls=tls)
    proxies = {"ann": await serve(http_proxy), "bob": await serve(http_proxy)}
    for user, proxy in proxies.items():
        for site in (plain, secure):
            await client.get(site.url, proxy.proxy(user, SECRET))
        assert [head.count(b"Proxy-Auth") for head in proxy.requests] == [1, 1]
        assert all(login(f"{user}:{SECRET}") in head for head in proxy.requests)
    assert [b"Proxy-" in head for head in secure.requests] == [False, False]


async def test_a_rotating_gateway_gets_a_new_connection_for_each_request(serve, tls, client):
    site, proxy = await serve(tls=tls), await serve(http_proxy)
    for _ in range(3):
        await client.get(site.url, proxy.proxy(rotating=True))
    assert proxy.connections == 3


@pytest.mark.parametrize("scheme", SCRIPTS)
async def test_a_dead_proxy_is_its_own_fault_and_nothing_goes_direct(serve, client, scheme):
    site = await serve()
    error = await client.fail(site.url, Proxy(scheme, "127.0.0.1", free_port(), "ann", SECRET))
    assert (error.fault, "refused" in error.reason, site.connections) == ("proxy", True, 0)


@pytest.mark.parametrize("url", ["http://shop.test/", "https://shop.test/"])
@pytest.mark.parametrize(
    ("reply", "fault", "words"),
    [
        (answer(status=407), "proxy", "authentication"),
        (answer(status=502), "gateway", "502"),
        (answer(status=503, headers=["X-Squid-Error: ERR_CONNECT_FAIL 111"]), "gateway", "503"),
        (answer(status=504, headers=["Proxy-Status: gw; error=connection_timeout"]), "gateway", "504"),
        (answer(status=403, headers=["Server: tinyproxy/1.11"]), "gateway", "403"),
        (answer(status=402, headers=["Server: squid"]), "gateway", "402"),
        (f"HTTP/1.1 502 no {SECRET}\r\n\r\n".encode(), "gateway", "502"),
        (f"SSH-2.0-{SECRET}\r\n\r\n".encode(), "proxy", "does not speak HTTP"),
    ],
    ids=range(8),
)
async def test_a_proxys_own_answer_is_an_error_without_its_password(serve, client, url, reply, fault, words):
    error = await client.fail(url, (await serve(once(reply))).proxy("ann", SECRET))
    assert (error.fault, words in error.reason) == (fault, True)


async def test_a_sites_own_error_is_an_answer(serve, tls, client):
    relayed = [[], ["Server: squid", "Via: 1.1 gw"], ["Proxy-Status: gw; received-status=503"]]
    proxy = await serve(replies(*(answer(status=503, headers=headers) for headers in relayed)))
    for _ in relayed:
        assert (await client.get("http://shop.test/", proxy.proxy())).status == 503
    site, tunnel = await serve(replies(answer(status=502)), tls=tls), await serve(http_proxy)
    assert (await client.get(site.url, tunnel.proxy())).status == 502


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_a_hung_handshake_ends_at_the_connect_timeout(serve, client_with, scheme):
    proxy = await serve(lambda peer: peer.hang())
    client = client_with(engine={"connect_timeout": 0.1, "timeout": 1000})
    error = await client.fail("https://shop.test/", proxy.proxy("ann", SECRET, scheme))
    assert (error.fault, "timed out" in error.reason) == ("gateway", True)


async def test_a_site_that_hangs_behind_a_good_tunnel_is_not_the_proxys_fault(serve, client_with):
    site, proxy = await serve(lambda peer: peer.hang()), await serve(http_proxy)
    client = client_with(engine={"connect_timeout": 0.3})
    assert (await client.fail(f"https://shop.test:{site.port}/", proxy.proxy())).fault == "network"


async def test_a_proxy_that_hangs_up_at_once_is_at_fault(serve, client):
    proxy = await serve(lambda peer: asyncio.sleep(0))
    for url in ("http://shop.test/", "https://shop.test/"):
        trip = NotedTrip(on_clear=lambda: asyncio.sleep(0.05))
        assert (await client.fail(url, proxy.proxy(), trip)).fault == "proxy"


@pytest.mark.parametrize(
    ("scheme", "reply", "fault"),
    [
        ("socks4", b"\x00\x5b" + bytes(6), "gateway"),
        ("socks4", b"\x00\x5d" + bytes(6), "proxy"),
        ("socks5", b"\x05\xff", "proxy"),
        ("socks5", answer(status=400), "proxy"),
        ("https", answer(status=400), "proxy"),
    ],
    ids=range(5),
)
async def test_refusals_and_wrong_schemes(serve, client, scheme, reply, fault):
    async def script(peer):
        await peer.send(reply)
        await peer.hang()

    proxy = (await serve(script)).proxy("ann", SECRET, scheme)
    assert (await client.fail("http://shop.test/", proxy)).fault == fault


@pytest.fixture(scope="module", params=[Tinyproxy, Microsocks])
def real_proxy(request):
    with request.param(username="ann", password=SECRET) as program:
        yield parse_proxy(program.url)


@pytest.mark.parametrize("secure", [False, True])
async def test_real_proxies(serve, tls, client, real_proxy, secure):
    site = await serve(replies(answer(b"page"), answer(status=503)), tls=tls if secure else None)
    assert (await client.get(site.url, real_proxy)).body == b"page"
    assert not any(b"Proxy-Authorization" in head for head in site.requests)

    wrong = Proxy(real_proxy.scheme, real_proxy.host, real_proxy.port, "ann", "mistaken")
    error = await client.fail(site.url, wrong)
    assert (error.fault, "authentication" in error.reason) == ("proxy", True)

    nowhere = site.url.replace(str(site.port), str(free_port()))
    assert (await client.fail(nowhere, real_proxy)).fault == "gateway"


async def test_a_real_proxy_carries_one_request_after_another(serve, client, real_proxy):
    site = await serve(replies(answer(status=503), answer(status=401), answer()))
    statuses = [(await client.get(site.url, real_proxy)).status for _ in range(20)]
    assert statuses == [503, 401] + [200] * 18


async def test_what_may_be_a_vendors_or_a_cdns_answer_is_left_for_the_caller_to_judge(serve, client):
    proxy = await serve(replies(answer(status=402, headers=["Proxy-Status: gw; error=http_request_denied"])))
    assert (await client.get("http://shop.test/", proxy.proxy())).status == 402
