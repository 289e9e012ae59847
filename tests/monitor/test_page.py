import re
import signal
from contextlib import aclosing

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from crawler.broker.notes import Cooldown
from crawler.monitor.connection import Connection
from crawler.monitor.server import serve
from crawler.reports.records import Event, KeptPage, Reading, Wait
from crawler.settings import load_settings
from tests.support.browser import Chromium
from tests.support.figures import HOUR, StagedJob, list_proxies, put_notes, quarantine, report
from tests.support.runs import eventually
from tests.support.servers import RedisServer

MARKUP = "<img src=x onerror=window.ran=1><script>window.ran=1</script>"


class NamingChromium(Chromium):
    """Takes every name under .test for this machine."""

    def command(self):
        return [str(word).replace("rules=", "rules=MAP *.test 127.0.0.1, ") for word in super().command()]


async def on_screen(tab, selector):
    box = await tab.evaluate(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")
    width, height = await tab.evaluate("[innerWidth, innerHeight]")
    return box["width"] > 0 and 0 <= box["left"] < box["right"] <= width and -1 <= box["top"] < box["bottom"] <= height


async def reload(tab):
    await tab.evaluate("document.body.replaceChildren()")
    await tab.call("Page.reload")


@pytest.fixture(scope="module")
def chromium():
    with NamingChromium() as chromium:
        yield chromium


@pytest.fixture
async def tab(chromium):
    async with chromium.tab() as tab:
        yield tab
        assert tab.errors == []


async def test_a_busy_cluster_is_shown_live_with_nothing_from_outside(memory, tab):
    proxies = await list_proxies(memory, [f"10.0.0.{n}:80:user:secret-{n}" for n in range(100, 160)])
    await quarantine(memory, [proxy.id for proxy in proxies[12:]], "shop.example")
    await (await StagedJob.create(memory, "old job/1")).job.set_state("cancelled")
    staged = await StagedJob.create(memory)
    await staged.end(41)
    await staged.end(2, ("https://shop.example/broken", "500 five times"))
    await staged.note(
        "nodes", {"web-0": report(at=staged.now + HOUR, waits=[Wait("pool", "shop.example", usable=12, total=60)])}
    )
    readings = {n: Reading(staged.now - 2000 * (9 - n), 4 * n, 0, 8 * n, 6 * n, 2 * n, 1) for n in range(9)}
    await staged.note("pulse", readings)

    async with serve(memory, token="open") as url:
        await tab.open(url + "?token=open")
        await tab.sees("limited by the pool: 12 of 60 exits usable", "#diagnosis")
        assert "quarantined 48" in await tab.text("#pools")
        assert "web-0" in await tab.text("#nodes")
        assert "https://shop.example/broken" in await tab.text("#failures")
        assert "success 75%" in await tab.text("#success")
        assert await tab.evaluate("document.querySelector('#throughput .line.pages').getTotalLength()") > 100
        assert await tab.evaluate("location.href") == url + "#job=shop"

        await tab.sees("1–25 of 60")
        await tab.click("#proxy-next")
        await tab.sees("10.0.0.125:80", "#proxy-table td")
        await tab.click("[data-sort=label]")
        await tab.click("[data-sort=label]")
        await tab.sees("10.0.0.159:80", "#proxy-table td")
        await tab.type("#proxy-search", "free")
        await tab.sees("1–12 of 12")

        await staged.end(1200)
        assert "secret" not in await tab.text()
        await tab.sees("1,241", "#tiles")
        await tab.click("#jobs tr:nth-child(2) a")
        await tab.sees("old job/1", "#headline")
        await tab.resize(400, 800)
        assert await tab.evaluate("document.documentElement.scrollWidth") <= 400
    assert [each for each in tab.requested if not each.startswith(url)] == []


async def test_scraped_text_stays_text_and_a_kept_page_does_not_run(memory, tab):
    [proxy] = await list_proxies(memory, ["10.0.0.1:80"])
    await quarantine(memory, [proxy.id], "shop.example", MARKUP)
    staged = await StagedJob.create(memory, query=MARKUP)
    await staged.end(1, (MARKUP, MARKUP))
    await staged.count({"ban:captcha": 1})
    await staged.note("nodes", {"web-0": report(at=staged.now + HOUR, waits=[Wait("paused", "shop.example", MARKUP)])})
    await staged.note("events", {0: Event(staged.now, "web-0", "fell back", MARKUP)})
    await staged.note("pages", {"captcha 0": KeptPage(0, "https://shop.example/", 200, MARKUP, "", MARKUP.encode())})
    ran = "window.ran ?? document.querySelectorAll('main img, main script, body > img').length"

    async with serve(memory) as url:
        await tab.open(url)
        for part in ("#headline", "#diagnosis", "#nodes", "#failures", "#jobs", "#proxies"):
            await tab.sees(MARKUP, part)
        assert await tab.evaluate(ran) == 0
        await tab.open(await tab.evaluate("document.querySelector('#traffic a').href"))
        await tab.sees(MARKUP, "pre")
        assert await tab.evaluate(ran) == 0


async def test_the_page_says_when_there_is_no_job_no_store_or_no_monitor(tab):
    with RedisServer() as redis:
        settings = load_settings(overrides={"redis.url": redis.url}, environ={})
        async with aclosing(Connection(settings)) as connection, serve(connection) as url:
            await tab.open(url)
            await tab.sees("No jobs yet")
            redis.kill()
            await tab.sees("The store is down", "#alerts")
            redis.start()
            await tab.sees(" ms", "#store")
            assert await tab.text("#alerts") == ""
    await tab.sees("The monitor does not answer", "#alerts")


async def test_a_failing_job_is_red_and_every_failure_can_be_seen_by_kind(memory, tab):
    staged = await StagedJob.create(memory, "my shop")
    for n in range(25):
        await staged.end(1, (f"https://shop.example/{n}", f"ValueError: no price in item {n}"))
    await staged.end(3, ("https://shop.example/gone", "status 400"))
    await staged.count({"attempt:ok:direct:": 28})
    await staged.note("nodes", {"web-0": report(at=staged.now + HOUR, waits=[Wait("rate", "shop.example", rate=10)])})

    async with serve(memory, flags=["--redis", "redis://r"]) as url:
        await tab.open(url)
        assert "site.rate" not in await tab.sees("28 of 28 requests failed, most often: ValueError", "#diagnosis")
        assert await tab.text("#diagnosis > .stopped:first-child[data-code=failing]")
        assert "failing" in await tab.text("#headline")
        assert re.search(r"Success\s+0%", await tab.text("#tiles"))
        assert re.search(r"ValueError\s+25\s+status 400\s+3", await tab.sees("1–10 of 28", "#failures"))
        assert await tab.text("#failures code") == "crawler jobs retry 'my shop' --redis redis://r"

        await tab.click("#failures td button")
        seen = set()
        for rows in ("1–10 of 25", "11–20 of 25", "21–25 of 25"):
            seen |= set(re.findall(r"no price in item (\d+)", await tab.sees(rows, "#failures")))
            await tab.click("#failure-next")
        assert len(seen) == 25
        await reload(tab)
        await tab.sees("21–25 of 25", "#failures")


async def test_the_address_names_the_job_and_a_missing_one_is_not_replaced(memory, tab):
    first = await StagedJob.create(memory, "first")
    await first.queue(994)
    await first.end(6)
    async with serve(memory) as url:
        await tab.open(url)
        await tab.sees("first", "#headline")
        await StagedJob.create(memory, "second")
        await first.job.set_state("cancelled")
        await tab.sees("2 jobs", "header")
        assert "6 of 1,000" in await tab.sees("cancelled", "#headline")
        assert await tab.evaluate("document.querySelector('.meter i').style.width") == "0.6%"

        await tab.open(url + "#job=gone")
        await tab.sees("There is no job named gone")
        assert await tab.text("#job") == ""
        await tab.click("#jobs a")
        await tab.sees("second", "#headline")


async def test_a_refused_page_and_its_proxy_lead_to_each_other_in_the_jobs_own_pool(memory, tab):
    await list_proxies(memory, ["10.9.9.9:80"], pool="another")
    banned, *_ = await list_proxies(memory, ["10.0.0.1:80", "10.0.0.1:8080", "10.0.0.3:80"])
    await quarantine(memory, [banned.id], "shop.example", "a captcha")
    page = KeptPage(0, "https://shop.example/1", 200, "a captcha", banned.label, b"Are you a robot?")
    await (await StagedJob.create(memory)).note("pages", {"captcha 0": page})

    async with serve(memory) as url:
        await tab.open(url)
        assert "10.9.9.9" not in await tab.sees("1–3 of 3", "#proxies")
        await tab.click("#traffic a.proxy")
        await tab.sees("1–1 of 1", "#proxies")
        await reload(tab)
        assert "a captcha" in await tab.sees("1–1 of 1", "#proxies")
        assert await tab.evaluate("document.querySelector('#proxy-search').value") == "10.0.0.1:80"
        await tab.open(await tab.evaluate("document.querySelector('#proxy-table a').href"))
        await tab.sees("Are you a robot?")


async def test_a_phone_shows_the_other_jobs_and_each_proxys_state_and_reason(memory, tab):
    [proxy] = await list_proxies(
        memory, ["gate.a-long-vendor-name.example:10000:customer-ann-cc-de-city-berlin:secret"]
    )
    await put_notes(memory, "dead", lambda now: {proxy.id: Cooldown("proxy", "connection refused", 0, now - 1)})
    for name in ("one", "two"):
        await StagedJob.create(memory, name)
    await tab.resize(375, 667)
    async with serve(memory) as url:
        await tab.open(url)
        await tab.sees("connection refused", "#proxy-table")
        assert await on_screen(tab, "#job-menu") and await on_screen(tab, "#job-count")
        await tab.evaluate("document.querySelector('#proxies').scrollIntoView()")
        assert await on_screen(tab, "#proxy-table .pill.dead") and await on_screen(tab, "#proxy-table td.why")
        assert await tab.evaluate("document.documentElement.scrollWidth") <= 375
    await tab.sees("The monitor does not answer", "#alerts")
    assert await tab.evaluate("scrollY") > 0 and await on_screen(tab, "#alerts .finding")


async def test_a_frozen_monitor_does_not_look_live(cli, tab):
    monitor = cli.start("monitor", "--port", "0")
    await eventually(lambda: "Monitor: " in monitor.stderr)
    await tab.open(re.search(r"http://\S+/", monitor.stderr)[0])
    await tab.sees("No jobs yet")
    monitor.signal(signal.SIGSTOP)
    await tab.sees("slow, or frozen", "#alerts")
    monitor.signal(signal.SIGCONT)
    await tab.sees(" ms", "#store")


async def test_a_pasted_token_signs_in_on_any_host_and_a_link_from_another_site_then_works(memory, tab):
    await StagedJob.create(memory)
    async with serve(memory, token="a+b/c=") as url:
        url = url.replace("127.0.0.1", "monitor.test")

        async def chat(request):
            return web.Response(text=f'<a href="{url}#job=shop">an alert</a>', content_type="text/html")

        await tab.open(url + "?token=a+b/c=")
        await tab.sees("shop", "#headline")
        app = web.Application()
        app.router.add_get("/", chat)
        async with TestServer(app) as elsewhere:
            await tab.open(f"http://chat.test:{elsewhere.port}/")
            await tab.sees("an alert")
            await tab.click("a")
            await tab.sees("shop", "#headline")
