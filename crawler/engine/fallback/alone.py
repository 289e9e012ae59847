"""Working on without Redis, on this member's fenced share, and merging the results when it returns."""

import asyncio
from secrets import token_hex
from time import monotonic

from msgspec.structs import replace

from crawler.base.aio import together
from crawler.base.errors import StoreFull
from crawler.base.logs import get_logger
from crawler.broker.broker import Broker, Share
from crawler.engine.fallback.journal import Journal, journal_folder
from crawler.engine.fallback.merge import merge_journals
from crawler.engine.fallback.reserve import Reserve
from crawler.engine.working.crew import Crew
from crawler.engine.working.frontier import Frontier, OnReceipt
from crawler.settings import Settings
from crawler.store.job import Commit, End, Entry, JobBatch, JobReply
from crawler.store.sqlite import SqliteStore

_CHECK = 0.2
log = get_logger()


def _workable(entries: list[Entry]) -> list[Entry]:
    """Sessions wait for Redis: their exits and cookies are the cluster's."""
    return [entry for entry in entries if not entry.session]


class _LocalFrontier(Frontier):
    """Its store only keeps the work going. What counts is the journal."""

    journal: Journal

    def commit(self, commit: Commit, on_receipt: OnReceipt | None = None) -> None:
        self.journal.add_commits([commit])
        super().commit(commit._replace(entries=_workable(commit.entries), items=[]), on_receipt)


class Fallback:
    def __init__(self, crew: Crew) -> None:
        self.local: Crew | None = None
        self.spent = False
        """Redis is still away, and the window is over."""
        self._crew, self._settings = crew, crew.kit.settings
        self._reserve = Reserve(crew)
        self._folder = journal_folder(self._settings, crew.frontier.uid)
        self._orphaned = asyncio.Event()
        crew.frontier.hold("fallback", "merging" if self._folder.exists() else None)

    def hear(self, batch: JobBatch, reply: JobReply) -> None:
        for commit in batch.commits:
            self._reserve.follow(commit)
        if batch.dead:
            self._orphaned.set()

    async def run(self) -> None:
        await self._merge_orphans()
        self._crew.frontier.hold("fallback", None)
        if self._settings.cluster.fallback_window:
            await together(self._reserve.run(), self._watch())

    async def _watch(self) -> None:
        lifeline, window = self._crew.broker.lifeline, self._settings.cluster.fallback_window
        while True:
            await asyncio.sleep(_CHECK if lifeline.error else min(1.0, lifeline.ttl / 3))
            # After one `ttl` the store gives this member up; after another, nobody holds a lease on its share.
            free_at = lifeline.heard_at + 2 * lifeline.ttl
            # The fence dates from the last beat that the store took, which may be older than the last reply.
            until = min(free_at, lifeline.deadline + 1.5 * lifeline.ttl) + window
            if lifeline.error and free_at + self._crew.broker.longest_rest <= monotonic() < until:
                await self._go_alone(until)
            elif self._orphaned.is_set():
                self._orphaned.clear()
                await self._merge_orphans()

    async def _go_alone(self, until: float) -> None:
        crew, lifeline = self._crew, self._crew.broker.lifeline
        lifeline.suspended = True
        crew.frontier.hold("fallback", "working without Redis")
        crew.kit.tally.event("fell back", str(lifeline.error))
        try:
            await self._work(until)
        except (OSError, StoreFull) as error:
            log.error("Cannot keep results on disk, so waiting for Redis", cause=str(error))
        if lifeline.error and monotonic() >= until:
            self.spent = True
            log.warning("Redis is still away and cluster.fallback_window is over, so waiting for it")
        while lifeline.error:
            await asyncio.sleep(_CHECK)
        self.spent = False
        # The store has not heard when this share's exits last sent, so they rest before the fence lifts.
        await together(self._merge_orphans(), asyncio.sleep(crew.broker.longest_rest))
        lifeline.suspended = False
        crew.frontier.hold("fallback", None)
        crew.kit.tally.event("rejoined")

    async def _work(self, until: float) -> None:
        crew, lifeline = self._crew, self._crew.broker.lifeline
        exits = crew.broker.access.exits
        keys, rate = crew.broker.membership.fallback_share(exits)
        journal = Journal.create(self._folder / f"{crew.broker.clock.now()}-{token_hex(4)}.journal")
        store = await SqliteStore.open(None, crew.broker.clock.now)
        try:
            unsent = [commit for commit in crew.frontier.unsent if commit.end != End.AGAIN]
            journal.add_commits(unsent)
            settings = self._part_of_limits(rate, len(unsent))
            entries = self._at_hand(unsent) if rate and settings else []
            log.warning("Redis is away; going on with this node's share", requests=len(entries), exits=len(keys))
            share = Share(exits, keys, rate)
            self.local = local = await self._local_crew(store, journal, settings or self._settings, share, until)
            await local.frontier.seed(entries, [])
            while lifeline.error and monotonic() < until:
                await local.broken(timeout=_CHECK)
        finally:
            if self.local:
                await self.local.wind_down(min(self._settings.engine.stop_grace, lifeline.ttl / 2), asyncio.Event())
                await self.local.leave()
            self.local = None
            journal.close()
            await store.close()

    def _part_of_limits(self, part: float, unsent: int) -> Settings | None:
        """The settings, with this member's part of the pages that the job may still fetch; None if that is none."""
        job = self._settings.job
        if not job.max_pages:
            return self._settings
        pages = int((job.max_pages - self._crew.frontier.reply.ended) * part) - unsent
        return replace(self._settings, job=replace(job, max_pages=pages)) if pages > 0 else None

    def _at_hand(self, unsent: list[Commit]) -> list[Entry]:
        claims = self._crew.frontier.claims.values()
        entries = [Entry(claim.id, claim.lane, 0, claim.session, claim.payload) for claim in claims]
        entries += [*self._reserve.entries.values(), *(entry for commit in unsent for entry in commit.entries)]
        ended = {commit.id for commit in unsent}
        return _workable([entry._replace(dedupe=True) for entry in entries if entry.id not in ended])

    async def _local_crew(
        self, store: SqliteStore, journal: Journal, settings: Settings, share: Share, until: float
    ) -> Crew:
        crew, kit, uid = self._crew, self._crew.kit, self._crew.frontier.uid
        job, pool = store.job(crew.frontier.job.name), store.pool(crew.broker.pool.name)
        await job.create(uid, b"")
        broker = Broker(pool, kit.node, uid, self._settings, capacity=crew.broker.capacity, share=share)
        await broker.replica.sync(pool)
        crew.broker.replica.copy_to(broker.replica)
        await broker.replica.sync(pool)
        broker.replica.on_write = lambda write: journal.add_note(write, broker.clock.now())
        frontier = _LocalFrontier(job, uid, kit.node.member, settings, None, keep_alive=True)
        frontier.journal, frontier.known = journal, crew.frontier.known.copy()
        local = Crew(kit, store, broker, frontier, crew.rules)
        gate = broker.allocator.gate
        broker.allocator.gate = lambda need: gate(need) if monotonic() < until else 0
        await local.start()
        return local

    async def _merge_orphans(self) -> None:
        await merge_journals(self._folder, self._crew.broker.pool, self._crew.frontier)
