"""A job's side of a history: opening it for a spider, and starting and ending the job's run in it."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import json

from crawler.base.errors import UsageError
from crawler.base.logs import redact_arguments
from crawler.base.words import counted
from crawler.broker import host_realm
from crawler.engine.jobs.exporter import with_lock
from crawler.history import HistoryOutput, Outcome, Run, Watch
from crawler.history.records import timestamp
from crawler.reports.ending import EndingNotes
from crawler.settings import Settings
from crawler.spider import Spider
from crawler.store import Job
from crawler.store.job import JobState


class _StoredItem(dict[str, Any]):
    """An item read back from JSON, for an `item_key` method that expects either a dict or an object."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the item has no field {name!r}")
        return self[name]


def watch_of(spider: Spider, family: str, arguments: dict[str, Any]) -> Watch:
    given = spider.item_key
    key = partial(_call, given) if callable(given) else (given,) if isinstance(given, str) else tuple(given or ())
    shown = json.encode(redact_arguments(arguments)).decode()
    return Watch(family, spider.name, shown, key, spider.config.history)


async def start_run(history: HistoryOutput, job: Job, state: JobState) -> None:
    """Raises UsageError if another host keeps a file history of this name for the job."""
    if history.file:
        # The same place, or the same file seen from elsewhere, as in two containers that share a volume.
        _, reader = await with_lock(history, partial(history.identity, state.uid))
        notes, key, mine = EndingNotes(job), f"owner {history.label}", [f"{host_realm()} {history.file}", reader]
        if not await notes.swap(key, None, mine) and not set(mine) & set(await notes.get(key) or mine):
            raise UsageError(
                f"Another host, or folder, already keeps {history.label} for the job {job.name}, and each file would"
                " get only a part of the items. Run without it here: that one gets this host's items too. Or give"
                " every host the same PostgreSQL history: -o history:postgresql://HOST/DATABASE"
            )
    await with_lock(history, partial(history.start, state.uid, state.name))


async def finish_run(history: HistoryOutput, state: JobState, settings: Settings, failed_checks: list[str]) -> Run:
    """End the history's run of a job that is over."""
    names = ", ".join(failure.partition(":")[0] for failure in failed_checks)
    outcome = Outcome(timestamp(state.finished / 1000), state.items, _cut_short(state, settings), _doubt(state), names)
    return await with_lock(history, partial(history.finish, state.uid, state.name, outcome))


def _cut_short(state: JobState, settings: Settings) -> str:
    if state.state == "cancelled":
        return "the job was cancelled"
    # A last page that goes over the cap loses items, and still leaves the queue empty.
    cap = state.reason or ("job.max_items" if 0 < settings.job.max_items <= state.items else "")
    return cap and f"the run was capped by {cap}"


def _doubt(state: JobState) -> str:
    if state.failed:
        return f"{counted(state.failed, 'request')} failed"
    return "links beyond job.max_depth were skipped" if state.counters.get("skipped:depth") else ""


def _call(method: Callable[[Any], Any], fields: dict[str, Any]) -> Any:
    """Call the spider's `item_key`, sync or async. This runs in an output's thread, which has no event loop."""
    key = method(_StoredItem(fields))
    return asyncio.run(key) if inspect.iscoroutine(key) else key
