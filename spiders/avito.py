"""Avito: the prices of searches, categories and lists of adverts.

    crawler run avito -a query="iphone 15" -a region=kazan --proxies residential.txt -o prices.csv

It fetches only the HTML pages, as robots.txt forbids the JSON endpoint, sorting and price filters.
Nothing about private sellers is kept.
"""

import html
import re
from collections.abc import AsyncIterator, Iterator
from typing import Any, Literal
from urllib.parse import urlsplit

from selectolax.lexbor import LexborHTMLParser, LexborNode

from crawler import CrawlerError, Failure, Request, Response, Retry, UsageError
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

SITE = "https://www.avito.ru"
IDS_PER_SESSION = 20
ITEM_PATH = re.compile(r"[_/](?P<id>\d{6,})/?$")
HYDRATION = re.compile(r'__staticRouterHydrationData\s*=\s*JSON\.parse\(\s*("[^"\\]*(?:\\.[^"\\]*)*")')
# Ordinary pages mention "captcha" too, so only the wall's own marks count.
WALL = re.compile(
    r'<title[^>]*>\s*Доступ ограничен: проблема с|<form[^>]*js-firewall-form|^\s*\{[^{]*"too-many-requests"'
)
SHOP_LABELS = ("Компания", "Магазин")
STATE_KEYS = ("type", "buyerItem", "catalog", "redirect", "url")
# Below such a heading the site goes on with adverts that do not match.
END_OF_RESULTS = re.compile(r"Похожие объявления|Похоже на то, что|Ничего не найдено")
# So it does below this one, unless it only heads a carousel.
ELSEWHERE = re.compile(r"[Оо]бъявлени.* (?:в|из) других (?:город|регион)")
CLOSED = re.compile(r"снято с публикации|Объявление не посмотреть")

# A card of a listing, of a seller's page, and of a listing before it had markers.
CARD = ':is([data-marker="item"], [data-marker^="item_list_with_filters/item("][data-item-id], .item.item_table)'
CANONICAL = 'link[rel="canonical"]'
CARD_PRICE = '[data-marker^="item-price"], [itemprop="price"]'
CAROUSEL = '[data-marker^="witcher"], [class*="items-witcher"], [data-marker^="itemsCarousel"]'
HEADING = ':is(h2, h3, h4, [class*="extraTitle"], [class*="no-results-title"])'
NEXT = '[data-marker="pagination-button/nextPage"], [data-marker="pagination-button/next"], .js-pagination-next'
# The desktop page, the mobile one, and the desktop page before it had markers.
ITEM_TITLE = '[data-marker="item-view/title-info"], [data-marker="item-description/title"], .title-info-title-text'
ITEM_PRICE = '[data-marker="item-view/item-price"], [data-marker="item-description/price"], .js-item-price'
ITEM_RATING = '[data-marker="sellerRate"] [itemprop="ratingValue"]'
ITEM_CLOSED = (
    '[data-marker="item-view/closed-warning"], [data-marker="item-closed-warning"], '
    '[data-marker="item-view/not-found"], .item-closed-warning'
)

Tree = LexborHTMLParser | LexborNode


