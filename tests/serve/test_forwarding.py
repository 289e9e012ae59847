"""Requests whose URL the proxy can see."""

import asyncio
import gzip
import json
import os
import ssl

import pytest
from structlog.testing import capture_logs

from crawler.sandbox import Fault, Reply, Sandbox, Shop, answers
from crawler.transport.verbatim import LONG_BODY
from tests.support.crawls import every, well_behaved
from tests.support.runs import eventually
from tests.support.servers import Microsocks


def shop_with(pages, **options):
    return Shop(handler=lambda visit: pages.get(visit.path), **options)


async def test_blocked_and_dead_exits_are_passed_over(start):
    with Sandbox(Shop(), proxies=8) as sandbox:
        sandbox.shop.soft_banned.update(sandbox.exits[:2])
        sandbox.farm[2].kill()
        client = await start(sandbox)
        pages = await asyncio.gather(*(client.ask(f"{sandbox.url}product/{n}") for n in every(30)))
    assert all(f"<h1>Product {n}</h1>".encode() in page.body for n, page in enumerate(pages, 1))
    assert not any("secret-" in page.exit or page.error for page in pages)
    assert well_behaved(sandbox.record)


async def test_the_client_gets_the_sites_own_bytes_redirects_and_errors(start):
    packed = gzip.compress(b"<h1>Tea</h1>" * 300)
    cookies = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]
    pages = {
        "/packed": Reply(packed, headers=[("Content-Encoding", "gzip"), ("Proxy-Status", "cdn"), *cookies]),
        "/part": Reply(packed[:20], 206, {"Content-Encoding": "gzip"}),
        "/moved": Reply.redirect("/product/1", 301),
        "/broken": Reply("oops", 500),
    }
    with Sandbox(shop_with(pages), proxies=2) as sandbox:
        wire = await (await start(sandbox, {"engine.retries": 1})).connect()
        got = {name: await wire.get(sandbox.url + name) for name in ("packed", "part", "moved", "broken", "nothing")}
        wire.send("HEAD", sandbox.url + "packed")
        assert (await wire.head()).headers["Content-Length"] == str(len(packed))
        assert json.loads((await wire.get(sandbox.url + "echo")).body)["method"] == "GET"
    assert [answer.status for answer in got.values()] == [200, 206, 301, 500, 404]
    assert [got[name].body for name in ("packed", "part", "broken")] == [packed, packed[:20], b"oops"]
    assert got["packed"].headers.getall("Set-Cookie") == ["a=1", "b=2"]
    assert not any(answer.error for answer in got.values())


async def test_a_query_may_hold_letters_that_curl_does_not_escape(start):
    with Sandbox(Shop(), proxies=1) as sandbox:
        page = await (await start(sandbox)).ask(sandbox.url + "product/1?text=чай")
    assert page.status == 200 and sandbox.record.visits_to("/product/1")[0].query == {"text": "чай"}


async def test_a_redirect_is_the_clients_wherever_it_leads(start):
    pages = {
        "/app": Reply.redirect("shop-app://signed-in?code=1"),
        "/stub": Reply('<meta http-equiv=refresh content="0; url=/product/1">'),
    }
    with Sandbox(shop_with(pages), proxies=1) as sandbox, capture_logs() as logs:
        client = await start(sandbox)
        app, stub = [await client.ask(sandbox.url + name) for name in ("app", "stub")]
    assert (app.status, app.headers.get("Location"), stub.status) == (302, "shop-app://signed-in?code=1", 200)
    assert "follow.meta_refresh" not in str(logs)


async def test_a_redirect_to_the_login_page_is_passed_on_unless_other_exits_get_the_page(start):
    with Sandbox(Shop(), proxies=4) as sandbox:
        client = await start(sandbox)
        for options in ({}, {"headers": {"Cookie": "a=1"}}, {}):
            answer = await client.ask(sandbox.url + "account", **options)
            assert (answer.error, answer.headers["Location"]) == (None, "/login?next=/account")
            assert (await client.ask(sandbox.url + "login")).status == 200
        sandbox.shop.faults.append(fault := Fault(answers.TO_LOGIN, ips=sandbox.exits[:1]))
        pages = await asyncio.gather(*(client.ask(f"{sandbox.url}product/{n}") for n in every(20)))
    assert fault.struck and {page.status for page in pages} == {200}


