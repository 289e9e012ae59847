"""How a job stands at the end of a run."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from msgspec import msgpack

from crawler.base.counters import Gauge, job_stats
from crawler.reports.failure_kinds import by_kind
from crawler.reports.records import NodeReport, attempts, by_name, costs, failed_requests
from crawler.settings import Settings
from crawler.store import Job
from crawler.store.job import DUPLICATE_ITEMS, DUPLICATE_REQUESTS, JobState


@dataclass(frozen=True)
class Summary:
    """The figures are the whole job's, from every process that has worked on it."""

    job: str
    state: str
    """done, cancelled, or stopped: this run ended first."""
    reason: str
    seconds: float
    pages: int
    failed: int
    pending: int
    items: int
    requests: int
    """Every attempt, robots.txt and redirects included."""
    retries: int
    missing: int
    dropped: int
    bans: dict[str, int]
    skipped: dict[str, int]
    empty: dict[str, float]
    """For each field, the part of the items in which it was empty or absent."""
    bytes: dict[str, int]
    cost: dict[str, float]
    diagnosis: list[str]
    """What last held the job back."""
    failures: list[str]
    """The commonest kinds of failure, with their counts."""
    duplicates: int = 0
    """Requests that were not queued, because the job had them already."""
    duplicate_items: int = 0
    """Items that were not stored, because the job had their `item_key` already."""
    drop_reasons: dict[str, int] = field(default_factory=dict)
    stats: dict[str, Any] = field(default_factory=dict)
    """The spider's own figures."""
    failed_checks: list[str] = field(default_factory=list)
    changes: dict[str, int] = field(default_factory=dict)
    """How many changes of each kind the history announced."""
    notes: list[str] = field(default_factory=list)
    """What else there is to know about the history or the message."""


async def read_reports(job: Job) -> list[NodeReport]:
    return [msgpack.decode(note, type=NodeReport) for note in (await job.notes("nodes")).values()]


async def summarise(job: Job, state: JobState, settings: Settings, early: str, diagnosis: list[str]) -> Summary:
    counters = state.counters
    scraped = counters.get("scraped", 0)
    failures = await failed_requests(job) if state.failed else []
    gauges = [msgpack.decode(note, type=dict[str, Gauge]) for note in (await job.notes("stats")).values()]
    return Summary(
        job=state.name,
        state=state.state if state.over else "stopped",
        reason=state.reason if state.over else early,
        seconds=((state.finished or state.now) - state.created) / 1000,
        pages=state.done,
        failed=state.failed,
        pending=state.pending,
        items=state.items,
        requests=attempts(counters),
        retries=counters.get("retries", 0),
        missing=counters.get("missing", 0),
        dropped=counters.get("dropped", 0),
        bans=by_name(counters, "ban"),
        skipped=by_name(counters, "skipped"),
        empty={name: 1 - filled / scraped for name, filled in sorted(by_name(counters, "field").items()) if scraped},
        bytes=by_name(counters, "bytes"),
        cost=costs(counters, settings.proxies.price),
        diagnosis=diagnosis,
        failures=[f"{len(kind.requests)} × {kind.description}" for kind in by_kind(failures)[:3]],
        duplicates=counters.get(DUPLICATE_REQUESTS, 0),
        duplicate_items=counters.get(DUPLICATE_ITEMS, 0),
        drop_reasons=dict(Counter(by_name(counters, "dropped")).most_common()),
        stats=job_stats(by_name(counters, "stat"), gauges),
    )
