"""What the browser makes of a page, and what the page can reach."""

import asyncio
import gc
import socket
import weakref

import pytest

from crawler.sandbox import Reply, Sandbox
from crawler.transport.browser import Visit
from crawler.web import CookieJar
from tests.support.servers import Microsocks, Tinyproxy
from tests.support.wire import NotedTrip

pytestmark = pytest.mark.asyncio(loop_scope="package")

DONE = "document.body.insertAdjacentHTML('beforeend', '<p id=done>done</p>')"


def script(code):
    """A page that runs the code, and then shows #done."""
    return f"<body><script>(async () => {{ {code}; {DONE} }})()</script>"


async def test_a_page_and_all_it_loads_leave_by_one_exit_and_are_counted(bench):
    for number in (0, 1):
        trip = NotedTrip()
        page = await bench.get("/product/3", proxy=number, trip=trip, expect=".price::text")
        assert (page.status, page.css("h1::text").get()) == (200, "Product 3")
        assert [answer.json()["id"] for answer in page.captured] == [3]
        # Neither the picture nor an icon.
        assert [visit.path for visit in bench.visits] == ["/product/3", "/app.js", "/api/product/3"]
        assert {(visit.ip, visit.headers["User-Agent"]) for visit in bench.visits} == {
            (bench.sandbox.exits[number], "crawler/test")
        }
        assert 6000 < sum(trip.counts) < 12_000


async def test_real_proxies_with_passwords_carry_a_page(bench):
    with Microsocks("me", "p@ss:w", source="127.0.9.1") as socks, Tinyproxy("me", "pass", source="127.0.9.2") as http:
        for proxy in (socks, http):
            await bench.get("/product/1", proxy=proxy.url, expect=".price")
            assert {visit.ip for visit in bench.visits} == {proxy.source}
            error = await bench.fail("/product/1", proxy=proxy.url.replace("me:", "me:wrong"))
            assert (error.fault, "wrong" in error.reason, bench.visits) == ("proxy", False, [])


async def test_a_page_without_expect_is_read_when_it_falls_quiet_and_text_keeps_its_letters(bench):
    cyrillic = "text/html; charset=windows-1251"
    markup = "<h1>Чай</h1>" + script("await new Promise(r => setTimeout(r, 200)); await (await fetch('/a')).text()")
    bench.pages["/old"] = Reply(markup.encode("cp1251"), 201, {"X-Shop": "1"}, content_type=cyrillic)
    bench.pages["/a"] = Reply("<b>Кофе</b>".encode("cp1251"), content_type=cyrillic)
    page = await bench.get("/old")
    assert (page.status, page.headers["X-Shop"], page.css("h1::text, #done::text").getall()) == (
        201,
        "1",
        ["Чай", "done"],
    )
    assert page.captured[0].css("b::text").get() == "Кофе"


async def test_what_is_no_page_comes_as_it_was_sent(bench):
    bench.pages["/moved"] = Reply(status=302, headers={"Location": "/product/1", "Set-Cookie": "hop=1"})
    bench.pages["/locked"] = Reply("<h1>Who?</h1>", 401, {"WWW-Authenticate": 'Basic realm="shop"'})
    bench.pages["/empty"] = Reply(status=403)
    visit = Visit()
    assert (await bench.get("/moved", visit=visit)).headers["Location"] == "/product/1"
    assert ([one.name for one in visit.cookies], len(bench.visits)) == (["hop"], 1)
    assert [(await bench.get(path)).status for path in ("/empty", "/locked")] == [403, 401]
    echo = (await bench.get("/echo", json={"чай": 1})).json()
    assert (echo["method"], echo["headers"]["content-type"]) == ("POST", "application/json")
    assert echo["body"] == '{"\\u0447\\u0430\\u0439":1}'


async def test_a_window_that_a_click_opens_loads_through_the_pages_exit(bench):
    async def sign_in(page):
        async with page.expect_popup() as opening:
            await page.click("a")
        await (await opening.value).wait_for_selector("#done")

    bench.pages |= {"/opener": "<a target=_blank href=http://other.test/window>Sign in</a>", "/window": script("")}
    await bench.get("/opener", on_page=sign_in, expect="a")
    assert {(visit.path, visit.ip) for visit in bench.visits} == {
        (path, bench.sandbox.exits[0]) for path in ("/opener", "/window")
    }


async def test_a_websocket_to_another_host_goes_through_the_pages_exit(bench):
    bench.pages["/live"] = script("await new Promise(r => new WebSocket('ws://other.test/prices').onclose = r)")
    await bench.get("/live", expect="#done")
    assert [visit.ip for visit in bench.visits if visit.path == "/prices"] == bench.sandbox.exits[:1]


@pytest.mark.parametrize("code", ["stop()", "location = 'shop-app://open'"])
async def test_a_page_that_breaks_off_its_own_parsing_is_read(bench, code):
    bench.pages["/abrupt"] = script(code)
    with bench.setting("engine.timeout", 3600):
        assert (await asyncio.wait_for(bench.get("/abrupt", expect="#done"), 30)).css("#done")


