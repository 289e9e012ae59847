"""Gets leases on exits from the store, for the requests of one process."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from math import inf
from time import monotonic
from typing import NamedTuple

from crawler.base.aio import Alarm, persist, together
from crawler.base.errors import StoreUnavailable
from crawler.broker.access import Access
from crawler.broker.allocator import Allocator, Offer
from crawler.broker.clock import StoreClock
from crawler.broker.cooldowns import Cooldowns
from crawler.broker.exits import Exit, Exits, first_token
from crawler.broker.heartbeat import Lifeline
from crawler.broker.lease import Lease, Need
from crawler.broker.membership import Membership
from crawler.broker.node import Node
from crawler.broker.notes import Member
from crawler.broker.pace import Pacer
from crawler.broker.replica import PoolReplica
from crawler.broker.samples import encode_sample
from crawler.broker.tokens import fit_token
from crawler.broker.wait_queue import Waiter, WaitQueue
from crawler.proxies.sharding import scatter
from crawler.settings import Settings, parse_shard
from crawler.store.pool import Answer, Booking, Pool, PoolBatch, Release, Write

_GOLDEN = 0.6180339887
_IDLE_POLL, _WAITING_POLL = 1.0, 0.25
_EAGER_POLLING = 5.0
"""For so long after a lease, a process with waiters reads the replica often."""
_CHORES = 1.0
_NO_TERM = -1


class Share(NamedTuple):
    """What a broker is confined to, while its member works without Redis."""

    exits: Exits
    keys: set[str]
    """Those of the exits that it may use."""
    rate: float
    """Its part of each site's rate."""


def _describe(node: Node, job: str, settings: Settings, window: float) -> Member:
    proxies = settings.proxies
    pace = repr((proxies.interval, settings.site.rate, sorted(settings.sites.items())))
    return Member(
        node=node.name,
        realm=node.realm,
        job=job,
        scope=f"{scatter(job + pace):x}",
        strategy=proxies.strategy,
        shard=proxies.shard,
        ttl=int(settings.cluster.lease_ttl * 1000),
        window=int(window * 1000),
    )


