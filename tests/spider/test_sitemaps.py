import gzip

import pytest

from crawler.base.errors import CrawlerError, LimitExceeded
from crawler.settings.schema import LimitSettings
from crawler.spider import SitemapSpider, read_sitemap
from crawler.web import Response

SHOP = "https://shop.test"
PAGES = f"""\ufeff
<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:image="urn:image">
<url><image:image><image:loc>{SHOP}/a.jpg</image:loc></image:image><loc> {SHOP}/p/1?a=1&b=2&amp;c=3 </loc>
<lastmod>2030-01-01</lastmod></url><url><loc><![CDATA[{SHOP}/about?a&b]]></loc></url></urlset>""".encode()
ENTRIES = [{"loc": f"{SHOP}/p/1?a=1&b=2&c=3", "lastmod": "2030-01-01"}, {"loc": f"{SHOP}/about?a&b"}]


def answer(body, path="/sitemap.xml.gz"):
    return Response(SHOP + path, body=body)


@pytest.mark.parametrize(
    "body",
    [
        PAGES,
        gzip.compress(PAGES),
        gzip.compress(gzip.compress(PAGES)),
        gzip.compress(PAGES[:99]) + gzip.compress(PAGES[99:]),
    ],
    ids=["plain", "gzip", "two layers", "two members"],
)
def test_gzip_is_recognised_by_its_bytes(body):
    assert read_sitemap(answer(body)).entries == ENTRIES


def test_a_text_sitemap_lists_a_url_a_line():
    assert read_sitemap(answer(f"{SHOP}/a\r\n\r\n{SHOP}/b")).entries == [{"loc": f"{SHOP}/{x}"} for x in "ab"]


def test_what_comes_before_a_fault_is_kept():
    sitemap = read_sitemap(answer(PAGES[:-30]))
    assert sitemap.entries == ENTRIES[:1]
    assert sitemap.damage


def listing(*entries):
    return f"<urlset>{''.join(entries)}</urlset>"


def url(path):
    return f"<url><loc>{SHOP}/{path}</loc></url>"


def paths(body):
    return [entry["loc"].removeprefix(f"{SHOP}/") for entry in read_sitemap(answer(body)).entries]


@pytest.mark.parametrize(
    "start", ["<!-- <urlset> by a plug-in -->", "<br />\n<b>Warning</b>: slow", "Notice: slow\n", "\ufeff\ufeff", "\0"]
)
def test_what_surrounds_the_xml_is_passed_over(start):
    body = f'{start}<?xml version="1.0"?>{listing(url("a"))}<script>cached()</script>'
    assert (paths(body), read_sitemap(answer(body)).damage) == (["a"], None)


@pytest.mark.parametrize(
    ("entry", "kept"),
    [
        (f"<url><loc>{SHOP}/x</loc><image:title>1 < 2 &nbsp; <br> \x0b</image:title></url>", ["x"]),
        (f"<url><loc>{SHOP}/x</loc>", ["x"]),
        (f"<loc>{SHOP}/x</loc></url>", ["x"]),
        (f"<url><loc>{SHOP}/x</url>", []),
        (f"<URL><LOC>{SHOP}/x?a=1&copy=2&#38;b</LOC></URL>", ["x?a=1&copy=2&b"]),
        (f"<url><image><loc>{SHOP}/x.jpg</loc></image><loc>{SHOP}/x</loc></url>", ["x"]),
        (f"<s:url><s:loc>{SHOP}/x</s:loc></s:url>", ["x"]),
        (f"<url><loc><![CDATA[{SHOP}/x</loc></url>", []),
        ("<url><!-- <loc></url>", []),
        ("<url><loc/></url><url a='></url>", []),
        (f"<!-- {url('x')} -->", []),
    ],
)
def test_a_flaw_costs_at_most_its_entry(entry, kept):
    last = f"<!-- last --><url><loc><![CDATA[{SHOP}/c]]></loc></url>"
    assert paths(listing(url("a"), entry, url("b"), last)) == ["a", *kept, "b", "c"]