class Avito(MarketSpider):
    """Avito prices by search, category or advert id."""

    name = "avito"
    tier = "residential"
    product_link = re.compile(r"(?:^|avito\.ru)(?:/[^/]+/[^/]+/[^/]*_|/(?:items/)?)(?P<id>\d+)/?$")

    region: list[str] = ["moskva"]  # cities as the site's URLs spell them, separated by commas
    render: bool | Literal["auto"] | None = None  # load pages in a browser; by default "auto", if there is one
    base_url: str = SITE

    async def start(self) -> AsyncIterator[Request]:
        phrases, ids = self.targets()
        regions = [region.lower() for region in self.region]
        if not regions or not all(re.fullmatch(r"[a-z0-9_-]+", region) for region in regions):
            raise UsageError(
                f"region={','.join(self.region)} is not spelt as in Avito's URLs. Use, say, sankt-peterburg."
            )
        paths = [listing_path(region, category) for region in regions for category in self.category or [""]]
        if phrases:
            paths = [with_params(path, q=phrase) for path in paths for phrase in phrases]
        for number, path in enumerate(dict.fromkeys(paths) if phrases or self.category else []):
            meta = {"query": query_of(path), "region": region_of(path), "page": 1}
            yield self.fetch(path, f"listing-{number}", meta, first=True)
        for number, (id, page) in enumerate(ids.items()):
            session, place = divmod(number, IDS_PER_SESSION)
            yield self.fetch(page or f"/{id}", f"items-{session}", {"asked": id}, first=not place)

    def fetch(self, url: str, session: str | None, meta: dict[str, Any], first: bool = False) -> Request:
        path = urlsplit(with_params(url, context=None))._replace(scheme="", netloc="").geturl()
        url, options = self.base_url.rstrip("/") + path, self.rendering(session, path, first)
        return Request(url, self.parse, errback=self.failed, session=session, meta=meta, **options)

    def parse(self, response: Response) -> Iterator[Product | Request]:
        """Read a listing or an advert, from its state or from its markup."""
        state, meta = state_of(response), response.meta
        session = response.request.session if response.request else None
        if product := self.advert(response, state):
            yield product if meta.get("asked", product.id) == product.id else self.removed(meta["asked"])
            return
        redirect = state.get("redirect") and (dig(state, "redirect", "url") or state.get("url") or state["redirect"])
        if isinstance(redirect, str) and not catalog_of(state) and not response.tree.css_first(CARD):
            if not meta or meta.get("hops", 0) >= 3:
                raise CrawlerError(f"{response.url} holds only a redirect to {redirect}. Fetch that page.")
            hop = self.fetch(redirect, session, {**meta, "hops": meta.get("hops", 0) + 1})
            yield hop.replace(dont_filter=True)  # A loop must reach the error above, not end as a duplicate.
            return
        products, ended = self.results(response, state)
        if ITEM_PATH.search(urlsplit(attribute(response.tree, CANONICAL, "href") or response.url).path):
            raise UnknownLayout(response, "an advert's page shows only other adverts")
        if "asked" in meta:  # The site sends an advert that is long gone on to its category.
            yield self.removed(meta["asked"])
            return
        products = self.ranked(products, meta)
        for product in products:
            product.query = meta.get("query") or query_of(response.url)
            product.region = meta.get("region") or region_of(response.url)
            yield product
        if not products and meta.get("page", 1) == 1:
            self.log.info("nothing found", query=meta.get("query") or query_of(response.url))
        # A page past the end is answered with 429, so only a page that is offered is asked for.
        if not ended and has_next(response, state) and (following := self.turn_page(products, meta)):
            number = count(url_params(response.url).get("p")) or 1
            yield self.fetch(with_params(response.url, p=number + 1), session, {**following, "hops": 0})

    def results(self, response: Response, state: dict[str, Any]) -> tuple[list[Product], bool]:
        """A listing's adverts, and whether the results end on this page."""
        cards, others, ended = sort_cards(response.tree)
        entries = catalog_of(state).get("items")
        stated = [p for e in entries or [] if dig(e, "type") in ("item", None) and (p := self.from_entry(e))]
        by_id = {product.id: product for product in stated}
        products = [product for card in cards if (product := self.from_card(card))]
        for product in products:
            if twin := by_id.get(product.id):
                for name in ("status", "old_price", "rating", "reviews", "seller"):
                    setattr(product, name, getattr(twin, name) or getattr(product, name))
        if not ended:  # The markup may hold only the first of the cards.
            shown = {product.id for product in products} | {card_id(card) for card in others}
            products += [product for product in stated if product.id not in shown]
        # A card that has no price says so in the price's place.
        if cards and not any(card.css_first(CARD_PRICE) for card in cards):
            raise UnknownLayout(response, "the cards have no prices")
        if any(product.title for product in products):
            return products, ended
        if cards or products:
            raise UnknownLayout(response, "the cards have no ids or titles")
        if ended or entries == [] or text(response.tree, '[data-marker="page-title/count"]') == "0":
            return [], True
        if not entries and HYDRATION.search(response.text):
            raise Retry("Avito sent a page with neither adverts nor a word that there are none")
        raise UnknownLayout(response, "no advert and no cards")

    def from_card(self, card: LexborNode) -> Product | None:
        if (id := card_id(card)) is None:
            return None
        shown = text(card, '[data-marker="item-price-value"]') or text(card, '[data-marker="item-price"]')
        return Product(
            site=self.name,
            id=id,
            title=text(card, '[data-marker="item-title"]') or text(card, '[itemprop="name"], h3'),
            url=link(card_link(card), id),
            **priced(attribute(card, '[itemprop="price"]', "content"), shown or text(card, CARD_PRICE)),
            old_price=parse_price(text(card, '[data-marker="old-price-value"]')),
            status=AVAILABLE,
            rating=rating(text(card, '[data-marker="seller-rating/score"]')),
            reviews=count(text(card, '[data-marker="seller-info/summary"]')),
        )

    def from_entry(self, entry: Any) -> Product | None:
        if (id := count(dig(entry, "id"))) is None:
            return None
        # The entry's own price is the one before any discount; the step has the one on display.
        offer = dig(step(entry, "PriceStep", "price"), "priceDetailed") or entry.get("priceDetailed") or {}
        user = step(entry, "UserInfoStep", "seller-info")
        score = entry.get("rating") or dig(user, "rating")
        labels = [dig(line, "payload", "value") for line in dig(entry, "iva", "SecondLineStep") or []]
        price, before = parse_price(offer.get("value")), parse_price(dig(entry, "priceDetailed", "value"))
        return Product(
            site=self.name,
            id=id,
            title=tidy(entry.get("title")),
            url=link(entry.get("urlPath"), id),
            **priced(price, wording(offer)),
            old_price=before if before != price else parse_price(offer.get("stringWithoutDiscount")),
            status=OUT_OF_STOCK if entry.get("isReserved") else AVAILABLE,
            rating=rating(dig(score, "score")),
            reviews=count(dig(score, "summary")),
            seller=dig(user, "profile", "title") if any(label in SHOP_LABELS for label in labels) else None,
        )

    def advert(self, response: Response, state: dict[str, Any]) -> Product | None:
        """The advert that the page is about, if it is about one. The markup fills what the state lacks."""
        tree, view = response.tree, state.get("buyerItem") or {}
        item = view.get("item") or {}
        title = tidy(item.get("title")) or text(tree, ITEM_TITLE)
        amount = attribute(tree, 'meta[property="product:price:amount"]', "content")
        addresses = [
            item.get("url"),
            attribute(tree, CANONICAL, "href"),
            attribute(tree, 'meta[property="og:url"]', "content"),
            response.url,
        ]
        matches = [match for url in addresses if url and (match := ITEM_PATH.search(urlsplit(url).path))]
        closed = bool(
            view.get("closedItem")
            or item.get("isActive") is False
            or state.get("type") == "notFound"
            or tree.css_first(ITEM_CLOSED)
            or (matches and not title and CLOSED.search(page_text(tree)))
        )
        if not (item or title or closed or (amount and matches)):
            return None
        id = count(item.get("id") or text(tree, '[data-marker="item-view/item-id"]') or dig(matches, 0, "id"))
        id = id or count(dig(re.search(r"№\s*(\d{6,})", page_text(tree)), 1))
        if id is None:
            raise UnknownLayout(response, "the advert has no id")
        path = matches[0].string if matches else None
        if offer := item.get("formattedPrice") or {}:
            value = offer.get("value") if offer.get("isHasValue", True) else None
            price = priced(value, wording(offer))
        else:
            shown = text(tree, ITEM_PRICE)
            price = priced(attribute(tree, ITEM_PRICE, "content") or parse_price(shown) or amount, shown)
        reserved = dig(item, "deliveryInfo", "isReserved")
        return Product(
            site=self.name,
            id=id,
            title=title or (None if closed else text(tree, "h1")),
            url=link(path, id),
            **price,
            old_price=parse_price(offer.get("oldString")),
            status=REMOVED if closed else OUT_OF_STOCK if reserved else AVAILABLE,
            rating=rating(dig(view, "rating", "scoreFloat") or attribute(tree, ITEM_RATING, "content")),
            reviews=count(dig(view, "rating", "summary") or text(tree, '[data-marker="rating-caption/rating"]')),
            seller=shop_name(tree, item),
            region=region_of(path or ""),
        )

    def removed(self, id: int) -> Product:
        return Product(site=self.name, id=id, url=link(None, id), status=REMOVED)

    def failed(self, failure: Failure) -> Iterator[Product]:
        meta = failure.request.meta
        if failure.status not in (404, 410):
            return
        if "asked" in meta:
            yield self.removed(meta["asked"])
        elif meta["page"] == 1:
            raise CrawlerError(f"Avito has no page {failure.request.url}. Check the region and the category.")

    def detect_ban(self, response: Response) -> Any:
        if verdict := super().detect_ban(response):
            return verdict
        head = response.body[:50_000].decode(errors="replace")
        if response.status == 439 or WALL.search(head):
            return "Avito's firewall page"
        return None


