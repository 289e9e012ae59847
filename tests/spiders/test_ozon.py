import json

import pytest

from crawler import CrawlerError, Response
from crawler.market import UnknownLayout
from crawler.sandbox.markets import OzonMarket
from crawler.sandbox.markets.base import FIRST_ID, ON_SALE, QUERY
from spiders.ozon import Ozon
from tests.support.markets import answer, pick, rows, walk

SEARCH = "https://www.ozon.ru/search/?text=стол"
PRODUCT = "https://www.ozon.ru/product/stol-2-yaschika-77/"
API = "/api/composer-api.bx/page/json/v2"
LABELS = [
    {"icon": {"image": "ic_s_star_filled_compact"}, "title": "<b>4.9</b>  "},
    {"icon": {"image": "ic_s_dialog_filled_compact"}, "title": "1 024&nbsp;отзыва"},
]
ATOMS = [
    {"type": "priceV2", "priceV2": {"price": [{"text": "1\u2009299,50\u2009₽", "textStyle": "PRICE"}]}},
    {"type": "textAtom", "textAtom": {"text": "Стол &#34;Дуб&#34;"}, "id": "name"},
    {"type": "labelList", "labelList": {"items": LABELS}},
]
TILE = {"action": {"link": "/product/stol-77/?at=1"}, "mainState": ATOMS}


def page(**states):
    return {"widgetStates": {f"{name}-1-default-1": json.dumps(state) for name, state in states.items()}}


@pytest.mark.parametrize(
    "body",
    [
        page(tileGridDesktop={"items": [TILE, {"banner": 1}, TILE]}),
        page(searchResultsV2={"items": [{**TILE, "mainState": [{"atom": a, "id": a.get("id")} for a in ATOMS]}]}),
        f"<body><pre>{json.dumps(page(tileGridDesktop={'items': [TILE]})).replace('&', '&amp;')}</pre>",
    ],
)
def test_older_tiles_are_read(body):
    assert pick(rows(Ozon, SEARCH, body), "id", "title", "url", "price", "rating", "reviews", "query") == [
        (77, 'Стол "Дуб"', "https://www.ozon.ru/product/stol-77/", 1299.5, 4.9, 1024, "стол")
    ]


def test_a_sold_out_product_that_keeps_its_page_is_not_removed():
    body = page(webProductHeading={"title": "Стол"}, webOutOfStock={"text": {}})
    assert pick(rows(Ozon, PRODUCT, body, asked=77), "title", "status") == [("Стол", "out of stock")]


def test_a_product_is_read_from_its_linked_data_alone():
    linked = {"@type": "Product", "sku": "77", "name": "Стол", "brand": "Дуб", "offers": {"price": "1299"}}
    found = rows(Ozon, PRODUCT, f'<script type="application/ld+json">{json.dumps(linked)}</script>')
    assert pick(found, "id", "title", "brand", "price") == [(77, "Стол", "Дуб", 1299)]


@pytest.mark.parametrize(
    "body",
    [
        page(webOutOfStock={}),
        page(searchResultsError={"message": "нет"}),
        page(tileGridDesktop={"header": {"title": "Возможно, вам понравится"}, "items": [TILE]}),
        page(statusWidget={"titleAtom": {"text": "Ничего не нашлось"}}, tileGridDesktop={"items": [TILE]}),
        {**page(tileGridDesktop={"items": [TILE]}), "pageInfo": {"url": "/search/?non_found=1"}},
    ],
)
def test_a_page_with_only_substitutes_gives_nothing(body):
    assert rows(Ozon, SEARCH, body) == []


@pytest.mark.parametrize("body", [page(userAdultModal={}), page(webPrice={"price": "5 ₽"}, webGallery={"sku": "78"})])
def test_an_age_check_or_another_product_leaves_the_status_unknown(body):
    assert pick(rows(Ozon, PRODUCT, body, asked=77), "id", "status", "price") == [(77, None, None)]


@pytest.mark.parametrize(
    ("url", "body"),
    [
        (SEARCH, "<h1>Ozon</h1>"),
        (SEARCH, page(newGrid={"items": [TILE]})),
        (SEARCH, page(tileGridDesktop={"items": [{**TILE, "mainState": ATOMS[1:]}]})),
        (PRODUCT, page(webProductHeading={"title": "Стол"}, webPriceV9={"price": "5 ₽"})),
    ],
)
def test_an_unknown_layout_is_an_error(url, body):
    with pytest.raises(UnknownLayout):
        rows(Ozon, url, body)


def test_the_challenge_and_the_redirect_loop_are_blocks():
    assert Ozon().detect_ban(answer(SEARCH, OzonMarket.block_page.body))
    hops = [Response(SEARCH, status=307, headers={"Location": f"/?__rr={n}"}) for n in (1, 3)]
    assert [bool(Ozon().detect_ban(hop)) for hop in hops] == [False, True]


