"""Refresh and Referer, as rules. tests/engine/test_following.py has them in a crawl."""

import pytest

from crawler import Request, Response
from crawler.web.referer import narrow_referer, referring
from crawler.web.refresh import refreshed

PAGE = "https://shop.test/a/b?c=1"


def page(body="", headers=None):
    return Response(PAGE, headers={"Content-Type": "text/html", **(headers or {})}, body=body)


def target(response):
    request = refreshed(response.request, response)
    return request and request.url.removeprefix("https://shop.test")


@pytest.mark.parametrize(
    ("content", "path"),
    [
        ("0; url=/new", "/new"),
        ("0;URL='new?a=1&amp;b=2'", "/a/new?a=1&b=2"),
        (" 2.5 , /new ", "/new"),
        ("10 url = /new", "/new"),
        ("11; url=/new", None),
        ("9" * 5000 + "; url=/new", None),
        ("5", None),
        ("0; url=", None),
        ("0; url=b?c=1#top", None),
        ("soon; url=/new", None),
        ("0; url=shop://product/1", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refresh_is_read_as_a_browser_reads_it(content, path):
    assert target(page(f'<META content="{content}" HTTP-EQUIV=Refresh>')) == path


@pytest.mark.parametrize(
    "around", ["<noscript><img src=x>{}</noscript>", "<!-- {} -->", "<script>'{}'</script>", "<template>{}</template>"]
)
def test_a_refresh_that_a_browser_would_not_see_is_passed_over(around):
    hidden = around.format("<meta http-equiv=refresh content='0; url=/no'>")
    assert target(page(hidden)) is None
    assert target(page(f"{hidden}<base href=/c/><meta http-equiv=refresh content='0; url=yes'>")) == "/c/yes"


def test_the_header_counts_too_but_only_for_a_page():
    assert target(page(headers={"Refresh": "0; url=/new"})) == "/new"
    assert target(page("<meta http-equiv=refresh content='0; url=/new'>", {"Content-Type": "application/json"})) is None


def test_a_refresh_is_a_get_that_leaves_credentials_behind():
    post = Request(PAGE, data={"a": 1}, headers={"Authorization": "Bearer x"})
    hop = refreshed(post, page(headers={"Refresh": "0; url=https://other.test/"}))
    assert (hop.method, hop.body, hop.headers) == ("GET", b"", {})


@pytest.mark.parametrize(
    ("headers", "body", "sent"),
    [
        ({}, "", [PAGE, "https://shop.test/", "https://shop.test/", None]),
        ({"Referrer-Policy": "no-referrer, unknown"}, "", [None] * 4),
        ({"Referrer-Policy": "no-referrer"}, "<meta name=referrer content=Same-Origin>", [PAGE, None, None, None]),
        ({"Referrer-Policy": "origin"}, "", ["https://shop.test/"] * 4),
    ],
)
def test_referer_is_sent_as_a_browser_sends_it(headers, body, sent):
    links = ["https://shop.test/x", "https://shop.test:8443/", "https://shop.test.example/", "http://shop.test/"]
    requests = list(map(Request, links))
    for request in requests:
        referring(page(body, headers))(request)
    assert [request.headers.get("Referer") for request in requests] == sent


def test_a_requests_own_referer_stays():
    request = Request(PAGE, headers={"referer": "https://own.test/"})
    referring(page())(request)
    assert request.headers == {"referer": "https://own.test/"}


def test_a_redirect_to_another_origin_learns_only_the_origin():
    hop = Request("https://other.test/", headers={"Referer": PAGE})
    narrow_referer(hop)
    assert hop.headers == {"Referer": "https://shop.test/"}
