"""Weighs what the parts of a page say, into one product or none."""

from decimal import Decimal
from urllib.parse import urlsplit

from crawler.market.extraction import codes
from crawler.market.extraction.page import Page, likeness
from crawler.market.extraction.record import PAGE, URL, ExtractedProduct, reading
from crawler.market.extraction.schema import Marked, Markup
from crawler.market.extraction.state import read_state
from crawler.market.extraction.tags import PriceTag, PriceTags
from crawler.market.extraction.visible import asks_quantity, buy_buttons, read_visible
from crawler.market.product import AVAILABLE, OUT_OF_STOCK
from crawler.market.shop_links import is_named_by_query, is_worth_fetching, looks_like_product
from crawler.web import Response

# The score of a tag that is named as a price and stands by the heading or the button.
_SURE = 3.0
# What a shown price is to a marked one that slipped: by a misplaced point, by not being rounded, or by leaving out VAT.
_SLIPS = [Decimal(ratio) for ratio in ("0.001", "0.01", "1", "1000")]
_SLIPS += [1 + Decimal(vat) / 100 for vat in (5, 7, 8, 10, *range(15, 28))]
# So many prices on tiles, and none of the page's own, make a listing.
_LISTING = 3


def extract_product(response: Response) -> ExtractedProduct | None:
    """The product that a page is about, or None for a listing, an article or any other kind of page."""
    if not response.is_html and (response.is_json or "<" not in response.text[:1024]):
        return None
    page = Page(response)
    markup, buttons = Markup(page), buy_buttons(page)
    tags = PriceTags(page, buttons)
    marked = [_with_offer(each, tags) for each in markup.marked]
    opengraph, visible, labelled = markup.opengraph(), read_visible(page, buttons), codes.labelled_codes(page)
    state = read_state(page, {tag.amount for tag in tags.own})

    product = ExtractedProduct()
    for each in (*marked, opengraph, labelled, state, visible):
        product.fill(each, "title", "status", "sku", "gtin", "brand", "image")
    for find in (codes.url_code, codes.lesser_code):
        if product.sku is None:
            product.fill(find(page), "sku")
    _set_price(product, [*marked, opengraph], state, tags)
    _set_url(product, page)
    # Some shops put the whole title of the browser's tab in their markup.
    if (
        page.heading
        and product.title == page.response.css("title").text()
        and likeness(product.title, page.title) > 0.7
    ):
        product.set(PAGE, title=page.title)

    signs = (
        bool(buttons) or _has_order_form(page, tags),
        markup.says_product,
        opengraph.price is not None,
        state.price is not None,
        labelled.sku is not None,
        labelled.sku is not None and labelled.sku.lower() in response.url.lower(),
        visible.status == OUT_OF_STOCK or (visible.status == AVAILABLE and not buttons),
    )
    return product if _is_product_page(product, page, markup, tags, sum(signs)) else None


def _is_product_page(product: ExtractedProduct, page: Page, markup: Markup, tags: PriceTags, signs: int) -> bool:
    """`signs` counts the things, short of schema.org markup, that only a product's page should have."""
    best = tags.best()
    is_priced_here = _is_sure(best)
    among_tiles = tags.count_on_tiles() >= _LISTING and not is_priced_here
    if markup.is_article and not signs and not is_priced_here:
        return False
    if markup.marked:
        has_offer = any(offer.price or offer.status for each in markup.marked for offer in each.offers)
        is_category = all(each.is_range and not each.product.sku for each in markup.marked) and among_tiles
        # Pages of every kind call themselves a Product, to get rating stars in search results.
        is_described = bool(product.sku or product.gtin or product.brand or product.price)
        return not is_category and (
            has_offer or signs > 0 or (is_described and not markup.says_article and not among_tiles)
        )
    if product.title is None or markup.says_listing or tags.is_a_list(best):
        return False
    if product.price is None:
        return signs >= 2 and product.sku is not None
    if markup.says_article:
        return signs >= 2 or (signs == 1 and is_priced_here)
    if among_tiles and product.sources["price"] == PAGE:
        return signs >= 2 or (signs == 1 and best is not None and best.score >= _SURE / 2)
    if signs or not is_priced_here or page.heading is None or not is_worth_fetching(page.response.url):
        return signs > 0
    has_own_address = product.sku is not None and looks_like_product(page.response.url)
    return has_own_address or (tags.stands_out(best) and not tags.count_on_tiles())


