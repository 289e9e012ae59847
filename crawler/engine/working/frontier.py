"""This process's side of the job's queue: it sends what has finished, and claims what there is room for."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from crawler.base.aio import Alarm, persist, together
from crawler.base.errors import CrawlerError, StoreUnavailable
from crawler.base.logs import get_logger
from crawler.broker import Lifeline
from crawler.engine.working.lanes import Backlog, Lanes, Ticket
from crawler.reports.stats import Stats
from crawler.settings import Settings
from crawler.store.job import Claim, Commit, End, Entry, Job, JobBatch, JobReply, Receipt

_POLL = 1.0
_BLOCK = 30.0
_ENTRIES_PER_BATCH = 120
_KNOWN = 10_000

OnReceipt = Callable[[Receipt], None]


def job_gone(job: Job) -> CrawlerError:
    return CrawlerError(
        f"The store no longer has the job {job.name}: it was deleted, or Redis came back empty. "
        "The job is not finished. Turn on Redis's appendonly, and run it again."
    )


class KnownIds:
    """Ids of requests that the job is sure to have. Links that are seen again are then not sent to the store."""

    def __init__(self) -> None:
        self._new: set[bytes] = set()
        self._old: set[bytes] = set()

    def __contains__(self, id: object) -> bool:
        return id in self._new or id in self._old

    def clear(self) -> None:
        self._old, self._new = set(), set()

    def take_from(self, other: "KnownIds") -> None:
        self._old = other._new | other._old

    def add(self, entries: list[Entry]) -> None:
        if len(self._new) > _KNOWN:
            self._old, self._new = self._new, set()
        self._new.update([entry.id for entry in entries])


class Frontier:
    """Exchanges batches with the job in one loop. Commits and start requests go out; claims come back."""

    def __init__(
        self,
        job: Job,
        uid: str,
        member: str,
        settings: Settings,
        stats: Stats | None,
        keep_alive: bool,
        backlog: Backlog,
    ) -> None:
        self.job, self.uid = job, uid
        self.lifeline = Lifeline(
            lambda store, until: store.job(job.name).beat(uid, member, until), settings.cluster.lease_ttl
        )
        self.known = KnownIds()
        self.reply = JobReply.gone()._replace(state="running")
        self.over = asyncio.Event()
        self.holds: dict[str, str] = {}
        """Reasons to claim nothing, by who has them."""
        self.error: StoreUnavailable | None = None
        self.claims: dict[bytes, Claim] = {}
        """Those whose commit the store has not acknowledged."""
        self.dead: list[str] = []
        self._claimed: asyncio.Queue[list[Ticket]] = asyncio.Queue()
        self._listeners: list[Callable[[JobBatch, JobReply], None]] = []
        self._alarm = Alarm()
        self.lanes = Lanes(settings.engine.concurrency, backlog, self._alarm.ring)
        self._member, self._settings, self._stats = member, settings, stats
        self._hold = int(max(5.0, settings.cluster.lease_ttl) * 1000) if keep_alive else 0
        self._commits: deque[tuple[Commit, OnReceipt | None]] = deque()
        self._entries: deque[Entry] = deque()
        self._items: list[tuple[bytes, bytes]] = []
        self._seeded = False
        self._seq = self._since = 0
        self._exchanged = self._tallied = self._due = 0.0
        self._unanswered: tuple[JobBatch, list[OnReceipt | None]] | None = None
        self._answered = asyncio.Event()

    @property
    def unsent(self) -> list[Commit]:
        """The commits that the store may not have."""
        return [*(self._unanswered[0].commits if self._unanswered else ()), *(commit for commit, _ in self._commits)]

    def subscribe(self, listener: Callable[[JobBatch, JobReply], None]) -> None:
        """Call `listener` with each batch and its reply."""
        self._listeners.append(listener)

    async def next_claims(self) -> list[Ticket]:
        """Wait for a batch of claims. Each is to be committed, and its ticket closed."""
        return await self._claimed.get()

    def commit(self, commit: Commit, on_receipt: OnReceipt | None = None) -> None:
        self._commits.append((commit, on_receipt))
        self._alarm.ring()

    async def seed(self, entries: list[Entry], items: list[tuple[bytes, bytes]], last: bool = False) -> None:
        """Add start requests; waits while the store is behind."""
        self._entries += entries
        self._items += items
        self._seeded = last
        self._alarm.ring()
        while len(self._entries) + len(self._items) >= _ENTRIES_PER_BATCH:
            await self.next_reply()

    def hold(self, who: str, reason: str | None) -> None:
        """Claim nothing until `who` calls again with no reason."""
        if reason:
            self.holds[who] = reason
        elif self.holds.pop(who, None):
            self._alarm.ring()

    def keep_open(self, seconds: float) -> None:
        """From now on, have the job stay open for this long after each batch, even if its queue is empty."""
        self._hold = max(self._hold, int(seconds * 1000))

    def report_dead(self, member: str) -> None:
        """Tell the job of a dead member, so that its claims come free at once."""
        self.dead.append(member)
        self._exchanged = 0
        self._alarm.ring()

    async def next_reply(self) -> None:
        await self._answered.wait()

    async def flush(self) -> None:
        """Wait until the store has all that has been given so far."""
        while self._commits or self._entries or self._unanswered:
            await self.next_reply()

    async def run(self) -> None:
        await together(self._exchange_forever(), self._listen())

    async def leave(self) -> None:
        """Send what is left, and hand back every claim. `run` must have ended."""
        with suppress(StoreUnavailable):
            if self._unanswered:
                self._absorb(await self.job.exchange(self._unanswered[0]), start=False)
            while True:
                self._tallied = 0
                batch = self._next_batch([])
                batch.seed, batch.leave = False, not (self._commits or self._entries)
                self._absorb(await self.job.exchange(batch), start=False)
                if batch.leave:
                    return

    def _may_claim(self) -> bool:
        return not self.holds and self.reply.state == "running" and self.lifeline.alive

    async def _exchange_forever(self) -> None:
        lanes = self.lanes
        while True:
            poll = min(self._exchanged + _POLL, self._due or float("inf"))
            await self._alarm.wait(min(poll - monotonic(), lanes.next_wake))
            await self._alarm.gather(len(self._commits), lanes.active)
            self._alarm.clear()
            for commit, _ in self._commits:
                for entry in commit.entries:
                    if entry.lane not in lanes.all:
                        lanes.fill(entry.lane)
            lanes.end_cooldowns()
            asks = lanes.asks() if self._may_claim() else []
            news = self._commits or self._entries or self._items or self._seeded
            if asks or news or monotonic() >= min(poll, self._exchanged + _POLL):
                await self._exchange(self._next_batch(asks))

    async def _exchange(self, batch: JobBatch) -> None:
        reply = await persist(lambda: self.job.exchange(batch), on_error=self._note_error)
        self._absorb(reply, start=True)
        # An ask that got nothing from a lane with requests met a limit of the job's: wait for the next poll.
        useful = reply.claims or reply.drained or reply.lanes or not batch.asks
        if self._commits or self._entries or (useful and self.lanes.wanting):
            self._alarm.ring()

    def _note_error(self, error: StoreUnavailable) -> None:
        self.error = error

    async def _listen(self) -> None:
        """While there is room and nothing to claim, block until the store has news."""
        while True:
            await self.next_reply()
            while self.lanes.room > 0 and not (self.lanes.wanting and self._may_claim()) and not self.over.is_set():
                version, asked = self.reply.version, monotonic()
                try:
                    await self.job.wait(version, _BLOCK)
                except StoreUnavailable:
                    break
                if self.reply.version == version and monotonic() < asked + _BLOCK:
                    self._exchanged = 0
                    self._alarm.ring()
                    await self.next_reply()

    def _next_batch(self, asks: list[tuple[str, int]]) -> JobBatch:
        self._seq += 1
        settings = self._settings
        batch = JobBatch(
            self.uid,
            self._member,
            self._seq,
            asks=asks,
            since=self._since if self.lanes.all else 0,
            seed=not self.reply.seeded and not self.holds,
            hold=self._hold,
            max_pages=settings.job.max_pages,
            max_items=settings.job.max_items,
            session_ttl=int(settings.proxies.session_ttl * 1000),
        )
        callbacks, size = [], 0
        while self._commits and size < _ENTRIES_PER_BATCH:
            commit, on_receipt = self._commits.popleft()
            batch.commits.append(commit)
            callbacks.append(on_receipt)
            size += 1 + len(commit.entries)
        batch.entries = [self._entries.popleft() for _ in range(min(len(self._entries), _ENTRIES_PER_BATCH))]
        batch.items, self._items, batch.dead, self.dead = self._items, [], self.dead, []
        if self._seeded and not self._entries:
            batch.seeded, self._seeded = True, False
        # The spider's counts go with their commits, so that whoever sees the job end also sees them whole.
        if self._stats and (self._stats.spider.has_news or monotonic() > self._tallied + _POLL / 4):
            self._tallied = monotonic()
            batch.counters, batch.notes = self._stats.drain()
        self._unanswered = batch, callbacks
        return batch

    def _rolled_back(self) -> None:
        self.known.clear()
        self._since = 0
        if self._stats:
            self._stats.event("rolled back")
        get_logger().warning(
            "Redis was rolled back: it has lost recent writes. Their pages will be fetched again, and items"
            " that were already written out may be written twice"
        )

    def _absorb(self, reply: JobReply, start: bool) -> None:
        assert self._unanswered
        (batch, callbacks), self._unanswered, self.error = self._unanswered, None, None
        if reply.state == "gone":
            if not start:
                return
            raise job_gone(self.job)
        self.reply, self._since, self._exchanged = reply, reply.version, monotonic()
        self._due = reply.next_due and self._exchanged + (reply.next_due - reply.now + 1) / 1000
        for commit, on_receipt, receipt in zip(batch.commits, callbacks, reply.receipts, strict=True):
            if (claim := self.claims.get(commit.id)) and commit.token in (0, claim.token):
                del self.claims[commit.id]
            if receipt and commit.end != End.AGAIN:
                self.known.add(commit.entries)
            if on_receipt:
                on_receipt(receipt)
        if reply.rolled_back:
            self._rolled_back()
        for lane in reply.drained:
            self.lanes.drain(lane)
        for lane in reply.lanes:
            self.lanes.fill(lane)
        if start:
            if reply.claims:
                self.claims.update((claim.id, claim) for claim in reply.claims)
                self._claimed.put_nowait([self.lanes.admit(claim) for claim in reply.claims])
            for listener in self._listeners:
                listener(batch, reply)
        if reply.state in ("done", "cancelled"):
            self._due = 0
            self.over.set()
        self._answered.set()
        self._answered = asyncio.Event()
