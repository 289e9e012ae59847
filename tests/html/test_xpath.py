"""XPath has two short cuts. Each must give what a copy of the tree, made node by node, would give."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from crawler import Response, Selector
from crawler.html import mirror, simple_xpath

FRAGMENTS = [
    *(f"<{name}>" for name in ("div", "p", "b", "a", "li", "ul", "table", "tr", "td", "h1", "form", "select")),
    *("<option>", "<pre>", "<template>", "<noscript>"),
    *(f"</{name}>" for name in ("div", "p", "b", "a", "table", "svg", "template", "body", "html", "script", "title")),
    *("<br>", "<wbr>", "<source src=x>", "<embed>", "<frameset>", "<plaintext>", "<isindex>", "<o:p>", "<math>"),
    *("<svg viewBox=1 class=x>", "<clipPath id=a>", "<foreignObject>", "<title>", "<style>", "<script>", "<textarea>"),
    *('<a href="" class="x y">', "<p class=X id=a>", "<input type=Text checked>", '<div title="a\n&#13;<" @click=go>'),
    *("x", "y z", " ", "\n", "&amp;", "&nbsp;", "&#13;", "\x0b", "é", "<!-- c -- d -->", "<!--"),
]
pages = st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join)


def shape(element):
    return [(each.tag, each.items(), each.text or "", each.tail or "", len(each)) for each in element.iter()]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(pages)
def test_the_quick_copy_is_exact_or_is_given_up(html):
    root = Selector(html).root
    quick = mirror.reparse(root)
    assert quick is None or shape(quick) == shape(mirror.copy_tree(root))


@pytest.mark.skipif(etree.LIBXML_VERSION < (2, 14), reason="this libxml2 does not read HTML5")
def test_an_ordinary_page_gets_the_quick_copy():
    html = "<picture><source srcset=a><img src=b></picture><p id=a><svg viewBox=1><path/></svg><p id=a>x<wbr>y"
    assert mirror.reparse(Selector(html).root) is not None


def test_characters_that_xml_forbids_are_spaces_to_xpath():
    page = Selector("<p>a\ufffeb\uffffc\x0bd\ufffd\uff01</p>")
    assert page.xpath("string(//p)").get() == "a b c d\ufffd\uff01"


steps = st.builds(
    "{}{}{}{}".format,
    st.sampled_from(["/", "//"]),
    st.sampled_from(["*", "div", "p", "a", "svg", "clippath", "tr", "tbody", "input", "script", "html"]),
    st.sampled_from(["", "", "[1]", "[2]"]),
    st.sampled_from(
        [
            *("", "", "", "[@href]", "[not(@id)]", '[@class="x"]', "[@type='text']", "[@viewbox]", '[@href=""]'),
            *('[contains(@class, "x") and @href][starts-with(@class,"x ")]', "[contains(., 'x')]", "[@id][1]"),
            *("[contains(text(), 'x')]", '[contains(@class, "")]'),
        ]
    ),
)
queries = st.builds(
    lambda call, start, path, ending: call.format(start + "".join(path) + ending),
    st.sampled_from(["{}", "{}", "string({})", "normalize-space({})", "({})[2]"]),
    st.sampled_from(["", "", ".", "*", "//*", ".//*"]),
    st.lists(steps, max_size=2),
    st.sampled_from(["", "/text()", "//text()", "/@class", "//@href"]),
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(pages, st.lists(queries.filter(simple_xpath.translate), min_size=1, max_size=6))
def test_xpath_that_is_run_as_css_gives_the_same(html, some):
    page = Selector(f"<div class=x>x<p>y<a href=1>z</a>x</p></div>{html}")
    for scope in [page, *page.css("div, p")[:4]]:
        for query in some:
            assert scope.xpath(query).getall() == scope.xpath(f"({query})").getall(), query


@pytest.mark.parametrize(
    "query",
    ["//a/@href", '//*[@itemprop="price"]/@content', "normalize-space(//h1)", "//script[contains(text(), 'x')]/text()"],
)
def test_common_queries_need_no_second_tree(query, monkeypatch):
    monkeypatch.delattr(mirror, "Mirror")
    page = Selector("<h1> 1 </h1><a href=1 itemprop=price content=1></a><script>x</script>")
    assert page.xpath(query).get() in ("1", "x")


def test_a_change_made_through_the_tree_is_seen_by_later_queries():
    response = Response("https://shop.test/", body="<p>a</p>" * 1500 + "<h1>b</h1>")
    assert response.css("h1")
    response.tree.strip_tags(["h1"])
    assert response.css("h1") == response.xpath("//h1") == []
