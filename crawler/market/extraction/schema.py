"""Reads the page's own product from its schema.org objects and its OpenGraph tags."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from crawler.market.extraction import money, words
from crawler.market.extraction.codes import valid_gtin, valid_sku
from crawler.market.extraction.markup import Thing, listed, short_name, things, types_of
from crawler.market.extraction.page import Page, plain
from crawler.market.extraction.record import OPENGRAPH, ExtractedProduct, reading
from crawler.market.product import AVAILABLE, OUT_OF_STOCK

_PRODUCTS = {"product", "productgroup", "productmodel", "individualproduct", "someproducts", "vehicle", "car"}
# These are products when they are on offer.
_WORKS = {"book", "softwareapplication", "videogame", "musicalbum", "movie", "offer"}
_ARTICLES = {"article", "newsarticle", "blogposting", "recipe", "discussionforumposting", "jobposting"}
_LISTINGS = {"collectionpage", "searchresultspage", "offercatalog"}
_NOT_FOR_SALE = {"outofstock", "soldout", "discontinued", "oos", "reserved", "notavailable", "unavailable"}
_FOR_SALE = {"instock", "instoreonly", "onlineonly", "limitedavailability", "preorder", "presale", "backorder"}
_FOR_SALE |= {"madetoorder", "available", "availablefororder"}
_OLD_PRICES = {"listprice", "strikethroughprice", "msrp", "srp", "regularprice"}
_GTINS = ("gtin", "gtin13", "gtin12", "gtin14", "gtin8", "isbn", "ean")
# The properties by which a page, or an action such as buying, names what it is about.
_SUBJECTS = ("mainentity", "maincontentofpage", "object", "product")
_MAX_OFFERS = 1000


@dataclass
class Marked:
    """A product as one kind of markup describes it."""

    product: ExtractedProduct
    offers: list[ExtractedProduct]
    """Its variants or sellers: only the chosen one, if the page's URL names it."""
    is_range: bool = False
    """Whether it has just a lowest price. Shops also describe whole categories so."""


