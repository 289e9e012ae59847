"""The proxy's own answers. Each has a `Proxy-Status` (RFC 9209), which no site's answer has."""

import re
from collections.abc import Mapping
from math import ceil

from crawler.base.logs import scrub
from crawler.download import Download, Fail, Skipped
from crawler.download.clients import ClientDownloader, TimeUp
from crawler.download.routes import need_of
from crawler.serve.messages import write_head
from crawler.web import origin_of

_LONGEST_DETAILS = 400
_ERRORS = (
    ("certificate", "tls_certificate_error"),
    ("timed out", "http_response_timeout"),
    ("cut short", "http_response_incomplete"),
    ("limits.body", "http_response_body_size"),
    ("limits.headers", "http_response_header_section_size"),
    ("private address", "destination_ip_prohibited"),
)
"""The RFC's error types, by the words of the transport's reasons. Any other is `destination_unavailable`."""


class Refusal(Exception):
    """Raise to answer a client in the proxy's own name. `error` is one of the RFC's types."""

    def __init__(
        self, status: int, error: str, reason: str, headers: Mapping[str, str] | None = None, received: int = 0
    ) -> None:
        """`received` is the status of the site's last answer, if it gave one."""
        super().__init__(reason)
        self.status, self.error, self.reason = status, error, scrub(reason)
        self._headers, self._received = headers or {}, received

    def message(self, *, keep_alive: bool, head_only: bool = False) -> bytes:
        details = re.sub(r"[^ -~]", "?", self.reason[:_LONGEST_DETAILS]).replace("\\", "\\\\").replace('"', '\\"')
        received = f"; received-status={self._received}" if self._received else ""
        body = f"crawler serve: {self.reason}\n".encode(errors="replace")
        headers = {
            "Proxy-Status": f'crawler; error={self.error}{received}; details="{details}"',
            **self._headers,
            "Content-Type": "text/plain; charset=utf-8",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
            "Content-Length": str(len(body)),
            "Connection": "keep-alive" if keep_alive else "close",
        }
        return write_head(self.status, headers.items()) + (b"" if head_only else body)


def bad_request(reason: str, status: int = 400) -> Refusal:
    return Refusal(status, "http_request_error", reason)


def denied(reason: str, status: int = 403, headers: Mapping[str, str] | None = None) -> Refusal:
    return Refusal(status, "http_request_denied", reason, headers)


def try_later(reason: str, seconds: float, error: str = "destination_unavailable", received: int = 0) -> Refusal:
    return Refusal(503, error, reason, {"Retry-After": str(max(1, ceil(seconds)))}, received)


def refusal_for(ending: Fail | Skipped | TimeUp, download: Download, pool: ClientDownloader) -> Refusal:
    """Why a request that went to the pool has no answer for its client."""
    if isinstance(ending, Skipped):
        return denied("robots.txt forbids this page (setting: robots.obey)")
    response = download.response
    received = response.status if response else 0
    if isinstance(ending, Fail):
        return _failure(ending.reason, received)
    if trouble := pool.downloader.robots.troubles.get(origin_of(download.request.url)):
        return _failure(f"the site's robots.txt cannot be fetched: {trouble.reason}", received)
    last = response.verdict.reason if response and response.verdict else download.reason
    # It was not exits that it ran out of, but time for further tries.
    if ending.delay and download.reason and not response:
        return _failure(download.reason, received)
    reason = "no exit came in time (setting: serve.wait)" + (f"; the last attempt ended in: {last}" if last else "")
    return try_later(reason, max(ending.delay, _next_exit(download, pool)), received=received)


def _failure(reason: str, received: int) -> Refusal:
    error = next((error for words, error in _ERRORS if words in reason), "destination_unavailable")
    return Refusal(502, error, reason, received=received)


def _next_exit(download: Download, pool: ClientDownloader) -> float:
    """Seconds until an exit that suits the request is out of its cooldown; 0 if one is already."""
    access, need = pool.broker.access, need_of(download.request, pool.sender.hooks)
    ends = (access.cooling_until(exit, need.site) for exit in access.suitable(need))
    return pool.broker.clock.seconds_to(min(ends, default=0))
