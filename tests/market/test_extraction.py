"""`extract_product` on small pages in the shapes that shop platforms give them."""

import json
from decimal import Decimal

import pytest

from crawler import Response
from crawler.market import extract_product

URL = "https://shop.example/products/blue-kettle"
BUY = "<button>Add to cart</button>"


def read(body, head="", url=URL, heading="Blue Kettle", lang="en"):
    page = f"""<!DOCTYPE html><html lang="{lang}"><head><title>{heading} | The Shop</title>{head}</head><body>
        <header><a href="/">The Shop</a> Free shipping over $50
        <a href="/cart">Cart <span class="price">$12.00</span></a></header>
        <main><h1>{heading}</h1>{body}</main><footer>Delivery from $4.90</footer></body></html>"""
    return extract_product(Response(url, body=page))


def ld(*things):
    return "".join(f'<script type="application/ld+json">{json.dumps(thing)}</script>' for thing in things)


def product(**fields):
    return {"@context": "https://schema.org", "@type": "Product", "name": "Blue Kettle"} | fields


def offer(price, availability="InStock", **fields):
    stock = f"https://schema.org/{availability}"
    return {"@type": "Offer", "price": price, "priceCurrency": "EUR", "availability": stock} | fields


def tiles(template, count=4):
    return "".join(template.format(n=n) for n in range(1, count + 1))


TILE = '<li><a href="/products/p{n}"><img src="/{n}.jpg">Mug {n}</a> <span class="price">${n}.50</span>' + BUY + "</li>"


@pytest.mark.parametrize(("currency", "price"), [("USD", "19.99"), ("GBP", "19.99"), ("CLP", "19990")])
def test_three_digits_after_a_point_in_markup_are_read_by_the_currency(currency, price):
    assert read("", ld(product(offers=offer("19.990", priceCurrency=currency)))).price == Decimal(price)


def test_json_ld_gives_every_field_and_its_source():
    thing = product(
        sku="K-1", gtin13="4006381333931", brand={"name": "Acme &amp; Co"}, image=["/k.jpg"], offers=offer(19.9)
    )
    found = read(
        "<del>24,90 €</del> <b>19,90 €</b>", ld(thing) + f'<link rel="canonical" href="{URL}">', f"{URL}?ref=a"
    )
    assert (found.title, found.price, found.old_price) == ("Blue Kettle", Decimal("19.90"), Decimal("24.90"))
    assert (found.currency, found.status, found.sku, found.gtin) == ("EUR", "available", "K-1", "4006381333931")
    assert (found.brand, found.image, found.url) == ("Acme & Co", "https://shop.example/k.jpg", URL)
    assert (found.sources["price"], found.sources["old_price"]) == ("json-ld", "page")


SPECIFIED = [
    {"price": 30, "priceCurrency": "EUR", "priceType": "https://schema.org/StrikethroughPrice"},
    {"price": 15, "priceCurrency": "EUR", "validForMemberTier": {"@id": "#gold"}},
    {"price": 20, "priceCurrency": "EUR"},
]
GROUP = product(
    productGroupID="K",
    hasVariant=[
        product(sku="K-S", offers=offer(10, "OutOfStock", url=f"{URL}?variant=1")),
        product(sku="K-M", offers=offer(20, url=f"{URL}?variant=2")),
    ],
) | {"@type": "ProductGroup"}
MARKUP = {
    "aggregate": ld(product(offers={"@type": "AggregateOffer", "lowPrice": "20", "highPrice": "25"})),
    "aggregate of offers": ld(product(offers={"lowPrice": 5, "offers": [offer(5, "SoldOut"), offer(20)]})),
    "specification": ld(product(offers=[{"@type": "Offer", "priceSpecification": SPECIFIED}])),
    "group": ld(GROUP),
    "graph": ld({"@graph": [product(offers={"@id": "#o"}), offer(20) | {"@id": "#o"}]}),
    "main entity": ld({"@type": "ItemPage", "mainEntity": product(offers=offer("20,00"))}),
    "used and new": ld(product(offers=[offer(9, itemCondition="UsedCondition"), offer(20)])),
    "among others": ld(product(name="Red Mug", offers=offer(3)), product(offers=offer(20))),
    "in two parts": ld(product(aggregateRating={"ratingValue": 5}), product(offers=offer(20))),
    "broken": ld(product(description="QUOTE", offers=offer(20))).replace("QUOTE", 'a 7" lid'),
    "twitter": '<meta property="og:type" content="product"><meta name="twitter:label1" content="Price">'
    '<meta name="twitter:data1" content="$20.00">',
    "no scope": '<p><meta itemprop="price" content="20.00"></p>',
    "opengraph": '<meta property="og:type" content="product"><meta property="product:price:amount" content="20.00">',
}


