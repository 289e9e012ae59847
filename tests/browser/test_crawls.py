"""Crawls that render some of their pages, judged by what the shop saw."""

import math
from pathlib import Path

import pytest

from crawler.sandbox import Reply, Sandbox, Scripts, Shop
from tests.browser import spiders
from tests.browser.spiders import Built, Member, Mixed
from tests.support.crawls import every
from tests.support.runs import eventually

pytestmark = pytest.mark.asyncio(loop_scope="package")


async def test_auto_renders_only_the_callback_that_needs_it_and_soon_stops_paying_twice(crawl):
    with Sandbox(Shop(5, per_page=1, latency=0, handler=Scripts(["product"])), proxies=2) as sandbox:
        items, summary = await crawl(Built, sandbox, {"engine.concurrency": 1}, url=sandbox.url, render="auto")
    assert sorted(item["id"] for item in items) == every(5)
    assert all(visit.query["for"].startswith("/product/") for visit in sandbox.record.visits_to("/app.js"))
    assert len(sandbox.record.visits_to("/product/")) < 2 * 5
    assert summary.bans == {}


async def test_each_route_of_a_single_page_shop_is_a_page(crawl):
    app = Reply("<body><script>document.body.innerHTML = `<p class=price>${location.hash}</p>`</script>")
    with Sandbox(Shop(latency=0, handler=lambda visit: app), proxies=1) as sandbox:
        urls = [sandbox.url + fragment for fragment in ("", "#!item/1", "#/item/2", "#top")]
        items, _ = await crawl(Mixed, sandbox, {"cache.enabled": True, "engine.concurrency": 1}, urls=urls)
    assert sorted(item["url"] for item in items) == urls[:3]


async def test_cookies_pass_both_ways_and_stay_in_their_session(crawl):
    with Sandbox(Shop(session_steps=3, handler=Scripts()), proxies=2) as sandbox:
        await crawl(Member, sandbox, url=sandbox.url)
    steps = sandbox.record.visits_to("/session/")
    assert (sandbox.record.sessions_finished, {visit.verdict for visit in steps}) == (2, {"ok"})
    assert all(visit.cookies["user"] == visit.path.split("/")[2] for visit in steps)


async def test_a_challenge_is_a_refusal_a_fault_is_not_and_robots_txt_holds(crawl):
    def handler(visit):
        first = sandbox.record.hits_by_path[visit.path] == 1
        if visit.path == "/product/1" and first:
            return Reply(sandbox.shop.captcha_page)
        if visit.path == "/product/2" and first:
            return Reply("a,b", headers={"Content-Disposition": "attachment"})
        return Reply("<script>location = '/secret'</script>") if visit.path == "/gate" else Scripts()(visit)

    with Sandbox(Shop(handler=handler, robots="User-agent: *\nDisallow: /secret"), proxies=3) as sandbox:
        urls = [f"{sandbox.url}{path}" for path in ("product/1", "product/2", "gate", "secret")]
        items, summary = await crawl(Mixed, sandbox, urls=urls)
    assert (sorted(item["url"] for item in items), summary.failed) == (urls[:2], 0)
    assert sandbox.record.visits_to("/secret") == []
    assert (sum(summary.bans.values()), summary.retries) == (1, 2)
    assert summary.bytes["datacenter"] > 10_000


async def test_a_budget_stops_a_rendered_crawl_and_counts_what_the_pages_loaded(crawl):
    def handler(visit):
        """Nearly all of the traffic is a script that only the browser asks for."""
        reply = Scripts()(visit)
        return Reply(reply.body + " " * 100_000, content_type="text/javascript") if visit.path == "/app.js" else reply

    settings = {"proxies.price.datacenter": 1000, "proxies.budget": 0.15, "engine.concurrency": 1}
    with Sandbox(Shop(20, latency=0, handler=handler), proxies=2) as sandbox:
        items, summary = await crawl(Built, sandbox, settings, url=sandbox.url)
    assert (summary.state, "proxies.budget" in summary.reason) == ("stopped", True)
    assert 0 < len(items) < 10
    assert summary.bytes["datacenter"] == pytest.approx(len(sandbox.record.visits_to("/app.js")) * 105_000, rel=0.1)


async def test_a_sessions_cookies_go_from_one_process_to_the_next(crawl, local):
    def hang_in_the_second_step(visit):
        return Reply(delay=math.inf) if visit.path == "/session/ann/2" else Scripts()(visit)

    with Sandbox(Shop(session_steps=3, handler=hang_in_the_second_step), proxies=2) as sandbox:
        spider = Path(f"{spiders.__file__}:RenderedMember")
        run = local.start(spider, sandbox)
        await eventually(lambda: sandbox.record.visits_to("/session/ann/2"))
        run.kill()
        before, sandbox.shop.handler = len(sandbox.record.visits), Scripts()
        await crawl(str(spider), sandbox, url=sandbox.url)
    later = [visit for visit in sandbox.record.visits[before:] if visit.path.startswith(("/session/", "/login"))]
    assert [visit.path for visit in later] == ["/session/ann/2", "/session/ann/3"]
    assert {(visit.verdict, visit.cookies["user"]) for visit in later} == {("ok", "ann")}
    assert all("Upgrade-Insecure-Requests" in visit.headers for visit in later), "only a browser sends it"
    assert sandbox.record.sessions_finished == 1


async def test_without_a_browser_the_rest_is_done_and_rendered_requests_are_kept(crawl, local):
    with Sandbox(Shop(handler=Scripts()), proxies=2) as sandbox:
        pages = {"urls": f"{sandbox.url}product/1", "plain": f"{sandbox.url}api/product/2"}
        spider = Path(f"{spiders.__file__}:Mixed")
        settings = {"browser.executable": "no-such-chromium", "bans.second_opinion": False}
        run = local.run(spider, sandbox, settings=settings, status=1, **pages)
        assert "apt install chromium" in run.stderr
        assert [item["url"] for item in local.items()] == [pages["plain"]]
        items, _ = await crawl(str(spider), sandbox, **pages)
    assert {"url": pages["urls"]} in items
    assert len(sandbox.record.visits_to("/api/product/2")) == 1
