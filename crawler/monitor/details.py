"""What is read only for the one job that someone looks at: its history, its failures and its kept pages."""

from collections import Counter
from itertools import pairwise
from math import ceil
from operator import attrgetter

from msgspec import Struct, msgpack

from crawler.base.logs import scrub
from crawler.monitor.jobs import read_group
from crawler.reports.records import KeptPage, Pulse, failed_requests
from crawler.store import Job
from crawler.web import Response

_MOST_POINTS = 240
_MOST_FAILURES = 20
_MOST_REASONS = 10
_MOST_TEXT = 500


class Point(Struct):
    """The rates, a second, over the stretch that ends at this time."""

    at: float
    pages: float
    items: float
    attempts: float
    success: float | None
    banned: float | None
    """Like `success`, a part of the attempts."""
    nodes: int


class Failure(Struct):
    at: float
    url: str
    reason: str
    status: int | None


class Failures(Struct):
    reasons: dict[str, int]
    latest: list[Failure]


class Refusal(Struct):
    """A kept page, without its body."""

    key: str
    at: float
    url: str
    status: int
    reason: str
    exit: str


def history(pulses: list[Pulse]) -> list[Point]:
    # Counted from the end, so that the newest pulse is always shown.
    thinned = pulses[:: -max(1, ceil(len(pulses) / _MOST_POINTS))][::-1]
    return [_between(old, new) for old, new in pairwise(thinned) if new.at > old.at]


def _between(old: Pulse, new: Pulse) -> Point:
    seconds, attempts = (new.at - old.at) / 1000, max(0, new.attempts - old.attempts)
    return Point(
        at=new.at / 1000,
        pages=max(0, new.pages - old.pages) / seconds,
        items=max(0, new.items - old.items) / seconds,
        attempts=attempts / seconds,
        success=(new.good - old.good) / attempts if attempts else None,
        banned=(new.banned - old.banned) / attempts if attempts else None,
        nodes=new.nodes,
    )


async def read_failures(job: Job) -> Failures:
    failed = sorted(await failed_requests(job), key=attrgetter("at"), reverse=True)
    reasons = Counter(each.reason for each in failed).most_common(_MOST_REASONS)
    return Failures(
        {_tidy(reason): count for reason, count in reasons},
        [Failure(each.at / 1000, _tidy(each.url), _tidy(each.reason), each.status) for each in failed[:_MOST_FAILURES]],
    )


async def read_refusals(job: Job) -> list[Refusal]:
    pages = await read_group(job, "pages", KeptPage)
    return [
        Refusal(key, page.at / 1000, _tidy(page.url), page.status, _tidy(page.reason), page.exit)
        for key, page in sorted(pages.items())
    ]


async def read_kept_page(job: Job, key: str) -> str | None:
    """The source of a refused page."""
    if not (note := await job.note("pages", key)):
        return None
    page = msgpack.decode(note, type=KeptPage)
    return scrub(Response(page.url, body=page.body).text)


def _tidy(text: str) -> str:
    return scrub(text)[:_MOST_TEXT]
