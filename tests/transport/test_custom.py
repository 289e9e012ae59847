"""A user's own transport is loaded, paced and kept from leaking passwords."""

import pytest

from crawler import HttpTransport, Request
from crawler.base.errors import UsageError
from crawler.proxies import Proxy
from tests.support.wire import NotedTrip

CODE = """
import asyncio, json
from crawler import HttpTransport, Request, Response

class Echo:
    async def fetch(self, request, proxy):
        if request.url.endswith("/boom"):
            raise RuntimeError(f"failed via {proxy.url} with {proxy.password}")
        if request.url.endswith("/hang"):
            await asyncio.sleep(60)
        if request.url.endswith("/none"):
            return None
        return Response(request.url, status=407 if request.url.endswith("/407") else 200, body=b"echo")

class Configured(Echo):
    def __init__(self, settings):
        self.retries = settings.engine.retries

    async def fetch(self, request, proxy):
        return Response(request.url, body=str(self.retries).encode())

class Typo:
    async def fetch(self, request, proxy):
        return json.loads(proxy) if "library" in request.url else getattr(request, proxy.password)  # here

class HandsOn:
    def __init__(self):
        self.http = HttpTransport()

    async def fetch(self, request, proxy):
        return await self.http.fetch(Request(request.params["to"]), proxy)

    async def close(self):
        await self.http.close()

class Blocking:
    def fetch(self, request, proxy): ...
"""


@pytest.fixture(autouse=True)
def own_module(tmp_path, monkeypatch):
    (tmp_path / "own_transport.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


async def test_it_is_loaded_from_a_file_or_module_with_or_without_settings(client_with):
    echo = client_with(engine={"transport": "own_transport.py:Echo"})
    configured = client_with(engine={"transport": "own_transport:Configured", "retries": 9})
    trip = NotedTrip()
    response = await echo.get("http://shop.test/", trip=trip)
    assert (response.body, response.request.url) == (b"echo", "http://shop.test/")
    assert sum(trip.counts) > 4
    assert (await configured.get("http://shop.test/")).body == b"9"
    assert (echo.transport.exact, client_with().transport.exact) == (False, True)


async def test_it_waits_for_its_turn_and_is_guarded(client_with):
    async def refuse():
        raise LookupError

    client = client_with(engine={"transport": "own_transport.py:Echo"})
    with pytest.raises(LookupError):
        await client.get("http://shop.test/boom", trip=NotedTrip(on_clear=refuse))
    assert (await client.fail("http://localhost/", trip=NotedTrip(allow_private=False))).fault == "request"


async def test_its_failures_are_translated(client_with):
    client = client_with(engine={"transport": "own_transport.py:Echo", "timeout": 0.05})
    proxy = Proxy("http", "gw.test", 8000, "ann", "s3cr@t")
    errors = [await client.fail(f"http://shop.test/{path}", proxy) for path in ("boom", "hang", "none", "407")]
    assert [error.fault for error in errors] == ["network", "network", "request", "proxy"]
    assert errors[0].reason == "RuntimeError: failed via http://***@gw.test:8000 with ***"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("own_transport.py", "module:Class"),
        ("missing.py:Echo", "FileNotFoundError"),
        ("own_transport:Nope", "Nope"),
        ("own_transport:Blocking", "async def fetch"),
    ],
)
async def test_a_bad_one_is_named(client_with, spec, words):
    with pytest.raises(UsageError, match=words):
        client_with(engine={"transport": spec})


async def test_a_bug_in_it_is_shown_once_with_its_line_and_is_not_retried(client_with, capsys):
    client = client_with(engine={"transport": "own_transport.py:Typo"})
    place = f"own_transport.py, line {CODE[: CODE.index('# here')].count(chr(10)) + 1}"
    for path, name in (("own", "AttributeError"), ("library", "TypeError")):
        error = await client.fail(f"http://shop.test/{path}", Proxy("http", "gw.test", 8000, "ann", "s3cret"))
        assert (error.fault, f"{place}: {name}" in error.reason) == ("request", True)
    shown = capsys.readouterr()
    assert ((shown.err + shown.out).count(place), "s3cret" in shown.err + shown.out) == (1, False)


async def test_what_it_hands_on_keeps_the_rule_on_private_addresses(serve, client_with):
    site, client = await serve(), client_with(engine={"transport": "own_transport.py:HandsOn"})
    error = await client.fail("http://shop.test/", trip=NotedTrip(allow_private=False), params={"to": site.url})
    assert ("network.allow_private" in error.reason, site.connections) == (True, 0)
    assert (await client.get("http://shop.test/", params={"to": site.url})).body == b"ok"


async def test_the_built_in_transport_works_on_its_own(serve):
    transport = HttpTransport()
    assert (await transport.fetch(Request((await serve()).url))).body == b"ok"
    await transport.close()
