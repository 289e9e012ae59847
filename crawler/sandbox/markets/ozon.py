"""A look-alike of Ozon's pages, as the API's JSON and as HTML."""

import html
import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from crawler.sandbox.markets.base import (
    QUERY,
    SOLD_OUT,
    SUBSTITUTES,
    Market,
    kopecks,
    roubles,
    title,
)
from crawler.sandbox.messages import Reply

# What paying by the site's own card saves, in kopecks.
CARD_SAVING = 3_000
CITY = "Москва"


class Widget(NamedTuple):
    """One block of a page in Ozon's API, with the data that it shows."""

    name: str
    state: dict[str, Any]
    role: str = ""


class OzonMarket(Market):
    """Every page has a link to a next one; past the end it leads to recommendations."""

    page_size = 12
    block_page = Reply(
        '<!DOCTYPE html><title>Доступ ограничен</title><link rel="stylesheet" href="/abt-challenge/page.css">'
        '<h1>Доступ ограничен</h1><a href="/support/?incident_id=fab_chlg_0">Поддержка</a>',
        403,
        verdict="banned",
    )

    def route(self, path: str, params: dict[str, str]) -> Reply | None:
        wants_json = path == "/api/composer-api.bx/page/json/v2"
        if wants_json:
            inner = urlsplit(params.get("url", ""))
            path, params = inner.path, dict(parse_qsl(inner.query))
        elif path.startswith("/api/"):
            return None
        status = 404
        widgets: list[Widget] = []
        if match := re.fullmatch(r"/product/(?:.*-)?(\d+)/", path):
            status, widgets = self._product(int(match[1]))
        elif path in ("/search/", "/category/chayniki-11/"):
            status, widgets = 200, self._listing(path, params)
        return _render(f"{path}?{urlencode(params)}", widgets, status, wants_json)

    def _listing(self, path: str, params: dict[str, str]) -> list[Widget]:
        number = int(params.get("page", 1))
        matches = QUERY in params.get("text", QUERY) and "non_found" not in params
        ids = self.page(number) if matches else range(0)
        following = {**params, "page": number + 1} | ({} if ids else {"non_found": 1})
        paginator = Widget("infiniteVirtualPaginator", {"nextPage": f"{path}?{urlencode(following)}"})
        shelf = _grid(SUBSTITUTES, "shelf.infiniteScroll")
        if ids:
            return [_grid(ids, "catalog.searchResultsV2"), shelf, paginator]
        if number == 1:
            notice = {"titleAtom": {"text": "Ничего не нашлось"}}
            return [Widget("statusWidget", notice, "catalog.searchEmptyState"), shelf, paginator]
        return [shelf, paginator]

    def _product(self, id: int) -> tuple[int, list[Widget]]:
        if not self.has(id):
            return 404, [Widget("webOutOfStock", {})]
        if id == SOLD_OUT:
            state = {"sku": str(id), "skuName": title(id), "price": roubles(kopecks(id))}
            return 200, [Widget("webOutOfStock", state), _grid(SUBSTITUTES, "catalog.searchResultsV2")]
        prices = {
            "price": kopecks(id),
            "cardPrice": kopecks(id) - CARD_SAVING,
            "originalPrice": kopecks(id) * 2,
        }
        return 200, [
            Widget("webPriceDecreasedCompact", {"price": "1 ₽"}),
            Widget("webPrice", {"isAvailable": True} | {name: roubles(value) for name, value in prices.items()}),
            Widget("webProductHeading", {"title": title(id)}),
            Widget("webReviewProductScore", {"totalScore": 4.8, "reviewsCount": 1200}),
            Widget("webCurrentSeller", {"sellerCell": {"centerBlock": {"title": {"text": "Магазин посуды"}}}}),
            _grid(SUBSTITUTES, "shelf.analogs"),
        ]


def _grid(ids: Iterable[int], role: str) -> Widget:
    return Widget("tileGridDesktop", {"items": [_tile(id) for id in ids]}, role)


def _tile(id: int) -> dict[str, Any]:
    prices = [
        {"text": roubles(kopecks(id) - CARD_SAVING), "textStyle": "PRICE"},
        {"text": roubles(kopecks(id) * 2), "textStyle": "ORIGINAL_PRICE"},
    ]
    labels = [
        {"icon": {"icon": {"icon": "ic_s_star_filled_compact"}}},
        {"text": {"text": "4.8"}},
        {"icon": {"icon": {"icon": "ic_s_dialog_filled_compact"}}},
        {"text": {"text": "1\u2009200 отзывов"}},
    ]
    return {
        "sku": id,
        "action": {"link": f"/product/chaynik-{id}/?at=tracking"},
        "mainState": [
            {"type": "priceV2", "priceV2": {"price": prices, "priceStyle": {"styleType": "CARD_PRICE"}}},
            {"type": "textDS", "textDS": {"text": "5 шт осталось"}},
            {"type": "textDS", "textDS": {"text": title(id)}, "id": "name"},
            {"type": "labelListV2", "labelListV2": {"items": labels}},
        ],
    }


def _render(url: str, widgets: list[Widget], status: int, wants_json: bool) -> Reply:
    keyed = {f"{widget.name}-{number}-default-1": widget for number, widget in enumerate(widgets)}
    states = {key: json.dumps(widget.state, ensure_ascii=False) for key, widget in keyed.items()}
    page = {
        "layout": [{"stateId": key, "widgetTrackingInfo": json.dumps({"name": w.role})} for key, w in keyed.items()],
        "pageInfo": {"url": url},
        "location": {"current": {"city": CITY}},
    }
    if wants_json:
        return Reply.json({**page, "widgetStates": states}, status)
    literal = json.dumps(page, ensure_ascii=False).replace("\\", "\\\\").replace("'", "\\'")
    holders = "".join(f'<div id="state-{key}" data-state="{html.escape(text)}"></div>' for key, text in states.items())
    script = f"<script>window.__NUXT__={{}};window.__NUXT__.state='{literal}';</script>"
    return Reply(f"<!DOCTYPE html><title>Песочница</title><body><h1>Песочница</h1>{script}{holders}", status)