@pytest.mark.parametrize("head", MARKUP.values(), ids=MARKUP)
def test_the_price_is_found_in_any_shape_of_markup(head):
    assert read("", head).price == 20


def test_the_variant_that_the_url_names_is_the_product():
    found = read("", ld(GROUP), f"{URL}?variant=1")
    assert (found.sku, found.price, found.status) == ("K-S", 10, "out of stock")


def test_microdata_and_rdfa_leave_out_nested_products():
    microdata = """<div itemscope itemtype="http://schema.org/Product"><meta itemprop="name" content="Blue Kettle">
        <div itemprop="isRelatedTo" itemscope itemtype="http://schema.org/Product"><i itemprop="sku">M-1</i></div>
        <i itemprop="sku">SKU: K-1</i><div itemprop="offers" itemscope itemtype="http://schema.org/Offer">
        <b itemprop="price">1 299<sup>50</sup></b><link itemprop="availability" href="http://schema.org/OutOfStock">
        </div></div>"""
    rdfa = """<div vocab="https://schema.org/" typeof="Product"><i property="name">Blue Kettle</i>
        <i property="sku">K-1</i><div rel="offers" typeof="Offer"><meta property="schema:price" content="1299.5">
        <link property="availability" href="https://schema.org/SoldOut"></div></div>"""
    for source, body in {"microdata": microdata, "rdfa": rdfa}.items():
        found = read(body)
        assert (found.price, found.sku, found.status) == (Decimal("1299.50"), "K-1", "out of stock")
        assert found.sources["price"] == source


@pytest.mark.parametrize(
    ("marked", "shown", "price"),
    [
        (30, '<p class="price"><del>€30.00</del> <ins>€20.00</ins></p>', 20),
        (2000, '<p class="price">€20.00</p>', 20),
        (20, '<p class="price">€24.00</p>', 24),
        (20, '<p class="price">€20.00 ex VAT</p><p class="price">€22.00</p>', 22),
        ("20.0017", '<p class="price">€20.00</p>', 20),
        (0, '<p class="price">€20.00</p>', 20),
        (20, '<p class="price">€17.35</p>', 20),
    ],
    ids=[
        "before the discount",
        "in cents",
        "without VAT",
        "shown without VAT",
        "not rounded",
        "zero",
        "merely different",
    ],
)
def test_markup_yields_only_where_the_page_shows_it_to_be_wrong(marked, shown, price):
    assert read(shown, ld(product(offers=offer(marked)))).price == price


def test_the_low_end_of_a_marked_range_yields_to_the_price_that_is_shown():
    marked = ld(product(offers={"@type": "AggregateOffer", "lowPrice": 9, "highPrice": 25}))
    assert read('<p class="price">€20.00</p>', marked).price == 20