async def test_the_site_gets_the_clients_request_and_no_secret(start):
    headers = {"Cookie": "a=1", "User-Agent": "mine", "Connection": "X-Hop", "X-Hop": "1"}
    with Sandbox(Shop(), proxies=1) as sandbox:
        client = await start(sandbox, token="sesame")
        await client.ask(sandbox.url + "echo?q='%7e", "POST", headers=headers, body=b"tea", login="any:sesame")
    (visit,) = sandbox.record.visits_to("/echo")
    assert (visit.target, visit.body, visit.cookies) == ("/echo?q='%7e", b"tea", {"a": "1"})
    assert (visit.headers["User-Agent"], visit.headers["Accept-Encoding"]) == ("mine", "identity")
    assert not {"x-hop", "proxy-authorization"} & {name.lower() for name in visit.headers}


@pytest.mark.parametrize(("fault", "status"), [(answers.CAPTCHA, 502), (answers.RESET, 502), (answers.DENIED, 403)])
async def test_a_post_is_sent_once(start, fault, status):
    with Sandbox(Shop(faults=[Fault(fault, paths="/echo")]), proxies=3) as sandbox:
        answer = await (await start(sandbox)).ask(sandbox.url + "echo", "POST", body=b"buy")
    assert (answer.status, bool(answer.error), len(sandbox.record.visits_to("/echo"))) == (status, status == 502, 1)


async def test_the_user_name_chooses_the_exit(start):
    with Sandbox(Shop(), proxies=3) as sandbox:
        options = ("", " tier=residential", " tier=residential country=ru")
        client = await start([url + more for url, more in zip(sandbox.proxies, options, strict=True)])
        for _ in range(3):
            answer = await client.ask(sandbox.url + "ip", login="tier-residential-country-RU:ignored")
            assert answer.body.decode().strip() == sandbox.exits[2]
        lacking = await client.ask(sandbox.url + "ip", login="country-de:")
        assert (lacking.status, lacking.error) == (502, "proxy_configuration_error")
        for name in ("alice", "tier-gold", "session-", "country-ru-country-de"):
            assert (await client.ask(sandbox.url + "ip", login=f"{name}:")).status == 407


async def test_a_session_has_one_exit_to_itself_on_every_proxy_of_a_store(start, redis_url):
    async def ips(login):
        found = await asyncio.gather(*(one.ask(sandbox.url + "ip", login=login) for one in clients * 3))
        return {answer.body for answer in found}

    with Sandbox(Shop(), proxies=3) as sandbox:
        clients = [await start(sandbox, {"redis.url": redis_url}) for _ in range(2)]
        first, second, others = await ips("session-my-cart:"), await ips("session-b:"), await ips(None)
    assert len(first) == len(second) == len(others) == 1
    assert len(first | second | others) == 3
    assert well_behaved(sandbox.record)


@pytest.mark.parametrize("headers", [{}, {"Cookie": "a=1"}], ids=["plain", "with cookies"])
async def test_a_session_moves_when_its_exit_is_banned(start, headers):
    with Sandbox(Shop(), proxies=3) as sandbox:
        client = await start(sandbox)
        before = await client.ask(sandbox.url + "product/1", login="session-a:", headers=headers)
        sandbox.shop.soft_banned.add(sandbox.record.visits[-1].ip)
        after = await client.ask(sandbox.url + "product/2", login="session-a:", headers=headers)
    assert b"<h1>Product 2</h1>" in after.body and after.exit != before.exit


async def test_no_exit_in_time_is_a_503_and_nothing_goes_direct(start):
    with Sandbox(Shop(), proxies=1) as sandbox:
        client = await start(sandbox, {"serve.wait": 1, "proxies.interval": 60, "robots.obey": False})
        assert (await client.ask(sandbox.url)).status == 200
        late = await client.ask(sandbox.url)
    assert (late.status, late.error) == (503, "destination_unavailable")
    assert int(late.headers["Retry-After"]) >= 1
    assert sandbox.record.requests == 1


