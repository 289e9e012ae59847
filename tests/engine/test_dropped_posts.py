"""A POST that got no answer may have taken effect, so sending it again costs a retry (RFC 9110, 9.2.2)."""

import pytest

from crawler import Request, Spider, crawl
from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import UNPACED


class Order(Spider):
    name = "order"
    url: str

    async def start(self):
        yield Request(self.url)

    def parse(self, response):
        yield Request(self.url + "order", data={"product": "1"})


@pytest.mark.parametrize(("proxies", "retries"), [(0, 0), (0, 1), (2, 0)])
async def test_a_post_on_a_connection_that_drops_is_repeated_only_as_a_retry(proxies, retries, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = Shop(handler=lambda visit: Reply(raw=b"") if visit.method == "POST" else None)
    with Sandbox(shop, proxies=proxies) as sandbox:
        settings = UNPACED | {"engine.retries": retries}
        summary = await crawl(Order(url=sandbox.url), settings=settings, proxies=sandbox.proxies or None)
    assert (len(sandbox.record.visits_to("/order")), summary.failed) == (1 + retries, 1)
