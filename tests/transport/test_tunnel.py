"""A raw tunnel carries bytes through every kind of exit, and a refusal names its cause."""

import pytest

from crawler.settings.schema import Settings
from crawler.transport import Dialer, FetchError
from tests.support.wire import answer, http_proxy, once, socks4_proxy, socks5_proxy

SCRIPTS = {"http": http_proxy, "https": http_proxy, "socks5": socks5_proxy, "socks4": socks4_proxy}


@pytest.mark.parametrize("scheme", [None, *SCRIPTS])
async def test_the_far_end_may_speak_first(serve, tls, scheme):
    async def greet(peer):
        await peer.send(b"hello\n")
        await peer.request()
        await peer.send(b"bye\n")

    site = await serve(greet)
    server = scheme and await serve(SCRIPTS[scheme], tls=tls if scheme == "https" else None)
    proxy = server and server.proxy("ann", "s3cret", scheme)
    reader, writer = await Dialer(Settings()).tunnel("127.0.0.1", site.port, proxy, allow_private=True)
    assert await reader.readline() == b"hello\n"
    writer.write(b"GET / HTTP/1.1\r\n\r\n")
    assert await reader.readline() == b"bye\n"
    writer.close()


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]", "localhost", "a.test\r\nX: y", ""])
async def test_private_and_malformed_hosts_are_not_dialled(serve, host):
    server = await serve(http_proxy)
    for proxy in (None, server.proxy()):
        with pytest.raises(FetchError) as caught:
            await Dialer(Settings()).tunnel(host, server.port, proxy)
        assert (caught.value.fault, caught.value.sent, server.connections) == ("request", False, 0)


@pytest.mark.parametrize(
    ("status", "header", "words"),
    [
        (402, "X-Error-Description: no traffic left for ann:s3cret", "402, X-Error-Description: no traffic left"),
        (403, "Proxy-Status: gw; error=http_request_denied", "403, Proxy-Status: error=http_request_denied"),
    ],
)
async def test_a_refusal_names_the_status_and_the_proxys_header(serve, client, status, header, words):
    proxy = (await serve(once(answer(status=status, headers=[header])))).proxy("ann", "s3cret")
    error = await client.fail("https://shop.test/", proxy)
    assert (error.fault, error.sent, words in error.reason) == ("gateway", False, True)
