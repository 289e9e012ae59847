"""A product's codes, where no markup gives them: after a label, in the order form, or in the URL."""

import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, unquote, urlsplit

from crawler.market.extraction import words
from crawler.market.extraction.page import Page, plain
from crawler.market.extraction.record import PAGE, URL, ExtractedProduct, reading

_CODE = r"[A-Za-z0-9](?:[A-Za-z0-9._/-]{0,38}[A-Za-z0-9])?"
_AFTER_LABEL = r"(?![^\W\d_])(?>\s?(?:[.:#：№°]|n[°º]))*+\s{0,3}(?:[:：#]\s{0,3})?"
_SKU, _VAGUE_SKU = (
    re.compile(rf"(?<![^\W\d_])(?i:{label}){_AFTER_LABEL}({_CODE}(?: \d{{2,4}}(?= \d|\s*\n))*)(?![\w%])")
    for label in (words.SKU_LABEL, words.VAGUE_SKU_LABEL)
)
_GTIN = re.compile(rf"(?<![^\W\d_])(?i:{words.GTIN_LABEL}){_AFTER_LABEL}(\d[\d-]{{7,17}})(?!\w)")
_SKU_NAME = re.compile(
    r"\bsku(?: (?:value|number|code|reference))?$|\b(?:product|item|article) (?:code|number|reference)$"
)
_ID_FIELD = re.compile(
    r"(?:product|item|article|goods|prod)s?[_-]?(?:id|code|no)?|sku(?:[_-]?id)?|pid|id_product", re.I
)
_ID_ATTRIBUTES = ("data-product-code", "data-product-id", "data-productid", "data-pid", "data-item-id")
_URL_TOKEN = re.compile(r"[A-Za-z0-9]+")
# Shorter numbers in a URL are as often sizes, years or models.
_MIN_URL_DIGITS = 5


def valid_sku(value: object) -> str | None:
    """A code, without the label that some shops leave in front of it."""
    text = plain(value)
    if text and re.search(r"[\s:]", text) and (labelled := _SKU.match(text) or _VAGUE_SKU.match(text)):
        return labelled[1]
    return text if text and len(text) <= 64 and text.strip("0-") and "://" not in text else None


def valid_gtin(value: object) -> str | None:
    """The digits of a barcode, if there are as many as a GTIN has."""
    digits = re.sub(r"[\s-]", "", plain(value) or "")
    return digits if re.fullmatch(r"[0-9]{8}|[0-9]{12,14}", digits) and digits.strip("0") else None


def labelled_codes(page: Page) -> ExtractedProduct:
    """The SKU and GTIN that the page spells out."""
    skus = [*_labelled(page, _SKU), *_named(page)]
    in_url = (sku for sku in skus if len(sku) >= _MIN_URL_DIGITS and sku.lower() in page.response.url.lower())
    gtins = map(valid_gtin, _labelled(page, _GTIN))
    return reading(PAGE, sku=next(in_url, skus[0] if skus else None), gtin=next(filter(_checks_out, gtins), None))


def url_code(page: Page) -> ExtractedProduct:
    """The id in the page's URL, if the page uses it as a value of its own and it is not part of the title."""
    title = re.sub(r"\W", "", page.title or "").lower()
    for token in url_tokens(page):
        if token.lower() not in title and (used := _as_used(page, token)):
            return reading(URL, sku=used)
    return ExtractedProduct()


def lesser_code(page: Page) -> ExtractedProduct:
    """A code under a vague label, or else the id that the order form sends or that scripts are given."""
    fields = (
        value
        for each in page.outline.elements
        if each.tag == "input" and _ID_FIELD.fullmatch(each.get("name")) and not page.is_foreign(each)
        if re.fullmatch(_CODE, value := each.get("value")) and len(value) >= 3
    )
    sku = next(_labelled(page, _VAGUE_SKU), None) or next(fields, None)
    return reading(PAGE, sku=sku or valid_sku(page.sole_attribute(*_ID_ATTRIBUTES)))


def _labelled(page: Page, pattern: re.Pattern[str]) -> Iterator[str]:
    """The values after a label, the nearest to the heading first."""
    text = page.outline.text
    for found in sorted(pattern.finditer(text), key=lambda found: page.distance(found.start())):
        code, element = found[1], page.outline.at(found.start(1))
        # "Model part number" and "promo code" end in a label too.
        starts_phrase = not re.search(r"[^\W\d_] $", text[max(0, found.start() - 2) : found.start()])
        is_code = re.search(r"\d", code) or (code.isupper() and "-" in code) or found[0].startswith("SKU:")
        if is_code and len(code) > 2 and code != "N/A" and not page.is_foreign(element):  # noqa: SIM102
            if starts_phrase or pattern is not _VAGUE_SKU:
                yield code


def _named(page: Page) -> Iterator[str]:
    for element in page.outline.elements:
        if 2 < element.size < 40 and _SKU_NAME.search(element.names) and not page.is_foreign(element):
            code = page.outline.text_of(element)
            if re.fullmatch(_CODE, code) and re.search(r"[\d-]", code) and not element.hidden:
                yield code


def url_tokens(page: Page) -> Iterator[str]:
    """What may be an id in the URL: the values of parameters named so, then the path's codes from its end."""
    parts = urlsplit(page.canonical if page.canonical and page.is_own_url(page.canonical) else page.response.url)
    yield from (value for name, value in parse_qsl(parts.query) if _ID_FIELD.fullmatch(name) and len(value) >= 3)
    for token in reversed(_URL_TOKEN.findall(unquote(parts.path))):
        digits = sum(map(str.isdigit, token))
        if digits >= _MIN_URL_DIGITS or (digits >= 2 and len(token) >= 8 and token.isupper()):
            # A letter or two in front, as in `p400105394`, often only says what kind of page it is.
            yield from dict.fromkeys((token, re.sub(r"^[a-z]{1,4}(?=\d+$)", "", token)))


def _as_used(page: Page, token: str) -> str | None:
    """The token as the page spells it outside links: as a whole attribute, JSON value or word."""
    spellings = "|".join(map(re.escape, dict.fromkeys((token, token.upper()))))
    for found in re.finditer(rf"(?:{spellings})(?=[\"'<,;&\s}}\\])", page.response.text):
        if page.response.text[found.start() - 1] in "\"'>:;= #":
            return found[0]
    return None


def _checks_out(gtin: str | None) -> bool:
    return gtin is not None and sum(int(d) * (3 if n % 2 else 1) for n, d in enumerate(reversed(gtin))) % 10 == 0
