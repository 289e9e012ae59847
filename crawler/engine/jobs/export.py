"""Getting a job's items out after the fact, from any host."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from secrets import token_hex
from typing import NamedTuple

from crawler.base.errors import CrawlerError, UsageError
from crawler.base.logs import get_logger
from crawler.engine.jobs.choosing import family_of
from crawler.engine.jobs.exporter import BATCH_BYTES, Exporter
from crawler.engine.jobs.histories import finish_run, watch_of
from crawler.engine.jobs.judging import judge
from crawler.history import HistoryOutput, is_history, open_history
from crawler.outputs import Output, open_output
from crawler.reports.records import info_of
from crawler.settings import Settings
from crawler.spider import Spider
from crawler.store import Job, Store
from crawler.store.job import JobState


class Exported(NamedTuple):
    """What an export wrote to one output."""

    output: str
    items: int
    missing: int
    """The earliest items, which the log dropped before this output could have them."""


async def export(
    store: Store,
    state: JobState,
    settings: Settings,
    spider: Callable[[], Spider],
    append: list[str],
    overwrite: list[str],
    copy: bool,
) -> list[Exported]:
    """Targets to `overwrite` get a whole copy. Those to `append` to get what they have not had, unless `copy`.

    `spider` makes the job's spider, which only a history and a format of the user's own need.
    """
    job = store.job(state.name)
    with ExitStack() as stack:
        outputs = {
            target: stack.enter_context(closing(_open(target, state, settings, spider, append=target not in overwrite)))
            for target in dict.fromkeys((*append, *overwrite))
        }
        # Copies are made, and every output is registered, before draining lets the log drop anything.
        results, exporters = [], []
        for target, output in outputs.items():
            if copy or target in overwrite:
                # Under an id of the copy's own, so that the job's deliveries to this output are untouched.
                copied = state._replace(uid=token_hex(8))
                results.append(await _copy(job, copied, output, empty=target in overwrite))
                await _end_run(store, copied, settings, output)
            else:
                exporters.append(Exporter(output, job, state.uid, settings))
                await exporters[-1].register()
        for exporter in exporters:
            await exporter.drain(upto=state.items)
            await _end_run(store, state, settings, exporter.output)
            missing = 0 if exporter.name in state.undelivered else state.trimmed
            results.append(Exported(exporter.output.label, exporter.written, missing))
    return results


def _open(target: str, state: JobState, settings: Settings, spider: Callable[[], Spider], append: bool) -> Output:
    folder, info = settings.engine.state_path, info_of(state)
    if is_history(target):
        made = spider()
        return open_history(target, folder, watch_of(made, info.family or family_of(made), info.arguments))
    with suppress(UsageError):
        return open_output(target, folder, append=append)
    with suppress(CrawlerError):
        spider()  # Its file may register the format.
    return open_output(target, folder, append=append)


async def _end_run(store: Store, state: JobState, settings: Settings, output: Output) -> None:
    if isinstance(output, HistoryOutput) and state.over:
        run = await finish_run(output, state, settings, await judge(store, state, [output]))
        get_logger().info(f"Ended the job's run. {run.note}".rstrip(), output=output.label)


async def _copy(job: Job, state: JobState, output: Output, empty: bool) -> Exported:
    uid, position, batch, written = state.uid, state.trimmed, 0, 0
    while not output.lock():
        await asyncio.sleep(0.05)
    try:
        output.identity(uid)
        if empty:
            output.empty()
        while position < state.items:
            position, items = await job.items(position, BATCH_BYTES)
            if not items:
                break
            batch += 1
            output.write(uid, batch, items)
            written += len(items)
        output.flush()
    finally:
        output.unlock()
    return Exported(output.label, written, max(position, state.items) - written)
