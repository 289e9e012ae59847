"""Having one of a job's processes do something, whichever of them crash."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from crawler.base.aio import patience, persist
from crawler.base.errors import StoreError
from crawler.broker import Node
from crawler.reports.ending import EndingNotes
from crawler.settings import Settings
from crawler.store import Job, open_store

_POLL = 0.1


class Step(Struct, frozen=True):
    """A step's note: who has claimed it and until when, on the store's clock."""

    member: str = ""
    realm: str = ""
    until: int = 0
    done: bool = False


async def is_done(job: Job, name: str) -> bool:
    step: Step | None = await EndingNotes(job).get(f"step {name}", Step)
    return bool(step and step.done)


class Once:
    """One step of a job's ending.

    A process claims it, renews the claim while it works, and marks it done. The others wait, and take over if the
    claim lapses. So the work is repeated only if its process dies, or freezes, before the mark is made.
    """

    def __init__(self, job: Job, name: str, settings: Settings) -> None:
        self._notes, self._key, self._settings = EndingNotes(job), f"step {name}", settings
        self._ttl = settings.cluster.lease_ttl
        self._claim = Step()

    async def run(self, work: Callable[[], Awaitable[bool]]) -> None:
        """Return when the step is done, here or elsewhere. If `work` gives False, it stays open for another try."""
        with closing(Node()) as node:
            while (claimed := await self._persist(partial(self._try_claim, node))) is None:
                await asyncio.sleep(_POLL)
            if not claimed:
                return
            # In a thread, as a heartbeat is: the spider's hook may block the loop.
            ended = threading.Event()
            renewing = asyncio.get_running_loop().run_in_executor(None, self._keep_renewing, ended)
            try:
                done = await work()
            finally:
                ended.set()
                await renewing
            if done:
                await self._persist(partial(self._notes.put, self._key, Step(done=True)))
            else:
                await self._persist(partial(self._notes.swap, self._key, self._claim, Step()))

    async def _persist(self, attempt: Callable[[], Awaitable[bool | None]]) -> bool | None:
        return await persist(attempt, on_error=patience(self._settings.engine.max_stall))

    async def _try_claim(self, node: Node) -> bool | None:
        """True if the step is now ours, False if it needs no doing, and None while another process has it."""
        state, step = await self._notes.job.read(), await self._notes.get(self._key, Step)
        if not state or (step and step.done):
            return False
        if (
            step
            and step.member != node.member
            and step.until > state.now
            and not node.sees_dead(step.member, step.realm)
        ):
            return None
        self._claim = Step(node.member, node.realm, state.now + int(self._ttl * 1000))
        return await self._notes.swap(self._key, step, self._claim) or None

    def _keep_renewing(self, ended: threading.Event) -> None:
        while not ended.wait(self._ttl / 3):
            with suppress(StoreError):
                asyncio.run(self._renew())

    async def _renew(self) -> None:
        store = await open_store(self._settings)
        try:
            notes = EndingNotes(store.job(self._notes.job.name))
            state, step = await notes.job.read(), await notes.get(self._key, Step)
            if state and step and step.member == self._claim.member:
                self._claim = replace(step, until=state.now + int(self._ttl * 1000))
                await notes.swap(self._key, step, self._claim)
        finally:
            await store.close()
