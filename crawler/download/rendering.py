"""Which requests go to the browser, and what `render="auto"` has learnt about that."""

from dataclasses import dataclass

from crawler.bans import detect_ban
from crawler.bans.shells import is_mostly_script, lacks_content
from crawler.base.bounded import keep_latest
from crawler.web import Request, Response

_STREAK = 3
"""Pages in a row that needed a browser, after which the plain fetch is left out."""
_FIRST_RUN, _LONGEST_RUN = 16, 128
"""Pages that are rendered before a plain fetch is tried again. The run doubles each time that one fails."""
_MOST_KINDS = 10_000


def needs_browser(plain: Response, refusal_statuses: tuple[int, ...]) -> bool:
    """Whether the plain answer to an `auto` request is only the beginning of a page.

    A shell may come as a refusal, with a line such as "Checking your browser". An answer that tells us to slow down
    is always taken at its word.
    """
    request, status = plain.request, plain.status
    if request.method != "GET" or not plain.is_html or status in (204, 205, 429) or "Retry-After" in plain.headers:
        return False
    if status < 300:
        return request.expect == "json" or lacks_content(plain, request.expect) or _checks_the_browser(plain)
    return status in refusal_statuses and is_mostly_script(plain)


def _checks_the_browser(page: Response) -> bool:
    verdict = is_mostly_script(page) and detect_ban(page)
    return bool(verdict and verdict.rule == "browser-check")


@dataclass(slots=True)
class _Kind:
    """What is known of one callback's pages on one site."""

    streak: int = 0
    run: int = _FIRST_RUN
    left: int = 0
    """Pages still to be rendered with no plain fetch."""


class RenderChoices:
    """Remembers, by site and callback, which `auto` pages have needed a browser, so as not to pay for them twice."""

    def __init__(self) -> None:
        self._kinds: dict[tuple[str, str], _Kind] = {}

    def starts_in_browser(self, request: Request, site: str) -> bool:
        if request.render is True:
            return request.method != "HEAD"
        kind = self._kinds.get(_key(request, site))
        if not kind or not kind.left or request.method != "GET":
            return False
        kind.left -= 1
        return True

    def plain_was_enough(self, request: Request, site: str) -> None:
        self._kinds.pop(_key(request, site), None)

    def browser_was_needed(self, request: Request, site: str) -> None:
        key = _key(request, site)
        kind = keep_latest(self._kinds, key, self._kinds.get(key) or _Kind(), _MOST_KINDS)
        kind.streak += 1
        if kind.streak >= _STREAK and not kind.left:
            kind.left, kind.run = kind.run, min(2 * kind.run, _LONGEST_RUN)


def _key(request: Request, site: str) -> tuple[str, str]:
    return site, callback_name(request)


def callback_name(request: Request) -> str:
    return getattr(request.callback, "__name__", "parse")
