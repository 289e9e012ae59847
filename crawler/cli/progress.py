"""What a person sees of a run: the live line, and the closing summary."""

from collections.abc import Sequence
from typing import Any, TextIO

from msgspec import json

from crawler.base.commands import command
from crawler.base.logs import StatusLine, configure_logs, get_logger, logs_are_json, printable
from crawler.base.words import counted, span
from crawler.engine.jobs.summary import Summary
from crawler.engine.run import Result, run
from crawler.engine.running.plan import Plan
from crawler.engine.running.progress import Progress
from crawler.engine.running.stopping import Stopper
from crawler.reports.records import attempts
from crawler.spider import Spider

_NEXT_LINE = "\n" + 12 * " "
_SKIPPED = {
    "robots": "forbidden by robots.txt (setting: robots.obey)",
    "offsite": "outside allowed_domains",
    "depth": "beyond job.max_depth",
    "link": "not fetchable",
    "saved": "already in files.dir",
}


async def run_with_progress(
    plan: Plan, stopper: Stopper | None = None, spider: Spider | None = None, **options: Any
) -> Result:
    """Run a plan as this process's own work, with a live line if there is a terminal."""
    spider, line = spider or plan.make_spider(), StatusLine()
    configure_logs(spider.config.log)
    show = (lambda progress: line.show(_live_line(progress))) if line.enabled else None
    try:
        return await run(plan, spider, stopper=stopper or Stopper(owns_process=True), on_progress=show, **options)
    finally:
        line.clear()


def _live_line(progress: Progress | str) -> str:
    if isinstance(progress, str):
        return progress
    state, rate, finding = progress
    parts = [
        f"{state.done:,} pages ({rate:,.0f}/s)",
        f"{state.items:,} items",
        f"{state.pending:,} to go" + (f" ({span(state.pending / rate)})" if rate else ""),
        f"{state.failed:,} failed" if state.failed else "",
        f"{banned:,} refused" if (banned := attempts(state.counters, "banned")) else "",
        finding,
    ]
    return " | ".join(filter(None, parts))


def print_summary(summary: Summary, plan: Plan, flags: Sequence[str], *, as_json: bool, file: TextIO) -> None:
    if as_json:
        print(json.encode(summary).decode(), file=file)
    elif logs_are_json():
        get_logger().info("Summary", **vars(summary))
    else:
        print(_describe(summary, plan, flags), file=file)


def _describe(summary: Summary, plan: Plan, flags: Sequence[str]) -> str:
    reason = f" ({summary.reason})" if summary.reason else ""
    pages = [f"{summary.pages:,}", f"{summary.failed:,} failed"]
    pages += [
        f"{count:,} {what}" for count, what in ((summary.missing, "not found"), (summary.pending, "left")) if count
    ]
    empty = [f"{name} {max(part, 0.01):.0%}" for name, part in summary.empty.items() if part > 0]
    traffic = [
        f"{tier} {size / 1e6:,.1f} MB" + (f" (cost {summary.cost[tier]:.4g})" if tier in summary.cost else "")
        for tier, size in summary.bytes.items()
    ]
    duplicates = ((summary.duplicates, "duplicate request"), (summary.duplicate_items, "duplicate item"))
    rows = {
        "pages": ", ".join(pages),
        "items": f"{summary.items:,}" + (f", {summary.dropped:,} dropped" if summary.dropped else ""),
        "dropped": _NEXT_LINE.join(f"{count:,} × {why}" for why, count in list(summary.drop_reasons.items())[:5]),
        "filtered": ", ".join(counted(count, what) for count, what in duplicates if count),
        "empty": ", ".join(empty),
        "requests": f"{summary.requests:,}, {summary.retries:,} retried",
        "refused": ", ".join(f"{count:,} by {rule}" for rule, count in summary.bans.items()),
        "skipped": ", ".join(f"{count:,} {_SKIPPED.get(why, why)}" for why, count in summary.skipped.items()),
        "traffic": ", ".join(traffic),
        "pace": "; ".join(summary.diagnosis),
        "failures": _NEXT_LINE.join(summary.failures),
        "stats": _NEXT_LINE.join(f"{name}: {value}" for name, value in summary.stats.items()),
        "changes": ", ".join(f"{count:,} {kind}" for kind, count in summary.changes.items()),
        "FAILED": _NEXT_LINE.join(summary.failed_checks),
    }
    lines = [f"Job {summary.job}: {summary.state}{reason} after {span(summary.seconds)}"]
    lines += [f"  {name:<10}{text}" for name, text in rows.items() if text]
    lines += summary.notes
    if summary.skipped.get("robots", 0) >= summary.pages > 0:
        lines.append("robots.txt forbids every page of this job. If the site allows you, use --set robots.obey=false.")
    if summary.failed:
        failed, retry = (command("jobs", action, summary.job, flags=flags) for action in ("failed", "retry"))
        lines.append(f"See them with `{failed}`; queue them again with `{retry}`.")
    if summary.items and not plan.outputs:
        export = command("export", summary.job, "-o", "items.jsonl", flags=flags)
        lines.append(f"No -o was given. Get the items with `{export}`.")
    if summary.state == "stopped":
        lines.append("Run the same command to resume.")
    return str(printable("\n".join(lines)))
