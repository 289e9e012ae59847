"""`crawler changes`."""

import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import date, datetime
from functools import lru_cache
from itertools import islice
from secrets import token_hex
from typing import Any

from msgspec import Raw, json

from crawler.base.errors import UsageError
from crawler.base.words import counted
from crawler.cli.reports import printable
from crawler.cli.tables import table
from crawler.history import Change, History, Run, read_history
from crawler.history.records import timestamp
from crawler.history.values import decode, shown
from crawler.outputs import open_output
from crawler.settings import Settings
from crawler.settings.values import parse_duration
from crawler.watch.messages import clipped, percentage

_BATCH = 5000
_WIDEST = 48


def configure(parser: ArgumentParser) -> None:
    add_history(parser)
    parser.add_argument("--since", metavar="TIME", help="all runs since then: 7d, 12h, or a date such as 2026-01-31")
    parser.add_argument("-o", "--output", metavar="FILE", help="append the rows to a .xlsx, .csv or other output")
    parser.add_argument("-O", "--overwrite", metavar="FILE", help="the same, emptied first")


def add_history(parser: ArgumentParser) -> None:
    parser.add_argument("history", metavar="HISTORY", help="the file or PostgreSQL URL that -o history: named")
    parser.add_argument("--job", metavar="NAME", help="only of jobs whose names start so, such as a spider's name")


async def main(args: Namespace, settings: Settings) -> int:
    with read_history(args.history, settings.engine.state_path) as history:
        runs = _chosen_runs(history, args.job, args.since)
        changes = (change for run in runs for change in history.changes(run))
        if args.output or args.overwrite:
            target = (args.overwrite or args.output).replace("{date}", date.today().isoformat())
            label, count = _write(changes, os.path.expanduser(target), settings, empty=bool(args.overwrite))
            closing_line = f"Wrote {counted(count, 'change')} to {label}."
        elif args.json:
            closing_line = ""
            print_json(as_json(change) for change in changes)
        else:
            closing_line = ""
            print(changes_table(changes), flush=True)
    notes = [_describe(run) for run in runs if not args.since or run.status != "finished"]
    for note in filter(None, (*notes, closing_line)):
        print(printable(note), file=sys.stdout if not (args.json or args.output or args.overwrite) else sys.stderr)
    return 0


def as_json(change: Change) -> dict[str, Any]:
    """Values stay JSON text, so that numbers keep every digit."""
    key, old, new = (Raw(text or "null") for text in (change.key, change.old, change.new))
    return {"key": key, "change": change.change, "field": change.field, "old": old, "new": new, "at": change.at}


def print_json(rows: Iterable[dict[str, Any]]) -> None:
    """An array with one object on each line, written as they come."""
    lead = "[\n"
    for row in rows:
        sys.stdout.write(f"{lead}  {json.encode(row).decode()}")
        lead = ",\n"
    print("[]" if lead == "[\n" else "\n]", flush=True)


def changes_table(changes: Iterable[Change]) -> str:
    rows = [_row(change) for change in changes]
    return table(("CHANGE", "KEY", "TITLE", "FIELD", "OLD", "NEW", "%", "", "AT"), rows) if rows else "No changes."


def cells(change: Change) -> tuple[str, ...]:
    """The field, its old and new values, the percentage and the mark, for a table."""
    old, new = (clipped(shown(decode(value)), _WIDEST) for value in (change.old, change.new))
    return change.field or "", old, new, percentage(change), "all-time low" if change.low else ""


@lru_cache
def local_time(at: str) -> str:
    return f"{datetime.fromisoformat(at).astimezone():%Y-%m-%d %H:%M}"


def _chosen_runs(history: History, job: str | None, since: str | None) -> list[Run]:
    runs = [run for run in history.runs() if run.job.startswith(job or "")]
    if job and not runs:
        raise UsageError(f"{history.label} holds no run of a job whose name starts with {job!r}.")
    if since is None:
        return runs[-1:]
    start = timestamp(max(0, _moment(since)))
    return [run for run in runs if (run.finished or run.started) >= start]


def _moment(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp() if "-" in text[1:] else time.time() - parse_duration(text)
    except (ValueError, OverflowError):
        raise UsageError(
            f"--since takes a time such as 7d or 12h, or a date such as 2026-01-31, not {text!r}."
        ) from None


def _describe(run: Run) -> str:
    if run.status == "open":
        return (
            f"The run {run.job} was stopped, or is still going. These are its changes so far:"
            " nothing is marked as gone until it has finished."
        )
    when = local_time(run.finished or run.started)
    return f"The run {run.job} of {when} had {counted(run.items, 'item')}. {run.note}".rstrip()


def _row(change: Change) -> tuple[str, ...]:
    return change.change, change.label, clipped(change.title, _WIDEST), *cells(change), local_time(change.at)


def _write(changes: Iterator[Change], target: str, settings: Settings, empty: bool) -> tuple[str, int]:
    with closing(open_output(target, settings.engine.state_path, append=not empty)) as output:
        while not output.lock():
            time.sleep(0.05)
        if empty:
            output.empty()
        writer, count = token_hex(8), 0
        while rows := [json.encode(_with_remarks(change)) for change in islice(changes, _BATCH)]:
            count += len(rows)
            output.write(writer, count, rows)
        output.flush()
        return output.label, count


def _with_remarks(change: Change) -> dict[str, Any]:
    percent = None if change.share is None else float(round(change.share * 100, 2))
    return as_json(change) | {"title": change.title or None, "percent": percent, "all_time_low": change.low}
