"""Stands between a tab and its documents: when the first may leave, what it carries, and where the page may go."""

from base64 import b64decode, b64encode
from time import monotonic
from typing import Any

from playwright.async_api import Error

from crawler.settings.schema import LimitSettings
from crawler.transport.answers import too_large
from crawler.transport.base import FetchError, Trip
from crawler.transport.browser.documents import kind_of
from crawler.transport.browser.relay import Route
from crawler.transport.browser.tab import Tab
from crawler.transport.browser.visit import Visit
from crawler.web import Request, Response, origin_of

Event = dict[str, Any]

_THE_BROWSERS_OWN = {"cookie", "host", "connection", "content-length", "transfer-encoding", "accept-encoding"}
_THE_TABS_OWN = {"user-agent", "accept-language", "proxy-authorization"}
_FOR_THE_DOCUMENT_ONLY = {"accept", "referer", "origin", "content-type"}


class Navigation:
    """The documents of one page's main frame.

    As in any transport, a redirect of the request itself is not followed but returned. Once the page runs, it may
    reload or move on as `may_open` allows; any other move is returned as a redirect too.
    """

    def __init__(
        self,
        tab: Tab,
        request: Request,
        trip: Trip,
        route: Route,
        limits: LimitSettings,
        visit: Visit,
    ) -> None:
        self.head: Response | None = None
        """The status and headers of the document on show."""
        self.documents = 0
        """How many have been shown."""
        self.under_way = False
        self.left_at = 0.0
        """When the request left."""
        self.steered = False
        """The spider is at the controls, and may go through any number of documents."""
        self.tried_download = False
        self.origins: set[str] = set()
        """Those of every frame, which may have stored something."""
        self._tab, self._request, self._trip, self._route = tab, request, trip, route
        self._limits, self._visit = limits, visit
        self._moves = 0
        self._origin = origin_of(request.url)
        unsent = _THE_BROWSERS_OWN | _THE_TABS_OWN
        self._headers = {name: value for name, value in request.headers.items() if name.lower() not in unsent}
        self._for_origin = {
            name: value for name, value in self._headers.items() if name.lower() not in _FOR_THE_DOCUMENT_ONLY
        }

    async def watch(self) -> None:
        """Have the tab pause what `paused` must see."""
        patterns = [{"resourceType": "Document", "requestStage": stage} for stage in ("Request", "Response")]
        if self._for_origin:
            patterns.append({"urlPattern": f"{self._origin}/*"})
        await self._tab.cdp.send("Fetch.enable", {"patterns": patterns})

    async def paused(self, event: Event) -> Response | None:
        """Let a request or an answer go on, or stop it. A response, like an error, is the end of the page."""
        url, is_document = event["request"]["url"], event["resourceType"] == "Document"
        is_main = is_document and event["frameId"] == self._tab.frame_id
        if is_document and url.startswith("http"):
            self.origins.add(origin_of(url))
        if not url.startswith(("http:", "https:")):
            await self._stop(event)
        elif is_main and "responseStatusCode" in event:
            return await self._arrived(event)
        elif "responseStatusCode" in event or "responseErrorReason" in event:
            await self._go_on(event)
        elif is_main and not self.left_at:
            await self._send_first(event)
        elif is_main:
            return await self._moving_on(event)
        else:
            await self._send(event)
        return None

    async def _send_first(self, event: Event) -> None:
        request = self._request
        self.under_way = True
        await self._trip.clear()
        self.left_at = monotonic()
        self._visit.on_busy(False)
        # The page itself is never taken from the tab's cache.
        headers = {"Cache-Control": "max-age=0", **self._headers}
        body = {"postData": b64encode(request.body).decode()} if request.body else {}
        await self._send(event, headers, method=request.method, **body)

    async def _moving_on(self, event: Event) -> Response | None:
        url, limits = event["request"]["url"], self._limits
        self.under_way = True
        self._moves += not self.steered
        if self._moves > limits.redirects:
            raise FetchError(f"the page moved on more than limits.redirects ({limits.redirects}) times", "browser")
        if len(url) > limits.url:
            raise FetchError(f"the page went to a URL longer than limits.url ({limits.url} characters)", "request")
        # A form cannot be handed back, nor can a page in the spider's hands.
        stays = self.steered or event["request"]["method"] != "GET" or origin_of(url) == self._origin
        if stays and self._visit.may_open(url):
            await self._send(event)
            return None
        location = url + event["request"].get("urlFragment", "")
        return Response(self._request.url, status=303, headers={"Location": location})

    async def _arrived(self, event: Event) -> Response | None:
        url, status = event["request"]["url"], event["responseStatusCode"]
        headers = [(field["name"], field["value"]) for field in event.get("responseHeaders", ())]
        if status > 400 and (failure := self._route.failure_of(url)):
            raise failure
        if sum(len(name) + len(value) + 4 for name, value in headers) > self._limits.headers:
            raise FetchError(f"the headers are larger than limits.headers ({self._limits.headers} bytes)", "request")
        head = Response(url, status=status, headers=headers)
        kind, first = kind_of(head), self.head is None
        if kind == "data":
            return head.replace(body=await self._read_body(event))
        if kind == "download" and first:
            raise FetchError("the page is a download, which a browser does not show; use render=False", "browser")
        if kind != "page" and (first or status >= 400):
            return head
        if kind == "page":
            self.head, self.under_way = head, False
            self.documents += 1
            self._visit.on_busy(True)
        self.tried_download |= kind == "download"
        await (self._go_on(event) if kind in ("page", "redirect") else self._stop(event))
        return None

    async def _read_body(self, event: Event) -> bytes:
        cdp, body = self._tab.cdp, bytearray()
        stream = (await cdp.send("Fetch.takeResponseBodyAsStream", {"requestId": event["requestId"]}))["stream"]
        while True:
            part = await cdp.send("IO.read", {"handle": stream, "size": 1 << 20})
            body += b64decode(part["data"]) if part.get("base64Encoded") else part["data"].encode()
            if len(body) > self._limits.body:
                raise too_large(self._limits.body)
            if part["eof"]:
                await cdp.send("IO.close", {"handle": stream})
                return bytes(body)

    async def _send(self, event: Event, headers: dict[str, str] | None = None, **changes: str) -> None:
        """The request's own headers may be credentials, so they go to its origin and no other."""
        if headers is None:
            headers = self._for_origin if origin_of(event["request"]["url"]) == self._origin else {}
        if not headers:
            return await self._go_on(event)
        merged = {
            name.lower(): (name, value) for name, value in (*event["request"]["headers"].items(), *headers.items())
        }
        fields = [{"name": name, "value": value} for name, value in merged.values()]
        return await self._go_on(event, headers=fields, **changes)

    async def _go_on(self, event: Event, **changes: Any) -> None:
        await self._tell("Fetch.continueRequest", event, changes)

    async def _stop(self, event: Event) -> None:
        """The document on show stays."""
        if event.get("frameId") == self._tab.frame_id:
            self.under_way = False
        await self._tell("Fetch.failRequest", event, {"errorReason": "Aborted"})

    async def _tell(self, command: str, event: Event, parameters: dict[str, Any]) -> None:
        try:
            await self._tab.cdp.send(command, {"requestId": event["requestId"], **parameters})
        except Error as error:
            # A page may drop a request while it is paused.
            if "InterceptionId" not in error.message:
                raise
