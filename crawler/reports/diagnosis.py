"""Why a job goes no faster, in words, and what to do about it. Pure, and cheap enough to run every second."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, get_args

from msgspec import Struct

from crawler.base.words import counted, some, span
from crawler.reports.records import Event, NodeReport, Pulse, Wait
from crawler.store.job import JobState

Code = Literal[
    "job_paused",
    "trouble",
    "no_nodes",
    "no_exit",
    "site_paused",
    "robots",
    "bans_rose",
    "disagreement",
    "fenced",
    "pool",
    "slowdown",
    "rate",
    "cpu",
    "concurrency",
    "node_lost",
    "retrying",
]
"""Most important first."""
CODES: tuple[Code, ...] = get_args(Code)

_BUSY_CPU = 0.85
_FULL = 0.9
_NOTABLE_SLOWDOWN = 1.2
_STALE = 10_000
"""A node reports every second. It is also given this long to join a job that it has created."""
_NEWS = 900_000
"""How long a loss or a scale-out is worth mentioning."""
_BEFORE_JOIN, _LEAST_BEFORE_JOIN, _AFTER_JOIN = 300_000, 3000, 300_000
_FAIR_SAMPLE = 20


class Finding(Struct, frozen=True):
    code: Code
    text: str
    remedy: str
    site: str = ""

    @property
    def level(self) -> Literal["stopped", "warning", "limit"]:
        """A limit is no fault: something always sets the pace."""
        if CODES.index(self.code) <= CODES.index("robots"):
            return "stopped"
        return "warning" if self.code in ("bans_rose", "disagreement", "fenced", "slowdown", "node_lost") else "limit"


def is_alive(report: NodeReport, state: JobState) -> bool:
    return report.state == "running" and state.members.get(report.member, 0) > state.now


def diagnose(
    state: JobState, reports: list[NodeReport], events: Sequence[Event] = (), pulses: Sequence[Pulse] = ()
) -> list[Finding]:
    """Most important first; at most one finding for each code and site."""
    if state.state == "paused":
        why = f": {state.reason}" if state.reason else ""
        return [Finding("job_paused", f"job paused{why}", f"Go on with `crawler jobs resume {state.name}`.")]
    live = [report for report in reports if is_alive(report, state)]
    fresh = [report for report in live if report.at > state.now - _STALE]
    findings = [
        *_of_troubles(live, state.now),
        *_of_job(state, reports),
        *_of_waits(fresh, state.now),
        *_of_load(fresh),
        *_of_disagreement(live),
        *_of_losses(state, reports, events),
        *_of_scale_out(pulses, state.now),
    ]
    return sorted(findings, key=lambda finding: CODES.index(finding.code))


def _of_troubles(live: list[NodeReport], now: int) -> Iterator[Finding]:
    if troubles := [report.trouble for report in live if report.trouble]:
        yield Finding(
            "trouble",
            f"{counted(len(troubles), 'node')} held up: {troubles[0]}",
            "Mend the store or the output. Nothing is lost meanwhile, and work goes on by itself.",
        )
    elif stale := [report.at for report in live if report.at <= now - _STALE]:
        yield Finding(
            "trouble",
            f"{counted(len(stale), 'node')} held up: no report for {span((now - max(stale)) / 1000)}",
            "See its log. The store may be full, a callback may be blocking it, or it may just have died.",
        )


def _of_job(state: JobState, reports: list[NodeReport]) -> Iterator[Finding]:
    starting = not reports and not state.pending and state.created > state.now - _STALE
    if state.over or starting:
        return
    if not state.live_members:
        yield Finding(
            "no_nodes",
            f"no process is working on the job; {counted(state.pending, 'request')} left",
            f"Resume it with `crawler run SPIDER --job {state.name}`, or end it with `crawler jobs cancel`.",
        )
    elif state.delayed and state.delayed == state.pending:
        yield Finding(
            "retrying",
            f"waiting to retry {counted(state.delayed, 'request')}",
            "Retries back off by themselves; engine.retries and engine.backoff say how often and how long.",
        )


def _of_waits(live: list[NodeReport], now: int) -> Iterator[Finding]:
    found: dict[tuple[Code, str], Finding] = {}
    for report in live:
        for wait in report.waits:
            for finding in _of_wait(wait, now):
                found.setdefault((finding.code, finding.site), finding)
    yield from found.values()


def _of_wait(wait: Wait, now: int) -> Iterator[Finding]:
    site = wait.site
    left = span((wait.until - now) / 1000) if wait.until > now else ""
    if wait.kind == "pool" and not wait.total:
        wait = Wait("no_exit", site, "the pool has none for it")
    if wait.slowdown >= _NOTABLE_SLOWDOWN and wait.kind in ("rate", "pool"):
        yield Finding(
            "slowdown",
            f"going {wait.slowdown:.1f} times slower than configured: {site} pushed back",
            "The pace recovers by itself. To stay under the site's limit, raise proxies.interval or lower site.rate.",
            site,
        )
        # The remedy for a plain limit is to go faster.
        if wait.usable == wait.total:
            return
    match wait.kind:
        case "rate" if wait.reason:
            text = f"limited by {wait.reason} ({wait.rate:.3g}/s) on {site}"
            yield Finding("rate", text, "The site asks for this pace; more processes or proxies will not help.", site)
        case "rate":
            remedy = "Raise site.rate if the site can bear it; more processes or proxies will not help."
            limit = f"site.rate ({wait.rate:g}/s)" if wait.rate else "the site.rate of another job"
            yield Finding("rate", f"limited by {limit} on {site}", remedy, site)
        case "pool":
            yield _of_pool(wait, left)
        case "paused":
            cause, _, detail = (wait.reason or "errors").partition(": ")
            text = f"site paused: {cause} for all exits on {site}" + (f": {detail}" if detail else "")
            remedy = "The crawl goes on by itself when the site answers. If it lasts, try a URL with `crawler fetch`."
            yield Finding("site_paused", text + (f", next try in {left}" if left else ""), remedy, site)
        case "robots":
            text = f"waiting for robots.txt of {site}" + (f": {wait.reason}" if wait.reason else "")
            remedy = "Nothing is fetched from a site until its robots.txt is known; robots.obey=false skips it."
            yield Finding("robots", text + (f", next try in {left}" if left else ""), remedy, site)
        case "fenced":
            text = f"waiting for a silent node's share of the exits and the rate on {site}"
            text += f" ({wait.reason})" if wait.reason else ""
            remedy = "It may be in fallback. Restart it to free its share at once, or lower cluster.fallback_window."
            yield Finding("fenced", text + (f", free in {left}" if left else ""), remedy, site)
        case "no_exit":
            text = f"no exit can serve {site or 'some requests'}" + (f": {wait.reason}" if wait.reason else "")
            yield Finding("no_exit", text, "Add suitable proxies with `crawler proxies add FILE`.", site)


def _of_pool(wait: Wait, left: str) -> Finding:
    text = f"limited by the pool: {wait.usable} of {wait.total} exits usable"
    resting = wait.usable < wait.total
    if resting and left:
        text += f", next back in {left}"
    details = [wait.site]
    if wait.bound:
        details.append(f"{wait.bound} held by sessions")
    if wait.usable * 2 <= wait.total and wait.reason:
        details.append(wait.reason)
    if wait.bound and wait.bound >= wait.usable:
        remedy = "Add proxies, use fewer sessions at once, or lower proxies.session_ttl."
    elif wait.usable * 2 <= wait.total:
        remedy = "Add proxies, or wait: exits come back by themselves. `crawler proxies list` says why each is out."
    elif wait.interval:
        remedy = f"Add proxies, or lower proxies.interval ({wait.interval:g} s) if the site allows it."
    else:
        remedy = "Add proxies: each exit carries one request at a time."
    return Finding("pool", f"{text} ({'; '.join(details)})", remedy, wait.site)


def _of_load(live: list[NodeReport]) -> Iterator[Finding]:
    # A node that waits for a site or for the pool would gain nothing from more room.
    free = [report for report in live if not report.waits and not report.trouble]
    full = [report for report in free if report.active >= _FULL * report.concurrency]
    if busy := [report for report in live if report.cpu >= _BUSY_CPU]:
        yield Finding(
            "cpu",
            "CPU-bound: add a process",
            f"{len(busy)} of {counted(len(live), 'node')} at a whole core. Raise --processes, or add a host.",
        )
    elif any(report.cpu + report.starved >= _BUSY_CPU for report in live):
        yield Finding(
            "cpu", "CPU-bound: a host has no core to spare", "Add a host; more processes there will not help."
        )
    elif full:
        text = f"limited by engine.concurrency ({full[0].concurrency})"
        yield Finding("concurrency", text, "Every slot is busy and there is CPU to spare: raise --concurrency.")


def _of_disagreement(live: list[NodeReport]) -> Iterator[Finding]:
    differences = []
    if len(lists := {report.listing for report in live if report.listing}) > 1:
        differences.append(f"{len(lists)} different lists")
    if len(strategies := {report.strategy for report in live}) > 1:
        differences.append(f"strategies {' and '.join(sorted(strategies))}")
    if len({(report.shard or "").partition("/")[2] for report in live}) > 1:
        differences.append("shards " + some(sorted({report.shard or "none" for report in live})))
    if differences:
        yield Finding(
            "disagreement",
            f"nodes disagree about the proxy list or strategy ({'; '.join(differences)})",
            "Give every node the same --proxies, proxies.strategy and number of shards.",
        )


def _of_losses(state: JobState, reports: list[NodeReport], events: Sequence[Event]) -> Iterator[Finding]:
    lost = [r for r in reports if r.state != "left" and not is_alive(r, state) and r.at > state.now - _NEWS]
    if lost and not state.over:
        last = max(report.at for report in lost)
        if not any(event.kind == "joined" and event.at > last for event in events):
            yield Finding(
                "node_lost",
                f"{counted(len(lost), 'node')} lost or cut off, last heard {span((state.now - last) / 1000)} ago",
                "Other nodes take over its requests. See its log, and its link to the store; then start it again.",
            )


def _of_scale_out(pulses: Sequence[Pulse], now: int) -> Iterator[Finding]:
    recent = sorted((p for p in pulses if p.at > now - _NEWS - _BEFORE_JOIN), key=lambda pulse: pulse.at)
    joins = [old for old, new in pairwise(recent) if new.nodes > old.nodes > 0 and old.at > now - _NEWS]
    for join in joins[-5:]:
        first = next(pulse for pulse in recent if pulse.at >= join.at - _BEFORE_JOIN)
        last = next(pulse for pulse in reversed(recent) if pulse.at <= join.at + _AFTER_JOIN)
        if join.at - first.at < _LEAST_BEFORE_JOIN or recent[-1].nodes <= join.nodes:
            continue
        before, after = _refused(first, join), _refused(join, last)
        if before is not None and after is not None and after >= max(2 * before, before + 0.05):
            yield Finding(
                "bans_rose",
                f"bans rose after nodes joined: from {before:.0%} of requests with {counted(join.nodes, 'node')}"
                f" to {after:.0%} with {recent[-1].nodes}",
                "The site minds the faster pace: lower site.rate, raise proxies.interval, or stop the new nodes.",
            )
            return


def _refused(start: Pulse, end: Pulse) -> float | None:
    """The part of the attempts in between that were refused, if there were enough to tell."""
    attempts = end.attempts - start.attempts
    return (end.banned - start.banned) / attempts if attempts >= _FAIR_SAMPLE else None
