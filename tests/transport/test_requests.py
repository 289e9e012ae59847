"""What goes on the wire, when, and on which connection."""

import asyncio
import gzip
import ssl
import subprocess
import sys

import pytest
import trustme

from crawler.base.errors import UsageError
from tests.support.wire import NotedTrip, answer, http_proxy, once, replies


async def test_urls_are_sent_as_written(serve, client):
    site = await serve()
    paths = ["lot%231", "off-30%25", "a%2Fb%7E", "v/aB?b=2&a=1", "empty?", "50%zz"]
    for path in paths:
        await client.get(f"{site.url}{path}#top")
    assert [head.split()[1].decode() for head in site.requests] == [f"/{path}" for path in paths]
    assert site.connections == 1


async def test_only_host_accept_and_framing_are_added_to_the_headers(serve, client):
    site = await serve()
    headers = {"accept": "text/html", "Content-Length": "99", "Proxy-Authorization": "Basic x"}
    await client.get(site.url, method="POST", data=b"a=1", headers=headers | {"Content-Type": "a/b"})
    head, body = site.requests[0].decode().split("\r\n\r\n")
    assert body == "a=1"
    assert head.split("\r\n") == [
        "POST / HTTP/1.1",
        f"Host: 127.0.0.1:{site.port}",
        "accept: text/html",
        "Content-Type: a/b",
        "Accept-Encoding: gzip, deflate, br, zstd",
        "Content-Length: 3",
    ]


async def test_credentials_in_a_url_become_basic_authorization(serve, client):
    site = await serve()
    await client.get(site.url.replace("//", "//ann:a%40b@"))
    assert b"Authorization: Basic YW5uOmFAYg==\r\n" in site.requests[0]
    assert b"ann" not in site.requests[0]


async def test_header_bytes_come_back_unchanged_and_no_cookie_is_kept(serve, client):
    cookies = ["sid=ab/c+d==", "lb{1}=x", "ru=\xf6\xe5", "big=" + "x" * 20_000]
    site = await serve(replies(answer(headers=[f"Set-Cookie: {cookie}" for cookie in cookies])))
    received = (await client.get(site.url)).headers.getall("set-cookie")
    await client.get(site.url)
    await client.get(site.url, headers={"Cookie": "; ".join(received)})
    assert b"Cookie" not in site.requests[1]
    assert f"Cookie: {'; '.join(cookies)}\r\n".encode("latin-1") in site.requests[2]


async def test_bodiless_and_interim_answers_keep_the_connection_in_step(serve, client):
    hints = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
    moved = answer(b"", 302, ["Location: /next", "Content-Encoding: gzip"])
    site = await serve(replies(answer(b"", length=10**9), hints + answer(b"page"), moved, answer(b"", 304)))
    assert (await client.get(site.url, method="HEAD")).body == b""
    assert (await client.get(site.url)).body == b"page"
    assert [(await client.get(site.url)).status for _ in range(2)] == [302, 304]
    assert site.connections == 1


async def test_proxy_variables_are_ignored(serve, client_with, monkeypatch):
    site, proxy = await serve(), await serve(http_proxy)
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, proxy.url)
    await client_with().get(site.url)
    assert (site.connections, proxy.connections) == (1, 0)


async def test_the_turn_is_awaited_in_an_open_tunnel_and_outside_the_timeout(serve, tls, client_with):
    site, proxy = await serve(tls=tls), await serve(http_proxy)
    seen = []

    async def wait():
        await asyncio.sleep(0.6)
        seen.append((site.connections, len(site.requests)))

    await client_with(engine={"timeout": 0.5}).get(site.url, proxy.proxy(), NotedTrip(on_clear=wait))
    assert seen == [(1, 0)]


@pytest.mark.parametrize("error", [TimeoutError("mine"), ConnectionError("mine")])
async def test_what_the_trip_raises_passes_through_and_nothing_is_sent(serve, client, error):
    async def refuse():
        raise error

    site = await serve()
    with pytest.raises(type(error), match="mine"):
        await client.get(site.url, trip=NotedTrip(on_clear=refuse))
    await client.get(site.url)
    assert len(site.requests) == 1


async def test_a_connection_that_closes_during_the_wait_is_stale(serve, client):
    closing = asyncio.Event()

    async def script(peer):
        await once(answer())(peer)
        await closing.wait()

    async def wait():
        closing.set()
        await asyncio.sleep(0.05)

    site = await serve(script)
    await client.get(site.url)
    error = await client.fail(site.url, trip=NotedTrip(on_clear=wait), method="POST")
    assert (error.fault, error.sent) == ("stale", False)


@pytest.mark.parametrize(("method", "fault"), [("GET", "stale"), ("POST", "network"), ("PATCH", "network")])
async def test_a_request_dropped_on_a_reused_connection_is_not_sent_again(serve, client, monkeypatch, method, fault):
    monkeypatch.setattr("crawler.transport.client._FRESH_SECONDS", 60)

    async def script(peer):
        await once(answer())(peer)
        await peer.request()

    site = await serve(script)
    await client.get(site.url)
    error = await client.fail(site.url, method=method)
    assert (error.fault, error.sent, site.connections, len(site.requests)) == (fault, True, 1, 2)


