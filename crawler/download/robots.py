"""Each origin's robots.txt: fetched once for the cluster, through the pool, and kept in the job."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import NamedTuple, Protocol

from msgspec import Struct, msgpack
from msgspec.structs import replace

from crawler.bans import Robots, Verdict
from crawler.bans.robots import MAX_SIZE
from crawler.base.aio import persist, stop
from crawler.base.bounded import keep_latest
from crawler.base.logs import get_logger
from crawler.broker import Broker, LeaseLost, Need
from crawler.download.chain import PATIENCE, Chain, Refused, TooManyRedirects, VendorAnswer
from crawler.download.circuit_breaker import CircuitBreaker
from crawler.download.first_contacts import FirstContacts
from crawler.download.hedging import Hedger
from crawler.download.outcomes import Postponed, Skipped, backoff
from crawler.download.policy.sites import FIRST_CONTACT
from crawler.download.prober import Prober
from crawler.download.routes import tiers_of
from crawler.download.sender import Sender
from crawler.download.track_record import TrackRecord
from crawler.store.job import NoteGroup
from crawler.transport import FetchError
from crawler.web import Request, origin_of

_DAY, _BLOCKED_FOR, _UNREACHABLE_FOR = 86_400_000, 600_000, 60_000
_EXITS_TO_TRY, _TRIES_PER_TIER = 6, 3
_FEWEST_RETRIES = 3
"""All of an origin's pages depend on this one."""
_TUNNELS_TO_TRY = 20
_LONGEST_WAIT = 5.0
_SILENT_PAUSE = 10.0
"""Seconds for which the pages of a silent site are put off, each time that they ask."""
_MOST_ORIGINS = 20_000
log = get_logger()


class Notes(Protocol):
    """Where processes share what they know of each origin's robots.txt. A job in the store is one."""

    async def note(self, group: NoteGroup, key: str) -> bytes: ...

    async def swap_note(self, group: NoteGroup, key: str, old: bytes, new: bytes) -> bool: ...


class MemoryNotes:
    """Notes that are shared with nobody."""

    def __init__(self) -> None:
        self._notes: dict[str, bytes] = {}

    async def note(self, group: NoteGroup, key: str) -> bytes:
        return self._notes.get(key, b"")

    async def swap_note(self, group: NoteGroup, key: str, old: bytes, new: bytes) -> bool:
        keep_latest(self._notes, key, new, _MOST_ORIGINS)
        return True


class _RobotsChain(Chain):
    """Fetches robots.txt itself."""

    builtin_rules_only = may_be_cut_short = True


class _Note(Struct):
    """The shared record of one origin's robots.txt. Part of the stored format."""

    body: bytes = b""
    until: int = 0
    unreachable: str = ""
    fetcher: str = ""
    trouble: str = ""
    """Why the fetcher is still at it."""
    next_try: int = 0


class Rules(NamedTuple):
    """One origin's rules, as this process holds them."""

    robots: Robots
    until: int
    unreachable: str


class Delay(NamedTuple):
    """Why an origin's requests are waiting for its robots.txt."""

    site: str
    reason: str
    next_try: int


