from contextlib import aclosing

import pytest

from crawler.monitor.connection import Connection
from crawler.monitor.server import serve
from crawler.reports.records import Event, KeptPage, Pulse, Wait
from crawler.settings import load_settings
from tests.support.browser import Chromium
from tests.support.figures import HOUR, StagedJob, list_proxies, quarantine, report
from tests.support.servers import RedisServer

MARKUP = "<img src=x onerror=window.ran=1><script>window.ran=1</script>"


@pytest.fixture(scope="module")
def chromium():
    with Chromium() as chromium:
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
    pulses = {n: Pulse(staged.now - 2000 * (9 - n), 4 * n, 0, 8 * n, 6 * n, 2 * n, 1) for n in range(9)}
    await staged.note("pulse", pulses)

    async with serve(memory, token="open") as url:
        await tab.open(url + "?token=open")
        await tab.sees("limited by the pool: 12 of 60 exits usable", "#diagnosis")
        assert "quarantined 48" in await tab.text("#pools")
        assert "web-0" in await tab.text("#nodes")
        assert "https://shop.example/broken" in await tab.text("#failures")
        assert "success 75%" in await tab.text("#success")
        assert await tab.evaluate("document.querySelector('#throughput .line.pages').getTotalLength()") > 100
        assert await tab.evaluate("location.href") == url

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
