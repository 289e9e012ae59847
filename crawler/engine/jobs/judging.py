"""Judging a job that is over by the checks that its runs were given."""

from functools import partial

from crawler.engine.jobs.choosing import earlier_jobs
from crawler.engine.jobs.exporter import with_lock
from crawler.history import HistoryOutput
from crawler.reports.ending import EndingNotes
from crawler.reports.records import by_name
from crawler.settings.schema import CheckSettings
from crawler.store import Store
from crawler.store.job import JobState
from crawler.watch.checks import Figures, failed_checks


async def judge(store: Store, state: JobState, histories: list[HistoryOutput]) -> list[str]:
    """The checks that failed. The first verdict stands, so that all runs of the job give the same."""
    notes = EndingNotes(store.job(state.name))
    if not (checks := await notes.get("checks", CheckSettings)):
        return []
    previous = None if checks.max_shrink is None else await _previous_size(store, state, histories)
    scraped, filled = state.counters.get("scraped", 0), by_name(state.counters, "field")
    failures = failed_checks(checks, Figures(state.items, state.done, state.failed, scraped, filled, previous))
    await notes.swap(f"failed {state.finished}", None, failures)
    return await notes.failed_checks(state)


async def _previous_size(store: Store, state: JobState, histories: list[HistoryOutput]) -> int | None:
    """The items of the last job that finished and passed. A history knows that even if the store was lost."""
    for earlier in await earlier_jobs(store, state):
        if earlier.state == "done" and not await EndingNotes(store.job(earlier.name)).failed_checks(earlier):
            return earlier.items
    return await with_lock(histories[0], partial(histories[0].previous_size, state.uid)) if histories else None
