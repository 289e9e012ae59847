from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

import pytest

from crawler.base.errors import UsageError
from crawler.spider import Spider, build_spider, iterate
from crawler.web import Request

if TYPE_CHECKING:
    from collections import Counter


class Shop(Spider):
    name: str = "shop"
    query: str
    pages: int = 1
    ratio: float = 0.5
    fast: bool = False
    ids: list[int] = []
    box: tuple[int, str] = (0, "")
    words: tuple[str, ...] = ()
    limit: int | None = 5
    file: Path | None = None
    sort: Literal["price", "new"] = "price"
    version: ClassVar[int] = 1
    counts: Counter[str]


@pytest.mark.parametrize(
    ("name", "given", "value"),
    [
        ("query", "007", "007"),
        ("pages", "3", 3),
        ("ratio", 2, 2.0),
        ("fast", "Yes", True),
        ("fast", "0", False),
        ("ids", "1, 2,", [1, 2]),
        ("ids", ["1", 2], [1, 2]),
        ("box", "1,a", (1, "a")),
        ("words", '["a,b", "c"]', ("a,b", "c")),
        ("limit", "", None),
        ("limit", "7", 7),
        ("file", "a.txt", Path("a.txt")),
        ("sort", "new", "new"),
    ],
)
def test_arguments_take_their_annotated_types(name, given, value):
    arguments = {"query": "q", name: given}
    for spider in (build_spider(Shop, arguments), Shop(**arguments)):
        assert repr(getattr(spider, name)) == repr(value)
        assert spider.arguments == {"query": "q", name: value}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs the argument query"),
        ({"page": "1"}, "Did you mean 'pages'"),
        ({"pages": "1.5"}, "pages .* must be a whole number, not '1.5'"),
        ({"fast": "maybe"}, "true or false"),
        ({"sort": "old"}, "one of price, new"),
        ({"version": "2"}, "no argument 'version'"),
        ({"name": "x"}, "no argument 'name'"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises(UsageError, match=message):
        build_spider(Shop, arguments)


def test_instances_do_not_share_a_default_list():
    Shop(query="q").ids.append(1)
    assert Shop(query="q").ids == []


async def test_a_scrapy_style_constructor_takes_arguments():
    class Old(Spider):
        pages: int = 1

        def __init__(self, category=None, *args, **kwargs):
            self.start_urls = [f"https://shop.test/{category}/{self.pages + 1}"]

    spider = build_spider(Old, {"category": "tea", "pages": "2"})
    assert [request.url async for request in iterate(spider.start())] == ["https://shop.test/tea/3"]
    assert (spider.name, spider.arguments) == ("old", {"category": "tea", "pages": 2})


def test_allowed_domains_cover_subdomains_on_any_port():
    class Limited(Spider):
        allowed_domains = ["Shop.test", "https://пример.рф/", "127.0.0.1:8000"]

    allowed = ["https://a.shop.test:81/", "http://пример.рф/", "http://127.0.0.1:9/"]
    refused = ["https://myshop.test/", "https://shop.test.other.test/", "https://other.test/shop.test"]
    assert [url for url in allowed + refused if Limited().allows(Request(url).url)] == allowed


async def test_every_kind_of_callback_result_is_iterated():
    item = {"a": 1}

    async def coroutine():
        return [item, None]

    async def generator():
        yield item

    for result in (item, [item], iter([None, item]), coroutine(), generator()):
        assert [value async for value in iterate(result)] == [item]
    assert [value async for value in iterate(None)] == []
