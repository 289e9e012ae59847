"""The shop's pages, defences and handler."""

import asyncio
import http.client
import json
import socket
import time
from urllib.parse import urlsplit

import aiohttp
import pytest
from selectolax.lexbor import LexborHTMLParser

from crawler.base.errors import UsageError
from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.clients import Browser, get
from tests.support.runs import wait_until


def links(response, selector):
    return [node.attributes["href"] for node in LexborHTMLParser(response.text).css(selector)]


def exchange(box, data):
    with socket.create_connection(("127.0.0.1", urlsplit(box.url).port), 10) as client:
        client.sendall(data)
        with client.makefile("rb") as replies:
            return replies.read()


def test_listings_lead_to_every_product_once_as_html_and_as_json():
    with Sandbox(Shop(25, per_page=10, latency=0), 0) as box, Browser(box) as browser:
        pages = [browser.get(path) for path in ("/", "/page/2", "/page/3")]
        assert [links(page, "a.next") for page in pages] == [["/page/2"], ["/page/3"], []]
        assert [h for page in pages for h in links(page, "a.item")] == [f"/product/{n}" for n in range(1, 26)]
        last = json.loads(browser.get("/api/page/3").text)
        assert ([item["id"] for item in last["items"]], last["next"]) == ([21, 22, 23, 24, 25], None)
        assert browser.get("/sitemap.xml").text.count(f"<loc>{box.url}product/") == 25
        assert {browser.get(path).status for path in ("/page/4", "/product/26", "/product/0", "/x")} == {404}


@pytest.mark.parametrize("size", [1000, 30_000, 2_000_000])
def test_a_product_page_has_its_fields_and_the_size_asked_for(size):
    with Sandbox(Shop(page_size=size), 1) as box:
        page, expected = get(box, "/product/7", box.proxies[0]), Shop.product(7)
        tree = LexborHTMLParser(page.text)
        assert len(page.body) == size
        assert [tree.css_first(s).text() for s in ("h1", ".price")] == ["Product 7", str(expected["price"])]
        api = get(box, "/api/product/7")
        assert json.loads(api.text).items() >= expected.items()
        assert len(api.body) == pytest.approx(size, rel=0.2)


def test_related_links_reach_every_product_from_the_first():
    with Sandbox(Shop(40, latency=0), 0) as box, Browser(box) as browser:
        found = ["/product/1"]
        for path in found:
            found += [href for href in links(browser.get(path), "a.related") if href not in found]
        assert len(found) == 40


def test_going_over_the_limit_bans_that_ip_beyond_the_window():
    with Sandbox(Shop(limit=(2, 60)), 2) as box:
        assert [get(box, "/", box.proxies[0]).status for _ in range(4)] == [200, 200, 403, 403]
        assert get(box, "/", box.proxies[1]).status == 200
        box.shop.limit = (2, 0.001)
        assert get(box, "/", box.proxies[0]).status == 403
        assert (box.record.bans, box.shop.banned) == (1, {box.exits[0]})
        box.shop.banned.clear()
        assert get(box, "/", box.proxies[0]).status == 200


def test_a_ban_with_a_time_ends():
    with Sandbox(Shop(limit=(0, 60), ban_time=0.05), 0) as box:
        assert get(box, "/").status == 403
        box.shop.limit = None
        time.sleep(0.06)
        assert get(box, "/").status == 200


def test_a_limit_that_answers_429_bans_nobody():
    with Sandbox(Shop(limit=(1, 60), on_limit=429, retry_after=3), 0) as box:
        first, second = get(box, "/"), get(box, "/")
        assert (first.status, second.status, second.headers["Retry-After"]) == (200, 429, "3")
        box.shop.limit = (1, 0.001)
        assert get(box, "/").status == 200
        assert (box.record.bans, box.record.verdicts["limited"]) == (0, 1)


