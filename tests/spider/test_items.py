import json
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import msgspec
import pydantic
import pytest

from crawler.base.errors import DropItem, UsageError
from crawler.html import Selector
from crawler.spider import ItemPipeline, Spider, steps


def pipeline(**members):
    return ItemPipeline(type("Shop", (Spider,), members)())


@dataclass
class Plain:
    price: Decimal
    at: datetime


class Packed(msgspec.Struct):
    price: Decimal
    at: datetime


class Model(pydantic.BaseModel):
    price: Decimal
    at: datetime


@pytest.mark.parametrize("kind", [dict, Plain, Packed, Model])
async def test_every_kind_of_item_gives_the_same_line(kind):
    item = kind(price=Decimal("12345678901234567.10"), at=datetime(2030, 1, 2, tzinfo=UTC))
    line = b'{"price":12345678901234567.10,"at":"2030-01-02T00:00:00Z"}'
    assert (await pipeline().process(item)).data == line
    assert (await pipeline().process({"in": [item]})).data == b'{"in":[%s]}' % line


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ("я\ud800\n", "я\ufffd\n"),
        ("\ud83d\ude00", "😀"),
        (float("nan"), None),
        (Plain(Decimal("-Infinity"), None), {"price": None, "at": None}),
        ("NaN", "NaN"),
        (pydantic.HttpUrl("https://shop.test/"), "https://shop.test/"),
    ],
)
async def test_the_line_is_always_strict_json(value, stored):
    item = await pipeline().process({"v": value})
    assert json.loads(item.data.decode(), parse_constant=pytest.fail) == {"v": stored}


@pytest.mark.parametrize(
    ("item", "message"),
    [("text", "gave a str"), ({"v": object()}, "field 'v'"), ({"v": Selector("<p>").css("p")}, r"\.get\(\)")],
)
async def test_what_cannot_be_stored_is_explained(item, message):
    with pytest.raises(UsageError, match=message):
        await pipeline().process(item)


async def test_steps_run_in_order_after_process_item():
    async def process_item(self, item):
        if item.get("ad"):
            raise DropItem
        return item | {"price": item["price"].rstrip("$")}

    line = pipeline(
        process_item=process_item,
        pipeline=[
            steps.strip_text,
            steps.require("name"),
            steps.convert(price=int),
            steps.defaults(unit="pc"),
        ],
    )
    item = await line.process({"name": " a\n b ", "price": "0$"})
    assert item.fields == {"name": "a b", "price": 0, "unit": "pc"}
    assert await line.process({"name": " ", "price": "1"}) is None
    assert await line.process({"ad": True}) is None


@pytest.mark.parametrize("item_key", ["id", ("id", "region"), lambda self, item: (item["id"], item["region"])])
async def test_the_key_depends_only_on_what_item_key_names(item_key):
    line = pipeline(item_key=item_key)
    one, same, other = [
        (await line.process({"id": id, "region": "r", "price": price})).key for id, price in [(1, 5), (1, 6), (2, 5)]
    ]
    assert one == same != other
    assert len(one) == 12


async def test_items_without_a_key_are_not_merged():
    assert (await pipeline(item_key="id").process({"name": "a"})).key is None
    assert (await pipeline().process({"id": 1})).key is None
