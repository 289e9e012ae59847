"""A page that only sends its reader on, by `<meta http-equiv=refresh>` or by the `Refresh` header."""

import re

from crawler.base.errors import CrawlerError
from crawler.html import Selector
from crawler.web import urls
from crawler.web.redirects import next_hop
from crawler.web.request import Request
from crawler.web.response import Response

LONGEST_WAIT = 10
"""Seconds. A page that waits longer is there to be read, and leaves only when its session or its news is stale."""
REACH = 64 * 1024
"""How far into a page the tag is looked for."""

# A refresh in <noscript> is for visitors without scripts, and mostly leads to a page that says so.
_META = re.compile(
    r"""<!--.*?(?:-->|\Z) | <(noscript|script|style|template|textarea|title)[\s>].*?(?:</\1|\Z)
      | (<meta[\s/](?>[^>"']|"[^"]*"|'[^']*'){0,500}+>)""",
    re.I | re.S | re.X,
)
_MENTION = re.compile(rb"""-(?i:equiv\s*=\s*["']?refresh)""")
_CONTENT = re.compile(
    r"""\s*(?=[\d.])(\d*+)[\d.]*+(?=[\s;,])\s*[;,]?\s*(?:url\s*=\s*)?(?:(["'])(.*?)(?:\2|\Z)|(.*))""",
    re.I | re.S | re.A,
)


def refreshed(request: Request, response: Response, reach: int = REACH) -> Request | None:
    """The request that a page sends its reader on to at once, or None."""
    if response.status != 200 or request.method == "HEAD":
        return None
    try:
        content = response.headers.get("Refresh") or _meta_content(response, reach)
        match = _CONTENT.match(content) if content and response.is_html else None
        if not match or float(match[1] or 0) > LONGEST_WAIT or not (link := (match[3] or match[4] or "").strip()):
            return None
        url = urls.normalize(response.urljoin(link))
    except (ValueError, CrawlerError):
        # A link to an app, or a page that cannot be read: the callback gets the page, and can say so.
        return None
    reloads = url.partition("#")[0] == request.url.partition("#")[0]
    return None if reloads else next_hop(request, url, as_get=True)


def _meta_content(response: Response, reach: int) -> str | None:
    # Nearly every page ends here, before it is decoded.
    if not _MENTION.search(response.body, 0, reach) or not response.is_html:
        return None
    start = response.replace(body=response.body[:reach], encoding=response.encoding).text
    tags = "".join(tag for _, tag in _META.findall(start) if "refresh" in tag.lower())
    return Selector(tags).css('meta[http-equiv="refresh" i]::attr(content)').get()
