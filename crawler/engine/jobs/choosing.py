"""Which job a run belongs to: the one that it joins, or a new one."""

import re
import shlex
import sys
from collections.abc import Awaitable, Callable
from hashlib import blake2b
from secrets import token_hex
from typing import Any

from msgspec import json, msgpack, to_builtins

from crawler.base.commands import command
from crawler.base.errors import UsageError
from crawler.base.logs import get_logger, redact_arguments, redact_url
from crawler.base.words import span
from crawler.broker import end_sessions
from crawler.engine.jobs.rounds import Round, round_name, rounds_of
from crawler.outputs import Output
from crawler.reports.ending import EndingNotes
from crawler.reports.records import JobInfo, info_of
from crawler.settings import Settings
from crawler.spider import Spider
from crawler.spider.source import code_digest
from crawler.store import Job, Store
from crawler.store.job import JobState

Owes = Callable[[JobState], Awaitable[bool]]
"""Whether a job that is over still has something for this run to finish."""

_SWEPT = 30
log = get_logger()


def arguments_of(spider: Spider) -> dict[str, Any]:
    arguments: dict[str, Any] = to_builtins(spider.arguments, enc_hook=str, order="deterministic")
    return arguments


def _spec(spider: Spider) -> str:
    path = getattr(sys.modules.get(type(spider).__module__), "__file__", None)
    return f"{path}:{type(spider).__name__}" if path else ""


def family_of(spider: Spider) -> str:
    """What the names of all jobs of this spider and these arguments start with."""
    identity, settings = arguments_of(spider), spider.config
    if settings.proxies.shard and not settings.redis.url:
        identity = identity | {"(shard)": settings.proxies.shard}
    digest = f"-{blake2b(json.encode(identity), digest_size=4).hexdigest()}" if identity else ""
    return f"{re.sub(r'[{}]', '', spider.name)}{digest}"


async def find_job(store: Store, name: str) -> tuple[Job, JobState]:
    """The job of this name, or else the latest of the spider of this name."""
    job = store.job(name)
    if "{" not in name and "}" not in name and (state := await job.read()):
        return job, state
    names = await store.jobs()
    states = [state for one in names if (state := await store.job(one).read())]
    if mine := [state for state in states if info_of(state).spider == name]:
        latest = max(mine, key=lambda state: state.created)
        return store.job(latest.name), latest
    known = f"The latest are {', '.join(names[-5:])}." if names else "It has none; is --redis missing?"
    raise UsageError(f"There is no job {name!r} in {store.label}. {known}")


async def earlier_jobs(store: Store, state: JobState) -> list[JobState]:
    """The jobs of the same spider and arguments that were created before this one, the latest first."""
    family = info_of(state).family
    states = [one for name in await store.jobs() if (one := await store.job(name).read())]
    earlier = [one for one in states if one.created < state.created and family and info_of(one).family == family]
    return sorted(earlier, key=lambda one: one.created, reverse=True)


async def free_exits(store: Store, state: JobState) -> None:
    """Free the exits of a job's sessions. A job that is ended or abandoned may have no process to do that."""
    await end_sessions(store.pool(info_of(state).pool), state.uid)


async def open_job(
    store: Store,
    spider: Spider,
    name: str | None,
    round: Round | None,
    owes: Owes,
    overwrite: list[str],
    fresh: bool = False,
) -> tuple[Job, JobState]:
    """For a scheduled run, it raises NotDue if there is no round to work on yet."""
    settings, family = spider.config, family_of(spider)
    if name is not None and (not name.strip() or re.search(r"[{}\x00-\x1f]", name)):
        raise UsageError(f"{name!r} cannot name a job. Use plain text; the only placeholder is {{date}}.")
    if round:
        name = await _current_round(store, f"{name or family}.", round, settings, owes)
    job = store.job(name or await _current_name(store, f"{family}.", settings, owes, fresh))
    if name and fresh:
        await _make_way(store, job, spider)
    kept = {key: redact_url(v) if isinstance(v, str) and "://" in v else v for key, v in arguments_of(spider).items()}
    info = JobInfo(spider.name, kept, settings.proxies.pool, overwrite, _spec(spider), family, code=code_digest(spider))
    created = not await job.read() and await job.create(token_hex(8), msgpack.encode(info))
    state = await job.read()
    if not state:
        raise UsageError(f"The job {job.name} was deleted as it started. Run again.")
    found = info_of(state)
    if found.spider != spider.name:
        raise UsageError(f"The job {job.name} belongs to the spider {found.spider}. Choose another --job.")
    if found.arguments != info.arguments:
        log.warning(
            "The job was started with other arguments", job=job.name, arguments=redact_arguments(found.arguments)
        )
    if found.code and info.code and found.code != info.code:
        log.warning(
            "The spider's code has changed since this job began. The job keeps its items, its queue and its start URLs."
            " To start again with the new code, stop this run and add --fresh",
            job=job.name,
        )
    log.info("Starting a job" if created else "The job is over" if state.over else "Joining a job", job=job.name)
    return job, state


