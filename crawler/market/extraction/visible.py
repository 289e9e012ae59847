"""What a reader sees of the product, apart from its price and codes: its stock, brand and picture."""

import re

from crawler.market.extraction import words
from crawler.market.extraction.outline import Element
from crawler.market.extraction.page import Page, is_buy_button, likeness
from crawler.market.extraction.record import PAGE, ExtractedProduct, reading
from crawler.market.product import AVAILABLE, OUT_OF_STOCK

# How far from the heading, in characters of text, a statement is taken to be about the product.
_NEAR = 400
_NEAR_IF_NAMED = 3000
_SHORT_LINE = re.compile(r"^.{2,70}$", re.MULTILINE)
_BRAND = re.compile(rf"^(?i:{words.BRAND_LABEL})\s?(?:[:：]\s*|\n)([^\n:]{{2,40}})$", re.MULTILINE)


def buy_buttons(page: Page) -> list[Element]:
    """The controls that put the page's own product in the cart."""
    return [each for each in page.outline.elements if is_buy_button(page, each) and not page.is_foreign(each)]


def asks_quantity(page: Page) -> bool:
    """Whether the product has one field for how many to buy, which tells in any language."""
    fields = (each for each in page.outline.elements if each.tag == "input" and not each.hidden)
    return sum(not page.is_foreign(each) for each in fields if words.QUANTITY_FIELD.search(each.get("name"))) == 1


def read_visible(page: Page, buttons: list[Element]) -> ExtractedProduct:
    return reading(PAGE, title=page.title, status=_status(page, buttons), brand=_brand(page), image=_image(page))


def _status(page: Page, buttons: list[Element]) -> str | None:
    """By the statement nearest to the heading, or else by whether the product can be bought."""
    can_buy = any(not button.hidden and "disabled" not in button.attributes for button in buttons)
    lines = (line for line in _SHORT_LINE.finditer(page.outline.text) if page.distance(line.start()) < _NEAR_IF_NAMED)
    for line in sorted(lines, key=lambda line: page.distance(line.start())):
        text = line[0].strip()
        sold_out = words.SOLD_OUT.search(text)
        found = sold_out or words.IN_STOCK.search(text)
        if found is None:
            continue
        element = page.outline.at(line.start() + line[0].index(text) + found.start())
        names = " | ".join(each.names for each in element.wrappers(200))
        is_named = words.STOCK_NAME.search(names) or "button" in names
        if element.hidden or page.is_foreign(element) or words.VARIANT_NAME.search(names):
            continue
        # Themes leave a "Sold out" badge in every page and hide it by a style sheet, so a working button outweighs it.
        if sold_out and can_buy and (not is_named or "badge" in names):
            continue
        if is_named or page.distance(line.start()) < _NEAR:
            return OUT_OF_STOCK if sold_out else AVAILABLE
    return AVAILABLE if can_buy else None


def _brand(page: Page) -> str | None:
    for found in _BRAND.finditer(page.outline.text):
        if not page.is_foreign(page.outline.at(found.start())):
            return found[1].strip()
    for element in page.outline.elements:
        near = 1 < element.size < 40 and page.distance(element.start) < _NEAR and not element.hidden
        if near and words.BRAND_NAME.search(element.names) and not re.search("nav|logo|site", element.names):  # noqa: SIM102
            if element.parent and not page.is_foreign(element.parent):
                return page.outline.text_of(element).rpartition(":")[2].strip() or None
    return None


def _image(page: Page) -> str | None:
    """The first picture that has the product's name, or else the first in its gallery."""
    pictures = [each for each in page.outline.elements if each.tag == "img" and not each.hidden]
    named = (each for each in pictures if likeness(each.get("alt"), page.title) > 0.8)
    framed = (each for each in pictures if any(words.IMAGE_NAME.search(box.names) for box in each.wrappers(200)))
    for picture in (*named, *framed):
        link = page.absolute(picture.get("data-src") or picture.get("data-old-hires") or picture.get("src"))
        if link and picture.parent and not page.is_foreign(picture.parent.parent or picture.parent):
            return link
    return None
