"""Decide whether a response is a refusal, from its status, headers, address and body."""

from __future__ import annotations

import functools
from types import CoroutineType
from typing import TYPE_CHECKING, Any, Protocol

from msgspec.structs import replace

from crawler.bans.addresses import judge_redirect
from crawler.bans.content import judge_body, judge_body_by_own
from crawler.bans.signatures import Signatures, builtin_signatures, read_signatures
from crawler.bans.sizes import UsualSizes
from crawler.bans.verdict import Verdict, parse_retry_after
from crawler.base.errors import Banned, UsageError
from crawler.settings.schema import BanSettings

if TYPE_CHECKING:
    from crawler.web import Response

_ANSWERS = (404, 410)
_NO_CONTENT = (204, 205)
_STATUS_NAMES = {403: "forbidden", 429: "too many requests", 503: "service unavailable"}
# Added to a page's score where something else already speaks for it: only firm evidence then counts.
_BENEFIT_OF_DOUBT = -2


class Detector:
    """The built-in rules, a user's signatures, and what this process has learnt of page sizes."""

    def __init__(self, settings: BanSettings | None = None) -> None:
        settings = settings or BanSettings()
        self._statuses = frozenset(settings.statuses)
        self._builtin = builtin_signatures()
        own = [signature for path in settings.signatures for signature in read_signatures(path)]
        self._own = Signatures(own) if own else None
        self._sets = (self._own, self._builtin) if self._own else (self._builtin,)
        self._sizes = UsualSizes()

    def judge(self, response: Response) -> Verdict | None:
        """Judge one hop, and remember its size if it is a good page."""
        if response.request.is_file:  # Files have no usual size, and must not set that of pages.
            return self.examine(response)
        key = getattr(response.request.callback, "__name__", None)
        size = len(response.body)
        verdict = self.examine(response, undersized=self._sizes.is_far_below(key, size))
        if verdict is None and response.status == 200:
            self._sizes.record(key, size)
        return verdict

    def examine(self, response: Response, *, undersized: bool = False) -> Verdict | None:
        """Judge one hop, and remember nothing."""
        status = response.status
        if status in self._statuses:
            verdict: Verdict | None = self._refused(response)
        elif status in _ANSWERS:
            return None
        elif status == 407:
            return Verdict("the proxy wants other credentials (status 407)", "proxy", rule="status")
        elif 300 <= status < 400:
            verdict = self._by_header(response) or self._by_address(response)
        elif status < 300:
            verdict = self._by_header(response) or self._succeeded(response, undersized)
        else:
            verdict = self._by_header(response) or self._errored(response)
        return _with_wait(verdict, response) if verdict else None

    def _refused(self, response: Response) -> Verdict:
        """The status is a refusal; the page may say whose, and of what kind."""
        status = response.status
        found = self._by_header(response) or self._by_body(response, _BENEFIT_OF_DOUBT if status == 503 else 0)
        if found is None or found.kind == "outage":
            reason = f"status {status} ({_STATUS_NAMES.get(status, 'a refusal')})"
            found = Verdict(reason, "outage" if status == 503 else "ban", rule="status")
        else:
            found = replace(found, reason=f"status {status}: {found.reason}")
        return replace(found, kind="limit") if status == 429 and found.kind != "proxy" else found

    def _errored(self, response: Response) -> Verdict | None:
        """Any other error is the engine's to retry, unless its page is plainly a refusal."""
        verdict = self._by_body(response, _BENEFIT_OF_DOUBT)
        return None if verdict is None or verdict.kind == "outage" else verdict

    def _succeeded(self, response: Response, undersized: bool) -> Verdict | None:
        request = response.request
        if request.url != response.url and (verdict := self._by_address(response)):
            return verdict
        if not request.expect or request.method == "HEAD" or response.status in _NO_CONTENT:
            return self._by_body(response, int(undersized))
        unmet = _unmet(request.expect, response)
        vouched = unmet is None and request.expect != "json"
        return self._by_body(response, _BENEFIT_OF_DOUBT if vouched else int(undersized)) or unmet

    def _by_header(self, response: Response) -> Verdict | None:
        headers = response.headers
        for signatures in self._sets:
            for name in signatures.headers:
                if name in headers:
                    for value, signature in signatures.headers[name]:
                        if value in headers[name].lower():
                            return signature.verdict(f"header {name}: {value}".removesuffix(": "))
        return None

    def _by_address(self, response: Response) -> Verdict | None:
        request = response.request
        # A form's answer may lead anywhere, back to the login page included.
        if request.method not in ("GET", "HEAD"):
            return None
        if response.status < 300:
            source, target = request.url, response.url
        else:
            source, target = response.url, response.headers.get("location", "")
        return next(filter(None, (judge_redirect(source, target, signatures) for signatures in self._sets)), None)

    def _by_body(self, response: Response, bias: int) -> Verdict | None:
        content_type = response.headers.get("content-type", "")
        if self._own and (verdict := judge_body_by_own(response.body, content_type, self._own)):
            return verdict
        verdict = judge_body(response.body, content_type, response.url, self._builtin, bias)
        if verdict and verdict.kind == "proxy" and response.url.startswith("https:"):
            # Our proxy cannot write into a tunnel, so the page is from one in front of the site.
            return replace(verdict, kind="outage")
        return verdict


def detect_ban(response: Response) -> Verdict | None:
    """The verdict of the built-in rules, or None for an ordinary answer."""
    return _default_detector().examine(response)


class HasBanRules(Protocol):
    """A spider, or anything else that has the last word on refusals."""

    def detect_ban(self, response: Response) -> Any: ...


def judge(response: Response, spider: HasBanRules, detector: Detector) -> Verdict | None:
    """The last word: the detector's verdict, as the spider's `detect_ban` adds to it or overrules it."""
    response.verdict = detector.judge(response)
    try:
        answer = _finished(spider.detect_ban(response))
    except Banned as banned:
        answer = banned.reason or True
    response.verdict = verdict = _as_verdict(answer)
    return verdict


@functools.cache
def _default_detector() -> Detector:
    return Detector()


def _finished(answer: object) -> object:
    """The result of a hook that may be `async`, provided that it does not wait."""
    if not isinstance(answer, CoroutineType):
        return answer
    try:
        answer.send(None)
    except StopIteration as finished:
        return finished.value
    answer.close()
    raise UsageError("the spider's detect_ban cannot wait: do that in the callback, and raise Banned there")


def _as_verdict(answer: object) -> Verdict | None:
    if answer is None or isinstance(answer, Verdict):
        return answer
    if not answer:
        return None
    return Verdict(answer if isinstance(answer, str) else Banned().reason)


def _unmet(expect: str, response: Response) -> Verdict | None:
    if expect != "json":
        if response.css(expect):
            return None
        return Verdict(f"the page lacks the expected {expect!r}", rule="expect")
    # Parsing is the callback's expense; the brackets are enough to tell JSON from a page.
    if response.body[:1] + response.body[-4:].rstrip()[-1:] in (b"{}", b"[]"):
        return None
    try:
        response.json()
    except ValueError:
        got = "HTML" if response.body[:512].lstrip().startswith(b"<") else "something else"
        return Verdict(f"JSON was expected, but the answer is {got if response.body else 'empty'}", rule="expect")
    return None


def _with_wait(verdict: Verdict, response: Response) -> Verdict:
    wait = parse_retry_after(response.headers.get("retry-after"), response.headers.get("date"))
    if wait is None or verdict.kind == "proxy":
        return verdict
    return replace(verdict, kind="limit", retry_after=wait)
