"""Pages with too many elements to parse blindly, and too ordinary to scan tag by tag."""

import pytest

from crawler import Response
from crawler.base.errors import LimitExceeded

ORDINARY = '<div class="card"><p>Some words about it</p><a href="/p">More</a></div>' * 5000


def page(body):
    return Response("https://shop.test/", body=body)


def test_a_large_flat_page_is_read():
    assert len(page(ORDINARY).css(".card a")) == 5000


@pytest.mark.parametrize(
    "tangle",
    ["<div>" * 1200 + "</div>" * 1200, "<div></x>" * 20_000, ("<div>" + "x" * 200) * 20_000],
    ids=["balanced", "stray end tags", "padded"],
)
def test_a_deep_part_of_a_large_page_is_refused(tangle):
    with pytest.raises(LimitExceeded, match="nested"):
        page(ORDINARY + tangle + ORDINARY).css("a")


@pytest.mark.parametrize(("base", "url"), [("", "https://shop.test/p"), ("<BASE\nhref=/x/>", "https://shop.test/x/p")])
def test_a_base_counts_wherever_it_is(base, url):
    response = page(ORDINARY + base)
    assert response.css("a")
    assert response.urljoin("p") == url


def test_a_template_hides_no_nesting():
    with pytest.raises(LimitExceeded, match="nested"):
        page("<p>a</p>" * 2000 + "<TEMPLATE>" + "<div>" * 1001).css("p")
