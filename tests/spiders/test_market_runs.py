"""The marketplace spiders under the real engine, through proxies."""

import pytest

from crawler.sandbox import Sandbox, Shop
from crawler.sandbox.markets import MARKETS
from crawler.sandbox.markets.base import GONE, ON_SALE, SOLD_OUT
from crawler.spider import load_spider


@pytest.mark.parametrize("name", MARKETS)
def test_a_crawl_outlives_a_ban_and_stores_each_product_once(simulated, name):
    market = MARKETS[name]()
    with Sandbox(Shop(handler=market.handler), proxies=6) as sandbox:
        proxies = sandbox.write_proxies(simulated.cli.folder / "proxies.txt", f"tier={load_spider(name).tier}")
        arguments = [f"-a{key}={value}" for key, value in market.arguments(sandbox.url).items()]
        pace = ["-arender=false", "--set", "proxies.interval=0", "--set", "site.rate=0"]
        simulated.cli.run("run", name, *arguments, *pace, "--proxies", proxies, "-o", "rows.jsonl", status=0)
    found = simulated.items("rows.jsonl")
    assert sorted(row["id"] for row in found) == [*market.listed, ON_SALE, SOLD_OUT, GONE]
    assert len(found) == market.expected
    assert [row["id"] for row in found if row["status"] == "removed"] == [GONE]
