import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.base.errors import UsageError
from crawler.html import Selector
from crawler.web import Response

PAGE = Selector(
    """<div id=top class=box>a<b>b</b>c<!--no--><div class=Box>d</div>e</div>
    <ul><li><a href="/1" title="x, y::text">one</a></li>
    <li class=on><a href="/2" hidden>two &amp; <i>2</i></a></ul>
    <dl><dt>Size<dd>L<dt><b>Colour</b><dd>red</dl><p @click=go>Price: 1 299<script>x=1</script><br>rub"""
)


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("#top::text", ["a", "c", "e"]),
        ("#top ::text", ["a", "b", "c", "d", "e"]),
        ("div *::text", ["a", "b", "c", "d", "e"]),
        ("div::text", ["a", "c", "d", "e"]),
        (".Box::text", ["d"]),
        ("a::attr(href)", ["/1", "/2"]),
        ("a::attr(hidden)", [""]),
        ("ul ::attr(href)", ["/1", "/2"]),
        ("a::text, a::attr(href), #top > b", ["<b>b</b>", "/1", "one", "/2", "two & "]),
        ("a::attr(href), a[href]::attr(href)", ["/1", "/2"]),
        (":is(i, a > i)", ["<i>2</i>"]),
        ('a[title="x, y::text"]::text', ["one"]),
        ("li:nth-child(2n + 1) a::text", ["one"]),
        ("li[class!=on] a::text", ["one"]),
        ('dt:contains("Colour") + dd::text', ["red"]),
        ("dt:not(:contains(Colour)) ~ dd::text", ["L", "red"]),
        ('li:has(a:contains("one")) a::attr(href)', ["/1"]),
        ('dl:has(dt:contains("Colour")) dd::text', ["L", "red"]),
        ('dl:has(dt:not(:contains("Colour")) + dd) dd::text', ["L", "red"]),
        ('a:contains("\\26 ")::attr(href)', ["/2"]),
        ("p::attr(\\@click)", ["go"]),
        ("table::text", []),
    ],
)
def test_queries_give_what_scrapy_users_expect(query, found):
    assert PAGE.css(query).getall() == found


def test_a_nested_query_sees_its_element_but_not_the_ancestors():
    item = PAGE.css("li")[0]
    assert item.css("li a::text").getall() == item.css("> a::text").getall() == ["one"]
    assert item.css("::text").getall() == ["one"]
    assert item.css("ul a") == []
    assert item.css("li + li a::attr(href), a::text").getall() == ["one", "/2"]
    assert PAGE.css("a").css("::attr(href)").getall() == ["/1", "/2"]


def test_lists_have_scrapys_methods():
    links = PAGE.css("a")
    assert links[1:].attrib == {"href": "/2", "hidden": ""}
    assert links.css("i::text").extract_first() == "2"
    assert links.re(r'href="/(\d)"') == ["1", "2"]
    assert PAGE.css("p::text").re(r"(\d) (\d+)") == ["1", "299"]
    assert PAGE.css("p::text").re_first(r"(\w+): (?P<extract>\d)") == "1"
    nothing = PAGE.css("h1")
    assert (nothing.get(), nothing.get("-"), nothing.re_first("x", "-"), nothing.attrib) == (
        None,
        "-",
        "-",
        {},
    )


def test_text_is_what_a_reader_sees():
    assert PAGE.css("p").text() == "Price: 1 299 rub"
    assert PAGE.css("dl").text() == "Size L Colour red"


@pytest.mark.parametrize("query", ["a[", "", "a,", "a >", "a::txt", "a::text b", "//a", "a:nope", "a::attr()"])
def test_a_bad_selector_is_named(query):
    with pytest.raises(UsageError) as error:
        PAGE.css(query)
    assert repr(query) in str(error.value)


def test_xpath_and_css_chain():
    assert PAGE.css("li").xpath("./a/@href").getall() == ["/1", "/2"]
    assert PAGE.xpath("//li[has-class($name)]", name="on").css("i::text").get() == "2"
    assert PAGE.xpath("//div[@id='top']/text()").getall() == ["a", "c", "e"]
    assert PAGE.xpath("count(//dd)").get() == "2.0"
    with pytest.raises(UsageError, match=r"//a\["):
        PAGE.xpath("//a[")


def test_xpath_reads_xml_as_xml():
    feed = '<?xml version="1.0"?><rss xmlns:g="urn:g"><item><link>/a</link><g:Id n="1">7</g:Id></item></rss>'
    response = Response("https://shop.test/", body=feed)
    item = response.xpath("//item")[0]
    assert (item.xpath("link/text()").get(), item.xpath("g:Id").attrib) == ("/a", {"n": "1"})


STATES = Selector(
    """<div id=d lang=ru-RU><p id=p>x<b id=b lang=en>y</b></p></div>
    <fieldset id=f disabled><legend><input id=free></legend><input id=fenced></fieldset>
    <select id=s><optgroup id=g disabled><option id=o1></optgroup><option id=o2></select><input id=off disabled>"""
)


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ('div:has(p:contains("xy"))', "d"),
        ('div:has(> p:not(:contains("xy")))', ""),
        (':is(p:contains("xy"), b)', "p b"),
        ('div :not(p:contains("xy") > *)', "p"),
        ('div:has(b:contains("y")):has(+ :disabled)', "d"),
        (":disabled", "f fenced g o1 off"),
        (":enabled", "free s o2"),
        ("input:not(:disabled)", "free"),
        (":lang(ru)", "d p"),
        (':lang("EN", de)', "b"),
        (":lang(r)", ""),
        ("p:visited, p:target", ""),
        ("p:not(:visited):matches(div > *)", "p"),
        ('[title=":enabled"], #p', "p"),
    ],
)
def test_pseudo_classes_mean_what_they_do_in_a_browser(query, ids):
    assert [each.attrib.get("id") for each in STATES.css(query)] == ids.split()