class Markup:
    """What a page's markup says: of its own product in `marked`, the most trusted first, and of its kind."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._by_id: dict[str, Thing] = {}
        self.marked: list[Marked] = []
        kinds: set[str] = set()
        for source, found in things(page):
            self._by_id = {each["@id"]: each for each in found if isinstance(each.get("@id"), str) and len(each) > 1}
            objects = [self._opened(each) for each in found]
            objects += [main for each in objects for key in _SUBJECTS for main in self._objects(each, key)]
            kinds.update(*map(types_of, objects))
            if product := self._own(list(self._products(objects))):
                self.marked.append(self._read(source, product))
        kind = re.split("[:]", page.meta.get("og:type", "").lower())[-1]
        self.says_product = kind in ("product", "product.item", "product.group")
        self.is_article = bool(kinds & _ARTICLES)
        # Shops leave these on their products' pages too.
        self.says_article = self.is_article or kind == "article" or "review" in kinds
        self.says_listing = bool(kinds & _LISTINGS)

    def opengraph(self) -> ExtractedProduct:
        def tag(*names: str) -> str | None:
            found = (
                self._page.meta.get(f"{prefix}:{name}") for name in names for prefix in ("product", "og", "og:product")
            )
            return next(filter(None, found), None)

        meta = self._page.meta
        on_card = meta.get("twitter:data1") if words.PRICE_LABEL.match(meta.get("twitter:label1", "")) else None
        written = tag("price:amount", "price") or on_card
        currency = money.currency_code(tag("price:currency", "sale_price:currency") or written, self._page.places)
        regular, sale = (money.data_amount(each, currency) for each in (written, tag("sale_price:amount")))
        return reading(
            OPENGRAPH,
            price=sale or regular,
            old_price=money.data_amount(tag("original_price:amount", "price:standard_amount")) or (sale and regular),
            currency=currency,
            status=status_of(tag("availability")),
            sku=valid_sku(tag("retailer_item_id", "sku", "retailer_part_no")),
            gtin=valid_gtin(tag("gtin", "ean", "upc", "isbn")),
            brand=tag("brand"),
            image=self._page.absolute(tag("image", "image:secure_url")),
        )

    def _opened(self, thing: Thing) -> Thing:
        """An object with its keys in one spelling, and with what its `@id` refers to."""
        known = self._by_id.get(thing["@id"], {}) if isinstance(thing.get("@id"), str) and len(thing) <= 2 else {}
        return {key if key[:1] == "@" else short_name(key): value for key, value in (known | thing).items()}

    def _objects(self, thing: Thing, key: str) -> list[Thing]:
        values = [each for value in listed(thing.get(key))[:_MAX_OFFERS] for each in listed(value)]
        # PHP writes a list with a gap in it as an object with numbered keys.
        values = [each for v in values for each in (v.values() if isinstance(v, dict) and "0" in v else [v])]
        return [self._opened(each) for each in values if isinstance(each, dict)]

    def _products(self, objects: list[Thing]) -> Iterator[Thing]:
        loose = [each for each in objects if "offer" in types_of(each) and not each.keys() & {"name", "itemoffered"}]
        if len(loose) == 1 and not any(types_of(each) & _PRODUCTS for each in objects):
            yield {"offers": loose}
        for thing in objects:
            kinds = types_of(thing)
            if offered := self._objects(thing, "itemoffered"):
                yield from ({"offers": thing} | each for each in offered if types_of(each) & _PRODUCTS)
            elif kinds & _PRODUCTS:
                yield ({"offers": loose} if len(loose) == 1 else {}) | thing
            elif kinds & _WORKS and "name" in thing and thing.keys() & {"offers", "price"}:
                yield thing

    def _own(self, products: list[Thing]) -> Thing | None:
        """The one that the page is about. Several objects may describe it, each in part."""
        fits = [(self._fit(each, alone=len(products) == 1), each) for each in products]
        best = max((fit for fit, _ in fits), default=0.0)
        if best < 0.5:
            return None
        own = [each for fit, each in fits if fit > best - 0.02]
        names = {_text(each, "name") for each in own}
        links = {(self._link(each) or "").partition("?")[0] for each in own} - {""}
        if len(own) > 1 and best < 0.95 and (len(names) > 1 or len(links) > 1):
            return None
        own.sort(key=lambda each: not each.keys() & {"offers", "hasvariant"})
        merged = {key: value for each in reversed(own) for key, value in each.items() if value}
        if len({_text(each, "sku") for each in own} - {None}) > 1 and "hasvariant" not in merged:
            return {**merged, "hasvariant": own, "offers": None, "sku": None}
        return merged

    def _fit(self, product: Thing, *, alone: bool) -> float:
        """How surely an object is the page's subject: by its name, and by where its URL leads."""
        name, link = _text(product, "name"), self._link(product)
        fit = self._page.is_called(name)
        if link and self._page.is_own_url(link):
            return fit + 0.5
        if link and urlsplit(link).path.strip("/") and (self._page.heading or not alone):
            return fit if alone and fit > 0.6 else fit - 0.45
        # Nothing speaks against the only product, unless the page shows it as a tile.
        return max(fit, 0.5) if alone and not (name and self._is_on_a_tile(name)) else fit - 0.1 * (fit < 0.9)

    def _is_on_a_tile(self, name: str) -> bool:
        position = self._page.outline.text.find(name)
        return position >= 0 and self._page.is_foreign(self._page.outline.at(position))

    def _link(self, product: Thing) -> str | None:
        return self._page.absolute(
            _text(product, "url") or _text(next(iter(self._objects(product, "offers")), {}), "url")
        )

    def _read(self, source: str, thing: Thing) -> Marked:
        offers = [
            self._offer(source, offer, variant if variant is not thing else {})
            for variant in self._objects(thing, "hasvariant") or [thing]
            for offer in self._offers(variant) or self._offers(thing) or [variant]
        ]
        asked = set(parse_qsl(urlsplit(self._page.response.url).query))
        named = [(set(parse_qsl(urlsplit(offer.url or "").query)), offer) for offer in offers]
        chosen = [offer for query, offer in named if query and query <= asked]
        chosen = chosen or [offer for offer in offers if offer.sku in {value for _, value in asked}]
        product = self._details(source, thing)
        product.set(source, title=_text(thing, "name"))
        if product.sku is None:
            product.set(source, sku=valid_sku(_text(thing, "productgroupid")) if not chosen else None)
        if len(chosen) == 1 and len(offers) > 1 and chosen[0].sku:
            product.set(source, sku=chosen[0].sku, gtin=chosen[0].gtin)
        is_range = all("lowprice" in offer for offer in self._offers(thing) or [{}])
        return Marked(product, chosen or offers, is_range)

    def _offers(self, product: Thing) -> list[Thing]:
        """Those within an AggregateOffer take its place. Second-hand ones count only if there are no others."""
        offers = []
        for offer in self._objects(product, "offers") or self._objects(product, "offerdetails"):
            shared = {key: offer[key] for key in ("pricecurrency", "availability") if key in offer}
            offers += [shared | each for each in self._objects(offer, "offers") if each.get("price")] or [offer]
        new = [each for each in offers if not re.match("used|refurb|damaged", short_name(_text(each, "itemcondition")))]
        return new or offers

    def _details(self, source: str, thing: Thing) -> ExtractedProduct:
        brand = next(iter(self._objects(thing, "brand") + self._objects(thing, "manufacturer")), {})
        brand_name = _text(thing, "brand") or _text(brand, "name") or _text(thing, "manufacturer")
        image = next(iter(self._objects(thing, "image")), {})
        product_id = re.sub(r"^(?:sku|id):\s*", "", _text(thing, "productid") or "")
        return reading(
            source,
            sku=valid_sku(_text(thing, "sku")) or valid_sku(product_id if ":" not in product_id else None),
            gtin=next(filter(None, (valid_gtin(_text(thing, key)) for key in _GTINS)), None),
            brand=brand_name and brand_name.rpartition(": ")[2],
            image=self._page.absolute(_text(thing, "image") or _text(image, "url") or _text(image, "contenturl")),
        )

    def _offer(self, source: str, offer: Thing, variant: Thing) -> ExtractedProduct:
        specifications = self._objects(offer, "pricespecification")
        old = [each for each in specifications if short_name(_text(each, "pricetype")) in _OLD_PRICES]
        # Others are for members, by the kilogram or by the month.
        conditions = {"validformembertier", "referencequantity", "billingduration", "eligiblequantity"}
        usual = [each for each in specifications if each not in old and not each.keys() & conditions]
        usual.sort(key=lambda each: each.get("valueaddedtaxincluded") in (False, "false"))
        priced = [offer, *usual, *old]
        written = next(filter(None, (_text(each, "pricecurrency") or _text(each, "currency") for each in priced)), None)
        currency = money.currency_code(written or _text(offer, "price"), self._page.places)
        found = self._details(source, offer)
        found.fill(self._details(source, variant), "sku", "gtin", "brand", "image")
        found.set(
            source,
            price=_price(priced, currency),
            old_price=_price(old, currency),
            currency=currency,
            status=status_of(_text(offer, "availability")),
            url=self._page.absolute(_text(offer, "url") or _text(variant, "url")),
        )
        return found


def status_of(availability: str | None) -> str | None:
    """A status for a schema.org term, or for the words that shops write in its place."""
    term = re.sub(r"[\W_]", "", short_name(availability))
    if term in _NOT_FOR_SALE or words.SOLD_OUT.search(availability or ""):
        return OUT_OF_STOCK
    return AVAILABLE if term in _FOR_SALE or words.IN_STOCK.search(availability or "") else None


def _values(thing: Thing, key: str) -> Iterator[Any]:
    for value in listed(thing.get(key)):
        yield (
            value.get("@value", value.get("@id") if key == "availability" else None)
            if isinstance(value, dict)
            else value
        )


def _text(thing: Thing, key: str) -> str | None:
    return next(filter(None, map(plain, _values(thing, key))), None)


def _price(offers: list[Thing], currency: str | None) -> Decimal | None:
    values = (value for offer in offers for key in ("price", "lowprice", "minprice") for value in _values(offer, key))
    return next(filter(None, (money.data_amount(value, currency) for value in values)), None)