class RobotsGate:
    """Holds each request back until its origin's robots.txt is known, and stops those that it forbids."""

    def __init__(
        self,
        broker: Broker,
        sender: Sender,
        hedger: Hedger,
        record: TrackRecord,
        contacts: FirstContacts,
        breaker: CircuitBreaker,
        notes: Notes,
        rules: dict[str, Rules],
    ) -> None:
        self._hedger, self._record, self._contacts, self._breaker = hedger, record, contacts, breaker
        self.troubles: dict[str, Delay] = {}
        """By origin."""
        self._broker, self._sender, self._notes, self.rules = broker, sender, notes, rules
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._told: set[str] = set()

    def check(
        self, request: Request, need: Need, on_wait: Callable[[], None], patient: bool = False
    ) -> Awaitable[None] | None:
        """Raise if the request is forbidden; if that is not known yet, return what to wait for.

        Unless it is `patient`, the wait ends in Postponed when robots.txt gives trouble.
        """
        origin = origin_of(request.url)
        rules = self.rules.get(origin)
        if not rules or rules.until <= self._broker.clock.now():
            task = self._tasks.get(origin) or self._start(origin, request, need)
            if not rules or rules.unreachable:
                on_wait()
                return self._wait(origin, task, patient)
        if rules.unreachable:
            raise FetchError(f"{origin} cannot be reached, for its robots.txt: {rules.unreachable}", "request")
        agent = self._sender.user_agent(request)
        if delay := rules.robots.delay(agent):
            self._broker.pacer.obey_delay(self._sender.hooks.site(request.url), delay)
        if not rules.robots.allows(request.url, agent):
            if origin not in self._told and len(self._told) < _MOST_ORIGINS:
                self._told.add(origin)
                log.warning("robots.txt forbids this page, so it is skipped (setting: robots.obey)", url=request.url)
            raise Skipped("robots")
        return None

    def front_page(self, beside: Request) -> Request | None:
        """A request for the front page of another's origin, unless robots.txt forbids that."""
        origin, agent = origin_of(beside.url), self._sender.user_agent(beside)
        if (rules := self.rules.get(origin)) and not rules.robots.allows(f"{origin}/", agent):
            return None
        front = Request(f"{origin}/", headers={"User-Agent": agent}, tier=beside.tier, country=beside.country)
        return None if front.url == beside.url else front.replace(allow_private=beside.allow_private)

    async def close(self) -> None:
        await stop(*self._tasks.values())

    def _start(self, origin: str, request: Request, need: Need) -> asyncio.Task[None]:
        own = Request(f"{origin}/robots.txt", headers={"User-Agent": self._sender.user_agent(request)})
        own.allow_private = request.allow_private
        need = Need(self._sender.hooks.site(request.url), need.tier, need.country, probe=True)
        # Here, so that what the pool lacks for this request fails none of the others that would wait for the task.
        self._broker.access.check(need)
        tiers = tiers_of(request, self._sender.hooks)
        later = tiers[tiers.index(need.tier) + 1 :] if need.tier in tiers else ()
        needs = [need, *(need._replace(tier=tier) for tier in later if self._broker.access.has(tier, need.country))]
        task = self._tasks[origin] = asyncio.create_task(self._learn(origin, own, needs))
        task.add_done_callback(partial(self._forget, origin))
        return task

    def _forget(self, origin: str, task: asyncio.Task[None]) -> None:
        del self._tasks[origin]
        self.troubles.pop(origin, None)
        if not task.cancelled() and (error := task.exception()):
            log.debug("Could not ask for robots.txt", at=origin, cause=repr(error))

    async def _wait(self, origin: str, task: asyncio.Task[None], patient: bool) -> None:
        while not (await asyncio.wait([task], timeout=PATIENCE))[0]:
            if (delay := self.troubles.get(origin)) and not patient:
                least = _SILENT_PAUSE if self._contacts.is_silent(delay.site) else 0
                raise Postponed(max(least, self._broker.clock.seconds_to(delay.next_try)))
        task.result()

    async def _learn(self, origin: str, request: Request, needs: list[Need]) -> None:
        """Read the cluster's copy, waiting for whoever is fetching it; or else be the one who does."""
        me = self._broker.membership.id
        for turn in count():
            packed = await persist(lambda: self._notes.note("robots", origin))
            note = msgpack.decode(packed, type=_Note) if packed else _Note()
            if note.until > self._broker.clock.now():
                break
            # A member that has only just joined may not be on this process's membership yet.
            if note.fetcher in ("", me) or (turn > 20 and note.fetcher not in self._broker.membership.live):
                if await self._swap(origin, packed, replace(note, fetcher=me)):
                    try:
                        note = await self._fetch(origin, request, needs, replace(note, fetcher=me))
                    except Exception:
                        await self._put(origin, replace(note, fetcher=""))
                        raise
                    await self._put(origin, note)
                    break
            elif note.trouble:
                self.troubles[origin] = Delay(needs[0].site, note.trouble, note.next_try)
            await asyncio.sleep(min(0.5, 0.01 * (turn + 1)))
        keep_latest(self.rules, origin, Rules(Robots.parse(note.body), note.until, note.unreachable), _MOST_ORIGINS)

    async def _swap(self, origin: str, old: bytes, new: _Note) -> bool:
        return await persist(lambda: self._notes.swap_note("robots", origin, old, msgpack.encode(new)))

    async def _put(self, origin: str, note: _Note) -> None:
        await self._swap(origin, await persist(lambda: self._notes.note("robots", origin)), note)

    async def _fetch(self, origin: str, request: Request, needs: list[Need], old: _Note) -> _Note:
        """`needs` are the request's tiers, in order."""
        broker, engine = self._broker, self._sender.settings.engine
        blocked = tunnels = errors = waits = 0
        tried: Counter[Need] = Counter()
        exits: set[str] = set()
        patience = broker.clock.now() + FIRST_CONTACT
        while True:
            untried = (one for one in needs if tried[one] < min(_TRIES_PER_TIER, broker.access.count_usable(one)))
            wait, need = 0.0, next(untried, needs[-1])
            tried[need] += 1
            broker.access.check(need)
            if not (broker.access.is_direct(need.tier, need.country) or broker.access.candidates(need)):
                raise Postponed  # This process's share has no exit for it; another's may.
            try:
                return _Note(await self._download(request, need, exits), broker.clock.now() + _DAY)
            except (Postponed, LeaseLost):
                if self._contacts.is_silent(need.site) and origin not in self.troubles:
                    self.troubles[origin] = Delay(need.site, "no answer", 0)
                    await self._put(origin, replace(old, trouble="no answer"))
                continue
            except Refused as refusal:
                if need != needs[-1]:
                    continue
                verdict = refusal.verdict
                trouble = verdict.reason
                if verdict.kind == "outage" or refusal.response.status >= 500:
                    waits += 1
                elif (blocked := blocked + 1) >= max(2, min(_EXITS_TO_TRY, broker.access.count_usable(need))):
                    log.warning("robots.txt is behind a block page, so it has no new rules", at=origin, reason=trouble)
                    return _Note(old.body, broker.clock.now() + _BLOCKED_FOR)
                wait = verdict.retry_after or (backoff(engine, waits) if waits else 0)
            except FetchError as error:
                trouble = error.reason
                if error.fault == "proxy" or need != needs[-1]:
                    continue
                if error.fault in ("gateway", "certificate"):
                    tunnels += 1
                    if tunnels < min(_TUNNELS_TO_TRY, broker.access.count_usable(need)):
                        continue
                errors += 1
                spent = errors > max(_FEWEST_RETRIES, engine.retries)
                if spent and isinstance(error, VendorAnswer) and await self._is_the_sites_own(error, request, need):
                    return _Note(old.body, broker.clock.now() + _BLOCKED_FOR)
                # A job that has no other site waits for this one, as it would in an outage.
                waits_longer = not (old.until or error.absent or self._breaker.outlives(need.site))
                if error.fault in ("request", "certificate") or (
                    spent and not (waits_longer and broker.clock.now() < patience)
                ):
                    unreachable = "" if old.until and not old.unreachable else trouble
                    return _Note(old.body, broker.clock.now() + _UNREACHABLE_FOR, unreachable)
                wait = min(backoff(engine, errors), _LONGEST_WAIT)
            if wait:
                next_try = broker.clock.now() + int(wait * 1000)
                self.troubles[origin] = Delay(need.site, trouble, next_try)
                await self._put(origin, replace(old, trouble=trouble, next_try=next_try))
                await asyncio.sleep(wait)

    async def _is_the_sites_own(self, answer: VendorAnswer, request: Request, need: Need) -> bool:
        """Whether an error that every exit got, with a vendor's header, is a CDN's: the front page is served."""
        front = self.front_page(request) if answer.response.status < 500 else None
        probe = front and await Prober(self._broker, self._sender).send(front, need)
        return bool(probe and probe.served)

    async def _download(self, request: Request, need: Need, tried: set[str]) -> bytes:
        """The rules, or nothing if the site has none. A refusal here is no strike. `tried` has the exits so far."""
        chain = _RobotsChain(self._broker, self._sender, need, contacts=self._contacts)
        chain.preferred = self._record.best_exit(need, avoid=tried) if self._broker.replica.dead else ""
        with chain, suppress(TooManyRedirects):
            try:
                response = await self._hedger.follow(
                    chain, request, lambda: _RobotsChain(self._broker, self._sender, need, contacts=self._contacts)
                )
            finally:
                tried.add(chain.lease.exit.id if chain.lease and chain.lease.exit else "")
            chain.count(response)
            if response.status >= 500:
                raise Refused(Verdict(f"status {response.status}", "outage"), response)
            if chain.lease:
                self._record.answered(chain.lease, chain.seconds)
                self._record.served(chain.lease, page=False)
            chain.release(good=True)
            return response.body[: MAX_SIZE + 1] if response.status < 300 else b""
        return b""