@pytest.mark.parametrize(
    "feed",
    [
        f"""<rss><channel><link>{SHOP}/</link><image><url>{SHOP}/logo</url></image>
        <item><description><![CDATA[<item><link>no</link>]]></description><link>{SHOP}/a</link><pubDate>D</pubDate></item>
        <item><guid>{SHOP}/b</guid></item><item><guid isPermaLink="false">{SHOP}/no</guid></item></channel></rss>""",
        f"""<feed xmlns="http://www.w3.org/2005/Atom"><link href="{SHOP}/"/>
        <entry><link rel="edit" href="{SHOP}/no"/><link href="{SHOP}/a"/><updated>D</updated></entry>
        <entry><source><link href="{SHOP}/no"/></source><link href='{SHOP}/b' rel='alternate'></link></entry></feed>""",
        f"""<rdf:RDF><channel><items/></channel><item><link>{SHOP}/a</link><pubDate>D</pubDate></item>
        <item rdf:about="b"><link>{SHOP}/b</link></item></rdf:RDF>""",
    ],
    ids=["rss", "atom", "rdf"],
)
def test_a_feed_is_a_sitemap(feed):
    assert read_sitemap(answer(feed)).entries == [{"loc": f"{SHOP}/a", "lastmod": "D"}, {"loc": f"{SHOP}/b"}]


@pytest.mark.parametrize("body", ["<urlset/>", "<urlset>\n</urlset>"])
def test_an_empty_sitemap_is_no_fault(body):
    assert paths(body) == []


def test_the_size_limit_applies_after_inflating():
    with pytest.raises(LimitExceeded, match=r"limits\.sitemap"):
        read_sitemap(answer(gzip.compress(b" " * 1_000_000)), LimitSettings(sitemap=10_000))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b'<!DOCTYPE urlset [<!ENTITY a "b">]><urlset><url><loc>&a;</loc></url></urlset>', "entities"),
        (b"<html><body>Not found", "not a sitemap"),
        (gzip.compress(PAGES, mtime=0)[:-12], "cut short"),
        (b"<urlset>" + b"<a>" * 2000, "nested"),
    ],
    ids=["entity", "html", "cut", "deep"],
)
def test_a_bad_sitemap_fails_aloud(body, message):
    with pytest.raises(CrawlerError, match=message):
        read_sitemap(answer(body))


def test_the_spider_goes_from_robots_txt_to_the_pages_that_its_rules_name():
    class Shop(SitemapSpider):
        sitemap_urls = [f"{SHOP}/robots.txt"]
        sitemap_follow = ["goods"]
        sitemap_rules = [("/p/", "product")]

        def product(self, response): ...

    listed = "".join(f"<sitemap><loc>{SHOP}/{name}.xml</loc></sitemap>" for name in ("news", "goods"))
    site = {
        "/robots.txt": "User-agent: *\nDisallow:\nSITEMAP: /index.xml # all\n",
        "/index.xml": f"<sitemapindex>{listed}</sitemapindex>",
        "/goods.xml": PAGES,
    }
    spider = Shop()
    [request] = spider.start_requests()
    for path, body in site.items():
        assert request.url == SHOP + path
        [request] = request.callback(answer(body, path))
    assert (request.url, request.callback) == (ENTRIES[0]["loc"], spider.product)


@pytest.mark.parametrize(
    ("head", "entry", "tail"),
    [("", "{}\n", ""), ("", "Sitemap: {}\n", ""), ("<urlset>", "<url><loc>{}</loc></url>", "</urlset>")],
)
def test_the_number_of_entries_is_bounded(head, entry, tail):
    limits = LimitSettings(requests_per_page=2)
    assert len(read_sitemap(answer(head + entry.format(SHOP) * 10 + tail), limits).entries) == 10
    with pytest.raises(LimitExceeded, match="more than 10 entries"):
        read_sitemap(answer(head + entry.format(SHOP) * 11 + tail), limits)
