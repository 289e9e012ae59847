"""Working on without Redis, on this member's fenced share, and merging the results when it returns."""

import asyncio
from math import inf
from secrets import token_hex
from time import monotonic

from msgspec.structs import replace

from crawler.base.aio import together
from crawler.base.errors import StoreFull
from crawler.base.logs import get_logger
from crawler.broker import Broker, Node, PoolReplica, Share
from crawler.download import Downloader
from crawler.engine.fallback.journal import Journal, journal_folder
from crawler.engine.fallback.merge import merge_journals
from crawler.engine.fallback.reserve import Reserve
from crawler.engine.working.callbacks import CallbackRunner
from crawler.engine.working.frontier import Frontier, OnReceipt
from crawler.engine.working.worker import Worker
from crawler.settings import Settings
from crawler.store import Job
from crawler.store.job import Commit, End, Entry, JobBatch, JobReply
from crawler.store.sqlite import SqliteStore

_CHECK = 0.2
log = get_logger()


def _workable(entries: list[Entry]) -> list[Entry]:
    """The requests that can be fetched without Redis. A session's cannot: its exit and cookies are shared."""
    return [entry for entry in entries if not entry.session]


class _LocalFrontier(Frontier):
    """The frontier of that second worker. Its store only keeps the work going; the results go to the journal."""

    def __init__(self, job: Job, main: Frontier, broker: Broker, settings: Settings, journal: Journal) -> None:
        member, backlog = broker.membership.id, broker.allocator.backlog
        super().__init__(job, main.uid, member, settings, None, keep_alive=True, backlog=backlog)
        self.known.take_from(main.known)
        self._journal = journal

    def commit(self, commit: Commit, on_receipt: OnReceipt | None = None) -> None:
        self._journal.add_commits([commit])
        super().commit(commit._replace(entries=_workable(commit.entries), items=[]), on_receipt)


