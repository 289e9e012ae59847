import re

import pytest

from crawler import LinkExtractor, Response, UsageError

URL = "https://www.shop.test/dir/"
PAGE = """<base href="/base/"><nav><a href=" next?b=2&a=1#top ">Next <b>page</b></a>
<a href=/p/1 rel="ugc,nofollow">One</a></nav>
<div id=main><a href=/p/1>Again</a><a href="//cdn.shop.test/p/2">Two</a><a href="https://myshop.test:8443/p/3">Three</a>
<a href=/manual.PDF?v=1>Manual</a><a href="mailto:a@shop.test">Mail</a><a href="http://[">Bad</a><a name=top></a>
<a href="javascript:go('/p/4'); return false">Four</a><map><area href=/map></map><img src=/i/5 data-src=/i/6></div>"""
NEXT, ONE = "https://www.shop.test/base/next?b=2&a=1#top", "https://www.shop.test/p/1"
TWO, THREE, MAP = "https://cdn.shop.test/p/2", "https://myshop.test:8443/p/3", "https://www.shop.test/map"


def from_script(value):
    match = re.search(r"go\('(.*?)'", value)
    return match and match[1]


CASES = [
    ({}, [NEXT, ONE, TWO, THREE, MAP]),
    ({"allow": r"/p/\d", "deny": [re.compile("cdn"), "none"]}, [ONE, THREE]),
    ({"allow_domains": "shop.test", "deny_domains": ["CDN.shop.test"]}, [NEXT, ONE, MAP]),
    ({"allow_domains": "myshop.test:8443"}, [THREE]),
    ({"restrict_css": "nav"}, [NEXT, ONE]),
    ({"restrict_xpaths": ["//map", "//a[b]"], "restrict_css": ["nav"]}, [MAP, NEXT, ONE]),
    ({"restrict_css": "footer"}, []),
    ({"restrict_text": "^T|page"}, [NEXT, TWO, THREE]),
    ({"allow": "p/1", "unique": False}, [ONE, ONE]),
    ({"allow": "next", "canonicalize": True}, ["https://www.shop.test/base/next?a=1&b=2"]),
    ({"allow": "manual", "deny_extensions": []}, ["https://www.shop.test/manual.PDF?v=1"]),
    ({"tags": "img", "attrs": "data-src"}, ["https://www.shop.test/i/6"]),
    ({"tags": "*", "deny_tags": ["a", "base"], "attrs": ("href", "src")}, [MAP, "https://www.shop.test/i/5"]),
    ({"tags": "img", "attrs": "*", "deny_attrs": "src"}, ["https://www.shop.test/i/6"]),
    ({"process_value": from_script}, ["https://www.shop.test/p/4"]),
]


@pytest.mark.parametrize(("options", "urls"), CASES)
def test_links_are_filtered(options, urls):
    assert [link.url for link in LinkExtractor(**options).extract_links(Response(URL, body=PAGE))] == urls


def test_a_link_has_its_text_and_can_be_followed():
    response = Response(URL, body=PAGE)
    links = LinkExtractor(restrict_css="nav").extract_links(response)
    assert [(link.text, link.nofollow) for link in links] == [("Next page", False), ("One", True)]
    assert [request.url for request in response.follow_all(links)] == [NEXT, ONE]


def test_links_are_found_in_xml():
    feed = Response(URL, body='<?xml version="1.0"?><feed xmlns="urn:atom"><link href="/p/1"/></feed>')
    assert [link.url for link in LinkExtractor(tags="link").extract_links(feed)] == [ONE]


def test_a_bad_pattern_is_named():
    with pytest.raises(UsageError, match=r"deny='\*\.html'"):
        LinkExtractor(deny="*.html")
