import enum
from dataclasses import dataclass
from datetime import UTC, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.base.errors import UsageError
from crawler.spider import Spider, decode_request, encode_request
from crawler.web import Request

URL = "https://shop.test/"


def careless(method):
    return lambda self, response: method(self, response)


class Shop(Spider):
    def item(self, response): ...

    @careless
    def wrapped(self, response): ...


SHOP = Shop()


def trip(request, spider=SHOP):
    return decode_request(encode_request(request, SHOP), spider)


def state(request):
    return {name: getattr(request, name) for name in Request.__slots__}


def test_every_attribute_travels():
    request = Request(
        URL,
        SHOP.item,
        json=[1],
        meta={"a": 1},
        cb_kwargs={"b": 2},
        errback=SHOP.wrapped,
        priority=-4,
        dont_filter=True,
        dedupe_key="k",
        session="s",
        tier=("datacenter", "mobile"),
        country="de",
        expect="h1",
    )
    request.depth, request.allow_private = 2, True
    assert state(trip(request)) == state(request)
    assert state(trip(Request(URL))) == state(Request(URL))


def test_callbacks_bind_to_the_spider_that_reads():
    other = Shop()
    assert trip(Request(URL, SHOP.item), other).callback == other.item
    with pytest.raises(UsageError, match="callback item"):
        trip(Request(URL, SHOP.item), Spider())


zones = st.sampled_from([None, UTC, timezone(timedelta(hours=3)), ZoneInfo("Europe/Berlin")])
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(),
    st.binary(),
    st.uuids(),
    st.decimals(allow_nan=False),
    st.datetimes(timezones=zones),
    st.dates(),
    st.timedeltas(),
    st.sampled_from([Path("a/b"), "\ud800", 10**30]),
)
values = st.recursive(
    scalars | st.sets(st.integers(), max_size=1) | st.frozensets(st.text(), max_size=1),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(scalars | st.tuples(scalars), inner),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(values)
def test_values_come_back_as_they_went(value):
    assert repr(trip(Request(URL, meta={"v": value})).meta["v"]) == repr(value)


@dataclass
class Point:
    x: int


class Colour(enum.StrEnum):
    RED = "red"


LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize("value", [Point(1), [Colour.RED], object(), LOOP])
def test_a_value_that_cannot_travel_is_named(value):
    with pytest.raises(UsageError, match=r"cb_kwargs\['bad'\].*cannot travel"):
        encode_request(Request(URL, meta={"good": 1}, cb_kwargs={"bad": value}), SHOP)


@pytest.mark.parametrize("callback", [lambda response: None, print, Shop().item, "item"])
def test_a_callback_must_be_a_method_of_the_spider(callback):
    with pytest.raises(UsageError, match="not a method of Shop"):
        encode_request(Request(URL, callback), SHOP)


def test_the_format_is_stable_and_versioned():
    assert encode_request(Request(URL, SHOP.item), SHOP) == b"\x93\x01\xb2https://shop.test/\xa4item"
    record = msgpack.unpackb(encode_request(Request(URL, dedupe_key="k"), SHOP))
    assert decode_request(msgpack.packb([*record, "a later field"]), SHOP).dedupe_key == "k"
    with pytest.raises(UsageError, match="format 2"):
        decode_request(msgpack.packb([2, URL, None]), SHOP)
