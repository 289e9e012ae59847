"""`crawler.Downloader`, with no spider."""

import asyncio

import pytest

from crawler import Downloader, DownloadError, Request, UsageError
from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import UNPACED, every, well_behaved


@pytest.fixture
def settings(tmp_path):
    return UNPACED | {"engine.state_dir": str(tmp_path)}


async def test_it_retries_past_blocked_and_dead_exits(settings):
    with Sandbox(Shop(), proxies=6) as sandbox:
        sandbox.shop.soft_banned.update(sandbox.exits[:2])
        sandbox.farm[2].kill()
        async with Downloader(sandbox.proxies, settings=settings) as downloader:
            pages = await asyncio.gather(*(downloader.fetch(Request(f"{sandbox.url}product/{n}")) for n in every(30)))
    assert [page.css("h1::text").get() for page in pages] == [f"Product {n}" for n in every(30)]
    assert well_behaved(sandbox.record)


async def test_an_answer_is_returned_and_a_failure_is_raised(settings):
    pages = {"/moved": Reply.redirect("/product/1"), "/broken": Reply("oops", 500)}
    shop = Shop(robots="User-agent: *\nDisallow: /private", handler=lambda visit: pages.get(visit.path))
    with Sandbox(shop, proxies=2) as sandbox:
        async with Downloader(sandbox.proxies, settings=settings | {"engine.retries": 1}) as downloader:
            assert (await downloader.fetch(sandbox.url + "moved")).url == sandbox.url + "product/1"
            assert (await downloader.fetch(sandbox.url + "nothing")).status == 404
            with pytest.raises(DownloadError, match="status 500; tried 2 times") as failure:
                await downloader.fetch(sandbox.url + "broken")
            assert failure.value.response.text == "oops"
            with pytest.raises(DownloadError, match=r"robots\.txt"):
                await downloader.fetch(sandbox.url + "private")
    assert not sandbox.record.visits_to("/private")


async def test_a_session_keeps_its_exit_and_cookies(settings):
    async def walk(name):
        for step in every(5):
            await downloader.fetch(Request(f"{sandbox.url}session/{name}/{step}", session=name))

    with Sandbox(Shop(), proxies=4) as sandbox:
        async with Downloader(sandbox.proxies, settings=settings) as downloader:
            await asyncio.gather(*map(walk, "abc"))
    record = sandbox.record
    assert (record.sessions_finished, record.ip_changes, record.foreign_cookies, record.missing_cookies) == (3, 0, 0, 0)


async def test_two_on_one_redis_never_share_an_exit(redis_url, settings):
    async def work(first):
        async with Downloader(sandbox.proxies, redis=redis_url, settings=settings) as downloader:
            await asyncio.gather(*(downloader.fetch(f"{sandbox.url}product/{n}") for n in range(first, 41, 2)))

    with Sandbox(Shop(latency=0.02), proxies=3) as sandbox:
        await asyncio.gather(work(1), work(2))
    assert len({visit.path for visit in sandbox.record.visits_to("/product/")}) == 40
    assert well_behaved(sandbox.record)


async def test_misuse_is_named(settings):
    with pytest.raises(UsageError, match="empty"):
        Downloader([], settings=settings)
    with pytest.raises(UsageError, match="async with"):
        await Downloader(settings=settings).fetch("http://127.0.0.1/")
