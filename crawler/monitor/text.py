"""A snapshot as text for a terminal."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime

from msgspec.structs import astuple

from crawler.base.words import counted, size, span
from crawler.monitor.details import Failures
from crawler.monitor.jobs import JobView
from crawler.monitor.pool_snapshot import EXIT_STATES
from crawler.monitor.pools import PoolView
from crawler.monitor.watcher import Snapshot, StoreView

Table = Callable[[list[str], list[list[str]]], str]

_MOST_JOBS = 15
_MOST_DETAILED = 3
_MOST_FINDINGS = 5
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def describe(snapshot: Snapshot, failures: Failures | None, table: Table) -> str:
    """With `failures`, the snapshot has one job, and its events are shown too."""
    blocks = [_store(snapshot.store)]
    if snapshot.store.up:
        blocks.append(_jobs(snapshot.jobs, table))
    for job in [job for job in snapshot.jobs if not job.over][:_MOST_DETAILED] or snapshot.jobs[:1]:
        blocks += [_job(job), _nodes(job, table)]
        if failures:
            blocks += _history(job, failures, table)
    for pool in snapshot.pools:
        blocks += _pool(pool, table)
    # Reasons and URLs come from sites, which must not get to command the terminal.
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", "\n\n".join(block.rstrip("\n") for block in blocks if block))


def _percent(part: float | None) -> str:
    return "-" if part is None else f"{part:.1%}"


def _back(seconds: float | None) -> str:
    return "-" if seconds is None else span(seconds) if seconds else "on trial"


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)


def _store(store: StoreView) -> str:
    if not store.up:
        return f"Store: DOWN. {store.error}"
    first = f"Store: {store.label}, {store.latency_ms:.1f} ms, {size(store.memory or 0)}"
    return "\n".join([first, *(f"Warning: {warning}" for warning in store.warnings)])


def _jobs(jobs: list[JobView], table: Table) -> str:
    if not jobs:
        return "No jobs yet. Start one with `crawler run SPIDER`."
    header = ["job", "state", "nodes", "queued", "in flight", "done", "failed", "items", "pages/s", "success", "left"]
    rows = [
        [
            job.name,
            job.state
            + (", failing" if any(finding.code in ("failing", "failed_check") for finding in job.diagnosis) else ""),
            str(sum(node.state == "running" for node in job.nodes)),
            *(f"{count:,}" for count in (job.queued, job.in_flight, job.done, job.failed, job.items)),
            f"{job.pages_per_second:.1f}",
            _percent(job.recent.success),
            span(job.seconds_left) if job.seconds_left else "-",
        ]
        for job in jobs[:_MOST_JOBS]
    ]
    older = len(jobs) - _MOST_JOBS
    return table(header, rows).rstrip("\n") + (f"\nand {older} more: see `crawler jobs list`" if older > 0 else "")


def _job(job: JobView) -> str:
    lines = [f"Job {job.name}: {job.state}{f' ({job.reason})' if job.reason else ''}, {span(job.elapsed)}"]
    for finding in job.diagnosis[:_MOST_FINDINGS]:
        lines += [f"  > {finding.text}", f"    {finding.remedy}"]
    traffic = (
        f"{tier} {size(count)}" + (f" costing {job.cost[tier]:.2f}" if tier in job.cost else "")
        for tier, count in job.bytes.items()
    )
    # The stored name says more than is known: a refusal need not be a ban.
    outcomes = {"refused" if name == "banned" else name: count for name, count in job.outcomes.items()}
    recovery = job.mean_recovery_seconds
    ended, recent = job.done + job.failed, job.recent
    facts = {
        "cut short": job.abandoned and f"after {ended:,} of {counted(ended + job.abandoned, 'request')}",
        "lately": not job.over
        and recent.attempts
        and f"{recent.failed:,} of {counted(recent.ended, 'request')} failed and "
        f"{recent.good:,} of {counted(recent.attempts, 'attempt')} were served, in {span(recent.seconds)}",
        "failed": job.failed and f"{job.failed:,}; queue them again with `{job.commands['retry']}`",
        "attempts": job.attempts and f"{job.attempts:,}: {_listed(outcomes)}",
        "refused": _listed(job.bans),
        "recovery": recovery is not None
        and f"{counted(job.recovered, 'exit')} back, after {span(recovery)} on average",
        "skipped": _listed(job.skipped),
        "traffic": ", ".join(traffic),
        "unwritten": _listed(job.undelivered),
    }
    return "\n".join(lines + [f"  {name:<10}{fact}" for name, fact in facts.items() if fact])


def _nodes(job: JobView, table: Table) -> str:
    rows = [
        [
            node.name,
            node.state,
            f"{node.attempts:,}",
            _percent(node.success),
            f"{node.rate:.1f}",
            f"{node.active}/{node.concurrency}",
            f"{node.cpu:.0%}",
            size(node.memory) if node.memory else "-",
        ]
        for node in job.nodes
    ]
    return table(["node", "state", "attempts", "served", "per s", "load", "cpu", "memory"], rows) if rows else ""


def _history(job: JobView, failures: Failures, table: Table) -> Iterator[str]:
    if failures.kinds:
        rows = [[f"{k.count:,}", k.name, "" if k.example == k.name else k.example] for k in failures.kinds]
        yield table(["failed", "reason", "for example"], rows)
        yield f"See them all with `{job.commands['failed']}`."
    if job.events:
        rows = [[f"{datetime.fromtimestamp(e.at):%m-%d %H:%M:%S}", e.node, e.kind, e.detail] for e in job.events]
        yield table(["time", "node", "event", "detail"], rows)


def _pool(pool: PoolView, table: Table) -> Iterator[str]:
    states = ["exits", *EXIT_STATES]
    title = f"Pool {pool.name}: {counted(pool.exits.total, 'exit')}, "
    title += f"success {_percent(pool.success)}, load {_percent(pool.load)}\n"
    rows = [
        [group.tier, group.country or "-", *map(str, astuple(group.exits)), _back(group.next_back)]
        for group in pool.groups
    ]
    yield title + table(["tier", "country", *states, "next back"], rows)
    if pool.sites:
        rows = [[site.site, *map(str, astuple(site.exits)), _back(site.next_back)] for site in pool.sites]
        yield table(["site", *states, "next back"], rows)
