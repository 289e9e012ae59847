"""Which plain answers `render="auto"` takes to the browser."""

import pytest

from crawler import Request, Response
from crawler.download.rendering import needs_browser

SCRIPT = "<script src=/app.js></script>"
CHECK = "<title>Just a moment...</title><p>Checking your browser before accessing the site.</p>"


@pytest.mark.parametrize(
    ("status", "markup", "needed"),
    [
        (200, "<h1>Tea shop</h1><div id=products></div>" + SCRIPT, True),
        (200, "<h1>Tea shop</h1><ul id=list><li>Loading...</ul>" + SCRIPT, True),
        (200, "<h1>Tea</h1><p>5 euros</p><div id=banner></div>" + SCRIPT, False),
        (200, "<h1>Sold out</h1>" + SCRIPT, False),
        (200, CHECK + SCRIPT, True),
        (200, CHECK, False),
        (403, "<p>One moment.</p>" + SCRIPT, True),
        (403, "<p>Access denied.</p>", False),
        (403, "<p>This address is barred from the shop.</p>" * 9 + SCRIPT, False),
        (429, CHECK + SCRIPT, False),
    ],
)
def test_a_shell_may_have_a_heading_or_a_notice(status, markup, needed):
    request = Request("https://shop.test/", render="auto")
    headers = {"Content-Type": "text/html"}
    page = Response(request.url, status=status, headers=headers, body=markup.encode(), request=request)
    assert needs_browser(page, (403, 429, 503)) is needed
