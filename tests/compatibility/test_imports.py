"""Every import that the manual of release 0.1.0 gave still works. Add to these lists; never take away."""

from importlib import import_module

import pytest

DOCUMENTED = {
    "crawler": """Banned CrawlerError DropItem Failure FetchError FormRequest LeaseLost Proxy ProxyPool Request Response
        Retry Selector SitemapSpider Spider Transport UsageError Verdict crawl detect_ban""",
    "crawler.market": """AVAILABLE OUT_OF_STOCK REMOVED MarketSpider Product UnknownLayout count dig from_kopecks
        load_json page_json parse_price rating read_ids read_phrases split_ids url_params with_params""",
    "crawler.sandbox": "FarmProxy Gateway Handler Record Reply RotatingGateway Sandbox Shop Visit",
    "crawler.sandbox.markets": "MARKETS",
    "crawler.spider": "steps",
    "crawler.spider.steps": "convert defaults require strip_text",
    "crawler.testing": "make_response run_callback saved_page",
}


@pytest.mark.parametrize("module", DOCUMENTED)
def test_a_documented_import_works_as_a_program_s_first_line(cli, module):
    # In a process of its own, since a circle of imports may fail from one end only.
    cli.python("-c", f"from {module} import {', '.join(DOCUMENTED[module].split())}").wait(status=0)


def test_a_star_import_gives_the_documented_names():
    assert set(DOCUMENTED["crawler"].split()) <= set(import_module("crawler").__all__)