class Broker:
    """Gives out leases. One loop sends the store what has been released and asks for what is needed, in batches."""

    def __init__(
        self,
        pool: Pool,
        node: Node,
        job: str,
        settings: Settings,
        *,
        capacity: int,
        window: float = 0,
        share: Share | None = None,
        clock: StoreClock | None = None,
        on_write: Callable[[Write], None] = lambda write: None,
    ) -> None:
        """`capacity` is the most leases to hold at once, and `window` the member's fallback window."""
        self.pool, self.capacity, self._settings = pool, capacity, settings
        self._alarm = Alarm()
        self.replica = PoolReplica(clock, self._alarm.ring, on_write)
        self.clock = self.replica.clock
        self.lifeline = Lifeline(
            lambda store, until: store.pool(pool.name).beat(node.member, until), settings.cluster.lease_ttl
        )
        self.membership = Membership(self.replica, node, _describe(node, job, settings, window), self._members_changed)
        alone = None if settings.redis.url else settings.proxies.shard
        rate_part = share.rate if share else 1 / parse_shard(alone)[1] if alone else 1.0
        self.pacer = Pacer(self.replica, self.membership, settings, rate_part)
        self.cooldowns = Cooldowns(self.replica, self.pacer)
        self.access = Access(self.replica, self.membership, settings.proxies.direct, share.keys if share else None)
        self.access.reset(share.exits if share else None)
        start = (scatter(job + node.realm) / 2**64 + node.slot * _GOLDEN) % 1
        self.allocator = Allocator(
            self.replica, self.membership, self.access, self.pacer, start, capacity, self._alarm.ring
        )
        self.held: dict[Lease, WaitQueue] = {}
        self.under_way: Counter[str] = Counter()
        """Leases held, by site."""
        self._seq = self._waiting = 0
        self._releases: list[Release] = []
        self._bookings: dict[str, list[asyncio.Future[float]]] = {}
        self._samples: dict[str, bytes] = {}
        self._listing: str | None = None
        self._ring: list[str] = []
        self._chores_due = self._exchanged = self._granted = 0.0
        self._unanswered: PoolBatch | None = None

    async def start(self) -> None:
        """Read the replica and the lists. The heartbeat must have started."""
        await self.replica.sync(self.pool)
        await self._load_exits()
        self.membership.refresh(self.lifeline.alive)
        await self._exchange([])

    async def run(self) -> None:
        await together(self._exchange_forever(), self._patrol())

    async def leave(self) -> None:
        """Give back all leases and the share at once. `run` must have ended."""
        for lease in list(self.held):
            self.release(lease)
        me = self.membership.id
        with suppress(StoreUnavailable):
            if self._unanswered:
                self.replica.absorb(await self.pool.exchange(self._unanswered))
            self.replica.members.put(me, None, 0)
            self._seq += 1
            batch = PoolBatch(me, self._seq, releases=self._releases, samples=list(self._samples.items()), dead=[me])
            self.replica.fill(batch)
            self.replica.absorb(await self.pool.exchange(batch))
            await self.replica.sync(self.pool)

    async def acquire(
        self, need: Need, patience: float = inf, on_wait: Callable[[], None] | None = None
    ) -> Lease | None:
        """Wait for a lease, or `patience` seconds. `on_wait` is called if one cannot be had at once."""
        queue = self.allocator.get(need)
        now = queue.used = self.clock.now()
        future: asyncio.Future[Lease | None] = asyncio.get_running_loop().create_future()
        queue.waiters.append(Waiter(future, now, now + patience * 1000, on_wait))
        if queue.obstacle and on_wait:
            on_wait()
        if queue.wake == inf or len(queue.waiters) == 1:
            self.allocator.wake(queue)
        self._waiting += 1
        try:
            return await future
        except asyncio.CancelledError:
            if future.done() and not future.cancelled() and (lease := future.result()):
                self.release(lease)
            raise
        finally:
            self._waiting -= 1

    def release(self, lease: Lease, good: bool = False) -> None:
        """End a lease, saying whether its request went well. Ending it twice does nothing."""
        if lease not in self.held:
            return
        queue, exit, now = self.held.pop(lease), lease.exit, self.clock.now()
        if good:
            queue.answered = now
        self.under_way[lease.site] -= 1
        if not self.under_way[lease.site]:
            del self.under_way[lease.site]
        if exit:
            self._releases.append(Release(exit.key, lease.ticket, lease.site, lease.due))
            if lease.picker and lease.sent:
                lease.picker.used(
                    exit, lease.due, lease.latency if good else None, self.pacer.of(lease.site).interval > 0
                )
            elif lease.picker:
                lease.picker.set_aside(exit, now)
        self.allocator.release(queue, lease, now)
        self._alarm.ring()

    def hand_over(self, lease: Lease) -> Lease:
        """A lease in this one's place, for a holder that outlasts the first. Releasing the old one does nothing."""
        heir = copy(lease)
        self.held[heir] = self.held.pop(lease)
        return heir

    def sample(self, exit: Exit, latency: int, good: bool) -> None:
        """Record one result of an exit, for `proxies list` and the monitor."""
        self._samples[exit.id] = self._samples.get(exit.id, b"") + encode_sample(latency, good)

    def book(self, site: str) -> asyncio.Future[float]:
        """The next moment at which the site's rate lets a request leave."""
        future: asyncio.Future[float] = asyncio.get_running_loop().create_future()
        self._bookings.setdefault(site, []).append(future)
        self._alarm.ring(urgent=True)
        return future

    @property
    def longest_gap(self) -> float:
        """Seconds of silence after which nothing that was sent counts toward any interval or rate."""
        own = (override.interval or 0 for override in self._settings.sites.values())
        return max(1.0, self._settings.proxies.interval, *own, self.pacer.longest_interval / 1000)

    def token_of(self, exit: Exit) -> str:
        """What stands for `{session}` in a gateway's address, and so chooses its IP. Empty for other proxies."""
        if "." not in exit.id or not exit.proxy.gateway:
            return ""
        return fit_token(exit, self.replica.tokens.get(exit.id) or first_token(self.pool.name, exit))

    def _members_changed(self) -> None:
        self.pacer.forget()
        self.allocator.fairness.members_changed()
        if (
            self.membership.me.strategy == "ring"
            and not self.membership.me.shard
            and self._ring != self.membership.colleagues
        ):
            self._ring = self.membership.colleagues
            self.access.reset()
            self.allocator.repick()

    async def _load_exits(self) -> None:
        self._listing = self.replica.signals.get("sources")
        sources = await persist(self.pool.sources)
        self.access.reset(Exits(sources, self._settings.proxies.sites))
        self.allocator.repick()

    def _room(self) -> int:
        return self.capacity - len(self.held) if self.lifeline.alive and not self.replica.behind else 0

    async def _exchange_forever(self) -> None:
        while True:
            poll = _WAITING_POLL if self._waiting and monotonic() < self._granted + _EAGER_POLLING else _IDLE_POLL
            next_poll = self._exchanged + poll - monotonic()
            await self._alarm.wait(min(next_poll, self.clock.seconds_to(self.allocator.next_wake(self._room()))))
            await self._alarm.gather(len(self._releases), len(self.held))
            self._alarm.clear()
            offers = self.allocator.plan(self.clock.now(), self._room())
            news = self._releases or self._bookings or self.replica.dirty or self.replica.behind
            if offers or news or monotonic() >= self._exchanged + poll:
                await self._exchange(offers)
            if self.replica.behind or self.replica.dirty:
                self._alarm.ring()
            elif self.replica.signals.get("sources") != self._listing:
                await self._load_exits()

    def _next_batch(self, offers: list[Offer]) -> PoolBatch:
        self._seq += 1
        now = self.clock.now()
        batch = PoolBatch(self.membership.id, self._seq, wants=[offer.want for offer in offers])
        batch.releases = [Release(key, ticket, site, due - now) for key, ticket, site, due in self._releases]
        batch.bookings = [
            Booking(site, len(some), self.pacer.of(site).spacing) for site, some in self._bookings.items()
        ]
        self._releases = []
        if monotonic() >= self._chores_due:
            self._chores_due = monotonic() + _CHORES
            batch.dead = self.membership.remove_dead(int(self.longest_gap * 1000))
            batch.samples = [self._samples.popitem() for _ in range(min(len(self._samples), 500))]
            self.pacer.forget()
        self.replica.fill(batch)
        return batch

    async def _exchange(self, offers: list[Offer]) -> None:
        batch = self._unanswered = self._next_batch(offers)
        bookings, self._bookings = self._bookings, {}
        term = self.lifeline.term
        reply = await persist(lambda: self.pool.exchange(batch), lambda reply, at: self.clock.observe(reply.now, at))
        self._unanswered, self._exchanged = None, monotonic()
        self.replica.absorb(reply)
        self.membership.refresh(self.lifeline.alive)
        if reply.rolled_back:
            for lease in self.held:
                lease.revoke()
            self.replica.members.put(self.membership.id, None, 0)
        for futures, booking, first in zip(bookings.values(), batch.bookings, reply.booked, strict=True):
            for place, future in enumerate(futures):
                if not future.done():
                    future.set_result(first + place * booking.spacing)
        # A reply that was long on its way does not show who has fallen silent since, and so whose exits these are.
        fresh = self.clock.now() - reply.now < self.lifeline.ttl * 500
        for offer, answer in zip(offers, reply.answers, strict=True):
            self._hand_out(offer, answer, batch.seq, term if fresh else _NO_TERM)

    def _hand_out(self, offer: Offer, answer: Answer, ticket: int, term: int) -> None:
        queue, now = offer.queue, self.clock.now()
        is_open = not self.replica.behind and self.allocator.allowance(queue.need) > 0
        for key, due in answer.granted:
            exit = offer.exits.pop(key)[0] if key else None
            lease = Lease(self, queue.need, queue.picker, queue.latency, exit, ticket, term, due)
            self.held[lease] = queue
            self.allocator.fairness.granted(lease, now)
            self._granted = self._exchanged
            self.under_way[lease.site] += 1
            if offer.picker is not queue.picker:
                lease.picker, lease.lost = None, True
            elif exit and queue.picker:
                queue.picker.granted(exit)
            barred = exit and self.access.barred_until(exit, queue.need, now)
            if barred or not (is_open and lease.valid and queue.serve(lease)):
                self.release(lease)
        self.allocator.learn(offer, answer, now)

    async def _patrol(self) -> None:
        """Revoke leases that are no longer safe to use, and end waits that have run out of patience."""
        swept = monotonic()
        while True:
            await asyncio.sleep(min(1.0, self.lifeline.ttl / 12))
            now = self.clock.now()
            for lease in self.held:
                fence = lease.exit and self.membership.fenced and self.membership.fence(lease.exit, self.access.exits)
                if not lease.valid or (fence and now > fence[1] + fence[0].ttl // 2):
                    lease.revoke()
            self.allocator.tidy(now)
            if monotonic() > swept + 60:
                swept = monotonic()
                self.replica.forget_expired()
