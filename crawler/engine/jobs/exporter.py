"""Carrying a job's items from its log to one output, each once."""

import asyncio
import os
from collections.abc import Callable
from math import inf
from time import monotonic
from typing import TypeVar

from crawler.base.errors import OutputError
from crawler.base.logs import get_logger
from crawler.broker import host_realm
from crawler.outputs import Output
from crawler.settings import Settings
from crawler.store import Job

T = TypeVar("T")

BATCH_BYTES = 1024 * 1024
_QUIET_WAIT = 3.0
log = get_logger()


def place_of(target: str, output: Output) -> str:
    """A name for a target that includes its host. By it, a job remembers which targets are to be emptied."""
    return output.label if "://" in target else f"{host_realm()} {os.path.realpath(target)}"


async def _in_thread(work: Callable[[], T]) -> T:
    """A write that has begun is waited for even when cancelled, so that its lock is not let go under it."""
    future = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(future)
    finally:
        if not future.done():
            await asyncio.wait([future])


async def with_lock(output: Output, work: Callable[[], T]) -> T:
    """Wait for an output's lock, and do blocking work under it."""
    try:
        while not await _in_thread(output.lock):
            await asyncio.sleep(0.05)
        return await _in_thread(work)
    finally:
        await _in_thread(output.unlock)


class Exporter:
    """Moves items from the job's log to one output, a batch at a time. Each is acknowledged once it is written."""

    def __init__(self, output: Output, job: Job, uid: str, settings: Settings, overwrite: bool = False) -> None:
        self.output, self.name, self.written = output, "", 0
        self._job, self._uid, self._settings, self._overwrite = job, uid, settings, overwrite

    async def register(self) -> None:
        """Tell the log of this output, so that it keeps every item for it."""
        if not await self.deliver_in_turn(_QUIET_WAIT, size=0):
            log.warning("Waiting for another process to let go of an output", output=self.output.label)
            await self.deliver_in_turn(inf, size=0)

    async def deliver_in_turn(self, patience: float, size: int = BATCH_BYTES) -> bool:
        """Wait up to `patience` seconds for another process that is writing: it may have taken its last batch."""
        deadline = monotonic() + patience
        while not (delivered := await self.deliver(size=size, flush=size > 0)) and monotonic() < deadline:
            await asyncio.sleep(0.05)
        return delivered

    async def deliver(self, steal_after: float | None = None, size: int = BATCH_BYTES, flush: bool = False) -> bool:
        """Write all that is waiting. False if another process is writing to the target."""
        try:
            if not await _in_thread(self.output.lock):
                return False
            self.name, reader = await _in_thread(lambda: self.output.identity(self._uid))
            if not size:
                await self._job.take(self.name, reader, 0)
            while size and await self._carry(reader, -1 if steal_after is None else int(steal_after * 1000), size):
                pass
            if flush:
                await _in_thread(self.output.flush)
            return True
        finally:
            await _in_thread(self.output.unlock)

    async def _carry(self, reader: str, steal_after: int, size: int) -> bool:
        """One batch. Returns whether there may be another."""
        output, uid = self.output, self._uid
        taken = await self._job.take(self.name, reader, size, steal_after)

        def write() -> None:
            # Not sooner: a spider whose `start` fails on its arguments leaves the old items as they were.
            if self._overwrite:
                output.empty_once(uid)
            self._overwrite = False
            if taken.lost:
                output.retract(uid, taken.lost)
            if taken.batch and output.last_batch(uid) != taken.batch:
                output.write(uid, taken.batch, taken.items)
                self.written += len(taken.items)

        if taken.batch or taken.lost or self._overwrite:
            await _in_thread(write)
        if taken.batch:
            await self._job.acknowledge(self.name, reader, taken.batch, self._settings.job.keep_items)
        return sum(map(len, taken.items)) >= size // 2

    async def drain(self, upto: int | None = None) -> None:
        """Deliver until this output has had every item, here or on another host; or the first `upto`."""
        told = False
        while True:
            await self.deliver(steal_after=self._settings.cluster.lease_ttl)
            state = await self._job.read()
            if not state:
                return
            unwanted = 0 if upto is None else state.items - upto
            if self.name and state.undelivered.get(self.name, 0) <= unwanted:
                # To flush it, and in case its last batch has meanwhile gone to another host.
                await self.deliver_in_turn(self._settings.cluster.lease_ttl)
                return
            if not told and state.now - state.finished > 2000 and state.over:
                told = True
                log.info("Waiting for another process to write its last items", output=self.output.label)
            await asyncio.sleep(0.1)


def is_closed_pipe(error: OutputError) -> bool:
    return isinstance(error.__cause__, BrokenPipeError)