async def test_a_post_is_not_risked_on_a_connection_that_has_long_been_idle(serve, client, monkeypatch):
    monkeypatch.setattr("crawler.transport.client._FRESH_SECONDS", 0)
    site = await serve()
    for method, connections in (("GET", 1), ("GET", 1), ("POST", 2)):
        await client.get(site.url, method=method)
        assert site.connections == connections


async def test_a_request_dropped_on_a_new_connection_is_a_network_fault(serve, client):
    assert (await client.fail((await serve(once(b""))).url)).fault == "network"


async def test_an_unasked_answer_on_an_idle_connection_is_not_taken_for_the_next(serve, client):
    async def script(peer):
        await once(answer(b"page"))(peer)
        await asyncio.sleep(0.01)
        await peer.send(answer(b"idle too long", 408))
        await peer.hang()

    site = await serve(script)
    await client.get(site.url)
    await asyncio.sleep(0.1)
    assert (await client.get(site.url)).body == b"page"


async def test_wire_bytes_are_counted_both_ways_also_on_failure(serve, client):
    whole = answer(gzip.compress(b"a" * 100_000), headers=["Content-Encoding: gzip"])
    for reply, fetch in ((whole, client.get), (whole[:-5], client.fail)):
        site, trip = await serve(once(reply)), NotedTrip()
        await fetch(site.url, trip=trip)
        assert trip.counts == [len(site.requests[0]) + len(reply)]


async def test_idle_connections_are_bounded_and_the_oldest_goes(serve, client_with):
    proxy, client = await serve(), client_with(engine={"concurrency": 1})
    for number in (*range(257), 256, 1):
        await client.get("http://shop.test/", proxy.proxy(f"u{number}", "pw"))
    assert proxy.connections == 257
    await client.get("http://shop.test/", proxy.proxy("u0", "pw"))
    assert proxy.connections == 258


@pytest.mark.parametrize(("hard", "expected"), [(1024, "256 484"), (300, "72 300")])
def test_the_open_file_limit_is_raised_or_else_respected(hard, expected):
    code = f"""if True:
        import resource
        from crawler.transport.idle import idle_capacity
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, {hard}))
        print(idle_capacity(50), resource.getrlimit(resource.RLIMIT_NOFILE)[0])"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == expected


async def test_certificates_are_verified_unless_that_is_turned_off(serve, tls, client_with, monkeypatch):
    site = await serve(tls=tls)
    assert (await client_with().get(site.url)).status == 200
    monkeypatch.delenv("SSL_CERT_FILE")
    error = await client_with().fail(site.url)
    assert (error.fault, "certificate" in error.reason) == ("request", True)
    assert (await client_with(network={"verify_tls": False}).get(site.url)).status == 200


async def test_a_missing_certificate_file_is_named(client_with, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "no-such.pem")
    with pytest.raises(UsageError, match=r"no-such\.pem"):
        client_with()


async def test_a_site_that_closes_after_each_answer_unannounced_wastes_only_one_turn(serve, client, monkeypatch):
    monkeypatch.setattr("crawler.transport.client._TURNED_AWAY_SECONDS", 60)

    async def script(peer):
        await once(answer())(peer)
        await peer.request()

    site = await serve(script)
    await client.get(site.url)
    assert (await client.fail(site.url)).fault == "stale"
    assert [(await client.get(site.url)).status for _ in range(3)] == [200] * 3


async def test_a_switch_of_protocol_is_no_page(serve, client):
    site = await serve(once(b"HTTP/1.1 101 X\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n"))
    assert "status 101" in (await client.fail(site.url)).reason


@pytest.mark.parametrize("cipher", ["AES128-GCM-SHA256", "AES256-SHA", "ECDHE-RSA-AES128-SHA"])
async def test_an_old_tls_server_that_browsers_accept_is_fetched_and_verified(
    serve, tls, authority, client_with, monkeypatch, cipher
):
    old = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    old.set_ciphers(cipher)
    authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA).configure_cert(old)
    site = await serve(tls=old)
    assert (await client_with().get(site.url)).status == 200
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "certificate" in (await client_with().fail(site.url)).reason


async def test_a_server_without_secure_renegotiation_gets_past_its_hello(serve, client):
    """OpenSSL cannot play such a server, so this one sends only a hello with no extensions, and then an alert."""

    async def script(peer):
        await peer.reader.read(4096)
        hello = b"\x03\x03" + bytes(32) + b"\x00" + b"\xc0\x2f" + b"\x00"
        message = b"\x02" + len(hello).to_bytes(3) + hello
        await peer.send(b"\x16\x03\x03" + len(message).to_bytes(2) + message + b"\x15\x03\x03\x00\x02\x02\x31")
        await peer.hang()

    site = await serve(script)
    assert "ALERT_ACCESS_DENIED" in (await client.fail(site.url.replace("http", "https"))).reason
