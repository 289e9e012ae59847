"""What a page needs to know beyond its request, and what it leaves behind."""

from collections.abc import Callable
from dataclasses import dataclass, field

from crawler.bans import detect_ban
from crawler.web import Response
from crawler.web.cookies import Cookie


@dataclass
class Visit:
    """The caller's side of one rendered page."""

    cookies: list[Cookie] = field(default_factory=list)
    """Those that the page starts with. They are replaced by those that it ends with."""
    may_open: Callable[[str], bool] = lambda url: True
    """Whether the page may go on to a URL by itself. If not, the caller gets a redirect to it."""
    is_refusal: Callable[[Response], bool] = lambda page: detect_ban(page) is not None
    """A refusal is not waited on for long, and `on_page` never gets one."""
    on_busy: Callable[[bool], None] = lambda busy: None
    """Told whether the time now goes to the browser's own work, and not to waiting for the site's answer."""
    screenshot: bytes | None = None
    """Set it to b"" to have it replaced by a PNG of the page."""
