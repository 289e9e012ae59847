"""Ozon: the prices of searches, categories, sellers and lists of products.

    crawler run ozon -a query="iphone 15" -a pages=5 --proxies residential.txt -o prices.csv

A page is a set of widgets, each with a JSON state; the API and the HTML carry the same ones.
The region follows the exit, so each listing stays in one session.
"""

import html
import re
from collections.abc import AsyncIterator, Iterator
from typing import Any, Literal
from urllib.parse import urlsplit

from crawler import CrawlerError, Failure, Request, Response, UsageError
from crawler.market import (
    AVAILABLE,
    OUT_OF_STOCK,
    REMOVED,
    MarketSpider,
    Product,
    UnknownLayout,
    count,
    dig,
    load_json,
    page_json,
    parse_price,
    rating,
    url_params,
    with_params,
)

SITE = "https://www.ozon.ru"
IDS_PER_SESSION = 20
RESULTS = "catalog.searchResultsV2"
PRODUCT_PATH = re.compile(r"/(?:product/(?:[^/?]*-)?|context/detail/id/)(?P<id>\d+)(?:[/?]|$)")
PAGE_STATE = re.compile(r"__NUXT__\.state\s*=\s*(?:JSON\.parse\()?'([^'\\]*(?:\\.[^'\\]*)*)'")
# An exit abroad may be shown prices in its own currency.
CURRENCIES = {"₽": "RUB", "руб": "RUB", "₸": "KZT", "֏": "AMD", "¥": "CNY", "$": "USD", "€": "EUR", "сум": "UZS"}


