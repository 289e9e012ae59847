"""What price spiders share: the product record, exact prices, id lists and common arguments."""

from crawler.market.extraction import ExtractedProduct, extract_product
from crawler.market.lists import read_ids, read_phrases, split_ids
from crawler.market.numbers import count, from_kopecks, parse_price, rating
from crawler.market.pages import UnknownLayout, dig, load_json, page_json, url_params, with_params
from crawler.market.product import AVAILABLE, OUT_OF_STOCK, REMOVED, Product
from crawler.market.spider import MarketSpider
from crawler.market.url_lists import read_urls

__all__ = [
    "AVAILABLE",
    "OUT_OF_STOCK",
    "REMOVED",
    "ExtractedProduct",
    "MarketSpider",
    "Product",
    "UnknownLayout",
    "count",
    "dig",
    "extract_product",
    "from_kopecks",
    "load_json",
    "page_json",
    "parse_price",
    "rating",
    "read_ids",
    "read_phrases",
    "read_urls",
    "split_ids",
    "url_params",
    "with_params",
]
