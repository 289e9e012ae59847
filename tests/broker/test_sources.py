"""A source such as http://host:3128 is one proxy, unless it serves a list."""

import asyncio

import pytest

from crawler import Request, Spider, crawl
from crawler.broker import load_sources, refresh_sources
from crawler.broker.exits import decode_listings
from crawler.settings import load_settings
from crawler.store import open_store
from tests.support.programs import free_port
from tests.support.wire import WireServer, answer, replies


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def test_a_crawl_goes_through_a_proxy_given_by_its_bare_address():
    class One(Spider):
        def start(self):
            yield Request("http://shop.test/")

        def parse(self, response):
            yield {"text": response.text}

    async def proxy(peer):
        while head := await peer.request():
            await peer.send(answer(b"relayed") if head.startswith(b"GET http://") else answer(status=400))

    server = await WireServer(proxy).start()
    settings = {"proxies.interval": 0, "robots.obey": False}
    items = [item async for item in crawl(One, proxies=[server.url.rstrip("/")], settings=settings)]
    await server.stop()
    assert items == [{"text": "relayed"}]


async def test_a_list_that_goes_down_stays_a_list_and_a_proxy_is_asked_once():
    vendor = await WireServer(replies(answer(b"gw.test:8000"), answer(status=503))).start()
    proxy = await WireServer(replies(answer(status=400))).start()
    dead = f"127.0.0.1:{free_port()}"
    sources = [vendor.url.rstrip("/"), proxy.url.rstrip("/"), f"http://{dead}"]
    settings = load_settings(overrides={"proxies.sources": sources, "proxies.refresh": 0.01}, environ={})
    store = await open_store(settings)
    pool = store.pool("default")
    await load_sources(pool, settings)
    refreshing = asyncio.create_task(refresh_sources(pool, settings))
    while len(vendor.requests) < 3:
        await asyncio.sleep(0.01)
    refreshing.cancel()
    assert len(proxy.requests) == 1
    await load_sources(pool, settings)
    listed = [one.address for proxies in decode_listings(await pool.sources()).values() for one in proxies]
    await asyncio.gather(store.close(), vendor.stop(), proxy.stop())
    assert sorted(listed) == sorted(["gw.test:8000", proxy.proxy().address, dead])
