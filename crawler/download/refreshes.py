"""Pages that send their reader on by a refresh: followed with `follow.meta_refresh`, and otherwise mentioned once."""

from crawler.base.logs import get_logger, redact_url
from crawler.web import Request, Response
from crawler.web.refresh import refreshed

_GLANCE = 4096
"""How far into a page to look when nothing will be followed. A stub is short, and other pages should not pay."""
log = get_logger()


class Refreshes:
    """Finds the next hop in a page."""

    def __init__(self, follow: bool) -> None:
        self._follow = follow
        self._mentioned = False

    def next_hop(self, request: Request, response: Response) -> Request | None:
        if self._follow:
            return refreshed(request, response)
        if not self._mentioned and refreshed(request, response, _GLANCE):
            self._mentioned = True
            log.warning(
                "A page sends its reader on by a refresh. To follow such pages, set follow.meta_refresh=true",
                url=redact_url(response.url),
            )
        return None
