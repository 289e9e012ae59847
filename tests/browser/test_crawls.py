"""Whole crawls with a browser, judged by what the shop saw."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from crawler.sandbox import Reply, Sandbox, Scripts, Shop
from tests.support.crawls import Crawls, every
from tests.support.processes import descendants, is_running
from tests.support.runs import wait_until

BUILT, MIXED, MEMBER = (
    Path(f"{Path(__file__).with_name('spiders.py')}:{name}") for name in ("Built", "Mixed", "Member")
)
NO_BROWSER = {"browser.executable": "no-such-chromium"}


def page_of(visit):
    """The page that a request was made for."""
    path = visit.query.get("for") or visit.path.removeprefix("/api")
    return "/page/1" if path == "/" else path


def test_two_processes_render_each_page_through_one_exit_at_the_pace(cli, redis_url):
    with Sandbox(Shop(10, per_page=5, handler=Scripts()), proxies=3, tls=True) as sandbox:
        crawls = Crawls(cli, redis_url)
        crawls.run(BUILT, sandbox, "--processes", 2, settings={"proxies.interval": 0.5, "browser.pages": 2})
    assert crawls.ids() == every(10)
    assert {item["captured"] for item in crawls.items()} == {1}
    pages, turns = defaultdict(list), defaultdict(list)
    for visit in sandbox.record.visits:
        pages[page_of(visit)].append(visit)
    for visits in pages.values():
        assert len({visit.ip for visit in visits}) == 1
        turns[visits[0].ip].append((visits[0].arrived, visits[-1].arrived))
    assert sorted(map(len, pages.values())) == [1] + [3] * 12  # robots.txt, and each page with its script and data
    assert all(later[0] - earlier[1] > 0.45 for ours in turns.values() for earlier, later in pairwise(ours))
    assert sandbox.record.direct_hits == 0
    assert len({visit.headers["User-Agent"] for visit in sandbox.record.visits}) == 1


def test_auto_renders_only_the_callback_that_needs_it_and_soon_stops_paying_twice(local):
    with Sandbox(Shop(10, per_page=2, handler=Scripts(["product"])), proxies=2) as sandbox:
        local.run(BUILT, sandbox, "--concurrency", 1, render="auto")
    assert local.ids() == every(10)
    assert all(page_of(visit).startswith("/product/") for visit in sandbox.record.visits_to("/app.js"))
    assert len(sandbox.record.visits_to("/product/")) <= 10 + 5
    assert local.quarantined() == []


def test_cookies_pass_both_ways_and_stay_in_their_session(local):
    with Sandbox(Shop(session_steps=3, handler=Scripts()), proxies=2) as sandbox:
        local.run(MEMBER, sandbox)
    steps = sandbox.record.visits_to("/session/")
    assert (sandbox.record.sessions_finished, {visit.verdict for visit in steps}) == (2, {"ok"})
    assert all(visit.cookies["user"] == visit.path.split("/")[2] for visit in steps)


def test_a_challenge_is_a_refusal_a_fault_is_not_and_robots_txt_holds(local):
    def handler(visit):
        first = sandbox.record.hits_by_path[visit.path] == 1
        if visit.path == "/product/1" and first:
            refused.append(visit.ip)
            return Reply(sandbox.shop.captcha_page)
        if visit.path == "/product/2" and first:
            return Reply("a,b", headers={"Content-Disposition": "attachment"})
        return Reply("<script>location = '/secret'</script>") if visit.path == "/gate" else Scripts()(visit)

    refused = []
    with Sandbox(Shop(handler=handler, robots="User-agent: *\nDisallow: /secret"), proxies=3) as sandbox:
        urls = [f"{sandbox.url}{path}" for path in ("product/1", "product/2", "gate", "secret")]
        summary = local.run(MIXED, sandbox, urls=",".join(urls)).json()
    assert (sorted(item["url"] for item in local.items()), summary["failed"]) == (urls[:2], 0)
    assert sandbox.record.visits_to("/secret") == []
    assert (len(refused), len(local.quarantined())) == (1, 1)


def test_plain_pages_pass_a_busy_browser_which_dies_with_its_process(local):
    def handler(visit):
        return Reply("<script>for (;;);</script>") if visit.path == "/loop" else None

    with Sandbox(Shop(handler=handler), proxies=6) as sandbox:
        urls, plain = (",".join(f"{sandbox.url}{path}{n}" for n in range(1, 31)) for path in ("loop?", "product/"))
        run = local.start(MIXED, sandbox, "--concurrency", 4, settings={"browser.pages": 1}, urls=urls, plain=plain)
        wait_until(lambda: len(sandbox.record.visits_to("/product/")) == 30 and sandbox.record.visits_to("/loop"))
        assert len(sandbox.record.visits_to("/loop")) == 1
        started = descendants(run.pid)
        assert any("--type=renderer" in command for command in started.values())
        run.kill()
        wait_until(lambda: not any(map(is_running, started)), what="Chromium to end")


def test_without_a_browser_the_rest_is_done_and_rendered_requests_are_kept(local):
    with Sandbox(Shop(handler=Scripts()), proxies=2) as sandbox:
        pages = {"urls": f"{sandbox.url}product/1", "plain": f"{sandbox.url}api/product/2"}
        run = local.run(MIXED, sandbox, settings=NO_BROWSER, status=1, **pages)
        assert "apt install chromium" in run.stderr
        assert [item["url"] for item in local.items()] == [pages["plain"]]
        local.run(MIXED, sandbox, **pages)
    assert [item["url"] for item in local.items()] == [pages["plain"], pages["urls"]]


def test_a_plain_crawl_of_shells_suggests_render(local):
    with Sandbox(Shop(handler=Scripts()), proxies=0) as sandbox:
        run = local.run(BUILT, sandbox, render=False, expecting=False)
    assert len(re.findall("empty shell.*render", run.stderr)) == 1


def test_fetch_renders_and_saves_a_screenshot(cli):
    with Sandbox(Shop(handler=Scripts()), proxies=0) as sandbox:
        assert "try --render" in cli.run("fetch", f"{sandbox.url}product/7", status=0).stderr
        run = cli.run("fetch", f"{sandbox.url}product/7", "--screenshot", "page.png", status=0)
    assert "<h1>Product 7</h1>" in run.stdout
    assert (cli.folder / "page.png").read_bytes().startswith(b"\x89PNG")
