"""Finds the page's product in the data that its scripts carry: a framework's state, or what analytics are sent."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from crawler.market.extraction import money
from crawler.market.extraction.codes import url_tokens, valid_gtin, valid_sku
from crawler.market.extraction.page import Page, plain
from crawler.market.extraction.record import STATE, ExtractedProduct, reading
from crawler.market.product import AVAILABLE, OUT_OF_STOCK

Data = dict[str, Any]

# Keys are compared in lower case, without underscores. In each row the more telling come first.
_TITLES = ("productname", "producttitle", "name", "title", "displayname", "itemname")
_PRICES = (
    "finalprice", "saleprice", "salesprice", "currentprice", "sellingprice", "specialprice", "offerprice",
    "priceamount", "price", "productprice", "prices", "pricing", "priceinfo", "pricerange",
)  # fmt: skip
_AMOUNTS = ("current", "sale", "sales", "final", "now", "value", "amount", "gross", "minvariantprice", "minimumprice")
_OLD_PRICES = ("compareatprice", "oldprice", "wasprice", "originalprice", "listprice", "regularprice", "previousprice")
_OLD_AMOUNTS = ("old", "was", "original", "previous", "list", "regular")
_IN_CENTS = ("centamount", "pricecents", "priceincents", "amountcents", "cents")
_CURRENCIES = ("currency", "currencycode", "pricecurrency", "currencyiso")
_SKUS = ("sku", "productsku", "skucode", "articlenumber", "itemnumber", "productcode", "partnumber")
_IDS = ("id", "productid", "itemid", *_SKUS)
_STOCK = ("available", "instock", "isinstock", "isavailable", "availableforsale")

_OBJECT_START = re.compile(r'\{\s*"')
_JSON_IN_STRING = re.compile(r'(?:JSON\.parse\(|__next_f\.push\(\[1,)\s*(?=")')
_FLAT_LITERAL = re.compile(r"\{\s*+[\w'][^{}]{20,1000}+\}")
_LITERAL_PAIR = re.compile(r"""\b(\w{1,40})['"]?\s*:\s*(?:'([^'\\]*)'|"([^"\\]*)"|([\d.]+))\s*[,}]""")
_DECODER = json.JSONDecoder(strict=False)
_MAX_ATTEMPTS = 300
_MAX_DEPTH = 4


def read_state(page: Page, shown: set[Decimal]) -> ExtractedProduct:
    """The page's product as scripts are given it. `shown` are the amounts on the page, which reveal prices in cents."""
    product = _from_objects(page, shown)
    # A whole number in an attribute is as often in cents as not.
    price = page.sole_attribute("data-product-price") or ""
    attributes = reading(
        STATE,
        price=money.data_amount(price) if re.fullmatch(r"\d+\.\d\d?", price) else None,
        sku=valid_sku(page.sole_attribute("data-product-sku", "data-sku")),
    )
    product.fill(attributes, "price", "sku")
    return product


def _from_objects(page: Page, shown: set[Decimal]) -> ExtractedProduct:
    """The object that has the page's title, or else a name and the id that is in the page's URL."""
    found, ids = [], set(url_tokens(page))
    for data in _named_objects(page):
        fit = max(page.is_called(_text(data, _TITLES)), 0.85 * any(plain(data.get(key)) in ids for key in _IDS))
        if fit >= 0.85 and ((product := _read(page, data, shown)).price or product.sku):
            found.append((fit, product))
    best = max((fit for fit, _ in found), default=0.0)
    own = [product for fit, product in found if fit == best]
    own.sort(key=lambda product: (product.price not in shown, -len(product.sources)))
    if not own:
        return ExtractedProduct()
    product = own[0]
    # Other colours often have the same name. With nothing to choose by, neither price nor code is safe.
    if product.price not in shown and len({each.price for each in own} - {None}) > 1:
        product.set(STATE, price=None, old_price=None)
    if len({each.sku for each in own} - {None}) > 1:
        product.set(STATE, sku=None, gtin=None)
    return product


def _named_objects(page: Page) -> Iterator[Data]:
    pending = list(_documents(page))
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            if any(_key(key) in _TITLES for key in value) and "@type" not in value:
                yield _plain_keys(value)
            value = list(value.values())
        pending += [each for each in reversed(value) if isinstance(each, dict | list)]


def _documents(page: Page) -> Iterator[Any]:
    """The JSON in scripts and in data attributes that speaks of prices."""
    for script in page.response.tree.css("script:not([src])"):
        text = script.text()
        if "ld+json" in (script.attributes.get("type") or "") or not ("rice" in text or '"sku' in text):
            continue
        if script.attributes.get("id") == "__NUXT_DATA__":
            yield from _nuxt_objects(text)
            continue
        yield from _objects_in(text)
        yield from _literals_in(text)
        for start in _JSON_IN_STRING.finditer(text):
            if inner := _decode(text, start.end()):
                yield from _objects_in(inner[0])
    for element in page.outline.elements:
        for value in element.attributes.values():
            if value and value[0] == "{" and "rice" in value and not page.is_foreign(element):
                yield from _objects_in(value)


