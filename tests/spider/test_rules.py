import pytest

from crawler import CrawlSpider, Failure, JsonRequest, LinkExtractor, Request, Rule, UsageError
from crawler.spider import build_spider, decode_request, encode_request
from crawler.testing import make_response, run_callback

SHOP = "https://shop.test"
PAGE = "<h1>Hi</h1><a href=/p/1>One</a><a href=/c/2>Two</a><a href=/p/3>Three</a><a href=/about>Us</a>"


class Shop(CrawlSpider):
    settings = {"site.rate": 2}
    rules = [
        Rule(LinkExtractor(allow="/p/"), "parse", cb_kwargs={"kind": str.upper}, errback="lost"),
        Rule(LinkExtractor(allow=["/c/", "/p/"])),
    ]

    async def parse(self, response, kind):
        yield {"kind": kind("product"), "text": response.meta["link_text"]}

    def parse_start_url(self, response):
        return {"start": response.url}

    def lost(self, failure):
        return {"lost": failure.request.url}


def in_another_process(request, spider):
    other = type(spider)()
    return other, decode_request(encode_request(request, spider), other)


def visit(request, spider):
    spider, request = in_another_process(request, spider)
    response = make_response(PAGE, request.url)
    response.request = request
    return run_callback(spider, response)


def test_a_link_goes_to_its_first_rule_in_any_process():
    spider = Shop()
    start = run_callback(spider, make_response(PAGE, SHOP))
    assert start.items == [{"start": f"{SHOP}/"}]
    assert start.urls == [f"{SHOP}/p/1", f"{SHOP}/p/3", f"{SHOP}/c/2"]
    product, category = visit(start.requests[0], spider), visit(start.requests[2], spider)
    assert (product.items, product.urls) == ([{"kind": "PRODUCT", "text": "One"}], [])
    assert (category.items, category.urls) == ([], start.urls)
    _, request = in_another_process(start.requests[0], spider)
    assert request.errback(Failure(request, "gone")) == {"lost": f"{SHOP}/p/1"}
    assert start.requests[2].errback is None


def test_links_requests_and_results_can_be_processed():
    class Picky(CrawlSpider):
        def __init__(self, part="/p/"):
            super().__init__()
            self.rules = [Rule(LinkExtractor(part), process_links=lambda links: links[::-1], process_request="rank")]

        def rank(self, request, response):
            return None if request.url.endswith("1") else request.replace(priority=5)

        def process_results(self, response, results):
            return [*results, {"count": len(results)}]

    result = run_callback(Picky, make_response(PAGE, SHOP, session="s"))
    assert [(each.url, each.priority, each.session) for each in result.requests] == [(f"{SHOP}/p/3", 5, "s")]
    assert result.items == [{"count": 0}]


def test_only_pages_are_searched_for_links():
    assert run_callback(Shop, make_response(PAGE, SHOP, headers={"Content-Type": "text/csv"})).urls == []


def test_it_sends_referer_unless_its_own_settings_say_otherwise():
    class Quiet(Shop):
        settings = {"follow": {"referer": False}}

    for spider, referer in ((Shop, f"{SHOP}/"), (Quiet, "")):
        assert run_callback(spider, make_response(PAGE, SHOP)).requests[0].header("Referer") == referer


def test_a_misspelt_callback_is_named_before_the_crawl():
    class Typo(CrawlSpider):
        rules = (Rule(callback="parse_itme"),)

    with pytest.raises(UsageError, match="callback='parse_itme', but Typo has no such method"):
        build_spider(Typo, {})


def test_a_json_request_sends_and_asks_for_json():
    request = JsonRequest(SHOP, data={"b": [1], "a": "я"}, dumps_kwargs={"ensure_ascii": False})
    assert (request.method, request.body.decode()) == ("POST", '{"a": "я", "b": [1]}')
    assert request.replace(data=["я"]).body.decode() == '["я"]'
    assert JsonRequest(SHOP, data={}, method="PUT").method == "PUT"
    bare = JsonRequest(SHOP, headers={"accept": "a/b"})
    assert (bare.method, bare.headers) == ("GET", {"accept": "a/b", "Content-Type": "application/json"})


def test_a_json_request_is_still_one_after_the_store():
    _, request = in_another_process(JsonRequest(SHOP, data={"page": 1}), Shop())
    assert request.replace(data={"page": 2}).json == {"page": 2}
    assert type(in_another_process(Request(SHOP, json=[]), Shop())[1]) is Request
