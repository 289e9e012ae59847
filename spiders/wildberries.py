"""Wildberries: the prices of searches, categories, sellers, brands and lists of products.

    crawler run wildberries -a query=ноутбук -a pages=3 -o prices.csv

Listings lag behind the cards, so a crawl takes the order from the one and the prices from the other.
"""

import re
from collections.abc import AsyncIterator, Iterator
from typing import Any, Literal
from urllib.parse import urlsplit

from crawler import CrawlerError, Failure, Request, Response, Retry
from crawler.market import (
    AVAILABLE,
    OUT_OF_STOCK,
    REMOVED,
    MarketSpider,
    Product,
    UnknownLayout,
    count,
    dig,
    from_kopecks,
    page_json,
    rating,
    url_params,
    with_params,
)

MOSCOW = -1257786
PAGE_SIZE = 100
CARDS_PER_REQUEST = 50
# The site answers with an error past the first of these pages of a search, and with nothing past the second.
LAST_SEARCH_PAGE, LAST_PAGE = 60, 100

Meta = dict[str, Any]


class Wildberries(MarketSpider):
    """Wildberries prices by search, category, seller, brand or product id."""

    name = "wildberries"
    tier = "datacenter"
    product_link = re.compile(r"(?:wildberries|wb)\.\w+/catalog/(?P<id>\d+)(?:/|$)")

    seller: list[int] = []  # seller ids, separated by commas
    brand: list[int] = []  # brand ids
    region: list[int] = [MOSCOW]  # the `dest` numbers in the site's own requests
    sort: Literal["popular", "priceup", "pricedown", "rate", "newly"] = "popular"
    reprice: bool = True  # false: keep the listing's prices, in a third of the requests
    render: bool | Literal["auto"] = False  # ask through a browser: always, or when a script answers
    search_url: str = "https://search.wb.ru/exactmatch/ru/common/v9/search"
    card_url: str = "https://card.wb.ru/cards/v4/detail"
    catalog_url: str = "https://catalog.wb.ru/{section}/v4/catalog"
    menu_url: str = "https://static-basket-01.wbbasket.ru/vol0/data/main-menu-ru-ru-v3.json"

    async def start(self) -> AsyncIterator[Request]:
        phrases, ids = self.targets(self.seller, self.brand)
        for region in map(str, self.region or [MOSCOW]):
            for phrase in phrases:
                yield self.search(phrase, {"query": phrase, "region": region})
            for seller in self.seller:
                meta = {"query": f"seller:{seller}", "region": region}
                yield self.catalog("sellers", f"supplier={seller}", meta)
            for brand in self.brand:
                yield self.catalog("brands", f"brand={brand}", {"query": f"brand:{brand}", "region": region})
            for category in self.category:
                yield Request(
                    self.menu_url,
                    self.parse_menu,
                    errback=self.failed,
                    meta={"category": category, "region": region},
                    dedupe_key=f"menu {region} {category}",
                )
            products = [Product(site=self.name, id=id) for id in ids]
            for request in self.cards(products, {"query": None, "region": region}):
                yield request

    def search(self, phrase: str, meta: Meta) -> Request:
        return self.listing(with_params(self.search_url, query=phrase, resultset="catalog", locale="ru"), meta)

    def catalog(self, section: str, selection: str, meta: Meta) -> Request:
        return self.listing(f"{self.catalog_url.replace('{section}', section)}?{selection}", meta)

    def listing(self, url: str, meta: Meta) -> Request:
        meta = {"page": 1, **meta}
        return self.call(with_params(url, sort=self.sort, page=meta["page"]), meta)

    def cards(self, products: list[Product], meta: Meta) -> Iterator[Request]:
        for start in range(0, len(products), CARDS_PER_REQUEST):
            batch = products[start : start + CARDS_PER_REQUEST]
            url = with_params(self.card_url, nm=";".join(str(product.id) for product in batch))
            asked = [[product.id, product.position] for product in batch]
            # Ahead of the next page, where a product may come again with a worse position.
            yield self.call(url, {"query": meta["query"], "region": meta["region"], "asked": asked}, priority=1)

    def call(self, url: str, meta: Meta, priority: int = 0) -> Request:
        url = with_params(url, appType=1, curr="rub", dest=meta["region"], spp=30)
        # Two searches may need the same cards, and each must get its rows.
        key = f"{meta['query']} {url}"
        return Request(url, self.parse, errback=self.failed, meta=meta, priority=priority, dedupe_key=key)

    def parse_menu(self, response: Response) -> Iterator[Request]:
        """Find a category, given by its id or URL, in the site's menu."""
        menu, wanted = page_json(response), response.meta["category"]
        if not isinstance(menu, list):
            raise UnknownLayout(response, "the menu is not a list")
        path = "/" + re.sub(r"^(https?://)?[\w.]+\.\w+/", "", wanted).partition("?")[0].strip("/")
        entry = next((e for e in entries(menu) if str(e.get("id")) == wanted or e.get("url") == path), None)
        if entry is None:
            raise CrawlerError(f"category {wanted} is not in the site's menu. Give its id or its page's URL.")
        meta = {"query": f"category:{entry['id']}", "region": response.meta["region"]}
        phrase = entry.get("searchQuery")
        if entry.get("query") and entry.get("shard") not in (None, "", "blackhole"):
            yield self.catalog(f"catalog/{entry['shard']}", entry["query"], {**meta, "phrase": phrase})
        elif phrase:
            yield self.search(phrase, meta)
        else:
            inner = ", ".join(f"{child.get('id')} ({child.get('name')})" for child in entry.get("childs") or [])
            raise CrawlerError(f"category {wanted} has no listing of its own. Give one within it: {inner}")

    def parse(self, response: Response) -> Iterator[Product | Request]:
        """Read a search, a catalogue or a card answer, of any version."""
        meta, params = response.meta, url_params(response.url)
        data = page_json(response)
        found = dig(data, "products")
        if found is None:
            found = dig(data, "data", "products")
        if not isinstance(found, list):
            yield from self.without_products(response, data)
            return
        is_card = "/detail" in response.url or any(dig(raw, "sizes", 0, "stocks") is not None for raw in found)
        if not is_card and is_stand_in(response, data):
            raise Retry("Wildberries sent one unrelated product in place of the results")

        region = meta.get("region", params.get("dest"))
        query = meta.get("query", None if is_card else query_of(params, data))
        shared = {"region": region, "query": query, "price_kind": "regular" if is_card else "listing"}
        shared["currency"] = params.get("curr", "rub").upper()
        products = [self.product(response, raw, shared) for raw in found]
        if products and not any(product.status for product in products):
            raise UnknownLayout(response, "no product has a price")
        if "asked" in meta:
            yield from self.answer(products, meta)
        elif is_card:
            yield from products
        else:
            yield from self.listed(response, self.ranked(products, meta), total_of(data))

    def listed(self, response: Response, products: list[Product], total: int | None) -> Iterator[Product | Request]:
        meta = response.meta
        if "page" not in meta:  # A saved page, not a crawl.
            yield from products
            return
        yield from self.cards(products, meta) if self.reprice else products
        if not (following := self.turn_page(products, meta)):
            return
        full, reached = len(products) >= PAGE_SIZE, total is not None and following["seen"] >= total
        if meta["page"] >= LAST_PAGE:
            self.log.warning("the site lists no more than this", query=meta["query"], pages=LAST_PAGE)
        elif full or not reached:  # Adverts swell the count, so a full page is never trusted to be the last.
            yield self.listing(response.url, {**following, "more": full and total is not None and not reached})

    def answer(self, cards: list[Product], meta: Meta) -> Iterator[Product]:
        """A row for every id asked for: the site leaves out those that it no longer has."""
        by_id = {card.id: card for card in cards}
        for id, position in meta["asked"]:
            product = by_id.get(id) or Product(
                site=self.name,
                id=id,
                url=link(id),
                status=REMOVED,
                region=meta["region"],
                query=meta["query"],
            )
            product.position = position
            yield product

    def without_products(self, response: Response, data: Any) -> Iterator[Request]:
        """Tell the end of a listing and a search with no match from a fault."""
        meta = response.meta
        page = count(url_params(response.url).get("page")) or 1
        if dig(data, "error") or not response.body.strip():
            if page <= LAST_SEARCH_PAGE:
                raise Retry(f"Wildberries answered: {dig(data, 'error') or 'nothing'}")
            self.log.warning("the site lists no more than this", query=meta.get("query"), pages=page - 1)
        elif "asked" in meta or not (is_no_match(data) or (page > 1 and data == {})):
            raise UnknownLayout(response, "no `products` list; only the site's JSON answers hold prices")
        elif page == 1 and meta.get("phrase"):
            yield self.search(meta["phrase"], {**meta, "phrase": None})
        elif meta.get("more") or (page == 1 and str(meta.get("query")).startswith("category:")):
            raise Retry("Wildberries sent no products where it is known to have some")
        elif page == 1:
            self.log.info("nothing found", query=meta.get("query") or dig(data, "name"))

    def product(self, response: Response, raw: Any, shared: Meta) -> Product:
        id = count(dig(raw, "id"))
        if id is None:
            raise UnknownLayout(response, "a product has no id")
        sizes = raw.get("sizes") or []
        # A size that is sold out has no price.
        offer: Meta = next((size["price"] for size in sizes if dig(size, "price", "product")), {})
        price = from_kopecks(offer.get("product") or raw.get("salePriceU"))
        if "totalQuantity" in raw:
            sold_out = raw["totalQuantity"] == 0
        else:
            sold_out = bool(sizes) and all(dig(size, "stocks") == [] for size in sizes)
        return Product(
            site=self.name,
            id=id,
            title=raw.get("name") or None,
            url=link(id),
            price=price,
            old_price=from_kopecks(offer.get("basic") or raw.get("priceU")),
            card_price=from_kopecks(offer.get("wallet")),
            status=OUT_OF_STOCK if sold_out else AVAILABLE if price else None,
            brand=raw.get("brand") or None,
            rating=rating(raw.get("reviewRating", raw.get("rating"))),
            reviews=count(raw.get("feedbacks")),
            seller=raw.get("supplier") or None,
            **shared,
        )

    def failed(self, failure: Failure) -> Iterator[Request]:
        """Here a 404 is about the endpoint, never about a product."""
        meta = failure.request.meta
        if failure.status not in (404, 410):
            return
        if not meta.get("phrase") or meta["page"] > 1:
            raise CrawlerError(
                f"{failure.request.url.partition('?')[0]} is gone ({failure.status}). "
                "Give its current version as search_url, card_url, catalog_url or menu_url."
            )
        yield self.search(meta["phrase"], {**meta, "phrase": None})

    def detect_ban(self, response: Response) -> Any:
        if response.status == 498 or b"/__wbaas/challenges/antibot/" in response.body:
            return super().detect_ban(response) or "the Wildberries anti-bot challenge"
        return super().detect_ban(response)