async def test_robots_txt_is_obeyed_unless_it_is_turned_off(start):
    with Sandbox(Shop(robots="User-agent: *\nDisallow: /product"), proxies=1) as sandbox:
        client = await start(sandbox)
        for path in ("product/1", "x/../product/1"):
            answer = await client.ask(sandbox.url + path)
            assert (answer.status, answer.error) == (403, "http_request_denied")
        assert [visit.path for visit in sandbox.record.visits] == ["/robots.txt"]
        assert (await (await start(sandbox, {"robots.obey": False})).ask(sandbox.url + "product/1")).status == 200


async def test_a_socks_exit_serves_an_http_client(start):
    with Sandbox(Shop(), proxies=0) as sandbox, Microsocks("ann", "pw", source="127.0.0.77") as socks:
        answer = await (await start([socks.url])).ask(sandbox.url + "ip")
    assert answer.body.strip() == b"127.0.0.77"


async def test_a_long_body_is_passed_on_as_it_comes_and_keeps_its_exit(start):
    piece, go_on = os.urandom(LONG_BODY * 2), []

    async def body():
        yield piece
        await eventually(lambda: go_on)
        yield piece

    pages = {"/long": Reply(body()), "/sized": Reply(piece)}
    with Sandbox(shop_with(pages), proxies=1) as sandbox:
        client = await start(sandbox, {"limits.body": LONG_BODY, "serve.wait": 0.5, "robots.obey": False})
        wire = await client.connect()
        wire.send("GET", sandbox.url + "long")
        assert (await wire.head()).status == 200
        assert await wire.chunks(len(piece)) == piece
        assert (await client.ask(sandbox.url)).status == 503
        go_on.append(True)
        assert await wire.chunks() == piece
        assert (await wire.get(sandbox.url + "sized")).body == piece


async def test_a_long_page_is_fetched_once(start):
    page = b"<p>Tea" * LONG_BODY
    with Sandbox(shop_with({"/long": Reply(page)}), proxies=4) as sandbox:
        assert (await (await start(sandbox)).ask(sandbox.url + "long")).body == page
    assert len(sandbox.record.visits_to("/long")) == 1


async def test_a_long_body_that_breaks_off_is_not_passed_for_whole(start):
    chunk = b"%x\r\n%b\r\n" % (2 * LONG_BODY, bytes(2 * LONG_BODY))
    pages = {"/cut": Reply(raw=b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk)}
    with Sandbox(shop_with(pages), proxies=0) as sandbox:
        wire = await (await start([], {"proxies.direct": True})).connect()
        wire.send("GET", sandbox.url + "cut")
        assert (await wire.head()).headers["Transfer-Encoding"] == "chunked"
        with pytest.raises((asyncio.IncompleteReadError, ConnectionResetError)):
            await wire.chunks()


@pytest.mark.parametrize("chunked", [False, True])
async def test_a_long_upload_is_not_held_to_the_limit_on_bodies(start, chunked):
    data = os.urandom(3 * LONG_BODY)
    with Sandbox(shop_with({"/upload": Reply.json({"saved": True})}), proxies=1) as sandbox:
        wire = await (await start(sandbox, {"limits.body": LONG_BODY})).connect()
        framing = {"Transfer-Encoding": "chunked"} if chunked else {"Content-Length": len(data)}
        wire.send("PUT", sandbox.url + "upload", framing | {"Expect": "100-continue"})
        assert (await wire.head()).status == 100
        wire.writer.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(data), data) if chunked else data)
        assert (await wire.answer()).status == 200
        assert (await wire.get(sandbox.url)).status == 200
    assert [visit.body == data for visit in sandbox.record.visits_to("/upload")] == [True]


async def test_interception_still_verifies_the_site(start, tmp_path):
    with Sandbox(Shop(), proxies=2, tls=True) as sandbox:
        client = await start(sandbox, intercept=True)
        wire, _ = await client.tunnel(sandbox.url)
        await wire.writer.start_tls(
            ssl.create_default_context(cafile=tmp_path / "serve-ca.pem"), server_hostname="127.0.0.1"
        )
        answer = await wire.get("/product/1")
    assert (answer.status, answer.error, sandbox.record.requests) == (502, "tls_certificate_error", 0)
    assert (tmp_path / "serve-ca.key").stat().st_mode & 0o777 == 0o600
    assert b"PRIVATE" not in (tmp_path / "serve-ca.pem").read_bytes()