def _objects_in(script: str) -> Iterator[Any]:
    position, failures = 0, 0
    while failures < _MAX_ATTEMPTS and (start := _OBJECT_START.search(script, position)):
        if decoded := _decode(script, start.start()):
            value, position = decoded
            yield value
        else:
            position, failures = start.end(), failures + 1


def _literals_in(script: str) -> Iterator[Data]:
    """The plain values of objects that are written in JavaScript, with single quotes or none around their keys."""
    for literal in _FLAT_LITERAL.findall(script):
        if "rice" in literal:
            yield {key: single or double or number for key, single, double, number in _LITERAL_PAIR.findall(literal)}


def _decode(script: str, position: int) -> tuple[Any, int] | None:
    try:
        return _DECODER.raw_decode(script, position)
    except (ValueError, RecursionError):
        return None


def _nuxt_objects(text: str) -> Iterator[Data]:
    """Nuxt sends one flat array, in which an object's values are the positions of the real ones."""
    decoded = _decode(text.strip(), 0)
    table = decoded[0] if decoded and isinstance(decoded[0], list) else []

    def value_at(position: object, depth: int) -> Any:
        value = table[position] if isinstance(position, int) and 0 <= position < len(table) else None
        if isinstance(value, dict):
            return {key: value_at(each, depth - 1) for key, each in list(value.items())[:100]} if depth else None
        return None if isinstance(value, list) else value

    for position, entry in enumerate(table):
        if isinstance(entry, dict) and any(_key(key) in _TITLES for key in entry):
            yield value_at(position, 2)


def _read(page: Page, data: Data, shown: set[Decimal]) -> ExtractedProduct:
    variant = _variant(page, data)
    # Shopify's themes count in cents, and are known by these keys.
    in_cents = "handle" in data and isinstance((variant or data).get("price"), int)
    data = data | variant
    prices = [_plain_keys(data[key]) for key in _PRICES if isinstance(data.get(key), dict)]
    price = _amount(data, _PRICES)
    old = _amount(data, _OLD_PRICES) or next(
        filter(None, (_amount(p, _OLD_PRICES + _OLD_AMOUNTS) for p in prices)), None
    )
    if price and price not in shown and (in_cents or price / 100 in shown):
        price, old = price.scaleb(-2), old and old.scaleb(-2)
    in_stock = next((data[key] for key in _STOCK if isinstance(data.get(key), bool)), None)
    image = next((data[key] for key in ("image", "imageurl", "featuredimage", "images") if data.get(key)), None)
    image = image[0] if isinstance(image, list) else image
    brand = data.get("brand")
    return reading(
        STATE,
        price=price,
        old_price=old,
        currency=next(
            filter(None, (money.currency_code(_text(e, _CURRENCIES), page.places) for e in (data, *prices))), None
        ),
        status=None if in_stock is None else AVAILABLE if in_stock else OUT_OF_STOCK,
        sku=valid_sku(_text(data, _SKUS)),
        gtin=valid_gtin(_text(data, ("gtin", "gtin13", "ean", "ean13", "upc", "barcode"))),
        brand=plain(brand.get("name")) if isinstance(brand, dict) else _text(data, ("brand", "brandname", "vendor")),
        image=page.absolute(image.get("url") or image.get("src") if isinstance(image, dict) else image),
    )


def _variant(page: Page, data: Data) -> Data:
    """The variant that the URL names, or else the first on sale."""
    listed = data.get("variants")
    variants = [_plain_keys(each) for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    asked = {value for _, value in parse_qsl(urlsplit(page.response.url).query)}
    variants.sort(key=lambda each: (str(each.get("id")) not in asked, each.get("available") is False))
    return {key: value for key, value in variants[0].items() if value is not None} if variants else {}


def _amount(data: Data, keys: tuple[str, ...], depth: int = 0) -> Decimal | None:
    """The price under the first of these keys that has one, however it is wrapped."""
    for key in keys:
        value = data.get(key)
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            amount = _amount(_plain_keys(value), _PRICES + _AMOUNTS, depth + 1)
        else:
            amount = money.data_amount(value)
        if amount:
            places = data.get("currencyminorunit")
            return amount.scaleb(-places) if places in (1, 2, 3) and isinstance(places, int) else amount
    cents = next(filter(None, (money.data_amount(data.get(key)) for key in _IN_CENTS)), None)
    if cents is None or keys[0] != _PRICES[0]:
        return None
    return cents if data.get("fractiondigits") == 0 else cents.scaleb(-2)


def _key(key: str) -> str:
    return key.lower().replace("_", "")


def _plain_keys(data: Data) -> Data:
    """Tag managers put each of a product's values in a list, which on its own page has one entry."""
    return {_key(key): value[0] if _is_one_value(value) else value for key, value in data.items()}


def _is_one_value(value: object) -> bool:
    return isinstance(value, list) and len(value) == 1 and not isinstance(value[0], dict | list)


def _text(data: Data, keys: tuple[str, ...]) -> str | None:
    return next(filter(None, (plain(data.get(key)) for key in keys)), None)