def link(id: int) -> str:
    return f"https://www.wildberries.ru/catalog/{id}/detail.aspx"


def entries(menu: list[Any]) -> Iterator[dict[str, Any]]:
    for entry in menu:
        yield entry
        yield from entries(entry.get("childs") or [])


def total_of(data: Any) -> int | None:
    return count(dig(data, "total") or dig(data, "data", "total"))


def query_of(params: dict[str, str], data: Any) -> str | None:
    for name, label in (("query", ""), ("cat", "category:"), ("supplier", "seller:"), ("brand", "brand:")):
        if name in params:
            return label + params[name]
    return dig(data, "metadata", "name") or None


def is_no_match(data: Any) -> bool:
    """The answer describes the search and holds no list of records, under whatever name."""
    if not isinstance(data, dict) or not data.keys() & {"search_result", "shardKey"}:
        return False
    return not any(isinstance(dig(value, 0), dict) for key, value in data.items() if key != "filters")


def is_stand_in(response: Response, data: Any) -> bool:
    """A lone product in the old shape and with no total, from a version that has long had totals."""
    version = re.search(r"/v(\d+)/search", urlsplit(response.url).path)
    lone = len(dig(data, "data", "products") or []) == 1
    return bool(version and int(version[1]) >= 9 and lone and total_of(data) is None)
