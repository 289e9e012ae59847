"""A job as a watcher sees it: its counts, its pace, its nodes and its diagnosis."""

from collections import Counter
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple, TypeVar, get_args

from msgspec import Struct, msgpack

from crawler.base.logs import redact_arguments, scrub
from crawler.reports.advice import Advice
from crawler.reports.diagnosis import diagnose, is_alive
from crawler.reports.ending import check_findings
from crawler.reports.records import GOOD, Event, FailedRequest, NodeReport, Outcome, Reading, by_name, costs, info_of
from crawler.reports.trend import Period, recent_period
from crawler.store import Job
from crawler.store.job import JobState, NoteGroup

T = TypeVar("T")

NodeState = Literal["running", "fallback", "lost", "left"]
NODE_STATES: tuple[NodeState, ...] = get_args(NodeState)
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

_RECENT_MS = 30_000
_MOST_EVENTS = 50


class JobNotes(NamedTuple):
    """What a job's processes have noted in the store, decoded."""

    reports: dict[str, NodeReport]
    events: list[Event]
    readings: list[Reading]
    """Both oldest first."""
    failed_checks: Sequence[str] = ()


class NodeView(Struct):
    """One process of a job. Its rate, load, CPU and memory are zero once it has stopped."""

    name: str
    state: NodeState
    started: float
    silent_for: float
    attempts: int
    good: int
    success: float | None
    rate: float
    active: int
    concurrency: int
    cpu: float
    memory: int
    strategy: str
    shard: str | None
    trouble: str


class EventView(Struct):
    """A change in a job's nodes, as it is shown."""

    at: float
    node: str
    kind: str
    detail: str


class FindingView(Struct):
    """A `Finding` as it is shown, with its level and with no secrets."""

    code: str
    level: str
    text: str
    remedy: str
    site: str


class Traffic(Struct):
    """The attempts through one tier and country."""

    tier: str
    country: str
    outcomes: dict[str, int]
    success: float | None


class JobView(Struct):
    """All that `status`, the page and /metrics show of one job. Times are Unix seconds on the store's clock."""

    name: str
    spider: str
    arguments: dict[str, str]
    pool: str
    state: str
    reason: str
    created: float
    finished: float | None
    elapsed: float
    queued: int
    """Requests that are neither ended nor in flight, the `delayed` among them."""
    delayed: int
    in_flight: int
    done: int
    failed: int
    items: int
    undelivered: dict[str, int]
    pages_per_second: float
    """Lately; for a job that is over, on average."""
    seconds_left: float | None
    """For the requests known so far."""
    attempts: int
    outcomes: dict[str, int]
    success: float | None
    traffic: list[Traffic]
    bans: dict[str, int]
    recovered: int
    mean_recovery_seconds: float | None
    retries: int
    missing: int
    dropped: int
    skipped: dict[str, int]
    bytes: dict[str, int]
    cost: dict[str, float]
    diagnosis: list[FindingView]
    nodes: list[NodeView]
    events: list[EventView]
    recent: Period
    """The last 30 s of work; for a job that is over, all of it."""
    abandoned: int | None
    """Requests that a job left undone when it ended. None once they have expired uncounted."""
    commands: dict[str, str]
    """To paste: `failed`, `retry` and `run`."""

    @property
    def over(self) -> bool:
        return self.finished is not None


async def read_group(job: Job, group: NoteGroup, kind: type[T]) -> dict[str, T]:
    decode = msgpack.Decoder(kind).decode
    return {key: decode(note) for key, note in (await job.notes(group)).items() if note}


async def load_readings(job: Job) -> list[Reading]:
    return sorted((await read_group(job, "pulse", Reading)).values(), key=attrgetter("at"))


async def read_notes(job: Job, readings: bool) -> JobNotes:
    events = sorted((await read_group(job, "events", Event)).values(), key=attrgetter("at"))
    return JobNotes(await read_group(job, "nodes", NodeReport), events, await load_readings(job) if readings else [])


