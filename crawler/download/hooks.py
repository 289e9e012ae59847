"""What the downloader asks of whoever uses it."""

from collections.abc import Mapping
from typing import Any

from msgspec import msgpack

from crawler.web import Request, Response, site_of
from crawler.web.request import Tier

SECRET_HEADERS = ("authorization", "cookie")


class Hooks:
    """How one caller wants its requests treated. These are the defaults; the engine's subclass asks the spider."""

    headers: Mapping[str, str] = {}
    """Sent with every request that does not set them itself."""
    tier: Tier = None
    country: str | None = None
    takes_screenshots = False

    def site(self, url: str) -> str:
        """The name under which a URL is paced and its bans are kept."""
        return site_of(url)

    def allows(self, url: str) -> bool:
        """Whether a redirect may lead to this URL."""
        return True

    def handles(self, request: Request, status: int) -> bool:
        """Whether the caller wants an answer with this status as it is. Such a redirect is not followed."""
        return False

    async def prepare(self, request: Request) -> Request:
        """The last word on a copy of the request, just before it is sent."""
        return request

    def detect_ban(self, response: Response) -> Any:
        """The last word on whether a response is a refusal."""
        return response.verdict

    async def check_probe(self, response: Response) -> None:
        """Raise `Banned` if a probe's page is a refusal that only the caller's handler would recognise."""

    def found_nothing(self, result: Any) -> bool:
        """Whether what the handler returned shows that the page had nothing for it."""
        return False

    def on_screenshot(self, png: bytes) -> None:
        """With `takes_screenshots`, called for each rendered page."""

    def pack(self, request: Request) -> bytes:
        """A request that was served, as bytes that any process may repeat as a probe. Empty if none may."""
        if request.render or any(map(request.header, SECRET_HEADERS)):
            return b""
        return msgpack.encode((request.url, request.tier, request.country, request.expect, request.allow_private))

    def unpack(self, packed: bytes) -> Request:
        url, tier, country, expect, allow_private = msgpack.decode(packed)
        return Request(url, tier=tier, country=country, expect=expect).replace(allow_private=allow_private)
