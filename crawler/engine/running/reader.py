"""Reading a running job's items, for `async for item in crawl(...)`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal
from functools import partial
from secrets import token_hex
from typing import Any

from msgspec import json

from crawler.base.aio import persist
from crawler.engine.jobs.exporter import BATCH_BYTES
from crawler.engine.running.launch import Launch

_OUTPUT = "crawl()"
_left: dict[str, list[str]] = {}
"""By a job's uid: the readers that this program's iterations left early, each perhaps holding a batch."""


class ItemReader:
    """Reads the job's log as an output does, and yields its items."""

    def __init__(self, decimals: bool) -> None:
        self._decode = json.Decoder(float_hook=Decimal if decimals else None).decode
        self._name = token_hex(8)
        self._launch: asyncio.Future[Launch] = asyncio.get_running_loop().create_future()
        self._work_ended, self._reading_ended = asyncio.Event(), asyncio.Event()
        self._failed = True

    @asynccontextmanager
    async def attached(self, launch: Launch) -> AsyncIterator[None]:
        """The run's `beside`: register before the first item, and keep the store open until the last is read."""
        await launch.job.take(_OUTPUT, self._name, 0)
        self._launch.set_result(launch)
        try:
            yield
            self._failed = False
        finally:
            self._work_ended.set()
            if (task := asyncio.current_task()) and not task.cancelling():
                await self._reading_ended.wait()

    async def items(self, running: asyncio.Future[Any]) -> AsyncGenerator[dict[str, Any], None]:
        """Ends without an item if the run fails before it has a job."""
        try:
            await asyncio.wait([self._launch, running], return_when=asyncio.FIRST_COMPLETED)
            if not self._launch.done():
                return
            launch = self._launch.result()
            job, uid, settings = launch.job, launch.state.uid, launch.spider.config
            # With no other member at work, an unacknowledged batch is that of a run that is gone.
            alone = not launch.state.live_members
            while True:
                # Each time round: after a `break`, Python closes the iteration only when it gets to it.
                self._name = _left[uid].pop() if _left.get(uid) else self._name
                last = self._work_ended.is_set()
                steal = 0 if alone else int(settings.cluster.lease_ttl * 1000) if last else -1
                taken = await persist(partial(job.take, _OUTPUT, self._name, BATCH_BYTES, steal))
                alone = alone and bool(taken.batch)
                for line in taken.items:
                    yield self._decode(line)
                if taken.batch:
                    await persist(partial(job.acknowledge, _OUTPUT, self._name, taken.batch, settings.job.keep_items))
                elif last and not await self._others_hold_a_batch(launch):
                    return
                else:
                    await asyncio.sleep(0.1 if last else 0.05)
        except BaseException:
            if self._launch.done():
                _left.setdefault(self._launch.result().state.uid, []).append(self._name)
            raise
        finally:
            self._reading_ended.set()

    async def _others_hold_a_batch(self, launch: Launch) -> bool:
        """Whether the job is over, but another reader has items that it has not acknowledged."""
        state = None if self._failed else await persist(launch.job.read)
        return bool(state and state.over and state.undelivered.get(_OUTPUT))
