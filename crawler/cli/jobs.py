"""`crawler jobs`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from crawler.base.commands import store_flags
from crawler.base.errors import CrawlerError, UsageError
from crawler.base.textfiles import read_text
from crawler.base.words import counted, span
from crawler.cli.options import overrides_of
from crawler.cli.reports import add_actions, printable, report, visit_store
from crawler.cli.tables import table
from crawler.settings import Settings

if TYPE_CHECKING:
    from crawler.reports.advice import Advice
    from crawler.store import Job
    from crawler.store.job import JobState, State

_SUMMARIES = {
    "list": "show every job",
    "pause": "let no process take more of a job's requests",
    "resume": "go on with a paused job",
    "cancel": "end a job; its items stay",
    "failed": "show a job's failed requests, and why they failed",
    "retry": "queue a job's failed requests again",
    "delete": "forget a job and its items",
    "add": "add URLs to a job, such as one of `run --keep-alive`",
}
_STATES: dict[str, "State"] = {"pause": "paused", "resume": "running", "cancel": "cancelled"}
_NAME = "a job, or a spider for its latest job"


def configure(parser: ArgumentParser) -> None:
    actions = add_actions(parser, _SUMMARIES)
    add = actions.pop("add")
    for action in actions.values():
        action.add_argument("name", metavar="NAME", nargs="?", help=_NAME)
    actions["failed"].add_argument("--traceback", action="store_true", help="show where each callback raised")
    actions["delete"].add_argument("--force", action="store_true", help="even if it runs, or has undelivered items")
    add.add_argument("name", metavar="NAME", help=_NAME)
    # "+" and not "*", with which argparse would refuse URLs that follow an option.
    urls = add.add_argument("urls", metavar="URL", nargs="+", help="or a file of URLs; - or none: standard input")
    urls.required = False
    add.add_argument("--file", action="append", default=[], help="a file with a URL on each line")
    add.add_argument("--callback", metavar="NAME", help="the spider's method for these pages; by default, parse")
    add.add_argument("--priority", metavar="N", type=int, default=0, help="higher goes first")
    add.add_argument("--again", action="store_true", help="also those that the job has seen")
    add.add_argument("--spider", help="the job's spider, if it is not where the job was started from")


async def main(args: Namespace, settings: Settings) -> int:
    from crawler.engine.jobs.control import all_jobs, choose_job, delete, wind_up
    from crawler.engine.running.plan import dated
    from crawler.reports.advice import Advice
    from crawler.reports.records import info_of

    flags = store_flags(settings, args.config, overrides_of(args))
    async with visit_store(settings) as store:
        if args.action == "list" and args.name is None:
            _list(await all_jobs(store), args.json, f"There are no jobs in {store.label}.")
            return 0
        job, state = await choose_job(store, args.name and dated(args.name))
        if args.action == "list":
            _list([state], args.json, "")
        elif args.action == "delete":
            await delete(store, job, state, args.force)
            report(args.json, {"job": job.name, "deleted": True}, f"Deleted the job {job.name}.")
        else:
            act = {"failed": _failed, "retry": _retry, "add": _add}.get(args.action, _change)
            await act(job, state, args, Advice(job.name, info_of(state), flags))
        if args.action == "cancel":
            await wind_up(store, job, state, settings.job.keep)
    return 0


def _list(states: list["JobState"], as_json: bool, if_none: str) -> None:
    from crawler.engine.jobs.control import row_of

    rows = [row_of(state) for state in states]
    cells = [
        (
            row.name,
            row.spider,
            "stopped" if row.state == "running" and not row.nodes else row.state,
            *(f"{count:,}" for count in (row.nodes, row.done, row.failed, row.pending, row.items, row.undelivered)),
            "now" if row.nodes else f"{span(row.idle)} ago",
        )
        for row in rows
    ]
    header = ("JOB", "SPIDER", "STATE", "NODES", "PAGES", "FAILED", "TO GO", "ITEMS", "UNDELIVERED", "WORKED")
    report(as_json, rows, table(header, cells) if rows else if_none)


async def _change(job: "Job", state: "JobState", args: Namespace, advice: "Advice") -> None:
    from crawler.engine.jobs.control import change_state

    new = _STATES[args.action]
    await change_state(job, new)
    hint = _how_to_run(state, advice) if new == "running" else ""
    report(args.json, {"job": job.name, "state": new}, f"The job {job.name} is {new}.{hint}")


async def _failed(job: "Job", state: "JobState", args: Namespace, advice: "Advice") -> None:
    from crawler.reports.records import failed_requests

    failed = await failed_requests(job)
    if not failed:
        text = _expired(state) if state.failed else f"The job {job.name} has no failed requests."
    elif args.traceback:
        text = printable("\n".join(f"{one.method} {one.url}: {one.reason}\n{one.traceback or ''}" for one in failed))
    else:
        text = table(("URL", "STATUS", "REASON"), ((one.url, one.status or "-", one.reason) for one in failed))
    report(args.json, failed, text)


async def _retry(job: "Job", state: "JobState", args: Namespace, advice: "Advice") -> None:
    count = await job.retry()
    if state.failed and not count:
        raise CrawlerError(_expired(state))
    text = f"The job {job.name} has no failed requests."
    if count:
        text = f"Queued {counted(count, 'failed request')} of {job.name} again.{_how_to_run(state, advice)}"
    report(args.json, {"job": job.name, "retried": count}, text)


def _expired(state: "JobState") -> str:
    return f"The job {state.name} had {counted(state.failed, 'failed request')}, kept only for job.keep."


async def _add(job: "Job", state: "JobState", args: Namespace, advice: "Advice") -> None:
    from crawler.engine.jobs.control import add_requests, spider_spec, start_requests
    from crawler.engine.running.plan import make_spider
    from crawler.reports.records import info_of

    try:
        spec = args.spider or spider_spec(state)
        spider = make_spider(spec, info_of(state).arguments, args.config, overrides_of(args))
    except UsageError as error:
        raise UsageError(f"Cannot load the spider of {job.name}; name it with --spider. {error}") from None
    requests = start_requests(spider, _urls(args), args.callback, args.priority)
    await add_requests(job, state, spider, requests, args.again)
    skipped = "" if args.again else " It skips any that it has seen, unless you add --again."
    text = f"Gave {counted(len(requests), 'URL')} to {job.name}.{skipped}{_how_to_run(state, advice)}"
    report(args.json, {"job": job.name, "urls": len(requests)}, text)


def _urls(args: Namespace) -> list[str]:
    words = args.urls or ([] if args.file or sys.stdin.isatty() else ["-"])
    files = [word for word in words if word == "-" or os.path.isfile(word)]
    lines = [line.strip() for path in (*files, *args.file) for line in read_text(path).splitlines()]
    urls = [word for word in words if word not in files] + [line for line in lines if line and line[0] != "#"]
    if not urls:
        raise UsageError("No URLs were given. Name them, or a file of them, or pipe them in.")
    return urls


def _how_to_run(state: "JobState", advice: "Advice") -> str:
    """Nothing, if some process is at work on the job."""
    if state.live_members and not state.over:
        return ""
    command = advice.run()
    secrets = ", and each secret in place of its ***" if "***" in command else ""
    return f"\nNo process is working on it. Run it, with the same -o and other options as before{secrets}:\n  {command}"