def _has_order_form(page: Page, tags: PriceTags) -> bool:
    """Whether a likely price has a field for the quantity with it, on a page that is not the cart."""
    best = tags.best()
    return best is not None and best.score >= _SURE / 2 and asks_quantity(page) and is_worth_fetching(page.response.url)


def _is_sure(tag: PriceTag | None) -> bool:
    return tag is not None and tag.is_named and tag.score >= _SURE


def _with_offer(marked: Marked, tags: PriceTags) -> ExtractedProduct:
    """The product with one of its offers: that whose price the page shows, or else the first on sale."""
    best = tags.best()
    offer = min(
        marked.offers,
        key=lambda each: (each.price is None, not best or each.price != best.amount, each.status == OUT_OF_STOCK),
    )
    product = marked.product
    on_sale = next((each for each in marked.offers if each.status == AVAILABLE), offer)
    product.fill(on_sale, "status")
    product.fill(offer, "price", "old_price", "currency", "sku", "gtin", "brand", "image")
    # The lowest price may be that of a used one, or of another size than the page shows.
    if marked.is_range and best and _is_sure(best) and offer.price and not tags.showing(offer.price):
        product.set(PAGE, price=best.amount)
    return product


def _set_price(
    product: ExtractedProduct, stated: list[ExtractedProduct], state: ExtractedProduct, tags: PriceTags
) -> None:
    """Markup's price counts unless the page shows it to be wrong. Scripts' price counts unless the page has another."""
    best = tags.best()
    # The page of a product that is sold out often has no price, and offers others in its place.
    if best and product.status == OUT_OF_STOCK and best.score < _SURE - 1:
        best = None
    priced = [each for each in stated if each.price]
    if not priced and state.price and (best is None or best.amount == state.price or best.score < _SURE):
        priced = [state] if best is None or tags.showing(state.price) else []
    chosen = next((each for each in priced if best and each.price == best.amount), priced[0] if priced else None)
    if best and (chosen is None or _corrects(best, chosen, tags)):
        chosen = reading(PAGE, price=best.amount)
    if chosen is None:
        return
    product.fill(chosen, "price", "currency")
    tag = next(iter(tags.showing(product.price)), None)
    old = tag and tags.replaced_by(tag)
    shown = reading(PAGE, price=product.price, old_price=old and old.amount, currency=tag and tag.currency)
    for each in (*stated, state, shown):
        if each.price == product.price and each.old_price and each.price and each.old_price > each.price:
            product.fill(each, "old_price")
        product.fill(each, "currency")


def _corrects(best: PriceTag, stated: ExtractedProduct, tags: PriceTags) -> bool:
    """Whether the page shows that a stated price is the one before a discount, or has slipped."""
    assert stated.price is not None
    showing = tags.showing(stated.price)
    if not all(tag.is_net for tag in showing):
        replaced = tags.replaced_by(best)
        return replaced in showing and all(tag.is_old or tag.score < best.score - 2 for tag in showing)
    is_slip = any(abs(stated.price * ratio - best.amount) <= Decimal("0.011") for ratio in _SLIPS)
    return is_slip and best.score > 1 and best.amount != stated.price


def _set_url(product: ExtractedProduct, page: Page) -> None:
    """The canonical URL, unless it is one that a careless template gives to every page."""
    own = page.response.url.partition("#")[0]
    if page.canonical:
        here, there = urlsplit(own), urlsplit(page.canonical)
        is_above = f"{here.path.rstrip('/')}/".startswith(f"{there.path.rstrip('/')}/") and not there.query
        is_same = here.path.rstrip("/") == there.path.rstrip("/")
        if not is_above or (is_same and not is_named_by_query(own)):
            product.set(PAGE, url=page.canonical)
            return
    product.set(URL, url=own)
