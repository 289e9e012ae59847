"""What a crawl follows, and what it tells the site: rules, refreshes, Referer and sitemaps."""

import pytest

from crawler import CrawlSpider, LinkExtractor, Request, Rule, SitemapSpider, Spider, crawl
from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import UNPACED

STUB = "<meta http-equiv=refresh content='0; url=/new'>"


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Sandbox([Shop(1), Shop(1)], proxies=2) as running:
        yield running


def serve(shop, pages):
    """Returns the headers that each path is asked for with."""
    seen = {}

    def handler(visit):
        seen[visit.path] = visit.headers
        page = pages.get(visit.path)
        return Reply(page) if isinstance(page, str) else page

    shop.handler = handler
    return seen


async def items_of(spider, sandbox, **settings):
    return [item async for item in crawl(spider, settings=UNPACED | settings, proxies=sandbox.proxies)]


class Headings(Spider):
    urls: list[str]
    expect: str | None = None

    def start(self):
        return [Request(url, expect=self.expect) for url in self.urls]

    def parse(self, response):
        yield {"heading": response.css("h1::text").get()}
        yield from response.follow_all(css="a")


async def test_a_crawl_spider_follows_rules_and_refreshes_and_sends_referer(sandbox):
    (here, there), (here_url, there_url) = sandbox.shops, sandbox.urls
    links = f"<a href=/old>a</a><a href={there_url}far>b</a><a href=/away>c</a><a href=/cart>d</a>"
    pages = {"/list": links, "/old": Reply(STUB, headers={"Set-Cookie": "k7f3"}), "/new": "<h1>New</h1>"}
    seen = serve(here, pages | {"/away": Reply("", 302, {"Location": f"{there_url}moved"})})
    seen_there = serve(there, {"/far": "<h1>Far</h1>", "/moved": "<h1>Moved</h1>"})

    class ByRules(CrawlSpider):
        start_urls = [f"{here_url}list"]
        rules = [Rule(LinkExtractor(deny="cart"), "parse")]

        def parse(self, response):
            yield {"heading": response.css("h1::text").get()}

    assert sorted(item["heading"] for item in await items_of(ByRules, sandbox)) == ["Far", "Moved", "New"]
    assert "Referer" not in seen["/list"] and "/cart" not in seen
    assert (seen["/old"]["Referer"], seen["/new"]["Cookie"]) == (f"{here_url}list", "k7f3")
    assert seen_there["/far"]["Referer"] == seen_there["/moved"]["Referer"] == here_url


async def test_a_plain_spider_does_neither_and_hears_of_the_setting_once(sandbox, capsys):
    seen = serve(sandbox.shop, {"/a": f"{STUB}<a href=/b>b</a>", "/b": STUB})
    assert await items_of(Headings(urls=[f"{sandbox.url}a"]), sandbox) == [{"heading": None}] * 2
    assert "/new" not in seen and "Referer" not in seen["/b"]
    assert capsys.readouterr().err.count("follow.meta_refresh") == 1


async def test_what_is_expected_is_looked_for_where_the_refresh_leads(sandbox):
    serve(sandbox.shop, {"/old": STUB, "/new": "<h1>New</h1>"})
    spider = Headings(urls=[f"{sandbox.url}old"], expect="h1")
    assert await items_of(spider, sandbox, **{"follow.meta_refresh": True}) == [{"heading": "New"}]


async def test_the_refresh_of_a_block_page_is_not_followed(sandbox):
    block = f"<title>Just a moment...</title>{STUB}<script>window._cf_chl_opt={{}}</script>Checking your browser"
    seen = serve(sandbox.shop, {"/old": block})
    settings = {"follow.meta_refresh": True, "job.max_time": 0.5}
    assert await items_of(Headings(urls=[f"{sandbox.url}old"]), sandbox, **settings) == []
    assert "/old" in seen and "/new" not in seen


async def test_a_sitemap_may_be_larger_than_a_page(sandbox):
    entries = "".join(f"<url><loc>{sandbox.url}{name}</loc></url>" for name in ("small", "large"))
    padding = " " * 200_000
    serve(sandbox.shop, {"/map": f"<urlset>{padding}{entries}</urlset>", "/small": "<h1>Small", "/large": padding})

    class Mapped(SitemapSpider):
        sitemap_urls = [f"{sandbox.url}map"]
        parse = Headings.parse

    assert await items_of(Mapped, sandbox, **{"limits.body": 100_000}) == [{"heading": "Small"}]
