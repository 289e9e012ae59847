"""What is read only for the one job that someone looks at: its history, its failures and its kept pages."""

from collections import Counter
from functools import cached_property
from itertools import pairwise
from math import ceil
from operator import attrgetter

from msgspec import Struct, msgpack

from crawler.base.logs import scrub
from crawler.monitor.jobs import read_group
from crawler.reports.failure_kinds import FailureKind, by_kind
from crawler.reports.records import FailedRequest, KeptPage, Reading, failed_requests
from crawler.reports.trend import Period
from crawler.store import Job
from crawler.web import Response

_MOST_POINTS = 240
_MOST_FAILURES = 20
_MOST_KINDS = 20
_MOST_TEXT = 500


class Point(Struct):
    """A point on the charts: the rates, a second, over the period that ends at this time."""

    at: float
    pages: float
    items: float
    attempts: float
    success: float | None
    banned: float | None
    """A part of the attempts."""
    nodes: int


class Failure(Struct):
    """One failed request, as the page lists it."""

    at: float
    url: str
    reason: str
    status: int | None


class FailureKindView(Struct):
    """Requests that failed for one cause."""

    key: str
    name: str
    count: int
    example: str
    """The reason of the latest."""


class Failures(Struct):
    """A summary of a job's failed requests: the commonest kinds, and the latest few."""

    reasons: dict[str, int]
    """The commonest kinds, by name."""
    latest: list[Failure]
    kinds: list[FailureKindView]


class FailureList:
    """A job's failed requests, newest first and by kind."""

    def __init__(self, failed: list[FailedRequest]) -> None:
        self.requests = sorted(failed, key=attrgetter("at"), reverse=True)

    @classmethod
    async def read(cls, job: Job) -> "FailureList":
        return cls(await failed_requests(job))

    @cached_property
    def _kinds(self) -> list[FailureKind]:
        return by_kind(self.requests)

    @cached_property
    def summary(self) -> Failures:
        kinds = [
            FailureKindView(
                _for_display(kind.key),
                _for_display(kind.name),
                len(kind.requests),
                _for_display(kind.requests[0].reason),
            )
            for kind in self._kinds[:_MOST_KINDS]
        ]
        reasons: Counter[str] = Counter()
        for kind in kinds:
            reasons[kind.name] += kind.count
        return Failures(dict(reasons), self.page("", 0, _MOST_FAILURES)[1], kinds)

    def page(self, key: str, offset: int, limit: int) -> tuple[int, list[Failure]]:
        """How many are of the kind with this key, or of any; and some of them."""
        found = self.requests
        if key:
            found = next((kind.requests for kind in self._kinds if _for_display(kind.key) == key), [])
        shown = found[offset : offset + limit]
        return len(found), [
            Failure(one.at / 1000, _for_display(one.url), _for_display(one.reason), one.status) for one in shown
        ]


class Refusal(Struct):
    """A kept page, without its body."""

    key: str
    at: float
    url: str
    status: int
    reason: str
    exit: str


def history(readings: list[Reading]) -> list[Point]:
    # Counted from the end, so that the newest reading is always shown.
    thinned = readings[:: -max(1, ceil(len(readings) / _MOST_POINTS))][::-1]
    return [_between(old, new) for old, new in pairwise(thinned) if new.at > old.at]


def _between(old: Reading, new: Reading) -> Point:
    period = Period.between(old, new)
    return Point(
        at=new.at / 1000,
        pages=period.ended / period.seconds,
        items=max(0, new.items - old.items) / period.seconds,
        attempts=period.attempts / period.seconds,
        success=period.success,
        banned=(new.banned - old.banned) / period.attempts if period.attempts else None,
        nodes=new.nodes,
    )


async def read_refusals(job: Job) -> list[Refusal]:
    pages = await read_group(job, "pages", KeptPage)
    return [
        Refusal(key, page.at / 1000, _for_display(page.url), page.status, _for_display(page.reason), page.exit)
        for key, page in sorted(pages.items())
    ]


async def read_kept_page(job: Job, key: str) -> str | None:
    """The source of a refused page."""
    if not (note := await job.note("pages", key)):
        return None
    page = msgpack.decode(note, type=KeptPage)
    return scrub(Response(page.url, body=page.body).text)


def _for_display(text: str) -> str:
    return scrub(text)[:_MOST_TEXT]
