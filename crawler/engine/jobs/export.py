"""Getting a job's items out after the fact, from any host."""

import asyncio
from contextlib import ExitStack, closing
from secrets import token_hex
from typing import NamedTuple

from crawler.engine.jobs.exporter import BATCH_BYTES, Exporter
from crawler.outputs import Output, open_output
from crawler.settings import Settings
from crawler.store import Job
from crawler.store.job import JobState


class Exported(NamedTuple):
    """What an export wrote to one output."""

    output: str
    items: int
    missing: int
    """The earliest items, which the log dropped before this output could have them."""


async def export(
    job: Job, state: JobState, settings: Settings, append: list[str], overwrite: list[str], copy: bool
) -> list[Exported]:
    """Targets to `overwrite` get a whole copy. Those to `append` to get what they have not had, unless `copy`."""
    with ExitStack() as stack:
        folder = settings.engine.state_path
        outputs = {
            target: stack.enter_context(closing(open_output(target, folder, append=target not in overwrite)))
            for target in dict.fromkeys((*append, *overwrite))
        }
        # Copies are made, and every output is registered, before draining lets the log drop anything.
        results, exporters = [], []
        for target, output in outputs.items():
            if copy or target in overwrite:
                results.append(await _copy(job, state, output, empty=target in overwrite))
            else:
                exporters.append(Exporter(output, job, state.uid, settings))
                await exporters[-1].register()
        for exporter in exporters:
            await exporter.drain(upto=state.items)
            missing = 0 if exporter.name in state.undelivered else state.trimmed
            results.append(Exported(exporter.output.label, exporter.written, missing))
    return results


async def _copy(job: Job, state: JobState, output: Output, empty: bool) -> Exported:
    """The output keeps its place under an id of this copy's own, so that the job's exporters to it are untouched."""
    uid, position, batch, written = token_hex(8), state.trimmed, 0, 0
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
    finally:
        output.unlock()
    return Exported(output.label, written, max(position, state.items) - written)
