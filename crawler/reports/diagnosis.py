"""Why a job goes no faster, in words, and what to do about it. Pure, and cheap enough to run every second."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from crawler.base.words import counted, some, span
from crawler.reports.advice import Advice
from crawler.reports.failure_kinds import by_kind
from crawler.reports.findings import CODES, Finding
from crawler.reports.records import Event, FailedRequest, NodeReport, Reading
from crawler.reports.trend import failing_period, recent_period
from crawler.reports.wait_findings import of_unanswered, of_waits
from crawler.store.job import JobState

_BUSY_CPU = 0.85
_FULL = 0.9
_STALE = 10_000
"""A node reports every second. It is also given this long to join a job that it has created."""
_MENTION_MS = 900_000
"""How long a loss or a scale-out is worth mentioning."""
_BEFORE_JOIN, _LEAST_BEFORE_JOIN, _AFTER_JOIN = 300_000, 3000, 300_000
_FAIR_SAMPLE = 20
_FEW_ATTEMPTS = 5
_REASONS = 500
"""The commonest reason is that of so many of the latest failures, at most."""


def is_alive(report: NodeReport, state: JobState) -> bool:
    return report.state == "running" and state.members.get(report.member, 0) > state.now


def diagnose(
    state: JobState,
    reports: list[NodeReport],
    events: Sequence[Event] = (),
    readings: Sequence[Reading] = (),
    failures: Sequence[FailedRequest] = (),
    advice: Advice | None = None,
) -> list[Finding]:
    """Most important first; at most one finding for each code and site. `failures` are newest first."""
    advice = advice or Advice(state.name)
    failing = list(_of_failures(state, readings, failures, advice))
    if state.over:
        return failing
    if state.state == "paused":
        why = f": {state.reason}" if state.reason else ""
        return [Finding("job_paused", f"job paused{why}", f"Go on with `{advice.jobs('resume')}`."), *failing]
    live = [report for report in reports if is_alive(report, state)]
    fresh = [report for report in live if report.at > state.now - _STALE]
    unanswered = list(of_unanswered(fresh, state.now))
    findings = [
        *failing,
        *unanswered,
        *_of_troubles(live, state.now),
        *_of_job(state, reports, advice),
        *of_waits(fresh, state.now, advice),
        *_of_load(fresh),
        *_of_disagreement(live),
        *_of_losses(state, reports, events),
        *_of_scale_out(readings, state.now),
    ]
    # A finding about no site in particular is about those that hang as well.
    hung = {site for finding in unanswered for site in (finding.site, "")}
    findings = [each for each in findings if not (each.urges_speed and (failing or each.site in hung))]
    if _is_mostly_unserved(state, readings):
        findings = [each for each in findings if not (each.urges_speed and each.code == "rate")]
    return sorted(findings, key=lambda finding: CODES.index(finding.code))


def _is_mostly_unserved(state: JobState, readings: Sequence[Reading]) -> bool:
    """Whether the site's rate is being spent on refusals and errors, though no request may have failed yet."""
    recent = recent_period(state, readings) if state.counters else None
    return bool(recent and recent.attempts >= _FEW_ATTEMPTS and recent.good * 2 < recent.attempts)


def _of_failures(
    state: JobState, readings: Sequence[Reading], failures: Sequence[FailedRequest], advice: Advice
) -> Iterator[Finding]:
    if not state.failed or not (period := failing_period(state, readings)):
        return
    last = "the last " if period.ended < state.done + state.failed else ""
    text = f"{period.failed:,} of {last}{counted(period.ended, 'request')} failed"
    if kinds := by_kind(failures[: min(period.failed, _REASONS)]):
        text += f"{', most often' if len(kinds) > 1 else ''}: {kinds[0].description[:300]}"
    remedy = f"See them with `{advice.jobs('failed', '--traceback')}`. "
    yield Finding(
        "failing", text, remedy + f"Once the cause is mended, queue them again with `{advice.jobs('retry')}`."
    )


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


def _of_job(state: JobState, reports: list[NodeReport], advice: Advice) -> Iterator[Finding]:
    starting = not reports and not state.pending and state.created > state.now - _STALE
    if starting:
        return
    if not state.live_members:
        how = f"with `{run}`, adding its -o and settings" if (run := advice.run()) else "with the same command"
        yield Finding(
            "no_nodes",
            f"no process is working on the job; {counted(state.pending, 'request')} left",
            f"Resume it {how}; or end it with `{advice.jobs('cancel')}`.",
        )
    elif state.delayed and state.delayed == state.pending:
        yield Finding(
            "retrying",
            f"waiting to retry {counted(state.delayed, 'request')}",
            "Retries back off by themselves; engine.retries and engine.backoff say how often and how long.",
        )


def _of_load(live: list[NodeReport]) -> Iterator[Finding]:
    # A node that waits for a site or for the pool would gain nothing from more room.
    free = [report for report in live if not report.waits and not report.trouble]
    full = [report for report in free if report.active >= _FULL * report.concurrency]
    if busy := [report for report in live if report.cpu >= _BUSY_CPU]:
        yield Finding(
            "cpu",
            "CPU-bound: add a process",
            f"{len(busy)} of {counted(len(live), 'node')} at a whole core. Raise --processes, or add a host.",
            urges_speed=True,
        )
    elif any(report.cpu + report.starved >= _BUSY_CPU for report in live):
        yield Finding(
            "cpu",
            "CPU-bound: a host has no core to spare",
            "Add a host; more processes there will not help.",
            urges_speed=True,
        )
    elif full:
        text = f"limited by engine.concurrency ({full[0].concurrency})"
        yield Finding(
            "concurrency", text, "Every slot is busy and there is CPU to spare: raise --concurrency.", urges_speed=True
        )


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
    lost = [r for r in reports if r.state != "left" and not is_alive(r, state) and r.at > state.now - _MENTION_MS]
    if lost:
        last = max(report.at for report in lost)
        if not any(event.kind == "joined" and event.at > last for event in events):
            yield Finding(
                "node_lost",
                f"{counted(len(lost), 'node')} lost or cut off, last heard {span((state.now - last) / 1000)} ago",
                "Other nodes take over its requests. See its log, and its link to the store; then start it again.",
            )


def _of_scale_out(readings: Sequence[Reading], now: int) -> Iterator[Finding]:
    recent = sorted((p for p in readings if p.at > now - _MENTION_MS - _BEFORE_JOIN), key=lambda reading: reading.at)
    joins = [old for old, new in pairwise(recent) if new.nodes > old.nodes > 0 and old.at > now - _MENTION_MS]
    for join in joins[-5:]:
        first = next(reading for reading in recent if reading.at >= join.at - _BEFORE_JOIN)
        last = next(reading for reading in reversed(recent) if reading.at <= join.at + _AFTER_JOIN)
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


def _refused(start: Reading, end: Reading) -> float | None:
    """The part of the attempts in between that were refused, if there were enough to tell."""
    attempts = end.attempts - start.attempts
    return (end.banned - start.banned) / attempts if attempts >= _FAIR_SAMPLE else None
