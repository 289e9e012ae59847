import pytest

from crawler import Response, Selector
from crawler.base.errors import LimitExceeded, UsageError

FEED = """<?xml version="1.0"?><rss xmlns:g="urn:g"><Item isNew="1"><description><p>A <b>kettle</b></p><p>B</p>\
</description><link>/a?b&amp;c</link><pubDate>D</pubDate><g:Id>7</g:Id></Item></rss>"""
ATOM = """<feed xmlns="urn:atom"><entry><title>T</title><link rel="self" href="/a"/><div>6</div></entry></feed>"""


def xml(body):
    return Response("https://shop.test/", headers={"Content-Type": "application/xml"}, body=body)


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("Item > link::text", ["/a?b&c"]),
        ("description > p:first-child", ['<p xmlns:g="urn:g">A <b>kettle</b></p>']),
        ("description ::text", ["A ", "kettle", "B"]),
        ("pubDate::text, Item::attr(isNew)", ["1", "D"]),
        ("item[isnew] pubdate::text", ["D"]),
        ("g|Id::text", ["7"]),
        ("g\\:Id::text", ["7"]),
        ('Item:has(p:contains("A kettle")) > :last-child::text', ["7"]),
        ("Id", []),
    ],
)
def test_css_reads_xml_as_xml(query, found):
    assert xml(FEED).css(query).getall() == found


def test_names_that_differ_in_case_are_told_apart():
    page = xml("<r><a>1</a><A>2</A></r>")
    assert (page.css("a::text").getall(), page.css("A::text").getall()) == (["1"], ["2"])


def test_css_and_xpath_chain():
    assert xml(FEED).css("Item").xpath("pubDate/text()").get() == "D"
    assert xml(FEED).xpath("//Item").css("> link::text").get() == "/a?b&c"
    assert xml(FEED).css("link").xpath("../@isNew").get() == "1"
    assert xml(FEED).css("description").text() == "A kettle B"


def test_what_css_finds_needs_no_prefix_for_the_default_namespace():
    entry = xml(ATOM).css("entry")
    assert entry.xpath("link[@rel='self' and ../title]/@href").get() == "/a"
    assert entry.xpath("div div 2 * count(*)").get() == "9.0"


def test_a_namespace_can_be_registered():
    response = xml(ATOM)
    with pytest.raises(UsageError, match="register_namespace"):
        response.xpath("//a:title")
    response.selector.register_namespace("a", "urn:atom")
    assert response.xpath("//a:entry").xpath("a:title/text()").get() == response.css("a|title::text").get() == "T"
    assert Selector(ATOM, type="xml", namespaces={"b": "urn:atom"}).xpath("count(//b:link)").get() == "1.0"


def test_the_markup_is_intact():
    assert Selector(FEED, type="xml").get() == FEED.partition("?>")[2]


def test_a_dropped_element_is_gone_for_both_languages():
    response = xml("<r>a<X>b</X>c<Y/>d<Z/></r>")
    response.css("X").drop()
    response.xpath("//Y").drop()
    assert response.selector.get() == "<r>acd<Z/></r>"
    assert response.css("Y") == response.xpath("//X") == []


def test_links_are_followed_from_text_or_href():
    assert xml(FEED).follow_all(css="link")[0].url == "https://shop.test/a?b&c"
    assert xml(ATOM).follow_all(css="link")[0].url == "https://shop.test/a"


@pytest.mark.parametrize("start", ["", "<!-- cached -->\n", "<b>Warning</b>: slow<br>"])
@pytest.mark.parametrize("flaw", ["a & b", "&nbsp;", "1 < 2", "\x0b", "<br>", "</p>", "<img src=x alt>", "<u:v/>"])
def test_a_flaw_costs_nothing_after_it(start, flaw):
    item = f"<item><d>{flaw}</d><link>/a?b=1&amp;c=2</link></item>"
    response = xml(f'{start}<?xml version="1.0"?><rss>{item * 2}</rss>')
    assert response.xpath("/rss/item/link/text()").getall() == ["/a?b=1&c=2"] * 2


def test_entities_are_not_expanded_from_files(tmp_path):
    (tmp_path / "secret").write_text("hidden")
    body = f'<!DOCTYPE r [<!ENTITY a SYSTEM "{(tmp_path / "secret").as_uri()}">]><r>&a;</r>'
    assert "hidden" not in xml(body).xpath("string(/r)").get()


@pytest.mark.parametrize("depth", [1001, 50_000])
def test_deep_xml_is_refused(depth):
    with pytest.raises(LimitExceeded, match=r"limits\.nesting"):
        xml("<a>" * depth + "</a>" * depth).css("a")
    assert len(xml("<a>" * 1000 + "</a>" * 1000).css("a")) == 1000


@pytest.mark.parametrize("body", ["", "no markup", "<"])
def test_a_body_that_is_not_xml_has_no_matches(body):
    assert xml(body).css("item") == []
