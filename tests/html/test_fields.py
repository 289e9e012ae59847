"""`response.extract` gives what `css` gives, with the `fast` extra or without it."""

import sys

import pytest

from crawler import Response, UsageError
from crawler.html.fields import scanner_for

PAGE = """<base href=/b/><title>Чай &amp; café</title><h1>A <b>kettle</b></h1><p class=price>4<p class=Price>5
<ul><li><a href="1?a&amp;b">One</a><li><a href=2 hidden>Two</a></ul><table><tr><td>Cell</table>"""
QUERIES = [
    *("title::text", "h1 ::text", ".price::text", "li > a::attr(href)", "a::attr(hidden)", "h2::text"),
    *("h1::text, a::text", "tbody td::text", "table > tr > td::text", "h1 b", 'li:contains("Two") a::text'),
]


def page():
    return Response("https://shop.test/", body=PAGE.replace("é", "&eacute;").encode("cp1251"), encoding="cp1251")


@pytest.fixture(params=["with the extra", "without it"])
def _either_way(request, monkeypatch):
    if request.param == "without it":
        monkeypatch.setitem(sys.modules, "frostwork", None)
    scanner_for.cache_clear()
    yield
    scanner_for.cache_clear()


@pytest.mark.usefixtures("_either_way")
def test_fields_have_the_values_of_their_queries():
    for query in QUERIES:
        found = page().css(query)
        assert page().extract(first=query, every=[query]) == {"first": found.get(), "every": found.getall()}, query


def test_no_tree_is_built_for_the_fields_or_for_their_links(monkeypatch):
    pytest.importorskip("frostwork")
    monkeypatch.delattr("crawler.html.document.parse_html")
    response = page()
    links = response.extract(title="title::text", links=["a::attr(href)"])["links"]
    assert response.follow(links[1]).url == "https://shop.test/b/2"


def test_a_tree_that_exists_is_used():
    response = page()
    response.css("b").drop()
    assert response.extract(words=["h1 ::text"]) == {"words": ["A "]}


@pytest.mark.parametrize("query", ["a[", ["a", "b"], None])
def test_a_bad_field_is_named(query):
    with pytest.raises(UsageError, match=r"a\[|title"):
        page().extract(title=query)
