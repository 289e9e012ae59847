import pytest

from crawler import Banned, Spider
from crawler.base.errors import UsageError
from crawler.testing import make_response, run_callback, saved_page


class Shop(Spider):
    allowed_domains = ["example.com"]
    item_key = "name"

    async def open(self):
        self.unit = "pc"

    async def parse(self, response, shelf=None):
        for name in response.css("b::text").getall():
            yield {"name": name, "unit": self.unit, "shelf": shelf}
        for request in response.follow_all(css="a"):
            yield request

    def careless(self, response):
        return response.follow("/", lambda response: None)


def test_a_saved_page_gives_what_a_crawl_would(tmp_path):
    path = tmp_path / "page.html"
    path.write_bytes("<b>Чай</b><b>Чай</b><a href=/2></a><a href=tel:1></a><a href=//x.test></a>".encode("cp1251"))
    result = run_callback(Shop, saved_page(path, cb_kwargs={"shelf": 3}))
    assert result.items == [{"name": "Чай", "unit": "pc", "shelf": 3}]
    assert (result.urls, len(result.skipped)) == (["https://example.com/2"], 2)


async def test_it_also_works_inside_an_event_loop():
    assert len(run_callback(Shop(), make_response("<b>Tea</b>")).items) == 1


def test_a_block_page_never_reaches_the_callback():
    with pytest.raises(Banned, match="403"):
        run_callback(Shop, make_response("<b>Tea</b>", status=403))


def test_a_request_that_could_not_be_queued_fails_the_test():
    with pytest.raises(UsageError, match="not a method"):
        run_callback(Shop, make_response("<b>Tea</b>"), "careless")