class Ozon(MarketSpider):
    """Ozon prices by search, category, seller or product id."""

    name = "ozon"
    tier = "residential"
    product_link = re.compile(r"(?:^|ozon\.\w+)" + PRODUCT_PATH.pattern)

    sort: Literal["score", "new", "price", "price_desc", "rating", "discount"] | None = None
    render: bool | Literal["auto"] | None = None  # load pages in a browser; by default "auto", if there is one
    base_url: str = SITE
    api: str = "/api/composer-api.bx/page/json/v2"  # empty: fetch the HTML pages

    async def start(self) -> AsyncIterator[Request]:
        phrases, ids = self.targets()
        paths = [category_path(category) for category in self.category]
        listings = [] if phrases else [(path, query_of(path)) for path in paths]
        for phrase in phrases:
            # Left to itself, the site narrows a search to the category that it guesses.
            search = {"text": phrase, "from_global": "true", "deny_category_prediction": "true"}
            listings += [(with_params(path, **search), phrase) for path in paths or ["/search/"]]
        for number, (path, query) in enumerate(listings):
            path = with_params(path, sorting=self.sort) if self.sort else path
            yield self.fetch(path, f"listing-{number}", {"query": query, "page": 1}, first=True)
        for number, id in enumerate(ids):
            session, place = divmod(number, IDS_PER_SESSION)
            yield self.fetch(f"/product/{id}/", f"products-{session}", {"asked": id}, first=not place)

    def fetch(self, path: str, session: str | None, meta: dict[str, Any], first: bool = False) -> Request:
        """A browser opens the page itself, whose scripts set the cookies. Otherwise the API is the cheaper way."""
        base, options = self.base_url.rstrip("/"), self.rendering(session, path, first)
        url = with_params(base + self.api, url=path) if self.api and options.get("render") is not True else base + path
        return Request(url, self.parse, errback=self.failed, session=session, meta=meta, **options)

    def session_lost(self, failure: Failure) -> Iterator[Request]:
        request = failure.request
        if request.render == "auto" and (path := url_params(request.url).get("url")):
            yield self.fetch(path, request.session, request.meta, first=True)
        else:
            yield from super().session_lost(failure)

    def parse(self, response: Response) -> Iterator[Product | Request]:
        """Read a listing or a product, as JSON or as HTML."""
        page, asked = Page(response), response.meta.get("asked")
        if not page.is_about_one_product():
            if asked:
                raise UnknownLayout(response, "no product widgets")
            yield from self.listing(page, response)
            return
        product = self.product(page, response)
        if asked and (product is None or product.id != asked):
            # Another product in its place says nothing certain about the one asked for.
            product = self.bare(asked, None if product else REMOVED, page.region)
        if product:
            yield product

    def listing(self, page: "Page", response: Response) -> Iterator[Product | Request]:
        meta, tiles = response.meta, page.results()
        if not tiles:
            # Recommendations alone are how a listing ends, but not how one begins.
            ends = page.grids() or "non_found=" in str(page.state("infiniteVirtualPaginator"))
            if not (page.says_empty() or (ends and meta.get("page") != 1)):
                gate = page.state("userAdultModal")
                raise UnknownLayout(response, "an age check hides the listing" if gate else "no product tiles")
            if meta.get("page", 1) == 1:
                self.log.info("nothing found", query=meta.get("query") or query_of(page.path))
            return
        shared = {
            "region": page.region or meta.get("region"),
            "query": meta.get("query") or query_of(page.path),
        }
        products = self.ranked([product for tile in tiles if (product := self.tile(tile, shared))], meta)
        sold_out = "sold_out_page" in url_params(page.path)
        if not any(p.title for p in products) or not (sold_out or any(p.price for p in products)):
            raise UnknownLayout(response, "the tiles have no ids, names or prices")
        yield from products
        if (path := page.next_path()) and (following := self.turn_page(products, meta)):
            session = response.request.session if response.request else None
            yield self.fetch(path, session, {**following, **shared})

    def tile(self, tile: Any, shared: dict[str, Any]) -> Product | None:
        path = urlsplit(dig(tile, "action", "link") or dig(tile, "link") or "").path
        favourite = dig(tile, "topRightButtons", 0, "favoriteProductMolecule")
        id = count(dig(tile, "sku") or dig(tile, "skuId") or dig(favourite, "sku")) or id_in(path)
        if id is None:  # A banner.
            return None
        atoms: dict[str, Any] = {}
        labels: list[Any] = []
        for entry in tile.get("mainState") or []:
            atom = entry.get("atom", entry)
            kind = atom.get("type", "")
            atoms.setdefault("name" if entry.get("id") == "name" else kind, atom.get(kind))
            if kind.startswith("labelList"):
                labels += dig(atom, kind, "items") or []
        prices = {p.get("textStyle"): p.get("text") for p in dig(atoms, "priceV2", "price") or []}
        shown = prices.get("PRICE") or dig(atoms, "price", "price")
        price = parse_price(shown)
        by_card = dig(atoms, "priceV2", "priceStyle", "styleType") in ("CARD_PRICE", "SALE_PRICE")
        score, reviews = stars(labels)
        return Product(
            site=self.name,
            id=id,
            title=html.unescape(dig(atoms, "name", "text") or "") or None,
            url=SITE + (path or f"/product/{id}/"),
            price=price,
            price_kind="card" if by_card else "regular",
            old_price=parse_price(prices.get("ORIGINAL_PRICE") or dig(atoms, "price", "originalPrice")),
            card_price=price if by_card else None,
            currency=currency_of(shown),
            status=AVAILABLE if price else None,
            # Other labels open the list too, but with an icon.
            brand=dig(labels, 0, "text", "text") if tile.get("brandLogo") else None,
            rating=score,
            reviews=count(dig(atoms, "rating", "count")) if reviews is None else reviews,
            **shared,
        )

    def product(self, page: "Page", response: Response) -> Product | None:
        """The page's own product; None if the site does not know the id."""
        offer, linked, gone = page.state("webPrice"), page.linked_data, page.state("webOutOfStock")
        heading = dig(page.state("webProductHeading"), "title") or linked.get("name")
        if gone is not None and not offer and (gone.get("sku") or not heading):
            return self.unavailable(gone, page.region)
        id = count(linked.get("sku") or dig(page.state("webGallery"), "sku")) or id_in(page.path)
        if id is None:
            raise UnknownLayout(response, "the product has no id")
        if not offer and not linked and page.state("userAdultModal") is not None:
            self.log.warning("an age check hides the price", id=id)
            return self.bare(id, None, page.region)
        price = parse_price(dig(offer, "price") or dig(linked, "offers", "price"))
        sold_out = False in (dig(offer, "isAvailable"), dig(page.state("webSale"), "offer", "isAvailable"))
        sold_out = sold_out or bool(gone and not offer) or "OutOfStock" in str(dig(linked, "offers", "availability"))
        if price is None and not sold_out:
            raise UnknownLayout(response, "the product has no price")
        score, brand = page.state("webReviewProductScore"), linked.get("brand")
        return Product(
            site=self.name,
            id=id,
            title=heading,
            url=SITE + (urlsplit(dig(linked, "offers", "url") or "").path or f"/product/{id}/"),
            price=price,
            old_price=parse_price(dig(offer, "originalPrice")),
            card_price=parse_price(dig(offer, "cardPrice")),
            currency=currency_of(dig(offer, "price")) or dig(linked, "offers", "priceCurrency"),
            status=OUT_OF_STOCK if sold_out else AVAILABLE,
            brand=dig(brand, "name") or brand or None,
            rating=rating(dig(score, "totalScore") or dig(linked, "aggregateRating", "ratingValue")),
            reviews=count(dig(linked, "aggregateRating", "reviewCount") or dig(score, "reviewsCount")),
            seller=page.seller(),
            region=page.region,
        )

    def unavailable(self, notice: dict[str, Any], region: str | None) -> Product | None:
        """The product above a page of substitutes. For an unknown id the notice is there too, but names nothing."""
        title = notice.get("skuName") or dig(notice, "text", "text")
        id = count(notice.get("sku")) or (title and id_in(dig(notice, "common", "action", "link") or ""))
        if not id:
            return None
        shown, seller = notice.get("price"), notice.get("sellerName") or None
        price = {"price": parse_price(shown), "currency": currency_of(shown)}
        return self.bare(id, OUT_OF_STOCK, region, title=title, seller=seller, **price)

    def bare(self, id: int, status: str | None, region: str | None, **known: Any) -> Product:
        return Product(site=self.name, id=id, url=f"{SITE}/product/{id}/", status=status, region=region, **known)

    def failed(self, failure: Failure) -> Iterator[Product]:
        response, meta = failure.response, failure.request.meta
        if response is None or response.status not in (404, 410):
            return
        if self.api and self.api in response.url and response.body.lstrip().startswith(b"<"):
            raise CrawlerError(f"{self.api} is gone ({response.status}). Give its current path as -a api=PATH.")
        if "asked" in meta:
            yield self.bare(meta["asked"], REMOVED, Page(response).region)
        elif meta["page"] == 1:
            raise CrawlerError(f"Ozon has no listing {meta['query']} ({response.status}). Check the category.")

    def detect_ban(self, response: Response) -> Any:
        if verdict := super().detect_ban(response):
            return verdict
        # A page with widgets was served, whatever its scripts or its products' texts mention.
        served = b'"widgetStates"' in response.body or b'id="state-' in response.body
        if not served and (b"fab_chlg_" in response.body or b"abt-challenge" in response.body):
            return "the Ozon anti-bot challenge"
        # One such redirect sets a cookie; a client that is refused is sent round for ever.
        if (count(url_params(response.headers.get("Location", "")).get("__rr")) or 0) > 2:
            return "the Ozon anti-bot redirect loop"
        return None


