"""Follows what a page loads: whether it is still at it, and the answers to its fetch and XHR requests."""

import asyncio
from contextlib import suppress
from math import inf
from time import monotonic

from playwright.async_api import Request as BrowserRequest
from playwright.async_api import Response as BrowserResponse

from crawler.settings.schema import LimitSettings
from crawler.transport.browser.documents import labelled_utf8
from crawler.web import Request, Response

_DATA = ("fetch", "xhr")
_ENDLESS = ("eventsource", "media", "ping")
_BODY_SECONDS = 3.0
"""How long a body keeps the page busy. One that is streamed, or that the page never reads, does not end."""


class Traffic:
    """The requests that one page has made. Its methods take the browser's events."""

    def __init__(self, request: Request, limits: LimitSettings) -> None:
        self.changed = asyncio.Event()
        self._request, self._limits = request, limits
        self._room = limits.body
        self._began: dict[BrowserRequest, float] = {}
        """The requests under way."""
        self._answered: dict[BrowserRequest, tuple[float, BrowserResponse]] = {}
        self._captured: dict[BrowserRequest, Response | None] = {}
        self._last_event = monotonic()

    @property
    def captured(self) -> list[Response]:
        return [response for response in self._captured.values() if response]

    @property
    def idle(self) -> float:
        """Seconds since the page last waited for anything."""
        return 0.0 if self._awaited() else monotonic() - self._last_event

    @property
    def waiting_since(self) -> float:
        """When the oldest request that is still under way began."""
        return min((self._began[request] for request in self._awaited()), default=inf)

    @property
    def awaits_data(self) -> bool:
        return any(request.resource_type in _DATA for request in self._awaited())

    def touch(self) -> None:
        self._last_event = monotonic()
        self.changed.set()

    def forget_pending(self, before: float) -> None:
        """Another document has come, and nothing more will be heard of what the last one waited for."""
        self._began = {request: began for request, began in self._began.items() if began > before}
        self.touch()

    def began(self, request: BrowserRequest) -> None:
        if request.resource_type not in _ENDLESS and request.url.startswith("http"):
            self._began[request] = self._last_event = monotonic()
            if request.resource_type in _DATA:
                self._captured[request] = None

    def answered(self, response: BrowserResponse) -> None:
        self._answered[response.request] = (monotonic(), response)

    async def finished(self, request: BrowserRequest) -> None:
        if request in self._captured and request in self._answered:
            with suppress(Exception):  # A redirect has no body, and a page that has left takes its bodies with it.
                self._captured[request] = await self._capture(request, self._answered[request][1])
        self.ended(request)

    def ended(self, request: BrowserRequest) -> None:
        self._answered.pop(request, None)
        if self._began.pop(request, None):
            self.touch()

    def _awaited(self) -> list[BrowserRequest]:
        long_ago = monotonic() - _BODY_SECONDS
        return [one for one in self._began if one not in self._answered or self._answered[one][0] > long_ago]

    async def _capture(self, sent: BrowserRequest, answer: BrowserResponse) -> Response | None:
        body, fields = await asyncio.gather(answer.body(), answer.headers_array())
        self._room -= len(body)
        if self._room < 0:
            return None
        # With the page's route, so that `follow` stays in its session.
        request = Request(
            sent.url, method=sent.method, headers=sent.headers, body=sent.post_data_buffer, **self._request.route()
        )
        # Chromium hands over text in UTF-8, whatever it came in.
        headers = labelled_utf8([(field["name"], field["value"]) for field in fields], body)
        response = Response(sent.url, status=answer.status, headers=headers, body=body, request=request)
        response.max_nesting, response.max_size = self._limits.nesting, self._limits.body
        return response