def state_of(response: Response) -> dict[str, Any]:
    """What the page's scripts were given to draw it from, or a JSON answer itself."""
    if isinstance(data := page_json(response), dict):
        return data
    documents = [
        load_json(node.text()) or load_json(html.unescape(node.text()))
        for node in response.tree.css('script[type="mime/invalid"][data-mfe-state="true"]')
    ]
    if literal := HYDRATION.search(response.text):
        documents.append(load_json(load_json(literal[1])))
    state: dict[str, Any] = {}
    for document in documents:
        loaded = dig(document, "loaderData") or dig(document, "state") or document
        for part in (loaded, dig(loaded, "data"), dig(loaded, "catalog-or-main-or-item")):
            if isinstance(part, dict):
                state |= {key: part[key] for key in STATE_KEYS if part.get(key)}
    return state


def catalog_of(state: dict[str, Any]) -> dict[str, Any]:
    catalog = state.get("catalog") or state
    return catalog if isinstance(dig(catalog, "items"), list) else {}


def sort_cards(tree: LexborHTMLParser) -> tuple[list[LexborNode], list[LexborNode], bool]:
    """The cards that are results, those that are not, and whether the page says that the results end."""
    in_carousel = {node.mem_id for box in tree.css(CAROUSEL) for node in box.css("*")}
    in_card = {node.mem_id for node in tree.css(f"{CARD} {HEADING}")}
    cards = {node.mem_id for node in tree.css(CARD)}
    serp = tree.css_first('[data-marker="catalog-serp"]')
    ended = serp is not None and not serp.text().strip() and bool(cards)
    results: list[LexborNode] = []
    others: list[LexborNode] = []
    substitutes = elsewhere = False
    for node in tree.css(f":is({CARD}, {HEADING})"):
        if node.mem_id in in_carousel:
            others += [node] if node.mem_id in cards else []
            elsewhere = False
        elif node.mem_id in cards:
            ended = substitutes = ended or elsewhere
            (others if ended else results).append(node)
        elif node.mem_id not in in_card:
            heading = tidy(node.text()) or ""
            ended = ended or bool(END_OF_RESULTS.match(heading))
            elsewhere = elsewhere or bool(ELSEWHERE.search(heading))
    # With no such cards below it, the heading is only a footer's.
    return results, others, substitutes or (not results and (ended or elsewhere))


