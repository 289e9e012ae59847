"""Any shop: the products of a whole site, or of a list of pages, with no selectors.

    crawler run products -a url=https://shop.example/ -o products.csv
    crawler run products -a urls_file=watched.txt -o history:prices.db

A shop's sitemaps are read first. Its links are followed where those are missing or do not lead to products.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from crawler import CrawlerError, Failure, Request, Response, Spider, UsageError
from crawler.bans import Robots
from crawler.market import REMOVED, ExtractedProduct, extract_product, read_urls
from crawler.market.shop_links import (
    contents_digest,
    is_worth_fetching,
    looks_like_product,
    shop_links,
    shop_of,
    without_tracking,
)
from crawler.spider.sitemaps import read_sitemap, sitemap_meta

FIELDS = ("title", "price", "old_price", "currency", "status", "sku", "gtin", "brand", "image")
# Links are followed this far from the start or from a product. Further down lie calendars and filters.
MAX_HOPS = 6
PRODUCT_SITEMAP = re.compile(r"produ[ckit]|goods|items|tovar", re.IGNORECASE)
OTHER_SITEMAP = re.compile(r"[-_](?:cat|tag|brand)|categor|image|review", re.IGNORECASE)
# Hosts that keep files in a bucket answer 403 for one that is not there.
MAY_BE_ABSENT = {"handle_httpstatus_list": [400, 401, 403, 404, 410]}

Results = Iterator[Request | dict[str, Any]]


class Products(Spider):
    """The products of any shop, by its sitemap or its links, or of a list of URLs."""

    name = "products"
    # Not the SKU: many pages have none, a removed product has only its URL, and shops reuse each other's.
    item_key = "url"
    settings = {"follow.meta_refresh": True, "follow.referer": True}

    url: str = ""  # any page of the shop to crawl
    urls_file: str = ""  # a file of product pages to read: one URL a line, or a table
    match: str = ""  # a regular expression: of the shop's products, only those whose URL has it

    def start(self) -> Iterator[Request]:
        if not (self.url or self.urls_file):
            raise UsageError("products has nothing to fetch. Give -a url=https://shop.example/ or -a urls_file=FILE.")
        try:
            re.compile(self.match)
        except re.error as error:
            raise UsageError(f"match={self.match!r} is not a regular expression: {error}.") from None
        if self.url and self.front_page().problem:
            raise UsageError(f"url: {self.front_page().problem}.")
        for url in read_urls(self.urls_file) if self.urls_file else ():
            request = Request(without_tracking(url), self.parse_listed, errback=self.gone)
            yield request.replace(meta={"listed": request.url})
        if self.url:
            front = self.front_page()
            robots = f"{'/'.join(front.url.split('/')[:3])}/robots.txt"
            yield Request(robots, self.parse_robots, errback=self.walk, headers=front.headers, meta=MAY_BE_ABSENT)

    def front_page(self) -> Request:
        """Where the walk along links begins. It has a key of its own, as a sitemap may list the same page."""
        url = self.url.strip()
        return Request(url if "://" in url else f"https://{url}", meta={"hops": 0}, dedupe_key="front page")

    def walk(self, failure: Failure | None = None) -> Iterator[Request]:
        yield self.front_page()

    def parse_robots(self, response: Response) -> Iterator[Request]:
        # A shop that has moved redirects this file too.
        shops = [shop_of(self.front_page().url), shop_of(response.url)]
        robots = Robots.parse(response.body if response.status == 200 else b"")
        sitemaps = [response.urljoin(url) for url in robots.sitemaps or ["/sitemap.xml"]]
        if self.config.robots.obey:
            agent = self.headers.get("User-Agent", "crawler")
            sitemaps = [url for url in sitemaps if shop_of(url) not in shops or robots.allows(url, agent)]
        yield from self.sitemaps(response, sitemaps, shops)

    def sitemaps(self, response: Response, urls: list[str], shops: list[str]) -> Iterator[Request]:
        """Requests for some sitemaps: only those named for products, if there are such."""
        meta = {**MAY_BE_ABSENT, **sitemap_meta(self.config.limits), "shops": shops}
        for url in [url for url in urls if lists_products(url)] or urls:
            yield response.follow(url, self.parse_sitemap, errback=self.walk, meta=meta)
        if not urls:
            yield from self.walk()

    def parse_sitemap(self, response: Response) -> Iterator[Request]:
        shops = response.meta["shops"]
        try:
            sitemap = read_sitemap(response, self.config.limits) if response.status == 200 else None
        except CrawlerError as error:
            self.log.info("Following links instead of a sitemap", url=response.url, cause=str(error))
            sitemap = None
        urls = [response.urljoin(entry["loc"]) for entry in sitemap.entries] if sitemap else []
        if sitemap and sitemap.is_index:
            yield from self.sitemaps(response, urls, shops)
            return
        suffixes = tuple(f".{shop}" for shop in shops)
        urls = [without_tracking(url) for url in urls if f".{shop_of(url)}".endswith(suffixes)]
        urls = [url for url in urls if is_worth_fetching(url, in_sitemap=True)]
        likely = urls if lists_products(response.url) else [url for url in urls if looks_like_product(url)]
        # A sitemap of categories or articles is only a place to start following links from.
        meta = {} if 2 * len(likely) >= len(urls) else {"hops": 1}
        if meta or not urls:
            yield from self.walk()
        wanted = [url for url in urls if meta or re.search(self.match, url)]
        # One page stands for the sitemap. If that is no product, the sitemap may be out of date.
        likely = [url for url in likely if re.search(self.match, url)]
        sample = likely[len(likely) // 2] if likely else None
        for url in wanted:
            if url == sample:
                yield response.follow(url, errback=self.walk, meta={**meta, "sample": True}, priority=1)
            else:
                yield response.follow(url, meta=meta)

    def parse(self, response: Response) -> Results:
        """Any page of the shop. Its links are followed if its meta counts `hops`."""
        meta = response.meta
        if "shop" in meta and shop_of(response.url) != meta["shop"]:
            return
        product = extract_product(response)
        if product and product.url:
            # A canonical link to another host would merge the rows of two shops.
            url = product.url if shop_of(product.url) == shop_of(response.url) else response.url
            if re.search(self.match, url):
                yield row(without_tracking(url), product)
        elif meta.get("sample"):
            yield from self.walk()
        if "hops" in meta and response.is_html:
            yield from self.links(response, 0 if product else meta["hops"])

    def links(self, response: Response, hops: int) -> Iterator[Request]:
        links = shop_links(response)
        contents = contents_digest(links)
        for link in links:
            meta: dict[str, Any] = {"shop": shop_of(response.url), "hops": hops + (not link.turns_page)}
            if link.turns_page and contents != response.meta.get("previous"):
                yield response.follow(link.url, meta={**meta, "previous": contents}, priority=-hops)
            elif not link.turns_page and hops < MAX_HOPS:
                yield response.follow(link.url, meta=meta, priority=-hops)

    def parse_listed(self, response: Response) -> Results:
        """A page of the list. Its row keeps the listed URL, wherever the shop redirects that."""
        listed = response.meta["listed"]
        if product := extract_product(response):
            yield row(listed, product)
        elif urlsplit(response.url).path.rstrip("/") != urlsplit(listed).path.rstrip("/"):
            yield row(listed, ExtractedProduct(status=REMOVED))
        else:
            self.log.warning("A listed page shows no single product", url=listed)

    def gone(self, failure: Failure) -> Results:
        if failure.status in (404, 410):
            yield row(failure.request.meta["listed"], ExtractedProduct(status=REMOVED))


def lists_products(sitemap: str) -> bool:
    name = sitemap.split("/", 3)[-1]
    return bool(PRODUCT_SITEMAP.search(name)) and not OTHER_SITEMAP.search(name)


def row(url: str, product: ExtractedProduct) -> dict[str, Any]:
    values = {name: getattr(product, name) for name in FIELDS}
    return {"site": shop_of(url), "url": url, **values, "fetched_at": datetime.now(UTC).isoformat(timespec="seconds")}