async def _make_way(store: Store, job: Job, spider: Spider) -> None:
    """Delete a named job so that it can begin again, unless that would lose items or work in progress."""
    state = await job.read()
    if not state or info_of(state).spider != spider.name:
        return
    if state.live_members and not state.over:
        raise UsageError(
            f"The job {job.name} is running. Before --fresh, stop it: `{command('jobs', 'cancel', job.name)}`."
        )
    if max(state.undelivered.values(), default=state.items - state.trimmed):
        raise UsageError(
            f"The job {job.name} has items that no output holds. Before --fresh, save them with"
            f" `{command('export', job.name, '-o', 'items.jsonl')}`,"
            f" and delete it with `{command('jobs', 'delete', job.name, '--force')}`."
        )
    await free_exits(store, state)
    await job.delete()


async def _current_name(store: Store, family: str, settings: Settings, owes: Owes, fresh: bool) -> str:
    """Processes that start together all arrive at the same name, and one of them creates the job."""
    suffixes = (name.removeprefix(family) for name in await store.jobs() if name.startswith(family))
    numbers = sorted(int(suffix) for suffix in suffixes if suffix.isdecimal())
    if not numbers:
        return f"{family}1"
    latest = f"{family}{numbers[-1]}"
    state = await store.job(latest).read()
    if not state:
        return latest
    idle = (state.now - state.worked) / 1000
    if fresh:
        if await store.job(latest).set_state("cancelled", "--fresh"):
            log.info("Cancelled the unfinished job; its items can still be exported", job=latest)
            await free_exits(store, state)
            await store.job(latest).retire(int(settings.job.keep * 1000))
    elif not state.over or await owes(state):
        if idle <= settings.job.max_idle or state.live_members:
            return latest
        log.warning(
            f"Starting afresh: nobody has worked on the last job for {span(idle)} (job.max_idle)."
            f" To resume that one, run with --job {shlex.quote(latest)}"
        )
        await free_exits(store, state)
    await _sweep(store, [f"{family}{number}" for number in numbers[-_SWEPT:]], settings)
    return f"{family}{numbers[-1] + 1}"


async def _current_round(store: Store, prefix: str, round: Round, settings: Settings, owes: Owes) -> str:
    name = await round_name(store, prefix, round, settings, owes)
    earlier = (await rounds_of(store, prefix))[-_SWEPT:]
    if earlier and earlier[-1] < name:
        # Nobody will come back to a round that was left unfinished, so its queue must not stay for ever.
        job = store.job(earlier[-1])
        if (state := await job.read()) and await job.set_state("cancelled", "the next round began"):
            await free_exits(store, state)
            await job.retire(int(settings.job.keep * 1000))
        await _sweep(store, earlier, settings)
    return name


async def is_owed(store: Store, outputs: list[Output], duties: list[str], state: JobState) -> bool:
    """Whether a run that ended this job died before it had filled these outputs, or done these duties."""
    settled = await EndingNotes(store.job(state.name)).duties() if state.state == "done" else {}
    if not all(settled.get(duty, True) for duty in (*duties, *(output.label for output in outputs))):
        return True
    owed = {name for name, count in state.undelivered.items() if count}
    for output in outputs if owed else ():
        if not output.lock():
            return True
        try:
            if output.identity(state.uid)[0] in owed - {"-"}:
                return True
        finally:
            output.unlock()
    return False


async def _sweep(store: Store, names: list[str], settings: Settings) -> None:
    """Drop the delivered items of earlier jobs, once those have been over for `job.keep`."""
    for job in map(store.job, names):
        state = await job.read()
        if (
            state
            and state.over
            and state.trimmed < state.items
            and state.now - state.finished > settings.job.keep * 1000
        ):
            await job.acknowledge("", "", 0, keep=0)