VARIANTS = [{"id": 1, "price": 1500, "available": False}, {"id": 2, "price": 2000, "sku": "K-1", "available": True}]
OWN = {"name": "Blue Kettle", "sku": "K-1", "price": {"current": {"value": 20}, "currency": "EUR"}}
STATE = {"props": {"related": [{"name": "Blue Kettle Lid", "sku": "L-1", "price": 3}], "product": OWN}}
SCRIPTS = {
    "next": f'<script id="__NEXT_DATA__" type="application/json">{json.dumps(STATE)}</script>',
    "next, streamed": f"<script>self.__next_f.push([1,{json.dumps('5:' + json.dumps(STATE))}])</script>",
    "assigned": f"<script>if (a) {{ b() }}; window.__STATE__ = {json.dumps(STATE)};</script>",
    "parsed": f"<script>window.state = JSON.parse({json.dumps(json.dumps(STATE))})</script>",
    "nuxt": '<script id="__NUXT_DATA__">[{"name":1,"sku":2,"price":3},"Blue Kettle","K-1",20]</script>',
    "shopify": f"<script>{json.dumps({'title': 'Blue Kettle', 'handle': 'kettle', 'variants': VARIANTS})}</script>",
    "cents": '<script>x={"name":"Blue Kettle","sku":"K-1","price":{"centAmount":2000,"currencyCode":"EUR"}}</script>',
    "analytics": "<script>dataLayer.push({products: [{name: 'Blue Kettle', 'sku': 'K-1', price: 20}]})</script>",
    "tag manager": '<script>t={"product_name":["Blue Kettle"],"product_sku":["K-1"],"product_price":["20"]}</script>',
    "by its id": '<script>x={"id":8841207,"name":"KTL BLU","sku":"K-1","price":20}</script>',
    "plain attributes": '<div data-product-price="20.00" data-sku="K-1"></div>',
    "attribute": f"<div data-product='{json.dumps(OWN)}'></div>",
}


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_embedded_state_is_read(script):
    found = read(script, url=f"{URL}-8841207")
    assert (found.price, found.sku, found.sources["price"]) == (20, "K-1", "state")


@pytest.mark.parametrize(
    ("shown", "price", "currency"),
    [
        ("$1,299.50", "1299.50", "USD"),
        ("1.299,50&nbsp;€", "1299.50", "EUR"),
        ("1&#8239;299 руб.", "1299", "RUB"),
        ("CHF 1'299.50", "1299.50", "CHF"),
        ("₹1,29,999", "129999", "INR"),
        ("R$ 1.299", "1299", "BRL"),
        ("1,299円", "1299", "JPY"),
        ("KWD 12.500", "12.5", "KWD"),
        ("1 299,- Kč", "1299", "CZK"),
        ("19€99", "19.99", "EUR"),
        ("<sup>£</sup>19<sup>99</sup>", "19.99", "GBP"),
        ("19 <sup>99</sup> zł", "19.99", "PLN"),
        ("<span>$</span><span>19</span><span>.</span><span>99</span>", "19.99", "USD"),
        ('<div>$</div><div>1,019</div><div class="cents">99</div>', "1019.99", "USD"),
        ("19,99 – 29,99 €", "19.99", "EUR"),
        ("$19.99 - $29.99", "19.99", "USD"),
        ("<b>2</b> <b>$19.99</b>", "19.99", "USD"),
        ('<i>5</i> <i class="price">285 €</i>', "285", "EUR"),
        ('<b>$</b><b class="price-whole">1,019<i>.</i></b><b class="price-fraction">99</b>', "1019.99", "USD"),
        ("<b>118,</b> <b>99</b> <b>TL</b>", "118.99", "TRY"),
        ("<b>118</b> <b>,99</b> €", "118.99", "EUR"),
        ("$.75", "0.75", "USD"),
        ("١٢٩٫٥٠ ر.س", "129.50", "SAR"),
        ("￥５，４８０", "5480", "JPY"),
        ("5 490 р", "5490", "RUB"),
        ("790,00 € HT", "790", "EUR"),
        ("148.50 inc GST", "148.50", None),
        ("19.99", "19.99", None),
    ],
)
def test_a_shown_price_is_read_in_any_locale(shown, price, currency):
    found = read(f'<div class="price">{shown}</div>{BUY}')
    assert (found.price, found.currency) == (Decimal(price), currency)


def test_a_shared_sign_is_read_by_the_shops_country():
    assert read(f"<p>$20</p>{BUY}", lang="en-CA").currency == "CAD"
    assert read(f"<p>20 kr</p>{BUY}", lang="sv").currency == "SEK"