class Fallback:
    """Notices that Redis is away, runs a second worker on a store in memory, and merges its journal afterwards."""

    def __init__(
        self, node: Node, frontier: Frontier, downloader: Downloader, callbacks: CallbackRunner, keep_alive: bool
    ) -> None:
        self.local: Worker | None = None
        self.spent = False
        """Redis is still away, and the window is over."""
        self._node, self._frontier, self._downloader, self._callbacks = node, frontier, downloader, callbacks
        self._broker, self._stats, self._settings = downloader.broker, downloader.sender.stats, callbacks.spider.config
        self._keep_alive = keep_alive
        self._reserve = Reserve(frontier, self._broker, self._stats)
        frontier.subscribe(self._on_reply)
        self._folder = journal_folder(self._settings, self._frontier.uid)
        self._orphaned = asyncio.Event()
        self._frontier.hold("fallback", "merging" if self._folder.exists() else None)

    def _on_reply(self, batch: JobBatch, reply: JobReply) -> None:
        for commit in batch.commits:
            self._reserve.follow(commit)
        if batch.dead:
            self._orphaned.set()

    async def run(self) -> None:
        await self._merge_orphans()
        self._frontier.hold("fallback", None)
        if self._settings.cluster.fallback_window:
            await together(self._reserve.run(), self._watch())

    async def _watch(self) -> None:
        lifeline, window = self._broker.lifeline, self._settings.cluster.fallback_window
        while True:
            await asyncio.sleep(_CHECK if lifeline.error else min(1.0, lifeline.ttl / 3))
            # After one `ttl` the store gives this member up; after another, nobody holds a lease on its share.
            free_at = lifeline.heard_at + 2 * lifeline.ttl
            # The fence dates from the last beat that the store took, which may be older than the last reply.
            until = min(free_at, lifeline.deadline + 1.5 * lifeline.ttl) + window
            if lifeline.error and free_at + self._broker.longest_gap <= monotonic() < until:
                await self._go_offline(until)
            elif self._orphaned.is_set():
                self._orphaned.clear()
                await self._merge_orphans()

    async def _go_offline(self, until: float) -> None:
        lifeline = self._broker.lifeline
        lifeline.suspended = True
        self._frontier.hold("fallback", "working without Redis")
        self._stats.event("fell back", str(lifeline.error))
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
        # The store has not heard when this share's exits last sent, so the fence stays for one more interval.
        await together(self._merge_orphans(), asyncio.sleep(self._broker.longest_gap))
        lifeline.suspended = False
        self._frontier.hold("fallback", None)
        self._stats.event("rejoined")

    async def _work(self, until: float) -> None:
        lifeline = self._broker.lifeline
        exits = self._broker.access.exits
        keys, rate = self._broker.membership.fallback_share(exits)
        journal = Journal.create(self._folder / f"{self._broker.clock.now()}-{token_hex(4)}.journal")
        store = await SqliteStore.open(None, self._broker.clock.now)
        try:
            unsent = [commit for commit in self._frontier.unsent if commit.end != End.AGAIN]
            journal.add_commits(unsent)
            settings = self._part_of_limits(rate, len(unsent))
            entries = self._at_hand(unsent) if rate and settings else []
            log.warning("Redis is away; going on with this node's share", requests=len(entries), exits=len(keys))
            share = Share(exits, keys, rate)
            self.local = local = await self._local_worker(store, journal, settings or self._settings, share, until)
            await local.frontier.seed(entries, [])
            while lifeline.error and monotonic() < until:
                await local.broken(timeout=_CHECK)
        finally:
            # Redis may come back with the news that the job is over, which cancels this task. A journal that was left
            # open would stay locked, and so unmerged.
            closing = asyncio.create_task(self._stop_working(journal, store))
            try:
                await asyncio.shield(closing)
            finally:
                await closing

    async def _stop_working(self, journal: Journal, store: SqliteStore) -> None:
        if self.local:
            grace = min(self._settings.engine.stop_grace, self._broker.lifeline.ttl / 2)
            await self.local.wind_down(grace, asyncio.Event())
            await self.local.leave()
        self.local = None
        journal.close()
        await store.close()

    def _part_of_limits(self, part: float, unsent: int) -> Settings | None:
        """The settings, with this member's part of the pages that the job may still fetch; None if that is none."""
        job = self._settings.job
        if not job.max_pages:
            return self._settings
        pages = int((job.max_pages - self._frontier.reply.ended) * part) - unsent
        return replace(self._settings, job=replace(job, max_pages=pages)) if pages > 0 else None

    def _at_hand(self, unsent: list[Commit]) -> list[Entry]:
        claims = self._frontier.claims.values()
        entries = [Entry(claim.id, claim.lane, 0, claim.session, claim.payload) for claim in claims]
        entries += [*self._reserve.entries.values(), *(entry for commit in unsent for entry in commit.entries)]
        ended = {commit.id for commit in unsent}
        return _workable([entry._replace(dedupe=True) for entry in entries if entry.id not in ended])

    async def _local_worker(
        self, store: SqliteStore, journal: Journal, settings: Settings, share: Share, until: float
    ) -> Worker:
        """A worker on a store in memory, which starts with all that the main one knows of exits and sites."""
        main, uid = self._broker, self._frontier.uid
        job, pool = store.job(self._frontier.job.name), store.pool(main.pool.name)
        await job.create(uid, b"")
        copy = PoolReplica()
        await copy.sync(pool)
        main.replica.copy_to(copy)
        await copy.sync(pool)
        broker = Broker(
            pool,
            self._node,
            uid,
            self._settings,
            capacity=main.capacity,
            share=share,
            on_write=lambda write: journal.add_note(write, main.clock.now()),
        )
        broker.allocator.add_gate(lambda need: inf if monotonic() < until else 0)
        frontier = _LocalFrontier(job, self._frontier, broker, settings, journal)
        downloader = Downloader(
            broker,
            self._downloader.sender,
            keep_alive=self._keep_alive,
            notes=job,
            robots_rules=self._downloader.robots.rules,
            queued=lambda: frontier.reply.pending,
        )
        worker = Worker(store, frontier, downloader, self._callbacks)
        await worker.start()
        return worker

    async def _merge_orphans(self) -> None:
        await merge_journals(self._folder, self._broker.pool, self._frontier)