def has_next(response: Response, state: dict[str, Any]) -> bool:
    if pager := catalog_of(state).get("pager"):
        return bool(pager.get("next"))
    button = response.tree.css_first(NEXT)
    if button is None:
        return False
    marks = button.attributes
    disabled = "disabled" in marks or marks.get("aria-disabled") == "true"
    return not (disabled or re.search("readonly|disabled", marks.get("class") or ""))


def step(entry: Any, name: str, component: str) -> Any:
    """What a card's state holds for one of the parts that it is drawn from."""
    steps = dig(entry, "iva", name) or []
    return next((dig(s, "payload") for s in steps if dig(s, "componentData", "component") == component), None)


def shop_name(tree: LexborHTMLParser, item: dict[str, Any]) -> str | None:
    if shop := item.get("shop"):
        return tidy(shop.get("name")) if shop.get("isShop") else None
    is_shop = text(tree, '[data-marker="seller-info/label"]') in SHOP_LABELS
    return text(tree, '[data-marker="seller-info/name"]') if is_shop else None


def wording(offer: dict[str, Any]) -> str:
    return f"{offer.get('string') or ''} ₽ {offer.get('postfix') or ''}"


def priced(amount: object, shown: str | None) -> dict[str, Any]:
    """The price, and its kind if the text shown qualifies it, as in "от 500 ₽" or "65 000 ₽ в месяц"."""
    shown = tidy(html.unescape(shown or "")) or ""
    if shown.lower().startswith("бесплатно"):
        return {"price": 0}
    unit = re.search(r"₽\s*((?:в|за) [^\d₽]+|/[^\d₽]+)", shown)
    bound = re.match(r"(от|до) ", shown.lower())
    kind = [match[1].strip() for match in (bound, unit) if match]
    return {"price": parse_price(amount) or parse_price(shown), "price_kind": ", ".join(kind) or None}


