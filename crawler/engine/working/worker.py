"""The engine's main loop: each claim becomes a task, and each task ends in a commit."""

import asyncio
from contextlib import suppress
from time import monotonic

from crawler.base.aio import stop, together
from crawler.broker import Heartbeat, NoExit
from crawler.download import Downloader, Session
from crawler.download.routes import checked_tiers
from crawler.engine.working.callbacks import CallbackRunner
from crawler.engine.working.files import FileFolder
from crawler.engine.working.frontier import Frontier
from crawler.engine.working.lanes import Ticket
from crawler.engine.working.poison import PoisonGuard, unconditional_if_suspect
from crawler.engine.working.processor import RequestProcessor
from crawler.engine.working.shell_hints import ShellHints
from crawler.store import Store
from crawler.store.job import Receipt


class Worker:
    """Works on one job in one store. A process has a second one for as long as it goes on without Redis."""

    def __init__(self, store: Store, frontier: Frontier, downloader: Downloader, callbacks: CallbackRunner) -> None:
        self.frontier, self.downloader = frontier, downloader
        self.heartbeat = Heartbeat(store, [downloader.broker.lifeline, frontier.lifeline])
        self.no_exit: tuple[str, float] = ("", 0.0)
        """What the pool last lacked, and when."""
        self._broker, self._callbacks = downloader.broker, callbacks
        self._files = FileFolder(callbacks.spider.config.files.dir)
        self._poison = PoisonGuard(frontier.job)
        self._hints = ShellHints()
        self._tasks: dict[Ticket, asyncio.Task[None]] = {}
        self._loops: asyncio.Task[None] | None = None
        self._broken: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def start(self) -> None:
        await self.heartbeat.start()
        await self._broker.start()
        parts = (self.heartbeat, self._broker, self.frontier, self.downloader)
        self._loops = asyncio.create_task(together(self._main_loop(), *(part.run() for part in parts), self._broken))

    async def _main_loop(self) -> None:
        while True:
            for ticket in await self.frontier.next_claims():
                if "stopping" not in self.frontier.holds:
                    self._tasks[ticket] = asyncio.create_task(self._work(ticket))

    async def _work(self, ticket: Ticket) -> None:
        claim, frontier, session = ticket.claim, self.frontier, None
        try:
            session = self._session_of(ticket)
            commit = await RequestProcessor(
                ticket,
                session,
                self.downloader,
                self._callbacks,
                self._files,
                self._poison,
                self._hints,
                frontier.known,
                self._awaits_exits,
            ).process()
            if session:
                frontier.commit(commit, lambda receipt: session.unbind() if receipt == Receipt.SESSION_IDLE else None)
            else:
                frontier.commit(unconditional_if_suspect(claim, commit))
        except asyncio.CancelledError:
            if session and not claim.session_state:
                session.unbind()
            raise
        except Exception as error:
            with suppress(asyncio.InvalidStateError):
                self._broken.set_exception(error)
        finally:
            ticket.close()
            del self._tasks[ticket]

    def _session_of(self, ticket: Ticket) -> Session | None:
        claim = ticket.claim
        if not claim.session:
            return None
        ttl = self._callbacks.spider.config.proxies.session_ttl
        session = Session(self._broker, claim.session, claim.session_state, ttl)
        if claim.crashes and not session.begun:
            session.unbind(anywhere=True)
        return session

    def _awaits_exits(self, lack: NoExit) -> bool:
        """True if the pool has lost the exits that the spider started with. Requests then wait, and do not fail."""
        hooks, access = self.downloader.sender.hooks, self._broker.access
        if not access.exits.given or all(access.has(tier, hooks.country) for tier in checked_tiers(hooks.tier)):
            return False
        self.no_exit = (str(lack), monotonic())
        return True

    async def broken(self, timeout: float | None = None) -> None:
        """Wait for one of the loops to fail, and raise what stopped it."""
        assert self._loops
        if (await asyncio.wait([self._loops], timeout=timeout))[0]:
            self._loops.result()

    async def wind_down(self, grace: float, hurry: asyncio.Event) -> None:
        """Let active requests end, for up to `grace` seconds or until `hurry`, and stop all the rest."""
        self.frontier.hold("stopping", "the process is stopping")
        await stop(*(task for ticket, task in self._tasks.items() if ticket.stage != "active"))
        deadline = monotonic() + grace
        while self._tasks and monotonic() < deadline and not hurry.is_set() and self._loops and not self._loops.done():
            await asyncio.wait(self._tasks.values(), timeout=0.05)
        await stop(*self._tasks.values())
        if self._loops:
            await stop(self._loops)

    async def leave(self) -> None:
        """Hand everything back to the store."""
        if self._loops:
            await together(self.frontier.leave(), self._broker.leave())
