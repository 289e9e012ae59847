"""One process's part in a job, from joining it to leaving it."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from random import uniform
from time import monotonic
from typing import Any

from crawler.base.aio import first, persist, stop, together
from crawler.base.errors import CrawlerError, OutputError, StoreFull, StoreUnavailable
from crawler.base.logs import get_logger, scrub
from crawler.broker.broker import Broker
from crawler.broker.node import Node
from crawler.broker.notes import Member
from crawler.engine.common.kit import Kit
from crawler.engine.fallback.alone import Fallback
from crawler.engine.fallback.journal import journal_folder
from crawler.engine.fallback.merge import merge_journals
from crawler.engine.jobs.delivery import Delivery, is_closed_pipe
from crawler.engine.running.launch import Launch
from crawler.engine.running.reporter import Reporter
from crawler.engine.running.stopping import FAREWELL, Stopper
from crawler.engine.running.warden import Warden, over_budget
from crawler.engine.working.crew import Crew
from crawler.engine.working.frontier import Frontier, job_gone
from crawler.engine.working.seeder import Seeder
from crawler.engine.working.sessions import unbind_all
from crawler.spider import resolve
from crawler.store import open_store
from crawler.store.job import JobBatch, JobReply, JobState

_DELIVERY_PERIOD, _DELIVERY_RECHECK = 0.4, 15.0
_OUTPUT_RETRY = 2.0
log = get_logger()


async def work(launch: Launch, stopper: Stopper, on_hang: Callable[[], None] = lambda: None) -> str:
    """Work until the job is over or the run is stopped, and deliver the items. Returns why it stopped early."""
    await first(_register(launch), stopper.asked.wait())
    while not stopper.asked.is_set():
        if not launch.state.over:
            early = await _crawl_and_save(launch, stopper, on_hang)
            if early or stopper.asked.is_set():
                return early
        state = await first(_close_job(launch), stopper.asked.wait())
        if stopper.asked.is_set() or state.over:
            break
        log.warning("The job is open again: its failed requests were retried, or Redis was rolled back")
        launch = launch._replace(state=state)
    return ""


async def _register(launch: Launch) -> None:
    for delivery in launch.deliveries:
        await persist(delivery.register, on_error=_patience(launch.spider.config.engine.max_stall))


async def _crawl_and_save(launch: Launch, stopper: Stopper, on_hang: Callable[[], None]) -> str:
    """A run that ends before its job still writes out the items so far, if it can reach them."""
    try:
        early = await _crawl(launch, stopper, on_hang)
    except CrawlerError:
        with suppress(CrawlerError):
            await _deliver_what_waits(launch)
        raise
    if early or stopper.asked.is_set():
        with suppress(StoreUnavailable):
            await _deliver_what_waits(launch)
    return early


async def _deliver_what_waits(launch: Launch) -> None:
    state = await first(launch.job.read(), asyncio.sleep(FAREWELL))
    for delivery in launch.deliveries if state and state.uid == launch.state.uid and state.items else ():
        await delivery.deliver_in_turn(launch.spider.config.cluster.lease_ttl)


async def _close_job(launch: Launch) -> JobState:
    """Deliver the last items, and return the job's state after that."""
    settings = launch.spider.config
    patience = _patience(settings.engine.max_stall)
    for delivery in launch.deliveries:
        try:
            await persist(delivery.drain, on_error=patience)
        except OutputError as error:
            raise OutputError(
                f"{error} The items stay in the job: run again, or use `crawler export {launch.job.name} -o FILE`."
            ) from error.__cause__
    state = await persist(launch.job.read, on_error=patience)
    if not state or state.uid != launch.state.uid:
        raise job_gone(launch.job)
    if state.over:
        await merge_journals(journal_folder(settings, state.uid), launch.pool, None)
        with suppress(StoreUnavailable):
            await launch.job.retire(int(settings.job.keep * 1000))
    return state


def _patience(seconds: float) -> Callable[[StoreUnavailable], None]:
    deadline, told = monotonic() + seconds, False

    def check(error: StoreUnavailable) -> None:
        nonlocal told
        if seconds and monotonic() > deadline:
            raise error
        if not told:
            told = True
            log.warning(f"Waiting: {error}")

    return check


async def _hook(name: str, method: Callable[[], Any]) -> None:
    try:
        await resolve(method())
    except CrawlerError:
        raise
    except Exception as error:
        raise CrawlerError(scrub(f"The spider's {name} failed: {type(error).__name__}: {error}")) from error


