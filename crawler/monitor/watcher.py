"""Reading a whole store into one snapshot, at a cost to it that many watchers and old jobs do not raise."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from time import monotonic

from msgspec import Struct

from crawler.base.errors import StoreError
from crawler.monitor.connection import Connection
from crawler.monitor.details import FailureList
from crawler.monitor.jobs import JobView, Notes, read_notes, view_job
from crawler.monitor.pool_snapshot import Census, PoolWatcher
from crawler.monitor.pools import PoolView, view_pool
from crawler.monitor.proxies import ProxyRow, rows_of
from crawler.reports.ending import EndingNotes
from crawler.reports.records import info_of
from crawler.reports.trend import failing_stretch
from crawler.store import Store
from crawler.store.job import JobState

RECENT_JOBS = 20
"""Jobs that are over, beyond this many, are read again only every `_OLD_JOB_REST` seconds."""
_OLD_JOB_REST = 30.0
_REST, _LONGEST_REST = 4, 10.0
"""A reading is used again for `_REST` times as long as it took: a small store is always fresh, a large one spared."""
_RETRY = 1.0


class StoreView(Struct):
    up: bool
    label: str = ""
    kind: str = ""
    error: str = ""
    latency_ms: float | None = None
    memory: int | None = None
    warnings: list[str] = []


class Snapshot(Struct):
    store: StoreView
    jobs: list[JobView]
    """Those with live nodes, then the other unfinished ones, then the rest; newest first."""
    pools: list[PoolView]


@dataclass
class _Reading:
    state: JobState
    notes: Notes
    at: float
    view: JobView | None = None
    """Kept for a job that is over."""


@dataclass
class _Memory:
    """What is kept of one store between snapshots."""

    store: Store
    jobs: dict[str, _Reading] = field(default_factory=dict)
    pools: dict[str, PoolWatcher] = field(default_factory=dict)
    censuses: dict[str, Census] = field(default_factory=dict)
    rows: dict[str, tuple[float, list[ProxyRow]]] = field(default_factory=dict)
    failures: dict[str, tuple[float, tuple[int, int], FailureList]] = field(default_factory=dict)


def _good_until(started: float) -> float:
    now = monotonic()
    return now + min(_REST * (now - started), _LONGEST_REST)


class Watcher:
    def __init__(self, source: Store | Connection, flags: Sequence[str] = ()) -> None:
        """`flags` lead the commands that are advised to the same store."""
        self._source, self._flags = source, flags
        self._memory: _Memory | None = None
        self._lock = asyncio.Lock()
        self._snapshot = Snapshot(StoreView(False), [], [])
        self._expires = -inf

    async def snapshot(self) -> Snapshot:
        """A store that does not answer is no error: the snapshot says so, and is otherwise empty."""
        async with self._lock:
            if (started := monotonic()) >= self._expires:
                try:
                    self._snapshot = await self._read()
                    self._expires = _good_until(started)
                except StoreError as error:
                    self._snapshot = Snapshot(StoreView(False, self._snapshot.store.label, error=str(error)), [], [])
                    self._memory, self._expires = None, monotonic() + _RETRY
            return self._snapshot

    @property
    def store(self) -> Store:
        return self._recall().store

    def rows(self, pool: str) -> list[ProxyRow]:
        """The pool's proxies as of the last snapshot."""
        memory, started = self._recall(), monotonic()
        if pool not in memory.censuses:
            return []
        if pool not in memory.rows or started >= memory.rows[pool][0]:
            rows = list(rows_of(memory.censuses[pool]))
            memory.rows[pool] = (_good_until(started), rows)
        return memory.rows[pool][1]

    async def failures(self, name: str) -> FailureList:
        """Those of a job in the last snapshot."""
        memory = self._recall()
        return await _read_failures(memory, memory.jobs[name].state) if name in memory.jobs else FailureList([])

    def _recall(self) -> _Memory:
        if not self._memory:
            raise StoreError(self._snapshot.store.error)
        return self._memory

    async def _read(self) -> Snapshot:
        store = await self._source.store() if isinstance(self._source, Connection) else self._source
        if not self._memory or self._memory.store is not store:
            self._memory = _Memory(store)
        memory, asked = self._memory, monotonic()
        listed = await store.pools()
        latency = round((monotonic() - asked) * 1000, 3)
        info = await store.info()
        await _read_jobs(memory)
        # A job that goes direct has a pool with no list, which still knows who is in fallback.
        names = {*listed, *(info_of(each.state).pool for each in memory.jobs.values() if not each.state.over)}
        memory.pools = {name: memory.pools.get(name) or PoolWatcher(store.pool(name)) for name in names}
        memory.censuses = {name: await pool.census() for name, pool in memory.pools.items()}
        fenced = {member for census in memory.censuses.values() for member in census.fenced}
        jobs = [await self._view(memory, reading, fenced) for reading in memory.jobs.values()]
        return Snapshot(
            StoreView(True, store.label, info.kind, "", latency, info.memory, info.warnings),
            jobs,
            [view_pool(memory.censuses[name]) for name in listed],
        )

    async def _view(self, memory: _Memory, reading: _Reading, fenced: set[str]) -> JobView:
        state, notes = reading.state, reading.notes
        if reading.view:
            return reading.view
        failing = state.failed and failing_stretch(state, notes.pulses)
        failures = (await _read_failures(memory, state)).requests if failing else []
        view = view_job(state, notes, fenced, failures, self._flags)
        if state.over:
            # It will not change, and hundreds of old jobs must not each keep their history and failures here.
            reading.view, reading.notes = view, Notes({}, [], [], notes.failed_checks)
            memory.failures.pop(state.name, None)
        return view


async def _read_failures(memory: _Memory, state: JobState) -> FailureList:
    """They are read whole, so only when their number has changed."""
    started, mark = monotonic(), (state.created, state.failed)
    known = memory.failures.get(state.name)
    if known and (known[1] == mark or started < known[0]):
        return known[2]
    failures = await FailureList.read(memory.store.job(state.name))
    memory.failures[state.name] = (_good_until(started), mark, failures)
    return failures


async def _read_jobs(memory: _Memory) -> None:
    over = [name for name, reading in memory.jobs.items() if reading.state.over]
    resting = {name for name in over[RECENT_JOBS:] if monotonic() - memory.jobs[name].at < _OLD_JOB_REST}
    readings = []
    for name in await memory.store.jobs():
        known, job = memory.jobs.get(name), memory.store.job(name)
        if known and name in resting:
            readings.append(known)
        elif state := await job.read():
            # The verdict comes a moment after the job's state has stopped changing.
            failed_checks = await EndingNotes(job).failed_checks(state)
            settled = known and not known.state.live_members and known.notes.failed_checks == failed_checks
            if known and settled and known.state._replace(now=state.now) == state:
                readings.append(_Reading(state, known.notes, monotonic(), known.view))
            else:
                notes = await read_notes(job, pulses=not state.over or state.failed > 0)
                readings.append(_Reading(state, notes._replace(failed_checks=failed_checks), monotonic()))
    readings.sort(key=lambda reading: _rank(reading.state))
    memory.jobs = {reading.state.name: reading for reading in readings}
    memory.failures = {name: known for name, known in memory.failures.items() if name in memory.jobs}


def _rank(state: JobState) -> tuple[int, int]:
    return (2, -state.finished) if state.over else (0 if state.live_members else 1, -state.created)