async def test_a_page_moves_on_only_where_it_may(bench):
    bench.pages["/gate"] = "<script>location = '/product/2'</script>"
    assert (await bench.get("/gate", expect=".price")).url.endswith("/product/2")
    page = await bench.get("/gate", visit=Visit(may_open=lambda url: False))
    assert (page.status, page.headers["Location"], len(bench.visits)) == (303, f"{bench.sandbox.url}product/2", 1)


async def test_cookies_go_in_and_out_and_nothing_stays_behind(bench):
    look = "document.title = [document.cookie, localStorage.a, sessionStorage.a, name].join('|')"
    keep = (
        "document.cookie = 'made=1'; document.cookie = 'old=; max-age=0'; localStorage.a = sessionStorage.a = name = 1"
    )
    bench.pages["/state"] = script(f"{look}; {keep}")
    url, jar = "http://shop.test/state", CookieJar()
    jar.store(url, ["sid=1; HttpOnly; Domain=shop.test", "old=1", "odd=\udcff"])
    visit = Visit(list(jar))
    page = await bench.get(url, visit=visit, cookies={"own": 1}, expect="#done")
    assert bench.visits[0].cookies == {"sid": "1", "old": "1", "own": "1"}
    assert page.css("title::text").get() == "old=1; own=1|||"
    assert {(one.name, one.host_only) for one in visit.cookies} == {("sid", False), ("made", True), ("odd", True)}
    for session in (None, "another"):
        assert (await bench.get(url, session=session, expect="#done")).css("title::text").get() == "|||"


async def test_credentials_go_only_to_the_requests_own_origin(bench):
    bench.pages["/mixed"] = script("await fetch('/ip'); await fetch('http://other.test/ip', {mode: 'no-cors'})")
    await bench.get("http://shop.test/mixed", headers={"Authorization": "Bearer 1"}, expect="#done")
    sent = [(visit.host, "Authorization" in visit.headers) for visit in bench.visits]
    assert sent == [("shop.test", True), ("shop.test", True), ("other.test", False)]


async def test_a_public_page_reaches_nothing_private_and_nothing_directly(bench, tmp_path):
    (tmp_path / "secret.js").write_text("document.title = 'read'")
    with socket.socket(type=socket.SOCK_DGRAM) as stun:
        stun.bind(("127.0.0.1", 0))
        stun.setblocking(False)
        private = bench.sandbox.url
        bench.pages["/nosy"] = f'<script src="file://{tmp_path}/secret.js"></script><iframe src="{private}ip"></iframe>'
        bench.pages["/nosy"] += script(f"""
            await fetch('{private}ip', {{mode: 'no-cors'}}).catch(() => 0);
            await new Promise(r => new WebSocket('{private.replace("http", "ws")}ip').onerror = r);
            const call = new RTCPeerConnection({{iceServers: [{{urls: 'stun:127.0.0.1:{stun.getsockname()[1]}'}}]}});
            call.createDataChannel('a');
            await call.setLocalDescription();
            await new Promise(r => {{ call.onicecandidate = e => e.candidate || r(); setTimeout(r, 700) }})""")
        page = await bench.get("http://shop.test/nosy", expect="#done")
        with pytest.raises(BlockingIOError):
            stun.recv(1)
    assert ([visit.path for visit in bench.visits], page.css("title").get()) == (["/nosy"], None)
    assert bench.sandbox.record.direct_hits == 0


async def test_the_browsers_own_requests_reach_no_proxy(bench):
    bench.pages["/form"] = "<form><input name=email><input name=name><input name=city><input type=password></form>"
    before = bench.sandbox.farm[1].connections
    await bench.get("http://shop.test/form", proxy=1)
    assert bench.sandbox.farm[1].connections == before + 1


async def test_only_the_authorities_in_ssl_cert_file_are_added(bench):
    assert (await bench.get("https://shop.test/product/1", proxy=bench.trusted.proxies[0], expect=".price")).captured
    with Sandbox(proxies=1, tls=True) as stranger:
        errors = [await bench.fail(stranger.url, proxy=proxy) for proxy in (stranger.proxies[0], None)]
    assert [error.fault for error in errors] == ["certificate", "request"]
    assert "SSL_CERT_FILE" in errors[0].reason
    assert stranger.record.requests == 0


async def test_a_page_is_freed_without_the_cycle_collector(bench):
    gc.disable()
    try:
        visit = Visit()
        await bench.get("/product/1", visit=visit, expect=".price")
        last_seen = weakref.ref(visit)
        del visit
        await bench.get("/product/2", expect=".price")
        assert last_seen() is None
    finally:
        gc.enable()


async def test_the_limits_hold(bench):
    bench.pages["/large"] = "<p>" + "tea " * 2000
    bench.pages["/growing"] = script("document.body.append('tea '.repeat(2000))")
    bench.pages["/restless"] = "<script>location.reload()</script>"
    with bench.setting("limits.body", 5000), bench.setting("limits.redirects", 1):
        for path in ("/large", "/growing"):
            error = await bench.fail(path, expect="#done")
            assert (error.fault, "limits.body" in error.reason) == ("request", True)
        assert (await bench.fail("/restless")).fault == "browser"
    assert len(bench.visits) == 2
