"""Finding a poison request: one whose callback keeps killing the process that holds it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from crawler.base.aio import persist
from crawler.store.job import Claim, Commit, End, Job

_SUSPECT_AFTER = 2
_STRIKES = 2


def unconditional_if_suspect(claim: Claim, commit: Commit) -> Commit:
    """The commit, changed for a suspect so that it holds even if its claim has lapsed.

    A callback that keeps the GIL for longer than a lease loses its claim every time, and would never end. The commit is
    still refused if another process has ended the request.
    """
    if claim.crashes >= _SUSPECT_AFTER and not claim.session and commit.end != End.AGAIN:
        return commit._replace(token=0)
    return commit


class PoisonGuard:
    """Tells a poison request from those that only shared a process with it.

    A request that has seen two crashes is a suspect. Suspects run their callbacks one at a time, each leaving a mark
    in the store that it removes afterwards. A request that is found with two marks is set aside.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._lock = asyncio.Lock()

    async def _marks(self, claim: Claim) -> bytes:
        return await persist(lambda: self._job.note("strikes", claim.id.hex()))

    async def _set(self, claim: Claim, old: bytes, new: bytes) -> None:
        await persist(lambda: self._job.swap_note("strikes", claim.id.hex(), old, new))

    async def verdict(self, claim: Claim) -> str:
        """Why the request is set aside, if it is."""
        marks = await self._marks(claim) if claim.crashes >= _SUSPECT_AFTER else b""
        if len(marks) < _STRIKES:
            return ""
        await self._set(claim, marks, b"")
        return f"set aside: its callback keeps killing or hanging its process ({claim.crashes} crashes)"

    @asynccontextmanager
    async def watching(self, claim: Claim) -> AsyncIterator[None]:
        """The block in which a claim's callback runs."""
        if claim.crashes < _SUSPECT_AFTER:
            yield
            return
        async with self._lock:
            marks = await self._marks(claim)
            await self._set(claim, marks, marks + b"x")
            try:
                yield
            finally:
                with suppress(TimeoutError):
                    async with asyncio.timeout(5):
                        await self._set(claim, await self._marks(claim), b"")