def card_link(card: LexborNode) -> str | None:
    return attribute(card, 'a[data-marker="item-title"], a[itemprop="url"], h3 a', "href")


def card_id(card: LexborNode) -> int | None:
    return count(card.attributes.get("data-item-id") or dig(ITEM_PATH.search(link(card_link(card), 0)), "id"))


def link(href: str | None, id: int) -> str:
    return SITE + (urlsplit(href).path if href else f"/{id}")


def listing_path(region: str, category: str) -> str:
    """A URL or an absolute path names its own city; a name such as telefony is looked for in the region."""
    category = re.sub(r"^(?:https?://)?(?:\w+\.)?avito\.ru", "", category)
    if "://" in category or not category.partition("?")[0].isascii():
        raise UsageError(f"category={category} is no Avito listing. Give its URL, or a name such as telefony.")
    return category if category.startswith("/") else f"/{region}/{category}".rstrip("/")


def region_of(url: str) -> str | None:
    first = urlsplit(url).path.strip("/").partition("/")[0]
    no_city = first in ("", "web", "items", "brands", "user") or first.isdigit()
    return url_params(url).get("locationId") if no_city else first


def query_of(url: str) -> str | None:
    category = urlsplit(url).path.strip("/").partition("/")[2]
    return url_params(url).get("q") or (None if "/web/" in url else category) or None


def tidy(words: object) -> str | None:
    return (" ".join(words.split()) or None) if isinstance(words, str) else None


def text(tree: Tree, selector: str) -> str | None:
    """The text of the first match that has any."""
    return next(filter(None, (tidy(node.text()) for node in tree.css(selector))), None)


def page_text(tree: LexborHTMLParser) -> str:
    """What the page shows. Its scripts hold the wording of every state that it might be in."""
    shown = tree.clone()
    shown.strip_tags(["script", "style", "template"])
    return tidy(shown.text(separator=" ")) or ""


def attribute(tree: Tree, selector: str, name: str) -> str | None:
    node = tree.css_first(selector)
    return node.attributes.get(name) if node else None
