"""The parts that work on one job in one store, and the visits that they have under way."""

import asyncio
from contextlib import suppress
from time import monotonic

from crawler.base.aio import stop, together
from crawler.broker.broker import Broker
from crawler.broker.heartbeat import Heartbeat
from crawler.broker.lease import NoExit
from crawler.engine.common.kit import Kit
from crawler.engine.common.routes import checked_tiers, country_of
from crawler.engine.faults.blame import Blame
from crawler.engine.faults.health import SiteHealth
from crawler.engine.faults.inquiry import Inquiry
from crawler.engine.faults.isolation import Isolation, outlasting
from crawler.engine.fetching.robots import RobotsGate, Rules
from crawler.engine.fetching.sending import Sender
from crawler.engine.working.frontier import Frontier
from crawler.engine.working.lanes import Ticket
from crawler.engine.working.sessions import Session
from crawler.engine.working.visit import visit
from crawler.store import Store
from crawler.store.job import Receipt


class Crew:
    def __init__(self, kit: Kit, store: Store, broker: Broker, frontier: Frontier, rules: dict[str, Rules]) -> None:
        self.kit, self.broker, self.frontier, self.rules = kit, broker, frontier, rules
        self.heartbeat = Heartbeat(store, [broker.lifeline, frontier.lifeline])
        self.sender = Sender(kit, broker)
        self.health = SiteHealth(broker, lambda: frontier.reply.pending)
        self.inquiry = Inquiry(kit, broker, self.sender, self.health)
        self.blame = Blame(kit, broker, self.health, self.inquiry)
        self.robots = RobotsGate(kit, broker, self.sender, frontier.job, rules)
        self.isolation = Isolation(frontier.job)
        self.no_exit: tuple[str, float] = ("", 0.0)
        """What the pool last lacked, and when."""
        self._visits: dict[Ticket, asyncio.Task[None]] = {}
        self._loops: asyncio.Task[None] | None = None
        self._broken: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        frontier.on_claim = self._begin

    async def start(self) -> None:
        await self.heartbeat.start()
        await self.broker.start()
        loops = (self.heartbeat.run(), self.broker.run(), self.frontier.run(), self.inquiry.run(), self._broken)
        self._loops = asyncio.create_task(together(*loops))

    async def broken(self, timeout: float | None = None) -> None:
        """Wait for one of the loops to fail, and raise what stopped it."""
        assert self._loops
        if (await asyncio.wait([self._loops], timeout=timeout))[0]:
            self._loops.result()

    async def wind_down(self, grace: float, hurry: asyncio.Event) -> None:
        """Let active visits end, for up to `grace` seconds or until `hurry`, and stop all the rest."""
        self.frontier.hold("crew", "stopping")
        await stop(*(task for ticket, task in self._visits.items() if ticket.stage != "active"))
        deadline = monotonic() + grace
        while self._visits and monotonic() < deadline and not hurry.is_set() and self._loops and not self._loops.done():
            await asyncio.wait(self._visits.values(), timeout=0.05)
        await stop(*self._visits.values())
        await self.robots.close()
        if self._loops:
            await stop(self._loops)

    async def leave(self) -> None:
        """Hand everything back to the store."""
        if self._loops:
            await together(self.frontier.leave(), self.broker.leave())

    def pool_may_refill(self, lack: NoExit) -> bool:
        """Whether the pool has lost what the spider started with. Then requests wait for it; they do not fail."""
        spider, access = self.kit.spider, self.broker.access
        tiers, country = checked_tiers(spider.tier), country_of(spider)
        if not access.exits.given or all(access.has(tier, country) for tier in tiers):
            return False
        self.no_exit = (str(lack), monotonic())
        return True

    def _begin(self, ticket: Ticket) -> None:
        if "crew" not in self.frontier.holds:
            self._visits[ticket] = asyncio.create_task(self._work(ticket))

    async def _work(self, ticket: Ticket) -> None:
        session = None
        try:
            if ticket.claim.session:
                session = Session(self.broker, ticket.claim, self.kit.settings.proxies.session_ttl)
            commit = await visit(self, ticket, session)
            if session:
                self.frontier.commit(
                    commit, lambda receipt: session.unbind() if receipt == Receipt.SESSION_IDLE else None
                )
            else:
                self.frontier.commit(outlasting(ticket.claim, commit))
        except asyncio.CancelledError:
            if session and not ticket.claim.session_state:
                session.unbind()
            raise
        except Exception as error:
            with suppress(asyncio.InvalidStateError):
                self._broken.set_exception(error)
        finally:
            self.frontier.lanes.move(ticket, None)
            del self._visits[ticket]