SALES = {
    "woocommerce": '<p class="price"><del><bdi><span>$</span>30.00</bdi></del> <span class="screen-reader-text">'
    "Original price was: $30.00.</span><ins><bdi><span>$</span>20.00</bdi></ins></p>",
    "magento": '<div class="price-box"><span class="old-price"><span class="price">$30.00</span></span>'
    '<span class="special-price"><span data-price-type="finalPrice"><span class="price">$20.00</span></span></span>',
    "prestashop": '<div class="product-discount"><span class="regular-price">30,00 €</span></div>'
    '<div class="product-price has-discount"><div class="current-price"><span>20,00 €</span>'
    '<span class="discount">Économisez 10,00 €</span></div></div>',
    "bitrix": '<div class="product-item-detail-price-old">30 руб.</div><div class="product-item-detail-price-current">'
    '20 руб.</div><div class="item_economy_price">Экономия 10 руб.</div>',
    "salesforce": '<div class="price"><span class="strike-through list"><span class="value">$30.00</span></span>'
    '<span class="sales"><span class="value">$20.00</span></span></div>',
    "blocks": '<div class="product-block"><a href="/acme">Acme 1900</a></div><div class="product-block card-footer">'
    '<s>$30.00</s> $20.00 <a href="/policies/shipping">Details</a></div>',
    "generated names": '<div><span class="css-a1">$30.00</span><span class="css-b2">$20.00</span></div>',
    "retail": "<p>Retail price: $30.00<br>Our price: $20.00</p>",
    "from and for": "<p>De R$ 30,00</p><p>Por R$ 20,00</p>",
    "words": "<p>Was $30.00</p><p>Now $20.00</p><p>You save $10.00</p><p>or 4 payments of $5.00</p><p>$2.00 / kg</p>",
}


@pytest.mark.parametrize("shown", SALES.values(), ids=SALES)
def test_the_price_to_pay_is_told_from_the_others(shown):
    found = read(f"{shown}{BUY}<ul>{tiles(TILE)}</ul>")
    assert (found.price, found.old_price, found.status) == (20, 30, "available")


@pytest.mark.parametrize(
    "other",
    [
        '<p class="club-price">$18.00</p>',
        '<p class="price">Approximately €17.10</p>',
        '<p class="price">1 kg = $8.00</p>',
        '<p class="price">$16.67 ex VAT</p>',
        '<span class="price badge">$8.00</span>',
        '<label><input type="checkbox"> Gift wrap <b class="price">$9.00</b></label>',
    ],
)
def test_another_amount_beside_the_price_is_not_taken_for_it(other):
    found = read(f'<span class="price">$20.00</span> {other}{BUY}')
    assert (found.price, found.old_price) == (20, None)


def test_a_price_on_request_is_none():
    assert read(f"<p>Call for price</p><p>SKU: K-1</p><p>Gift wrap $3.00</p>{BUY}").price is None


def test_a_price_may_stand_by_a_second_copy_of_the_heading():
    assert read(f"{'<p>A line about the picture.</p>' * 100}<h1>Blue Kettle</h1><b>$20</b>{BUY}").price == 20


def test_a_field_for_the_quantity_marks_a_product_in_any_language():
    body = f'<p class="price">20 €</p><input name="qty"><button>Pirkti</button><ul>{tiles(TILE)}</ul>'
    assert read(body).price == 20
    assert read(body, url="https://shop.example/cart") is None
    assert read('<p class="price">20 €</p>', url="https://shop.example/cart") is None


def test_a_page_with_no_heading_tag_is_read_by_its_title():
    page = f"<title>Blue Kettle - The Shop</title><p>Gifts under $5<div>Blue Kettle</div><div>Price: $20</div>{BUY}"
    found = extract_product(Response(URL, body=page))
    assert (found.title, found.price) == ("Blue Kettle", 20)


def test_a_sold_out_product_does_not_get_its_neighbours_price():
    found = read(f'<p class="stock">Out of stock</p><p>Item no. 55012</p><ul>{tiles(TILE)}</ul>')
    assert (found.price, found.status, found.sku) == (None, "out of stock", "55012")