@pytest.mark.parametrize("api", [API, ""])
@pytest.mark.parametrize("listing", [{"query": QUERY}, {"category": "https://www.ozon.ru/category/chayniki-11/"}])
async def test_a_listing_ends_where_the_recommendations_begin(api, listing):
    market = OzonMarket()
    found = await walk(Ozon, market, api=api, **listing)
    assert pick(found, "id", "position") == [(id, n) for n, id in enumerate(market.listed, 1)]
    assert pick(found[:1], "id", "price", "card_price", "price_kind", "region", "reviews") == [
        (FIRST_ID, 977, 977, "card", "Москва", 1200)
    ]
    assert not any("non_found" in target for target in market.requests)


@pytest.mark.parametrize("api", [API, ""])
async def test_a_products_price_is_what_anyone_pays(api):
    found = await walk(Ozon, OzonMarket(), api=api, ids=f"https://www.ozon.ru/product/chaynik-2-{ON_SALE}/?at=1")
    assert pick(found, "price", "card_price", "old_price", "seller") == [(1007, 977, 2014, "Магазин посуды")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ids": "7", "api": "/api/v1"}, "api=PATH"),
        ({"category": "5"}, "no listing"),
        ({"category": "x"}, "its URL"),
    ],
)
async def test_a_wrong_endpoint_or_category_is_not_taken_for_removal(arguments, message):
    with pytest.raises(CrawlerError, match=message):
        await walk(Ozon, OzonMarket(), render="false", **arguments)


def test_a_tile_with_a_price_atom_and_a_rating_atom_is_read():
    atoms = [{"type": "price", "price": {"price": "990 ₽"}}, {"type": "rating", "rating": {"count": 12}}, ATOMS[1]]
    tile = {
        "topRightButtons": [{"favoriteProductMolecule": {"sku": 77}}],
        "mainState": [{"atom": atom, "id": atom.get("id")} for atom in atoms],
    }
    found = rows(Ozon, SEARCH, page(searchResultsV2={"items": [tile]}))
    assert pick(found, "id", "price", "reviews") == [(77, 990, 12)]


@pytest.mark.parametrize(
    ("notice", "seller"),
    [
        ({"sku": "77", "skuName": "Стол", "sellerName": "Дуб"}, "Дуб"),
        ({"text": {"text": "Стол"}, "common": {"action": {"link": "/product/77/?oos_search=false"}}}, None),
    ],
)
def test_a_product_that_the_notice_names_is_sold_out_and_not_removed(notice, seller):
    found = rows(Ozon, SEARCH, page(webOutOfStock=notice, tileGridDesktop={"items": [TILE]}), asked=77)
    assert pick(found, "id", "title", "status", "seller") == [(77, "Стол", "out of stock", seller)]


def test_an_empty_shelf_neither_hides_the_results_nor_excuses_their_absence():
    shelf = {"header": {"title": "Вы смотрели"}, "items": []}
    body = page(tileGridDesktop=shelf, searchResultsV2={"items": [TILE]})
    assert pick(rows(Ozon, SEARCH, body), "id") == [(77,)]
    with pytest.raises(UnknownLayout):
        rows(Ozon, SEARCH, page(tileGridDesktop=shelf, newGrid={"items": [TILE]}), page=1)


@pytest.mark.parametrize(
    ("shown", "currency"), [("990 ₽", "RUB"), ("990", "RUB"), ("990 ₸", "KZT"), ("990 BYN", "BYN")]
)
def test_a_price_in_another_currency_is_not_called_roubles(shown, currency):
    tile = {**TILE, "mainState": [{"type": "price", "price": {"price": shown}}, ATOMS[1]]}
    found = rows(Ozon, SEARCH, page(tileGridDesktop={"items": [tile]}))
    found += rows(Ozon, PRODUCT, page(webPrice={"price": shown}))
    assert pick(found, "price", "currency") == [(990, currency)] * 2


@pytest.mark.parametrize(("logo", "brand"), [({"logo": "a.jpg"}, "Дуб"), (None, None)])
def test_a_tiles_first_label_is_its_brand_if_it_has_a_logo(logo, brand):
    label = {"type": "labelListV2", "labelListV2": {"items": [{"type": "text", "text": {"text": "Дуб"}}]}}
    tile = {**TILE, "brandLogo": logo, "mainState": [label, *ATOMS]}
    assert pick(rows(Ozon, SEARCH, page(tileGridDesktop={"items": [tile]})), "brand") == [(brand,)]


def test_a_sellers_name_is_taken_where_it_is_whole():
    names = {"webCurrentSeller": {"name": "Мебель из..."}, "webStickyProducts": {"seller": {"name": "Мебель из дуба"}}}
    assert pick(rows(Ozon, PRODUCT, page(webPrice={"price": "5 ₽"}, **names)), "seller") == [("Мебель из дуба",)]


def test_a_served_page_may_mention_the_challenge():
    body = page(webPrice={"price": "5 ₽"}, webProductHeading={"title": "Книга abt-challenge"})
    assert not Ozon().detect_ban(answer(PRODUCT, body))
