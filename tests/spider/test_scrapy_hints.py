"""What is said to those who bring a spider from Scrapy."""

import pytest

from crawler import LinkExtractor, Rule, Spider, UsageError
from crawler.spider import build_spider, load_spider
from crawler.testing import make_response, run_callback

SCRAPYS_OWN = "import scrapy\nclass Quotes(scrapy.Spider):\n    name = 'sayings'\n"


class Recorder(list):
    warning = list.append


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("custom_settings", {"DEPTH_LIMIT": 2, "OTHER": 1}, "DEPTH_LIMIT is job.max_depth"),
        ("user_agent", "mine", "`headers`"),
        ("from_crawler", classmethod(print), "`open`"),
        ("rules", [Rule(LinkExtractor())], "CrawlSpider"),
        ("sitemap_urls", ["https://shop.test/sitemap.xml"], "SitemapSpider"),
    ],
)
def test_what_does_nothing_here_is_named(name, value, advice):
    [warning] = build_spider(type("Ported", (Spider,), {name: value, "log": Recorder()}), {}).log
    assert warning.startswith(f"{name} is ignored") and advice in warning


def test_a_spiders_own_use_of_such_a_name_is_left_alone():
    class Own(Spider):
        user_agent: str = "mine"
        rules = ["no spam"]
        log = Recorder()

    assert build_spider(Own, {}).log == []


def test_self_crawler_says_what_to_use_and_is_still_a_free_name():
    class Mixin:
        crawler = "the mixin's"

    class Mixed(Spider, Mixin):
        pass

    class Own(Spider):
        crawler: str

    with pytest.raises(AttributeError, match=r"self\.stats"):
        Spider().crawler.stats.inc_value("pages")
    assert not hasattr(Spider(), "crawler")
    assert Mixed().crawler == "the mixin's"
    assert build_spider(Own, {"crawler": "mine"}).crawler == "mine"
    with pytest.raises(UsageError, match="crawler"):
        build_spider(Own, {})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spiders").mkdir()
    return tmp_path / "spiders"


@pytest.mark.parametrize("spec", ["sayings", "quotes", "spiders/quotes.py", "spiders/quotes.py:Quotes"])
def test_a_spider_of_scrapys_own_class_is_told_what_to_change(folder, spec):
    pytest.importorskip("scrapy")
    (folder / "quotes.py").write_text(SCRAPYS_OWN)
    with pytest.raises(UsageError, match=r"Quotes extends Scrapy's Spider.*Change the import.*add-on") as error:
        load_spider(spec)
    assert "no spider" not in str(error.value)


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("from crawler.linkextractors import LinkExtractor", "from crawler import CrawlSpider"),
        ("import crawler as scrapy\nclass Book(scrapy.Item): ...", "Scrapy's own Item"),
    ],
)
def test_an_import_that_was_changed_too_eagerly_is_explained(folder, source, advice):
    (folder / "books.py").write_text(source)
    with pytest.raises(UsageError, match=advice):
        load_spider("books")


def test_scrapys_own_requests_and_extractors_are_named():
    scrapy = pytest.importorskip("scrapy")

    class Mixed(Spider):
        def parse(self, response):
            yield scrapy.Request(response.url)

    with pytest.raises(UsageError, match="Scrapy's own Request"):
        run_callback(Mixed, make_response("<p>"))
    with pytest.raises(UsageError, match="Scrapy's own LinkExtractor"):
        Rule(pytest.importorskip("scrapy.linkextractors").LinkExtractor())