def test_defences_change_while_it_runs_and_leave_another_shop_alone():
    with Sandbox([Shop(), Shop()], 2) as box:
        box.shop.soft_banned.add(box.exits[0])
        captcha = get(box, "/product/1", box.proxies[0])
        assert (captcha.status, "captcha" in captcha.text, box.record.captchas) == (200, True, 1)
        box.shop.forbidden.add("/product/2")
        assert [get(box, f"/product/{n}", box.proxies[1]).status for n in (1, 2)] == [200, 403]
        box.shop.outage = 503
        assert [get(box, "/", url=url).status for url in box.urls] == [503, 200]
        box.shop.outage, box.shop.robots = None, "User-agent: *\nDisallow: /"
        assert get(box, "/robots.txt").text == box.shop.robots
        box.shop.robots = None
        assert get(box, "/robots.txt").status == 404
        assert box.record.statuses == {200: 4, 403: 1, 404: 1, 503: 1}


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_handler_sets_status_headers_and_bytes_or_leaves_the_page_to_the_shop(asynchronous):
    def handle(visit):
        if visit.path == "/mine":
            headers = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("content-type", "x/y")]
            return Reply(b"\xff\x00", 498, headers)
        return None

    async def handle_later(visit):
        await asyncio.sleep(0)
        return handle(visit)

    with Sandbox(Shop(handler=handle_later if asynchronous else handle), 1) as box:
        mine = get(box, "/mine", box.proxies[0])
        assert (mine.status, mine.body) == (498, b"\xff\x00")
        assert mine.headers.get_all("Set-Cookie") == ["a=1", "b=2"]
        assert mine.headers.get_all("Content-Type") == ["x/y"]
        assert "Product 1" in get(box, "/product/1").text


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply(b"abc", headers={"Content-Length": "5"}, close=True), http.client.IncompleteRead),
        (Reply(raw=b""), http.client.RemoteDisconnected),
        (Reply(raw=b"junk\r\n"), http.client.BadStatusLine),
    ],
)
def test_a_handler_can_break_the_protocol(reply, error):
    with Sandbox(Shop(handler=lambda visit: reply), 1) as box, pytest.raises(error):
        get(box, "/", box.proxies[0])


def test_a_streamed_body_ends_by_itself_or_when_the_client_leaves():
    async def chunks(count):
        for _ in range(count):
            yield b"x" * 50_000

    with Sandbox(Shop(handler=lambda visit: Reply(chunks(int(visit.path[1:])))), 1) as box:
        assert get(box, "/3", box.proxies[0]).body == b"x" * 150_000
        with Browser(box, box.proxies[0]) as browser:
            browser.send("/1000000")
            with browser.connection.getresponse() as endless:
                endless.read(10)
        wait_until(lambda: box.record.verdicts == {"ok": 1, "hung up": 1})


async def divide_later(visit):
    return 1 / 0


@pytest.mark.parametrize(
    ("handler", "error"),
    [(lambda v: 1 / 0, ZeroDivisionError), (divide_later, ZeroDivisionError), (lambda v: "text", TypeError)],
)
def test_a_broken_handler_gives_500_and_its_error_at_the_end(handler, error):
    with pytest.raises(error), Sandbox(Shop(handler=handler), 0) as box:
        assert get(box, "/").status == 500


def test_pipelined_requests_overlap_and_are_answered_in_order_and_head_has_no_body():
    with Sandbox(proxies=0) as box:
        answer = exchange(box, b"HEAD / HTTP/1.1\r\n\r\nGET /ip HTTP/1.0\r\n\r\n")
        assert answer.split(b"\r\n\r\n")[2:] == [b"127.0.0.1\n"]
        assert box.record.overlaps == 1


@pytest.mark.parametrize("junk", [b"\x16\x03\x01", b"GET\r\n\r\n", b"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n"])
def test_what_is_not_http_gets_400(junk):
    with Sandbox(proxies=0) as box:
        assert exchange(box, junk).startswith(b"HTTP/1.1 400")


async def test_it_serves_an_async_test():
    with Sandbox(proxies=1) as box:
        async with aiohttp.ClientSession() as client, client.get(box.url + "ip", proxy=box.proxies[0]) as ip:
            assert await ip.text() == box.exits[0] + "\n"


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: Shop(limit=5), "limit"),
        (lambda: Shop(on_limit="429"), "on_limit"),
        (lambda: Shop(per_page=0), "per_page"),
        (lambda: Sandbox(proxies=-1), "proxies"),
        (lambda: Sandbox(sites=0), "sites"),
    ],
)
def test_a_bad_option_is_named(build, name):
    with pytest.raises(UsageError, match=name):
        build()