async def _crawl(launch: Launch, stopper: Stopper, on_hang: Callable[[], None]) -> str:
    spider, settings, uid = launch.spider, launch.spider.config, launch.state.uid
    if spent := over_budget(settings, launch.state.counters):
        return spent
    async with AsyncExitStack() as stack:
        node = Node()
        stack.callback(node.close)
        kit = Kit(spider, settings, node)
        stack.push_async_callback(kit.transport.close)
        await _hook("open", spider.open)
        stack.push_async_callback(_hook, "close", spider.close)
        window = settings.cluster.fallback_window if settings.redis.url else 0
        broker = Broker(launch.pool, node, uid, settings, capacity=settings.engine.concurrency, window=window)
        frontier = Frontier(launch.job, uid, node.member, settings, kit.tally, launch.plan.keep_alive)
        crew = Crew(kit, launch.store, broker, frontier, {})
        crew.health.keep_alive = launch.plan.keep_alive
        kit.tally.now = broker.clock.now
        return await _Shift(launch, crew, stopper).run(on_hang)


class _Shift:
    """The crew, and the duties that run beside it."""

    def __init__(self, launch: Launch, crew: Crew, stopper: Stopper) -> None:
        self._launch, self._crew, self._stopper, self._settings = launch, crew, stopper, crew.kit.settings
        self._seeder = Seeder(crew)
        self._fallback = Fallback(crew) if self._settings.redis.url else None
        crew.frontier.on_reply = self._hear
        crew.broker.membership.on_death = self._mourn

    async def run(self, on_hang: Callable[[], None]) -> str:
        crew, settings, reporter = self._crew, self._settings, None
        guard = asyncio.create_task(
            crew.heartbeat.guard(lambda: open_store(settings), settings.engine.callback_timeout, on_hang)
        )
        try:
            patience = _patience(settings.engine.max_stall)
            await first(persist(crew.start, on_error=patience), self._stopper.asked.wait())
            if self._stopper.asked.is_set():
                return ""
            reporter = Reporter(crew, self._fallback, self._launch.listing)
            duties = [self._seeder.run(), reporter.run(), *map(self._deliver, self._launch.deliveries)]
            if self._fallback:
                duties.append(self._fallback.run())
            warden = Warden(crew, self._fallback, reporter, self._launch.state)
            ended = await first(
                crew.broken(), warden.run(), crew.frontier.over.wait(), self._stopper.asked.wait(), together(*duties)
            )
            return ended if isinstance(ended, str) else ""
        finally:
            over = crew.frontier.over.is_set()
            await crew.wind_down(0 if over else settings.engine.stop_grace, self._stopper.hurried)
            if reporter:
                reporter.update(leaving=True)
            if over:
                unbind_all(crew.broker)
            # What is not handed back comes free by itself, so a store that hangs is not worth the wait.
            await first(crew.leave(), asyncio.sleep(FAREWELL if crew.broker.lifeline.alive else FAREWELL / 4))
            await stop(guard)

    def _hear(self, batch: JobBatch, reply: JobReply) -> None:
        self._seeder.hear(batch, reply)
        if self._fallback:
            self._fallback.hear(batch, reply)
        if reply.rolled_back:
            self._crew.kit.tally.event("rolled back")
            log.warning(
                "Redis was rolled back: it has lost recent writes. Their pages will be fetched again, and items"
                " that were already written out may be written twice"
            )

    def _mourn(self, id: str, member: Member) -> None:
        if member.job == self._crew.frontier.uid:
            self._crew.frontier.bury(id)
            self._crew.kit.tally.event("lost", node=member.node)

    async def _deliver(self, delivery: Delivery) -> None:
        frontier, cluster = self._crew.frontier, self._settings.cluster
        # A host that is only cut off from Redis may have written its parcel, so give it time to say so.
        steal_after = 3 * cluster.lease_ttl + cluster.fallback_window
        who, mark, delivered = f"output {delivery.output.label}", 0, monotonic()
        while True:
            period = _DELIVERY_PERIOD if frontier.lanes.active or frontier.reply.ended != mark else 1
            # Of two hosts that kept in step, the one that came just before the other would get every item.
            await asyncio.sleep(period * uniform(0.5, 1.5))
            ended = frontier.reply.ended
            # A full store still gives up its items, and that may be what makes room.
            if (
                (frontier.error and not isinstance(frontier.error, StoreFull))
                or not (ended or frontier.reply.seeded)
                or (ended == mark and monotonic() < delivered + _DELIVERY_RECHECK)
            ):
                continue
            try:
                if await delivery.deliver(steal_after):
                    mark, delivered = ended, monotonic()
                frontier.hold(who, None)
            except StoreUnavailable:
                continue
            except OutputError as error:
                if is_closed_pipe(error):
                    raise
                if who not in frontier.holds:
                    log.error("Cannot write an output, so the crawl waits", cause=str(error))
                frontier.hold(who, str(error))
                await asyncio.sleep(_OUTPUT_RETRY)
