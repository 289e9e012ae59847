"""Which job a scheduled run belongs to. Rounds are named by their slots, so all hosts arrive at the same one."""

import re
import time
from collections.abc import Awaitable, Callable

from msgspec import Struct

from crawler.reports.ending import GAVE_UP, EndingNotes
from crawler.settings import Settings
from crawler.store import Store
from crawler.store.job import JobState
from crawler.watch.schedule import Schedule, latest_due, schedule_of, slot_name


class NotDue(Exception):
    """There is no round to resume, and the next has not begun."""


class Round(Struct):
    """A schedule as it was typed, and the slot that a run is waiting for."""

    every: str | None = None
    cron: str | None = None
    timezone: str | None = None
    slot: int = 0

    @property
    def schedule(self) -> Schedule:
        return schedule_of(self.every, self.cron, self.timezone)


async def rounds_of(store: Store, prefix: str) -> list[str]:
    """The names of a schedule's jobs, oldest first."""
    pattern = re.compile(re.escape(prefix) + r"\d{8}T\d{6}Z")
    return sorted(filter(pattern.fullmatch, await store.jobs()))


async def round_name(
    store: Store, prefix: str, round: Round, settings: Settings, owes: Callable[[JobState], Awaitable[bool]]
) -> str:
    """The last round while there is work in it, so that rounds never overlap. Otherwise the one that is due now."""
    latest = (await rounds_of(store, prefix) or [""])[-1]
    state = await store.job(latest).read() if latest else None
    if state and (await owes(state) if state.over else await _goes_on(store, state, settings)):
        return latest
    # The clock is read last, so that two hosts can disagree only in the instant before one creates its job.
    if (now := time.time()) < round.slot:
        raise NotDue
    return max(latest, prefix + slot_name(latest_due(round.schedule, round.slot, now)))


async def _goes_on(store: Store, state: JobState, settings: Settings) -> bool:
    """Whether an unfinished round is to be resumed. One that gave up is not, or it would hold up all that follow."""
    if state.live_members:
        return True
    gave_up = await EndingNotes(store.job(state.name)).get(GAVE_UP)
    return not gave_up and state.now - state.worked <= settings.job.max_idle * 1000