class Page:
    """A page's widget states, and what it says about itself."""

    def __init__(self, response: Response) -> None:
        self.data = page_json(response)
        if self.data is not None:
            self.states = dig(self.data, "widgetStates") or {}
            scripts = [dig(script, "innerHTML") for script in dig(self.data, "seo", "script") or []]
        else:
            nodes = response.tree.css('[id^="state-"][data-state]')
            self.states = {(n.id or "").removeprefix("state-"): n.attributes["data-state"] for n in nodes}
            scripts = [node.text() for node in response.tree.css('script[type="application/ld+json"]')]
            if literal := PAGE_STATE.search(response.text):
                self.data = load_json(re.sub(r"\\([\\'\"])", r"\1", literal[1]))
        documents = [load_json(script) for script in scripts]
        self.linked_data: dict[str, Any] = next((d for d in documents if dig(d, "@type") == "Product"), {})
        self.path: str = dig(self.data, "pageInfo", "url") or url_params(response.url).get("url", response.url)
        self.region: str | None = dig(self.data, "location", "current", "city") or None
        self.roles = dict(roles(dig(self.data, "layout")))

    def named(self, *names: str) -> dict[str, dict[str, Any]]:
        states = {key: load_json(text) for key, text in self.states.items() if key.partition("-")[0] in names}
        return {key: state for key, state in states.items() if isinstance(state, dict)}

    def state(self, name: str) -> dict[str, Any] | None:
        """The state of the widget of that name; of several, the first that is not empty."""
        return max(self.named(name).values(), key=bool, default=None)

    def is_about_one_product(self) -> bool:
        if self.named("webPrice", "webProductHeading", "webOutOfStock"):
            return True
        # A category describes itself as a product too, but with no sku.
        return bool(self.linked_data.get("sku") or (id_in(self.path) and self.named("userAdultModal")))

    def seller(self) -> str | None:
        # The shop's own widget cuts a long name short.
        shop, sticky = self.state("webCurrentSeller"), dig(self.state("webStickyProducts"), "seller", "name")
        return sticky or dig(shop, "sellerCell", "centerBlock", "title", "text") or dig(shop, "name") or None

    def grids(self) -> dict[str, dict[str, Any]]:
        grids = self.named("tileGridDesktop", "searchResultsV2")
        return {key: grid for key, grid in grids.items() if isinstance(grid.get("items"), list)}

    def result_grids(self) -> dict[str, list[Any]]:
        """The tiles of each grid but the recommendations, which come in the same widget with another role."""
        return {
            key: grid["items"]
            for key, grid in self.grids().items()
            if (role := self.roles.get(key) or "") == RESULTS or not (role.startswith("shelf.") or grid.get("header"))
        }

    def says_empty(self) -> bool:
        grids = self.result_grids()
        return bool(
            "catalog.searchEmptyState" in self.roles.values()
            or self.named("searchResultsError")
            or "Ничего не нашлось" in str(self.named("statusWidget"))
            or "non_found" in url_params(self.path)
            or (grids and not any(grids.values()))
        )

    def results(self) -> list[Any]:
        """The tiles that answer the request. Below a notice that nothing was found, only the role can tell."""
        if "non_found" in url_params(self.path):
            return []
        grids, empty = self.result_grids(), self.says_empty()
        return [tile for key in grids if not empty or self.roles.get(key) == RESULTS for tile in grids[key]]

    def next_path(self) -> str | None:
        paginator = self.state("infiniteVirtualPaginator") or self.state("megaPaginator")
        if path := dig(paginator, "nextPage") or dig(self.data, "nextPage"):
            # The link is there past the end as well, and leads to unrelated products.
            return None if "non_found" in url_params(path) else local(path)
        number = count(url_params(self.path).get("page")) or 1
        last = count(dig(load_json(dig(self.data, "shared")), "catalog", "totalPages")) or 0
        return with_params(local(self.path), page=number + 1) if number < last else None


