"""The `Referer` that a browser sends with a link, by the Referrer Policy standard."""

from collections.abc import Callable

from crawler.web import urls
from crawler.web.request import Request
from crawler.web.response import Response

_DEFAULT = "strict-origin-when-cross-origin"
# What each policy sends to the page's own origin, to another, and from https to http.
_POLICIES = {
    _DEFAULT: ("url", "origin", None),
    "no-referrer": (None, None, None),
    "no-referrer-when-downgrade": ("url", "url", None),
    "origin": ("origin", "origin", "origin"),
    "origin-when-cross-origin": ("url", "origin", "origin"),
    "same-origin": ("url", None, None),
    "strict-origin": ("origin", "origin", None),
    "unsafe-url": ("url", "url", "url"),
}
_LONGEST = 4096
_REACH = 64 * 1024


def referer_for(page: str, link: str, policy: str = _DEFAULT) -> str | None:
    """By default: the page's URL within its origin, the origin alone outside it, and nothing from https to http."""
    origin = urls.origin_of(page)
    is_downgrade = page.startswith("https:") and link.startswith("http:")
    part = _POLICIES[policy][2 if is_downgrade else 0 if link.startswith(f"{origin}/") else 1]
    if not origin or not part:
        return None
    url = page.partition("#")[0]
    return url if part == "url" and len(url) <= _LONGEST else f"{origin}/"


def referring(response: Response) -> Callable[[Request], None]:
    """A function that gives a request from this page its `Referer`, unless it has one."""
    policy = None

    def add_referer(request: Request) -> None:
        nonlocal policy
        policy = policy or _policy_of(response)
        if not _header_name(request) and (referer := referer_for(response.url, request.url, policy)):
            request.headers["Referer"] = referer

    return add_referer


def narrow_referer(hop: Request) -> None:
    """Keep a redirect to another origin from learning the whole URL of the page that had the link."""
    if (name := _header_name(hop)) and (referer := referer_for(hop.headers[name], hop.url)):
        hop.headers[name] = referer


def _header_name(request: Request) -> str | None:
    return next((name for name in request.headers if name.lower() == "referer"), None) if request.headers else None


def _policy_of(response: Response) -> str:
    """The last policy that the page names, in its headers or in `<meta name=referrer>`."""
    named = ",".join(response.headers.getall("Referrer-Policy", ())).split(",")
    if response.body.find(b"referrer", 0, _REACH) >= 0 and response.is_html:
        named += response.css('meta[name="referrer" i]::attr(content)').getall()
    return next((policy for name in reversed(named) if (policy := name.strip().lower()) in _POLICIES), _DEFAULT)