@pytest.mark.parametrize(
    ("body", "url", "sku"),
    [
        ("<p>Артикул: <b>AB-12/3</b></p>", URL, "AB-12/3"),
        ("<table><tr><th>Art.-Nr.</th><td>10.552</td></tr></table>", URL, "10.552"),
        ('<div data-id="8841207"></div>', f"{URL}-8841207.html", "8841207"),
        ('<input type="hidden" name="product_id" value="4471">', URL, "4471"),
        ("<p>Part number: TR5-42</p>", URL, "TR5-42"),
        ('<div data-product-id="4471"></div>', URL, "4471"),
        ('<i data-sku="K-1"></i><i data-sku="K-2"></i>', URL, None),
        ("<p>Use promo code SAVE10</p><p>SKU: N/A</p>", f"{URL}-8841207.html", None),
    ],
)
def test_a_code_is_found_by_its_label_its_url_or_the_form(body, url, sku):
    assert read(f'<p class="price">$20</p>{BUY}{body}', url=url).sku == sku


LISTED = [product(name=f"Mug {n}", url=f"/products/p{n}", offers=offer(n)) for n in (1, 2, 3)]
NOT_PRODUCTS = {
    "listing": f"<ul>{tiles(TILE)}</ul>",
    "listing of one": '<div class="product-card"><h2><a href="/p/1">Mug</a></h2><p class="price">$5</p>'
    + BUY
    + "</div>",
    "listing without links": tiles('<div class="box"><h3>Mug {n}</h3><p class="price">${n}.50</p>' + BUY + "</div>"),
    "listing in a table": "<table>" + tiles('<tr><td><a href="/p/{n}">Mug {n}</a><td class="price">${n}.50<td>' + BUY),
    "listing with a filter": f'<p class="price-filter"><b>$5</b> - <b>$90</b><p>In stock<ul>{tiles(TILE)}</ul>',
    "marked listing": ld(*LISTED),
    "item list": ld({"@type": "ItemList", "itemListElement": [{"item": each} for each in LISTED]}),
    "featured product": ld(LISTED[0]),
    "category as a product": ld(product(name="Kitchen", offers={"lowPrice": 1.5})) + f"<ul>{tiles(TILE)}</ul>",
    "article": "<article><p>The best kettle that we tried costs $20, and is in stock at most shops.</p></article>",
    "review": ld({"@type": "Review", "itemReviewed": product(offers=offer(20))}),
    "article with an offer": ld({"@type": "Article"}, product(offers=offer(20))),
    "cart": '<p class="price">Total: $20.00</p><button>Checkout</button>',
    "rates": '<table><tr><td>Standard<td class="price">$4.99<tr><td>Express<td class="price">$9.99</table>',
    "tile with a stray property": '<a href="/p/1"><img>Mug <b itemprop="price">$5</b></a>',
    "empty": "",
}


@pytest.mark.parametrize("body", NOT_PRODUCTS.values(), ids=NOT_PRODUCTS)
def test_other_pages_give_none(body):
    assert read(body, heading="Kitchen") is None


@pytest.mark.parametrize("body", [b"", b'{"price": 5}', b"\x89PNG\r\n<\0\xff", b"<frameset></frameset>"])
def test_what_is_no_page_gives_none(body):
    assert extract_product(Response(URL, body=body)) is None


@pytest.mark.parametrize("junk", [None, True, -5, 1e400, "NaN", "call us", [], [[{}]], {"@id": []}, {"0": 1}, "9" * 50])
def test_junk_in_markup_gives_no_price_and_no_error(junk):
    fields = dict.fromkeys(("sku", "brand", "image", "url", "gtin", "hasVariant"), junk)
    offers = [junk, offer(junk, priceSpecification=junk, priceCurrency=junk, url=junk)]
    state = json.dumps({"name": "Blue Kettle", "price": junk, "variants": junk, "images": junk, "brand": junk})
    assert read(f"<script>{state}</script>", ld(product(offers=offers, **fields))).price is None


@pytest.mark.parametrize(
    ("url", "canonical"),
    [(URL, "/"), (URL, "http://[x/"), (URL, "/products/"), ("https://shop.example/product.php?id=5", "/product.php")],
)
def test_a_canonical_link_that_every_page_shares_is_not_the_url(url, canonical):
    assert read("", ld(product(offers=offer(20))) + f'<link rel="canonical" href="{canonical}">', url).url == url