def roles(widgets: Any) -> Iterator[tuple[str, str | None]]:
    """Each widget's key and what it is there for, from the page's layout."""
    for widget in widgets or []:
        yield (
            widget.get("stateId"),
            widget.get("name") or dig(load_json(widget.get("widgetTrackingInfo")), "name"),
        )
        for placeholder in widget.get("placeholders") or []:
            yield from roles(placeholder.get("widgets"))


def stars(labels: list[Any]) -> tuple[float | None, int | None]:
    """A tile's rating and reviews. Each follows its icon, in the same label or in the next."""
    texts, icon = {}, ""
    for label in labels:
        icon = str(label.get("icon") or icon)
        if text := label.get("title") or dig(label, "text", "text"):
            kind = "rating" if "_star" in icon else "reviews" if "_dialog" in icon else "other"
            texts[kind], icon = re.sub(r"<[^>]*>", "", text), ""
    return rating(texts.get("rating")), count(texts.get("reviews"))


def currency_of(price: object) -> str | None:
    """A price's currency: its code, or else its sign as the site writes it."""
    shown = html.unescape(str(price))
    known = (code for sign, code in CURRENCIES.items() if sign in shown)
    return next(known, None) or dig(re.search(r"\d\s*([^\W\d]+)", shown), 1)


def id_in(path: str) -> int | None:
    match = PRODUCT_PATH.search(path)
    return int(match["id"]) if match else None


def local(url: str) -> str:
    return urlsplit(url)._replace(scheme="", netloc="", fragment="").geturl()


def query_of(path: str) -> str:
    return url_params(path).get("text") or urlsplit(path).path


def category_path(category: str) -> str:
    """A path from an id, a slug such as smartfony-15502, or the URL of any listing."""
    if re.fullmatch(r"(?:[\w-]+-)?\d+", category):
        return f"/category/{category}/"
    if match := re.search(r"(?:^/?|ozon\.\w+/)((?:category|seller|brand|highlight|search)/.*)", category):
        return "/" + match[1]
    raise UsageError(f"category={category} is no Ozon listing. Give its URL, or a name such as smartfony-15502.")
