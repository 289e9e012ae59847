"""The marketplace spiders, on look-alikes that want a script's cookie."""

import pytest

from crawler.sandbox import Sandbox, Shop
from crawler.sandbox.markets import MARKETS
from crawler.sandbox.markets.base import QUERY
from crawler.settings import load_settings
from crawler.spider import build_spider, load_spider

pytestmark = pytest.mark.asyncio(loop_scope="package")


@pytest.mark.parametrize(
    ("name", "trouble"), [("ozon", {"block_at": [2, 3, 4]}), ("avito", {"cookie_life": 2, "block_at": []})]
)
async def test_a_session_is_rendered_once_and_again_only_when_its_cookie_is_no_good(name, trouble, crawl):
    market = MARKETS[name](scripted=True, **trouble)
    with Sandbox(Shop(handler=market.handler), proxies=3) as sandbox:
        rows, _ = await crawl(name, sandbox, tier="residential", query=QUERY, base_url=sandbox.url)
    assert sorted(row["id"] for row in rows) == list(market.listed)
    # Only a browser's navigation has this header.
    assert sum("Upgrade-Insecure-Requests" in visit.headers for visit in sandbox.record.visits) == 2


@pytest.mark.parametrize("name", ["ozon", "avito"])
async def test_the_default_is_auto_only_where_there_is_a_browser(name):
    async def first_requests(overrides, **arguments):
        spider = build_spider(load_spider(name), {"ids": "1000001,1000002", **arguments})
        spider.config = load_settings(overrides=overrides, environ={})
        return [request.render async for request in spider.start()]

    assert await first_requests({}) == [True, "auto"]
    assert await first_requests({}, render="true") == [True, True]
    assert await first_requests({}, render="false") == [None, None]
    assert await first_requests({"browser.executable": "no-such-chromium"}) == [None, None]
