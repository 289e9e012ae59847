"""Steering a job from outside: choosing it, changing its state, feeding it URLs, deleting it."""

import os
from collections.abc import Iterable
from secrets import token_hex
from typing import Any

from msgspec import Struct

from crawler.base.commands import command
from crawler.base.errors import UsageError
from crawler.base.logs import redact_arguments, redact_url
from crawler.base.words import counted, some
from crawler.broker import FOREVER
from crawler.engine.jobs.choosing import find_job, free_exits
from crawler.engine.working.callbacks import entry_of
from crawler.engine.working.hooks import SpiderHooks
from crawler.reports.records import SERVE, info_of, with_answers
from crawler.spider import Spider
from crawler.store import Job, Store
from crawler.store.job import JobBatch, JobState, State
from crawler.web import Request, fingerprint
from crawler.web.fingerprints import SIZE

_ENTRIES_PER_BATCH = 250


class JobRow(Struct):
    """One job, as `crawler jobs list` shows it."""

    name: str
    spider: str
    arguments: dict[str, Any]
    state: State
    reason: str
    nodes: int
    pending: int
    done: int
    failed: int
    items: int
    undelivered: int
    created: float
    """Seconds since the epoch, like `finished`."""
    finished: float | None
    idle: float
    """Seconds since a process last worked on it."""


def row_of(state: JobState) -> JobRow:
    info, state = info_of(state), with_answers(state)
    return JobRow(
        name=state.name,
        spider=info.spider,
        arguments=redact_arguments(info.arguments),
        state=state.state,
        reason=state.reason,
        nodes=state.live_members,
        pending=state.pending,
        done=state.done,
        failed=state.failed,
        items=state.items,
        # The log keeps everything for the first output to come.
        undelivered=max(state.undelivered.values(), default=state.items - state.trimmed),
        created=state.created / 1000,
        finished=state.finished / 1000 or None,
        idle=max(0, state.now - state.worked) / 1000,
    )


async def all_jobs(store: Store) -> list[JobState]:
    """Oldest first."""
    states = [state for name in await store.jobs() if (state := await store.job(name).read())]
    return sorted(states, key=lambda state: state.created)


async def choose_job(store: Store, name: str | None) -> tuple[Job, JobState]:
    """With no name: the only job, or else the only unfinished one."""
    if name is not None:
        return await find_job(store, name)
    states = await all_jobs(store)
    states = [state for state in states if info_of(state).spider != SERVE] or states
    if not states:
        raise UsageError(f"There are no jobs in {store.label}. Is --redis missing, or is this another folder?")
    candidates = [state for state in states if not state.over] or states
    if len(candidates) > 1:
        latest = some([state.name for state in reversed(candidates)], 5)
        raise UsageError(f"Say which job: {latest}. A spider's name means its latest job.")
    return store.job(candidates[0].name), candidates[0]


async def change_state(job: Job, state: State) -> None:
    if await job.set_state(state):
        return
    found = await job.read()
    if not (found and found.state == state):
        raise UsageError(f"The job {job.name} is already {found.state if found else 'deleted'}; nothing was changed.")


async def wind_up(store: Store, job: Job, state: JobState, keep: float) -> None:
    """Free a cancelled job's exits and let its data expire, since it may have no process left to do so."""
    await free_exits(store, state)
    await job.retire(int(keep * 1000))


async def delete(store: Store, job: Job, state: JobState, force: bool) -> None:
    row = row_of(state)
    if row.nodes and not state.over and not force:
        raise UsageError(f"The job {job.name} is running on {counted(row.nodes, 'node')}. Cancel it, or add --force.")
    if row.undelivered and not force:
        raise UsageError(
            f"The job {job.name} has {counted(row.undelivered, 'undelivered item')}."
            f" Save them with `{command('export', job.name, '-o', 'items.jsonl')}`, or add --force."
        )
    await free_exits(store, state)
    await job.delete()


def spider_spec(state: JobState) -> str:
    """The job's spider: by its file, or by its name on a host that lacks that file."""
    info = info_of(state)
    return info.spec if os.path.isfile(info.spec.rpartition(":")[0]) else info.spider


def start_requests(spider: Spider, urls: Iterable[str], callback: str | None, priority: int) -> list[Request]:
    method = getattr(spider, callback, None) if callback else None
    if callback and not callable(method):
        raise UsageError(f"The spider {spider.name} has no callback named {callback!r}.")
    requests = [Request(url, method, priority=priority) for url in urls]
    for place, request in enumerate(requests, 1):
        if request.problem:
            raise UsageError(f"URL {place} ({redact_url(request.url)[:200]}) cannot be fetched: {request.problem}")
        request.allow_private = True
    return requests


async def add_requests(job: Job, state: JobState, spider: Spider, requests: list[Request], again: bool) -> None:
    """Queue requests in a job that is not over. With `again`, also those that it has seen."""
    if spider.name != info_of(state).spider:
        raise UsageError(f"The job {job.name} belongs to the spider {info_of(state).spider}, not to {spider.name}.")
    hooks = SpiderHooks(spider)
    entries = [
        entry_of(request, os.urandom(SIZE) if again else fingerprint(request), spider, hooks)._replace(dedupe=not again)
        for request in requests
    ]
    for start in range(0, len(entries), _ENTRIES_PER_BATCH):
        part = entries[start : start + _ENTRIES_PER_BATCH]
        # The hold keeps this visitor from ending a job that waits for work, and FOREVER from ending its sessions.
        batch = JobBatch(state.uid, f"visitor/{token_hex(8)}", 1, entries=part, hold=1, leave=True, session_ttl=FOREVER)
        if (reply := await job.exchange(batch)).state not in ("running", "paused"):
            raise UsageError(
                f"The job {job.name} is {reply.state}, and takes no more URLs."
                " A job that is started with `crawler run --keep-alive` waits for them."
            )
