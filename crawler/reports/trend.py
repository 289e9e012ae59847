"""How a job has done lately. Its totals would hide that it broke a minute ago."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct

from crawler.reports.records import Reading, reading_of
from crawler.store.job import JobState

_RECENT_MS = 30_000
_FAIR_SAMPLE = 20
_FEWEST_FAILURES = 5
_FAILING = 0.5
_MANY_FAILURES, _NOTABLE_PART = 100, 0.1


class Period(Struct, frozen=True):
    """What a job did between two moments."""

    seconds: float
    ended: int
    """Requests, the `failed` among them."""
    failed: int
    attempts: int
    good: int
    success: float | None
    """The lower of two shares: of the attempts that were good, and of the ended requests that did not fail."""

    @classmethod
    def between(cls, old: Reading, new: Reading) -> "Period":
        # `jobs retry` takes failures back, and a store that is rolled back anything.
        ended, attempts = max(0, new.pages - old.pages), max(0, new.attempts - old.attempts)
        failed = 0 if old.failed is None or new.failed is None else min(ended, max(0, new.failed - old.failed))
        good = min(attempts, max(0, new.good - old.good))
        shares = [part / whole for part, whole in ((good, attempts), (ended - failed, ended)) if whole]
        return cls(max(0, new.at - old.at) / 1000, ended, failed, attempts, good, min(shares, default=None))

    @property
    def failing(self) -> bool:
        return self.failed >= max(_FEWEST_FAILURES, _FAILING * self.ended)


def recent_period(state: JobState, readings: Sequence[Reading]) -> Period:
    """The last 30 s of work; for a job that is over, all of it."""
    marks, last = _marks(state, readings)
    if state.over:
        return Period.between(marks[0], last)
    return Period.between(_latest_before(marks, last.at - _RECENT_MS), last)


def failing_period(state: JobState, readings: Sequence[Reading]) -> Period | None:
    """A latest period in which half of the requests or more failed, if there is one."""
    marks, last = _marks(state, readings)
    whole = Period.between(marks[0], last)
    if whole.failed and not state.done and not state.pending:
        return whole
    if (recent := recent_period(state, readings)).failing:
        return recent
    # Requests that fail after their retries end last, so a job's few failures often make up its whole tail.
    if state.over and state.failed < min(_MANY_FAILURES, _NOTABLE_PART * whole.ended):
        return None
    # The last few requests show a break at once, however fast or slow the crawl. From there, find where it began.
    start = max((at for at, mark in enumerate(marks) if last.pages - mark.pages >= _FAIR_SAMPLE), default=0)
    if not Period.between(marks[start], last).failing:
        return None
    while start and (step := Period.between(marks[start - 1], marks[start])).failed >= _FAILING * step.ended:
        start -= 1
    return Period.between(marks[start], last)


def _marks(state: JobState, readings: Sequence[Reading]) -> tuple[list[Reading], Reading]:
    """The job's start and its readings, oldest first; and its last moment of work."""
    last = reading_of(state)
    last.at = state.finished or (state.now if state.live_members else state.worked)
    marks, failed = [], state.failed
    for reading in sorted(readings, key=attrgetter("at"), reverse=True):
        if reading.at > state.now:
            continue
        # Readings from before a retry count failures that have since been taken back.
        if reading.failed is None or reading.failed > failed:
            break
        marks.append(reading)
        failed = reading.failed
    return [Reading(state.created, 0, 0, 0, 0, 0, 0, 0), *reversed(marks)], last


def _latest_before(marks: list[Reading], time: int) -> Reading:
    return next((mark for mark in reversed(marks) if mark.at <= time), marks[0])
