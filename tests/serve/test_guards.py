"""Who may use the proxy, and how much of it."""

import pytest

from crawler import UsageError
from crawler.sandbox import Sandbox, Shop


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(Shop(), proxies=2) as sandbox:
        yield sandbox


@pytest.mark.parametrize(
    ("options", "message"), [({"host": "0.0.0.0"}, "needs a token"), ({"token": " "}, "token is empty")]
)
async def test_it_will_not_start_as_an_open_proxy(start, sandbox, options, message):
    with pytest.raises(UsageError, match=message):
        await start(sandbox, **options)


async def test_an_empty_pool_is_no_reason_to_go_direct(start):
    with pytest.raises(UsageError, match="is empty"):
        await start([])


async def test_the_token_is_asked_for(start, sandbox):
    client, before = await start(sandbox, token="sesame"), sandbox.record.requests
    for login in (None, "any:", "any:other", "sesame:"):
        for answer in (await client.ask(sandbox.url, login=login), (await client.tunnel(sandbox.url, login))[1]):
            assert (answer.status, answer.error) == (407, "http_request_denied")
            assert answer.headers["Proxy-Authenticate"].startswith("Basic ") and b"sesame" not in answer.body
    assert sandbox.record.requests == before
    assert (await client.ask(sandbox.url, login=":sesame")).status == 200


async def test_beyond_loopback_private_addresses_need_leave(start, sandbox, monkeypatch):
    # It takes itself to be exposed, and yet listens on loopback only.
    monkeypatch.setattr("crawler.serve.server.is_loopback", lambda host: False)
    client, login = await start(sandbox, token="sesame"), "any:sesame"
    for answer in (await client.ask(sandbox.url, login=login), (await client.tunnel(sandbox.url, login))[1]):
        assert (answer.status, answer.error) == (403, "destination_ip_prohibited")
    client = await start(sandbox, {"network.allow_private": True}, token="sesame")
    assert (await client.ask(sandbox.url, login=login)).status == 200


@pytest.mark.parametrize(
    ("data", "status"),
    [
        ("GET {url} HTTP/1.1\r\nX: " + "a" * 100_000, 431),
        ("GET {url} HTTP/1.1\r\nHost:", 408),
        ("POST {url} HTTP/1.1\r\nContent-Length: 9\r\n\r\nab", 408),
        ("POST {url} HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        ("POST {url} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        ("GET ftp://127.0.0.1/ HTTP/1.1\r\n\r\n", 400),
        ("CONNECT 127.0.0.1 HTTP/1.1\r\n\r\n", 400),
        ("\x05\x01\x00", 400),
        ("TRACE {url} HTTP/1.1\r\n\r\n", 405),
    ],
    ids=lambda value: repr(value)[:40],
)
async def test_a_bad_or_stalled_request_is_refused_clearly(start, sandbox, data, status):
    wire = await (await start(sandbox, {"engine.timeout": 0.3})).connect()
    wire.writer.write(data.format(url=sandbox.url).encode())
    answer = await wire.answer()
    assert (answer.status, bool(answer.error), await wire.reader.read()) == (status, True, b"")


async def test_a_connection_too_many_is_turned_away(start, sandbox):
    client = await start(sandbox, {"serve.connections": 1})
    assert (await (await client.connect()).get(sandbox.url)).status == 200
    answer = await client.ask(sandbox.url)
    assert (answer.status, answer.error) == (503, "connection_limit_reached")


async def test_it_takes_no_more_once_its_budget_is_spent(start, sandbox):
    client = await start(sandbox, {"proxies.price.datacenter": 1000, "proxies.budget": 0.001})
    served, refused = await client.ask(sandbox.url), await client.ask(sandbox.url)
    assert (served.status, refused.status) == (200, 503) and b"proxies.budget" in refused.body
