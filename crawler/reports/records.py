"""What running processes leave in a job for those who watch it. Part of the stored format.

A job's counters, all cumulative:

- `attempt:OUTCOME:TIER:COUNTRY`: every request sent or tried, robots.txt, redirects and probes included.
  TIER is `direct` for no proxy; COUNTRY may be empty.
- `ban:RULE`: refusals, by the detector's rule.
- `bytes:TIER`
- `skipped:WHY`: robots, offsite, depth, link (one that cannot be fetched) or saved (a file that is already there).
- `missing`: pages that answered 404 or 410. `retries`. `dropped`: items.
- `dropped:REASON`: dropped items again, by reason.
- `duplicate:request`, `duplicate:item`: those that the job had already.
- `stat:NAME`: the spider's own. Its other figures are in the notes `stats`: for each process, gauges by name.
- `scraped`: items before deduplication; `field:NAME`: those in which that field was not empty.
- `answered`: requests and tunnels that `crawler serve` has carried for its clients.
- `recovered`, `recovery_ms`: exits that served a site again after a quarantine, and their total time out.

Its notes are msgpack, of the types below. Times are milliseconds on the store's clock.
"""

from typing import Any, Literal

from msgspec import Struct, field, msgpack

from crawler.store.job import Job, JobState

Outcome = Literal["ok", "redirect", "not_found", "banned", "error", "proxy_error"]
GOOD: tuple[Outcome, ...] = ("ok", "redirect", "not_found")
EventKind = Literal["joined", "left", "lost", "fell back", "rejoined", "rolled back"]

SERVE = "crawler serve"
"""In place of a spider's name, in the job to which the proxy's processes report."""

READING_PERIOD = 2000
READINGS_KEPT = 1800
EVENTS_PER_NODE = 20
PAGES_PER_RULE = 3
PAGE_BYTES = 64 * 1024


class JobInfo(Struct):
    """What a job was started with. It is stored as the job's `info`."""

    spider: str
    arguments: dict[str, Any]
    pool: str
    overwrite: list[str] = field(default_factory=list)
    """The outputs that its creator gave with -O, each to be emptied before its first write."""
    spec: str = ""
    """The spider as `file.py:Class`, on its creator's host."""
    family: str = ""
    """What it shares with all jobs of the same spider and arguments, whatever their names."""
    code: str = ""
    """A digest of the spider's code as its creator had it."""


class Wait(Struct, frozen=True):
    """What keeps one process's requests to one site from going faster."""

    kind: Literal["rate", "pool", "paused", "robots", "fenced", "no_exit"]
    site: str
    reason: str = ""
    """Why the site is paused, or why exits rest."""
    until: int = 0
    """The next probe, or when the first resting exit is back; 0 if unknown."""
    rate: float = 0
    """For `rate`: requests a second as configured, or as Crawl-delay sets them, in which case `reason` says so."""
    slowdown: float = 1
    """How many times slower than configured the site has taught the cluster to go."""
    usable: int = 0
    total: int = 0
    bound: int = 0
    """Usable exits that sessions hold."""
    interval: float = 0


class Unanswered(Struct, frozen=True):
    """Requests to a site that has answered none of one process's for some seconds."""

    site: str
    requests: int
    since: int


class NodeReport(Struct):
    """What one process says of itself, about once a second. In the group `nodes`, by node name."""

    member: str
    state: Literal["running", "left", "lost"]
    started: int
    at: int
    concurrency: int
    strategy: str
    shard: str | None
    listing: str
    """A digest of the proxy lists that this node was given; empty if it was given none."""
    price: dict[str, float]
    attempts: int = 0
    good: int = 0
    active: int = 0
    """Requests being fetched or in their callbacks."""
    rate: float = 0
    """Attempts a second, lately."""
    cpu: float = 0
    """The part of one core in use, lately."""
    memory: int = 0
    waits: list[Wait] = field(default_factory=list)
    trouble: str = ""
    """What has stopped the node altogether: its store, or an output."""
    starved: float = 0
    """The part of the time, lately, for which it could have run but had no core."""
    unanswered: list[Unanswered] = field(default_factory=list)


class Event(Struct):
    """A change in a job's nodes, such as one joining or being lost. In the group `events`."""

    at: int
    node: str
    kind: EventKind
    detail: str = ""


class Reading(Struct):
    """The whole job's totals at one moment. The group `pulse` has one for each `READING_PERIOD`, in a ring."""

    at: int
    pages: int
    items: int
    attempts: int
    good: int
    banned: int
    nodes: int
    failed: int | None = None
    """Those of `pages` that failed. Earlier versions did not record it."""


class KeptPage(Struct):
    """A refused page, cut to `PAGE_BYTES`, for an operator to look at. In the group `pages`, by "RULE N"."""

    at: int
    url: str
    status: int
    reason: str
    exit: str
    body: bytes


class FailedRequest(Struct):
    """Why a request failed for good. It is stored as the request's memo."""

    at: int
    url: str
    method: str
    reason: str
    status: int | None = None
    traceback: str | None = None


def info_of(state: JobState) -> JobInfo:
    return msgpack.decode(state.info, type=JobInfo)


def with_answers(state: JobState) -> JobState:
    """The proxy's requests are never queued, so its job has a counter in place of `done`."""
    return state._replace(done=state.counters["answered"]) if "answered" in state.counters else state


def reading_of(state: JobState) -> Reading:
    counters = state.counters
    totals = (attempts(counters), attempts(counters, *GOOD), attempts(counters, "banned"))
    return Reading(state.now, state.done + state.failed, state.items, *totals, state.live_members, state.failed)


async def failed_requests(job: Job) -> list[FailedRequest]:
    return list(map(msgpack.Decoder(FailedRequest).decode, await job.failures()))


def attempts(counters: dict[str, int], *outcomes: Outcome) -> int:
    """How many attempts had one of these outcomes, or any."""
    prefixes = tuple(f"attempt:{outcome}:" for outcome in outcomes) or "attempt:"
    return sum(count for name, count in counters.items() if name.startswith(prefixes))


def by_name(counters: dict[str, int], family: str) -> dict[str, int]:
    """The counters of one family, such as `bytes`, without its prefix."""
    return {name.partition(":")[2]: count for name, count in counters.items() if name.startswith(f"{family}:")}


def costs(counters: dict[str, int], price: dict[str, float]) -> dict[str, float]:
    """By tier. Prices are per GB, which vendors count as 10⁹ bytes."""
    return {tier: size / 1e9 * price[tier] for tier, size in by_name(counters, "bytes").items() if tier in price}