@pytest.mark.parametrize(
    "tag", ["<title/>", "<script src='a/>'/>", "<textarea\n/>", "<iframe/><style/>", "<div/>", "<![CDATA[<title>]]>"]
)
def test_xhtml_closes_its_empty_elements(tag):
    body = f'<html xmlns="http://www.w3.org/1999/xhtml"><body>{tag}<h1>a<br></br>b</h1></body></html>'
    for headers, start in (({"Content-Type": "application/xhtml+xml"}, ""), ({}, '<?xml version="1.0"?>')):
        response = Response("https://shop.test/", headers=headers, body=start + body)
        assert response.css("body > h1").get() == response.xpath("/html/body/h1").get() == "<h1>a<br>b</h1>"


def test_a_script_in_xhtml_is_xml_text():
    body = "<html><script>a &amp;&amp; <![CDATA[b < '<p/>&amp;']]></script></html>"
    response = Response("https://shop.test/", headers={"Content-Type": "application/xhtml+xml"}, body=body)
    assert response.css("script::text").get() == "a && b < '<p/>&amp;'"


def test_bytes_that_are_not_utf_8_read_alike_in_the_text_and_the_tree():
    response = Response("https://shop.test/", body=b"<p title='\xff'>a\xe2\x82 b", encoding="utf-8")
    assert response.css("p::text").get() == response.xpath("//p[1][.]/text()").get() == response.text[-4:]
    assert response.css("p").attrib == {"title": "\ufffd"}


TAGS = st.sampled_from(["div", "span", "b"])
AXES = {" ": "/descendant::", ">": "/", "~": "/following-sibling::", "+": "/following-sibling::*[1]/self::"}
ENDINGS = {"": "", "::text": "/text()", " ::text": "//text()", "::attr(id)": "/@id"}
trees = st.recursive(
    st.sampled_from("uvwxyz"),
    lambda inner: st.builds(
        lambda tag, n, children: f"<{tag} id={n}>{''.join(children)}</{tag}>",
        TAGS, st.integers(0, 99), st.lists(inner, min_size=1, max_size=4),
    ),
    max_leaves=25,
)  # fmt: skip
paths = st.builds(
    lambda first, steps, ending: (
        first + "".join(mark + tag for mark, tag in steps) + ending,
        f"descendant-or-self::{first}" + "".join(AXES[mark] + tag for mark, tag in steps) + ENDINGS[ending],
    ),
    TAGS, st.lists(st.tuples(st.sampled_from(list(AXES)), TAGS), max_size=2), st.sampled_from(list(ENDINGS)),
)  # fmt: skip


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(trees, min_size=2, max_size=4), st.lists(paths, min_size=1, max_size=2))
def test_css_agrees_with_the_same_query_in_xpath(parts, group):
    page = Selector(f"<div>{''.join(parts)}</div>")
    css, xpath = zip(*group, strict=True)
    for scope in [page, *page.css("div, span")]:
        assert scope.css(", ".join(css)).getall() == scope.xpath(" | ".join(xpath)).getall()


def test_rows_are_children_of_their_table_as_in_the_source():
    page = Selector("<table id=t><tr><td>a<table><tr><td>b</table><tr><td>c</table>")
    table = page.css("#t")[0]
    for rows in (page.css("#t > tr"), page.xpath("//table[@id='t']/tr"), table.css("> tr"), table.xpath("./tr")):
        assert rows.xpath("td/text()").getall() == ["a", "c"]
    assert page.css("#t > tbody > tr > td::text").getall() == ["a", "c"]


@pytest.mark.parametrize("rows", ["<tr><td>1<tr><td>2", "\n<!-- more -->\n<TD>1</TD><td>2"])
def test_rows_sent_without_their_table_are_kept(rows):
    assert Response("https://shop.test/", body=rows).css("td::text").getall() == ["1", "2"]


def test_patterns_see_a_no_break_space_and_may_leave_entities():
    page = Selector("<b>1&nbsp;299</b><script>'&quot;'</script>")
    assert page.css("b").re(r"\d\s\d+") == ["1\xa0299"]
    assert page.css("script::text").re_first("'(.*)'", replace_entities=False) == "&quot;"


def test_a_dropped_element_is_gone_from_the_response():
    response = Response("https://shop.test/", body="<h1>a<s>b</s>c</h1>")
    assert response.xpath("string(//h1)").get() == "abc"
    Selector(response).css("s").drop()
    assert response.xpath("string(//h1)").get() == Selector(response=response).css("h1").text() == "ac"


def test_css_reads_a_feed():
    item = "<item><title><![CDATA[A & <b>]]></title><enclosure/><link>/a</link><pubDate>D</pubDate></item>"
    response = Response("https://shop.test/", body=f'<?xml version="1.0"?><rss>{item}</rss>')
    assert response.css("item > ::text").getall() == ["A & <b>", "/a", "D"]
    assert response.css("item > link::text").get() == response.xpath("//item").css("link::text").get() == "/a"


def test_namespaces_can_be_removed():
    response = Response("https://shop.test/", body='<?xml version="1.0"?><a xmlns="urn:a"><Id>7</Id></a>')
    assert response.xpath("//Id") == []
    response.selector.remove_namespaces()
    assert response.xpath("//Id/text()").get() == response.selector.xpath("//Id/text()").get() == "7"


def test_queries_on_a_deep_page_do_not_try_every_ancestor():
    page = Selector("<div>" * 900 + "<p>a</p>" * 2000)
    assert page.css("section div div div div p") == []
    assert len(page.css("div ::text")) == len(page.css("body div div div p")) == 2000
