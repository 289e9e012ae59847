"""What a person sees of a run: the live line, and the closing summary."""

import asyncio
from collections import Counter, deque
from contextlib import suppress
from typing import NoReturn, TextIO

from msgspec import json

from crawler.base.aio import first
from crawler.base.errors import StoreUnavailable
from crawler.base.logs import StatusLine, configure_logs, get_logger, logs_are_json
from crawler.base.words import counted, span
from crawler.broker.sources import refresh_sources
from crawler.engine.jobs.summary import Summary, read_reports, summarise
from crawler.engine.running.launch import Launch, launch
from crawler.engine.running.loop import die_hung
from crawler.engine.running.plan import Plan, make_spider
from crawler.engine.running.process import work
from crawler.engine.running.stopping import FAREWELL, Stopper
from crawler.engine.running.supervisor import Supervisor
from crawler.reports.diagnosis import diagnose
from crawler.reports.records import attempts

_FAILED_REQUESTS = 3
_SKIPPED = {
    "robots": "forbidden by robots.txt (setting: robots.obey)",
    "offsite": "outside allowed_domains",
    "depth": "beyond job.max_depth",
    "link": "not fetchable",
}


class _Progress:
    def __init__(self, launched: Launch) -> None:
        self._job = launched.job
        self._line = StatusLine()
        self._recent: deque[tuple[int, int]] = deque(maxlen=10)
        self._findings: Counter[str] = Counter()
        self._texts: dict[str, str] = {}

    @property
    def diagnosis(self) -> list[str]:
        """What most often held the job back."""
        return [self._texts[code] for code, _ in self._findings.most_common(1)]

    async def run(self) -> NoReturn:
        try:
            while True:
                # With no line to show, it only gathers the summary's diagnosis.
                await asyncio.sleep(0.5 if self._line.enabled else 1.25 if len(self._recent) < 4 else 10)
                try:
                    await self._update()
                except StoreUnavailable as error:
                    self._line.show(str(error))
        finally:
            self._line.clear()

    async def _update(self) -> None:
        if not (state := await self._job.read()):
            return
        findings = [one for one in diagnose(state, await read_reports(self._job)) if one.code != "no_nodes"]
        for finding in findings[:1]:
            self._findings[finding.code] += 1
            self._texts[finding.code] = finding.text
        self._recent.append((state.now, state.done + state.failed))
        (since, before), (now, ended) = self._recent[0], self._recent[-1]
        rate = (ended - before) / (now - since) * 1000 if now > since else 0
        parts = [
            f"{state.done:,} pages ({rate:,.0f}/s)",
            f"{state.items:,} items",
            f"{state.pending:,} to go" + (f" ({span(state.pending / rate)})" if rate else ""),
            *([f"{state.failed:,} failed"] if state.failed else []),
            *([f"{banned:,} refused"] if (banned := attempts(state.counters, "banned")) else []),
            *(finding.text for finding in findings[:1]),
        ]
        self._line.show(" | ".join(parts))


async def run_with_progress(plan: Plan, processes: int, stopper: Stopper | None = None) -> tuple[Summary | None, int]:
    """The summary, unless the store is out of reach, and the exit status."""
    spider = make_spider(plan.spider, plan.arguments, plan.config, plan.overrides)
    configure_logs(spider.config.log)
    async with launch(spider, plan) as launched:
        stopper, progress = stopper or Stopper(), _Progress(launched)
        stopper.listen()
        working = work(launched, stopper, die_hung) if processes == 1 else Supervisor(launched, stopper).run(processes)
        early = await first(working, progress.run(), refresh_sources(launched.pool, spider.config))
        with suppress(StoreUnavailable, TimeoutError):
            async with asyncio.timeout(FAREWELL if stopper.asked.is_set() else None):
                state = await launched.job.read() or launched.state
            summary = await summarise(launched.job, state, spider.config, early, progress.diagnosis)
            return summary, stopper.status or (_FAILED_REQUESTS if state.failed else 0)
        return None, stopper.status


def print_summary(summary: Summary, plan: Plan, *, as_json: bool, file: TextIO) -> None:
    if as_json:
        print(json.encode(summary).decode(), file=file)
    elif logs_are_json():
        get_logger().info("Summary", **vars(summary))
    else:
        print(_describe(summary, plan), file=file)


def _describe(summary: Summary, plan: Plan) -> str:
    reason = f" ({summary.reason})" if summary.reason else ""
    pages = [counted(summary.pages, "page"), f"{summary.failed:,} failed"]
    pages += [
        f"{count:,} {what}" for count, what in ((summary.missing, "not found"), (summary.pending, "left")) if count
    ]
    empty = [f"{name} {max(part, 0.01):.0%}" for name, part in summary.empty.items() if part > 0]
    traffic = [
        f"{tier} {size / 1e6:,.1f} MB" + (f" (cost {summary.cost[tier]:.4g})" if tier in summary.cost else "")
        for tier, size in summary.bytes.items()
    ]
    rows = {
        "pages": ", ".join(pages),
        "items": f"{summary.items:,}" + (f", {summary.dropped:,} dropped" if summary.dropped else ""),
        "empty": ", ".join(empty),
        "requests": f"{summary.requests:,}, {summary.retries:,} retried",
        "refused": ", ".join(f"{count:,} by {rule}" for rule, count in summary.bans.items()),
        "skipped": ", ".join(f"{count:,} {_SKIPPED.get(why, why)}" for why, count in summary.skipped.items()),
        "traffic": ", ".join(traffic),
        "pace": "; ".join(summary.diagnosis),
        "failures": "\n            ".join(summary.failures),
    }
    lines = [f"Job {summary.job}: {summary.state}{reason} after {span(summary.seconds)}"]
    lines += [f"  {name:<10}{text}" for name, text in rows.items() if text]
    if summary.skipped.get("robots", 0) >= summary.pages > 0:
        lines.append("robots.txt forbids every page of this job. If the site allows you, use --set robots.obey=false.")
    if summary.failed:
        lines.append(f"See them with `crawler jobs failed {summary.job}`; queue them again with `crawler jobs retry`.")
    if summary.items and not plan.outputs:
        store = " --redis URL" if "redis.url" in plan.overrides else ""
        lines.append(f"No -o was given. Get the items with `crawler export {summary.job}{store} -o items.jsonl`.")
    if summary.state == "stopped":
        lines.append("Run the same command to resume.")
    return "\n".join(lines)
