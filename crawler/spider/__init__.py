"""What a spider's author subclasses, how it is loaded, and what becomes of the things that it yields."""

from crawler.spider.base import Spider, build_spider, render_mode
from crawler.spider.callbacks import call_back
from crawler.spider.codec import decode_request, encode_request
from crawler.spider.items import Item, ItemPipeline
from crawler.spider.loading import SpiderEntry, list_spiders, load_spider
from crawler.spider.results import iterate, resolve
from crawler.spider.rules import CrawlSpider, Rule
from crawler.spider.sitemaps import SitemapSpider, read_sitemap

__all__ = [
    "CrawlSpider",
    "Item",
    "ItemPipeline",
    "Rule",
    "SitemapSpider",
    "Spider",
    "SpiderEntry",
    "build_spider",
    "call_back",
    "decode_request",
    "encode_request",
    "iterate",
    "list_spiders",
    "load_spider",
    "read_sitemap",
    "render_mode",
    "resolve",
]
