"""Joining a pool without a job: for one command, or for someone else's program."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, closing
from math import inf
from typing import Any, NamedTuple, TypeVar

from crawler.base.aio import first, stop, together
from crawler.broker.broker import Broker
from crawler.broker.heartbeat import Heartbeat
from crawler.broker.node import Node
from crawler.broker.sources import load_sources, refresh_sources
from crawler.settings import Settings
from crawler.store import Store, open_store

T = TypeVar("T")


class PoolClient(NamedTuple):
    """A running broker, for a program that has no job."""

    broker: Broker
    node: Node
    loops: asyncio.Task[None]

    async def do(self, work: Coroutine[Any, Any, T]) -> T:
        """The result of `work`; or, if the broker breaks first, its error."""
        result: T = await first(work, asyncio.wait([self.loops]))
        self.check()
        return result

    def check(self) -> None:
        """Raise the error that stopped the broker, if it has stopped."""
        if self.loops.done():
            self.loops.result()


@asynccontextmanager
async def join_pool(store: Store, settings: Settings, role: str, capacity: int = 0) -> AsyncIterator[PoolClient]:
    """A broker that shares leases, pace and bans with whatever else is running."""
    with closing(Node()) as node:
        pool = store.pool(settings.proxies.pool)
        broker = Broker(pool, node, role, settings, capacity=capacity or settings.engine.concurrency)
        heartbeat = Heartbeat(store, [broker.lifeline])
        await heartbeat.start()
        try:
            await broker.start()
            guard = heartbeat.guard(lambda: open_store(settings), inf, lambda: None)
            loops = asyncio.create_task(together(heartbeat.run(), guard, broker.run()))
            try:
                await asyncio.sleep(0)  # So that they have begun, and can be stopped.
                yield PoolClient(broker, node, loops)
            finally:
                await stop(loops)
        finally:
            await broker.leave()


@asynccontextmanager
async def open_loaded_store(settings: Settings) -> AsyncIterator[tuple[Store, str]]:
    """The store, with `proxies.sources` loaded into its pool and kept fresh; and what `load_sources` returned."""
    store = await open_store(settings)
    try:
        pool = store.pool(settings.proxies.pool)
        listing = await load_sources(pool, settings)
        refreshing = asyncio.create_task(refresh_sources(pool, settings))
        try:
            yield store, listing
        finally:
            await stop(refreshing)
    finally:
        await store.close()
