"""`crawler demo --watch`: four days of watching a sandbox shop, in a few seconds."""

import sys
from argparse import Namespace
from contextlib import aclosing
from pathlib import Path
from textwrap import indent
from typing import Any

from msgspec.structs import replace

from crawler.base.errors import UsageError
from crawler.base.logs import get_logger
from crawler.cli.changes import as_json, changes_table
from crawler.cli.history import describe_item
from crawler.cli.options import overrides_of
from crawler.cli.progress import run_with_progress
from crawler.cli.reports import report
from crawler.demo.watching import DAYS, Day, WatchStage, watch_stage
from crawler.engine.run import Result
from crawler.engine.running.plan import target_of
from crawler.engine.running.stopping import Stopper
from crawler.history import read_history
from crawler.monitor.connection import Connection
from crawler.monitor.history_view import HistoryView
from crawler.monitor.server import serve
from crawler.settings import load_settings
from crawler.settings.schema import NotifySettings
from crawler.watch.messages import about_changes, about_failed_checks

_SHOWN_ITEM = "3"


async def show_watching(args: Namespace) -> int:
    if args.spider or args.redis:
        raise UsageError("--watch has a spider and a store of its own. Give it without --spider and --redis.")
    stopper, days = Stopper(owns_process=True), list[dict[str, Any]]()
    stopper.listen()
    file = sys.stderr if "-" in (*args.output, *args.overwrite) else sys.stdout
    with watch_stage(args.config, overrides_of(args)) as stage:
        settings = load_settings(config=args.config, overrides=stage.plan.overrides)
        outputs = [*stage.plan.outputs, *map(target_of, (*args.output, *args.overwrite))]
        plan = replace(
            stage.plan, outputs=outputs, overwrite=[*map(target_of, args.overwrite)], processes=args.processes or 1
        )
        view = HistoryView(stage.history, settings.engine.state_path)
        async with aclosing(Connection(settings)) as connection, serve(connection, history=view) as page:
            get_logger().info(f"Live page: {page}history")
            for number, day in enumerate(DAYS, 1):
                stage.site.open(day)
                result = await run_with_progress(plan, stopper)
                if stopper.asked.is_set() or not result.summary:
                    return result.status or 1
                data, text = _report_day(stage, day, result)
                days.append(data)
                if not args.json:
                    print(f"\nDay {number}: {day.story}.\n\n{indent(text, '  ')}\n", file=file, flush=True)
            kept = all(data["ok"] for data in days)
            report(args.json, {"ok": kept, "days": days, "monitor": page}, _closing(stage, kept), file)
            if args.keep_alive:
                get_logger().info(f"Serving until Ctrl-C. Live page: {page}history")
                await stopper.asked.wait()
    return stopper.status or int(not kept)


def _report_day(stage: WatchStage, day: Day, result: Result) -> tuple[dict[str, Any], str]:
    summary, status = result
    assert summary
    with read_history(stage.history, Path(stage.history).parent) as history:
        changes = list(history.changes(history.runs()[-1]))
    messages, stage.site.messages = stage.site.messages, []
    heading = "The webhook got:"
    if not stage.notifies:
        heading = "With the notify extra (pip install apprise), --notify would send:"
        failed = summary.failed_checks and about_failed_checks("demo", summary.job, summary.failed_checks)
        message = failed or about_changes("demo", changes, NotifySettings())
        messages = [f"{message.title}\n{message.body(lambda text: True)}"] if message else []
    found = {(change.change, int(change.key)) for change in changes}
    ok = (found, bool(summary.failed_checks), len(messages)) == (day.changes, day.fails, day.fails or bool(found))
    parts = [
        " ".join([f"{summary.items} items, exit status {status}.", *summary.notes]),
        f"$ crawler changes prices.db\n{changes_table(changes)}",
        *([f"{heading}\n{indent(text, '| ')}" for text in messages] or ["There is nothing to tell, so no message."]),
    ]
    data = {"ok": ok, "status": status, "changes": [*map(as_json, changes)], "messages": messages}
    return data, "\n\n".join(parts)


def _closing(stage: WatchStage, kept: bool) -> str:
    with read_history(stage.history, Path(stage.history).parent) as history:
        items = [describe_item(history.runs()[-1], history.timeline(item)) for item in history.find(_SHOWN_ITEM)]
    verdict = "These are exactly the shop's changes." if kept else "These DIFFER from the shop's changes."
    return "\n".join(
        [f"$ crawler history prices.db {_SHOWN_ITEM}", *items, f"\n{verdict} --keep-alive keeps the page open."]
    )