def view_job(
    state: JobState,
    notes: JobNotes,
    fenced: Collection[str] = (),
    failures: Sequence[FailedRequest] = (),
    flags: Sequence[str] = (),
) -> JobView:
    """`fenced` are the silent members whose share the pool still keeps for them. `flags` lead commands to the store."""
    info, counters, reports = info_of(state), state.counters, list(notes.reports.values())
    nodes = [_view_node(name, report, state, fenced) for name, report in sorted(notes.reports.items())]
    traffic = _traffic(counters)
    outcomes: dict[str, int] = {name: sum(each.outcomes[name] for each in traffic) for name in OUTCOMES}
    pending = 0 if state.over else state.pending
    in_flight = min(pending, state.claimed, sum(node.active for node in nodes))
    working = state.live_members > 0
    elapsed = max(0, (state.finished or (state.now if working else state.worked)) - state.created) / 1000
    average = (state.done + state.failed) / elapsed if elapsed else 0
    pace = average if state.over else _pace(state, notes.readings) if working and state.state == "running" else 0
    prices = {tier: price for report in reports for tier, price in report.price.items()}
    recovered = counters.get("recovered", 0)
    advice = Advice(state.name, info, flags)
    findings = check_findings(notes.failed_checks) + diagnose(
        state, reports, notes.events, notes.readings, failures, advice
    )
    return JobView(
        name=state.name,
        spider=info.spider,
        arguments={name: str(value)[:200] for name, value in redact_arguments(info.arguments).items()},
        pool=info.pool,
        state=state.state,
        reason=scrub(state.reason),
        created=state.created / 1000,
        finished=state.finished / 1000 if state.over else None,
        elapsed=elapsed,
        queued=pending - in_flight,
        delayed=min(pending, state.delayed),
        in_flight=in_flight,
        done=state.done,
        failed=state.failed,
        items=state.items,
        undelivered={scrub(output): count for output, count in state.undelivered.items()},
        pages_per_second=round(pace, 3),
        seconds_left=0 if state.over else round(pending / pace, 1) if pace else None,
        attempts=sum(outcomes.values()),
        outcomes=outcomes,
        success=_success(outcomes),
        traffic=traffic,
        bans=dict(Counter(by_name(counters, "ban")).most_common()),
        recovered=recovered,
        mean_recovery_seconds=counters.get("recovery_ms", 0) / recovered / 1000 if recovered else None,
        retries=counters.get("retries", 0),
        missing=counters.get("missing", 0),
        dropped=counters.get("dropped", 0),
        skipped=by_name(counters, "skipped"),
        bytes=by_name(counters, "bytes"),
        cost=costs(counters, prices),
        diagnosis=[FindingView(f.code, f.level, scrub(f.text), f.remedy, f.site) for f in findings],
        nodes=nodes,
        events=[EventView(e.at / 1000, e.node, e.kind, scrub(e.detail)) for e in notes.events[-_MOST_EVENTS:]],
        recent=recent_period(state, notes.readings),
        abandoned=_abandoned(state, notes),
        commands={"failed": advice.jobs("failed", "--traceback"), "retry": advice.jobs("retry"), "run": advice.run()},
    )


def _abandoned(state: JobState, notes: JobNotes) -> int | None:
    if not state.over:
        return 0
    # The queue expires together with the nodes' reports.
    cut_short, expired = state.state == "cancelled" or state.reason, not state.pending and not notes.reports
    return None if cut_short and expired else state.pending


def _pace(state: JobState, readings: list[Reading]) -> float:
    """Pages a second, from the oldest recent reading until now."""
    recent = (reading for reading in readings if state.now - _RECENT_MS <= reading.at <= state.now - 1000)
    since, pages = next(((reading.at, reading.pages) for reading in recent), (state.created, 0))
    if since < state.now - _RECENT_MS or since >= state.now:
        return 0
    return max(0, state.done + state.failed - pages) * 1000 / (state.now - since)


def _success(outcomes: dict[str, int]) -> float | None:
    attempts = sum(outcomes.values())
    return sum(outcomes[name] for name in GOOD) / attempts if attempts else None


def _traffic(counters: dict[str, int]) -> list[Traffic]:
    groups: dict[tuple[str, str], dict[str, int]] = {}
    for name, count in by_name(counters, "attempt").items():
        outcome, tier, country = name.split(":", 2)
        groups.setdefault((tier, country), dict.fromkeys(OUTCOMES, 0))[outcome] = count
    return [Traffic(*group, outcomes, _success(outcomes)) for group, outcomes in sorted(groups.items())]


def _view_node(name: str, report: NodeReport, state: JobState, fenced: Collection[str]) -> NodeView:
    alive = is_alive(report, state)
    node_state: NodeState = report.state
    if report.state == "running" and not alive:
        node_state = "fallback" if report.member in fenced else "lost"
    return NodeView(
        name=name,
        state=node_state,
        started=report.started / 1000,
        silent_for=max(0, state.now - report.at) / 1000,
        attempts=report.attempts,
        good=report.good,
        success=report.good / report.attempts if report.attempts else None,
        rate=report.rate if alive else 0,
        active=report.active if alive else 0,
        concurrency=report.concurrency,
        cpu=report.cpu if alive else 0,
        memory=report.memory if alive else 0,
        strategy=report.strategy,
        shard=report.shard,
        trouble=scrub(report.trouble) if alive else "",
    )
