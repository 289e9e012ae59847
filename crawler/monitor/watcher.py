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
from crawler.monitor.jobs import JobNotes, JobView, read_notes, view_job
from crawler.monitor.pool_snapshot import PoolSnapshot, PoolWatcher
from crawler.monitor.pools import PoolView, view_pool
from crawler.monitor.proxies import ProxyRow, rows_of
from crawler.reports.ending import EndingNotes
from crawler.reports.records import info_of, with_answers
from crawler.reports.trend import failing_period
from crawler.store import Store
from crawler.store.job import JobState

RECENT_JOBS = 20
"""Jobs that are over, beyond this many, are read again only every `_OLD_JOB_SECONDS` seconds."""
_OLD_JOB_SECONDS = 30.0
_REUSE_FACTOR, _LONGEST_REUSE = 4, 10.0
"""A snapshot is reused for so many times as long as it took: a small store is always fresh, a large one spared."""
_RETRY = 1.0


class StoreView(Struct):
    """Whether the store answers, how fast, and how full it is."""

    up: bool
    label: str = ""
    kind: str = ""
    error: str = ""
    latency_ms: float | None = None
    memory: int | None = None
    warnings: list[str] = []


class Snapshot(Struct):
    """The store, its jobs and its pools at one moment. `status`, the page and /metrics all show this."""

    store: StoreView
    jobs: list[JobView]
    """Those with live nodes, then the other unfinished ones, then the rest; newest first."""
    pools: list[PoolView]


@dataclass
class _CachedJob:
    """A job as it was last read, and when."""

    state: JobState
    notes: JobNotes
    at: float
    view: JobView | None = None
    """Kept for a job that is over."""


@dataclass
class _Cache:
    """What is kept of one store between snapshots."""

    store: Store
    jobs: dict[str, _CachedJob] = field(default_factory=dict)
    pools: dict[str, PoolWatcher] = field(default_factory=dict)
    pool_snapshots: dict[str, PoolSnapshot] = field(default_factory=dict)
    rows: dict[str, tuple[float, list[ProxyRow]]] = field(default_factory=dict)
    failures: dict[str, tuple[float, tuple[int, int], FailureList]] = field(default_factory=dict)


def _good_until(started: float) -> float:
    now = monotonic()
    return now + min(_REUSE_FACTOR * (now - started), _LONGEST_REUSE)


class Watcher:
    """Takes snapshots of a store, and shares each among all who ask at about the same time."""

    def __init__(self, source: Store | Connection, flags: Sequence[str] = ()) -> None:
        """`flags` lead the commands that are advised to the same store."""
        self._source, self._flags = source, flags
        self._cache: _Cache | None = None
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
                    self._cache, self._expires = None, monotonic() + _RETRY
            return self._snapshot

    @property
    def store(self) -> Store:
        return self._require_cache().store

    def rows(self, pool: str) -> list[ProxyRow]:
        """The pool's proxies as of the last snapshot."""
        cache, started = self._require_cache(), monotonic()
        if pool not in cache.pool_snapshots:
            return []
        if pool not in cache.rows or started >= cache.rows[pool][0]:
            rows = list(rows_of(cache.pool_snapshots[pool]))
            cache.rows[pool] = (_good_until(started), rows)
        return cache.rows[pool][1]

    async def failures(self, name: str) -> FailureList:
        """Those of a job in the last snapshot."""
        cache = self._require_cache()
        return await _read_failures(cache, cache.jobs[name].state) if name in cache.jobs else FailureList([])

    def _require_cache(self) -> _Cache:
        if not self._cache:
            raise StoreError(self._snapshot.store.error)
        return self._cache

    async def _read(self) -> Snapshot:
        store = await self._source.store() if isinstance(self._source, Connection) else self._source
        if not self._cache or self._cache.store is not store:
            self._cache = _Cache(store)
        cache, asked = self._cache, monotonic()
        listed = await store.pools()
        latency = round((monotonic() - asked) * 1000, 3)
        info = await store.info()
        await _read_jobs(cache)
        # A job that goes direct has a pool with no list, which still knows who is in fallback.
        names = {*listed, *(info_of(each.state).pool for each in cache.jobs.values() if not each.state.over)}
        cache.pools = {name: cache.pools.get(name) or PoolWatcher(store.pool(name)) for name in names}
        cache.pool_snapshots = {name: await pool.snapshot() for name, pool in cache.pools.items()}
        fenced = {member for pool in cache.pool_snapshots.values() for member in pool.fenced}
        jobs = [await self._view(cache, cached, fenced) for cached in cache.jobs.values()]
        return Snapshot(
            StoreView(True, store.label, info.kind, "", latency, info.memory, info.warnings),
            jobs,
            [view_pool(cache.pool_snapshots[name]) for name in listed],
        )

    async def _view(self, cache: _Cache, cached: _CachedJob, fenced: set[str]) -> JobView:
        state, notes = cached.state, cached.notes
        if cached.view:
            return cached.view
        failing = state.failed and failing_period(state, notes.readings)
        failures = (await _read_failures(cache, state)).requests if failing else []
        view = view_job(state, notes, fenced, failures, self._flags)
        if state.over:
            # It will not change, and hundreds of old jobs must not each keep their history and failures here.
            cached.view, cached.notes = view, JobNotes({}, [], [], notes.failed_checks)
            cache.failures.pop(state.name, None)
        return view


async def _read_failures(cache: _Cache, state: JobState) -> FailureList:
    """They are read whole, so only when their number has changed."""
    started, mark = monotonic(), (state.created, state.failed)
    known = cache.failures.get(state.name)
    if known and (known[1] == mark or started < known[0]):
        return known[2]
    failures = await FailureList.read(cache.store.job(state.name))
    cache.failures[state.name] = (_good_until(started), mark, failures)
    return failures


async def _read_jobs(cache: _Cache) -> None:
    over = [name for name, cached in cache.jobs.items() if cached.state.over]
    old = {name for name in over[RECENT_JOBS:] if monotonic() - cache.jobs[name].at < _OLD_JOB_SECONDS}
    jobs = []
    for name in await cache.store.jobs():
        known, job = cache.jobs.get(name), cache.store.job(name)
        if known and name in old:
            jobs.append(known)
        elif state := await job.read():
            state = with_answers(state)
            # The verdict comes a moment after the job's state has stopped changing.
            failed_checks = await EndingNotes(job).failed_checks(state)
            settled = known and not known.state.live_members and known.notes.failed_checks == failed_checks
            if known and settled and known.state._replace(now=state.now) == state:
                jobs.append(_CachedJob(state, known.notes, monotonic(), known.view))
            else:
                notes = await read_notes(job, readings=not state.over or state.failed > 0)
                jobs.append(_CachedJob(state, notes._replace(failed_checks=failed_checks), monotonic()))
    jobs.sort(key=lambda cached: _rank(cached.state))
    cache.jobs = {cached.state.name: cached for cached in jobs}
    cache.failures = {name: known for name, known in cache.failures.items() if name in cache.jobs}


def _rank(state: JobState) -> tuple[int, int]:
    return (2, -state.finished) if state.over else (0 if state.live_members else 1, -state.created)
