"""Collects a page's schema.org objects, from JSON-LD, microdata and RDFa, in the shape that JSON-LD gives them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from selectolax.lexbor import LexborNode

from crawler.market.extraction.page import Page
from crawler.market.extraction.record import JSON_LD, MICRODATA, RDFA
from crawler.market.pages import load_json

Thing = dict[str, Any]
_MAX_TEXT = 500
_PRODUCT_TYPE = re.compile(r'"@type"\s*:\s*"Product"')
_PAIR = re.compile(r'"(name|sku|gtin\d*|price|lowPrice|priceCurrency|availability)"\s*:\s*(?:"([^"]*)"|([\d.]+))')


class _Syntax(NamedTuple):
    """The attributes by which one kind of markup opens an object, types it and names a property."""

    scope: str
    type: str
    property: str


_SYNTAXES = {
    MICRODATA: _Syntax("[itemscope], [itemtype]", "itemtype", "itemprop"),
    RDFA: _Syntax("[typeof]", "typeof", "property"),
}


def things(page: Page) -> Iterator[tuple[str, list[Thing]]]:
    """Each kind of markup with its outermost objects."""
    linked = page.response.json_ld()
    yield JSON_LD, linked if any("product" in types_of(each) for each in linked) else [*linked, *_salvaged(page)]
    for source, syntax in _SYNTAXES.items():
        yield source, _from_attributes(page, syntax)


def short_name(term: object) -> str:
    """`https://schema.org/InStock` and `schema:inStock` both give `instock`."""
    return re.split("[/:#]", str(term).strip().rstrip("/"))[-1].lower()


def types_of(thing: Thing) -> set[str]:
    return {short_name(each) for each in listed(thing.get("@type"))}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _salvaged(page: Page) -> Iterator[Thing]:
    """Products in scripts that are not valid JSON, as a quote in a description makes them. Only sure values count."""
    for script in page.response.css('script[type*="ld+json" i]::text').getall():
        if len(_PRODUCT_TYPE.findall(script)) == 1 and load_json(script) is None:
            values: dict[str, list[str]] = {}
            for key, quoted, bare in _PAIR.findall(script):
                values.setdefault(key, []).append(quoted or bare)
            sure = {key: found[0] for key, found in values.items() if len(set(found)) == 1 or key == "name"}
            yield {"@type": "Product", **sure}


def _from_attributes(page: Page, syntax: _Syntax) -> list[Thing]:
    tree = page.response.tree
    scopes: dict[int, Thing] = {
        node.mem_id: {"@type": (node.attributes.get(syntax.type) or "").split()} for node in tree.css(syntax.scope)
    }
    outermost = dict(scopes)
    stray: Thing = {}
    for node in tree.css(f"[{syntax.property}], [rel][typeof]"):
        owner = node.parent
        while owner is not None and owner.mem_id not in scopes:
            owner = owner.parent
        if owner is not None:
            outermost.pop(node.mem_id, None)
        thing = stray if owner is None else scopes[owner.mem_id]
        value = scopes.get(node.mem_id) or _value(node)
        for name in (node.attributes.get(syntax.property) or node.attributes.get("rel") or "").split():
            thing.setdefault(short_name(name), []).append(value)
    # Templates lose the element that opens an object, and keep its properties. One price makes them an offer.
    priced = (each for each in page.outline.elements if each.get("itemprop") == "price")
    is_offer = len(stray.get("price", ())) == 1 and any(not page.is_foreign(each) for each in priced)
    stray = {name: values for name, values in stray.items() if name not in ("name", "url")}
    return [*outermost.values(), *([{"@type": "Offer", **stray}] if is_offer else [])]


def _value(node: LexborNode) -> str:
    attributes = node.attributes
    if attributes.get("content"):
        return attributes["content"] or ""
    name = short_name(attributes.get("itemprop") or attributes.get("property"))
    if node.tag != "a" or name in ("url", "image", "availability"):
        for attribute in ("href", "resource", "data-src", "src", "value"):
            if value := attributes.get(attribute):
                return value
    if name == "price" and (cents := node.css_first("sup")) and re.fullmatch(r"\d\d", cents.text().strip()):
        return re.sub(r"(?<=\d)[.,\s]*\0\s*", ".", node.text(separator="\0")).replace("\0", "")
    return node.text()[: 4 * _MAX_TEXT].strip()[:_MAX_TEXT]
