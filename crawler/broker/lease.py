"""The right to send through one exit, and the pace that comes with it."""

import asyncio
from collections import deque
from copy import copy
from math import inf
from time import monotonic
from typing import NamedTuple, Protocol

from crawler.base.errors import CrawlerError
from crawler.broker.clock import StoreClock
from crawler.broker.exits import Exit
from crawler.broker.heartbeat import Lifeline
from crawler.broker.pace import Pacer
from crawler.broker.picker import Picker
from crawler.proxies import Proxy

_LATE = 25
"""A request that misses its moment by more milliseconds than this books another."""
_BOOKINGS = 4
_WINDOW, _FEWEST = 64, 8
"""How many of a site's latest answers show its spread of latency, and how few will do."""
_TAIL = 8
"""A site's own slow answers are taken to reach up to this many times as far above its fastest as its median does."""


class Need(NamedTuple):
    """The kind of exit that a request needs."""

    site: str
    tier: str | None = None
    country: str | None = None
    session: bool = False
    """For a session, which takes no exit that another has bound."""
    exit: str = ""
    """The id of the only exit that will do."""
    owner: str = ""
    """The session whose binding does not keep it from that exit."""
    probe: bool = False
    """Passes a site's pause; with `exit`, that exit's quarantine too."""
    schemes: tuple[str, ...] = ()
    """The kinds of proxy that the holder can speak to, if not all."""
    silent: bool = False
    """The site has let a request time out, and has answered none. Such needs share a small part of the exits."""


class LeaseLost(CrawlerError):
    """The exit may be in other hands: this process fell silent, or the exit's owner did."""

    def __init__(self) -> None:
        super().__init__("The lease was lost: the store has not confirmed it within cluster.lease_ttl")


class NoExit(CrawlerError):
    """The pool has no exit of the kind that is needed."""


class Latency:
    """How fast one site usually answers, in milliseconds."""

    def __init__(self) -> None:
        self.fastest = inf
        self._latest: deque[int] = deque(maxlen=_WINDOW)

    def slowest_usual(self, interval: int) -> float:
        """The longest latency that is put down to the site's own work; 0 while nothing is known.

        What is beyond it may be a stall on the way there, which would bring the next request too close. At a site that
        mostly answers about as fast as it can, that is anything beyond a third of the interval, however frequent.
        """
        if not interval or not (known := sorted(self._latest)):
            return 0
        spread = _TAIL * (known[len(known) // 2] - known[0]) if len(known) >= _FEWEST else 0
        return min(known[len(known) * 19 // 20], self.fastest + max(interval / 3, spread))

    def note(self, latency: int) -> None:
        """Learn from an answer on an open route."""
        self.fastest = min(latency, self.fastest + 1)
        self._latest.append(latency)


class Lessor(Protocol):
    """What a lease needs from the broker that gave it out."""

    clock: StoreClock
    lifeline: Lifeline
    pacer: Pacer

    def book(self, site: str) -> asyncio.Future[float]: ...

    def token_of(self, exit: Exit) -> str: ...


class Lease:
    """One holder's sole use of an exit, and when it may next send.

    For a direct request, `exit` and `proxy` are None and only the site's rate applies.
    """

    def __init__(
        self,
        broker: Lessor,
        need: Need,
        picker: Picker | None,
        usual: Latency,
        exit: Exit | None,
        ticket: int,
        term: int,
        due: int,
    ) -> None:
        self._broker, self.exit, self.ticket, self.term, self.due = broker, exit, ticket, term, due
        self.need, self.site, self.picker, self._usual = need, need.site, picker, usual
        self.token = broker.token_of(exit) if exit else ""
        """What stands for `{session}` in a gateway's address."""
        self.proxy: Proxy | None = None
        if exit:
            self.proxy = exit.proxy.with_session(self.token) if self.token else exit.proxy
        self.warm = bool(exit and self.picker and self.picker.is_warm(exit))
        """The exit has been serving this site."""
        self.sent = self.latency = self.granted = 0
        self._slowest_usual = 0.0
        self.expected_end = 0
        """Until when its site has been charged for the exit."""
        self.new_route = bool(exit and self.picker and not self.picker.is_connected(exit, due))
        """This process has not used the exit for the site lately."""
        self.waited = 0.0
        """Seconds spent waiting for the pace."""
        self.lost = False
        self.timeout: float | None = None
        """Set by the holder, to put up with less silence from this exit than the settings allow."""
        self.deadline: asyncio.Timeout | None = None
        """Set by the holder around its request, so that losing the lease ends it."""

    @property
    def valid(self) -> bool:
        lifeline = self._broker.lifeline
        return not self.lost and lifeline.alive and lifeline.term == self.term

    def for_site(self, site: str) -> "Lease":
        """The same hold on the exit, at another site's pace. It is good for as long as this lease is held."""
        other = copy(self)
        other.site, other.sent, other.due, other.deadline = site, 0, 0, None
        return other

    def revoke(self) -> None:
        self.lost = True
        if self.deadline and not self.deadline.expired():
            self.deadline.reschedule(0)

    async def pause(self) -> None:
        """Wait until the exit is due."""
        while wait := self._broker.clock.seconds_to(self.due):
            self.waited += wait
            await asyncio.sleep(max(wait, 0.001))

    async def clear(self) -> None:
        """Return at the moment when a request may leave."""
        broker, clock = self._broker, self._broker.clock
        await self.pause()
        began = monotonic()
        for _ in range(_BOOKINGS if broker.pacer.of(self.site).spacing else 0):
            moment = await broker.book(self.site)
            await asyncio.sleep(clock.seconds_to(moment))
            if clock.now() <= moment + _LATE:
                break
        self.waited += monotonic() - began
        if not self.valid:
            raise LeaseLost
        self.sent, interval = clock.now(), self._interval()
        self.due = self.sent + interval
        # Asked before sending, or the first answers after a stall would make it look usual for the rest.
        self._slowest_usual = self._usual.slowest_usual(interval)

    def arrived(self, latest: bool = False) -> None:
        """Note that the request has ended.

        With `latest`, the interval counts from now, since the holder cannot tell when the request left.
        """
        if not self.sent:
            return
        latency, interval = self._broker.clock.now() - self.sent, self._interval()
        # A slow answer may mean that the request reached the site late. On a new route, the proxy may have had to
        # connect first.
        if latest or (self.new_route and self._usual.fastest == inf):
            late = latency
        elif self.new_route:
            late = max(0, latency - int(self._usual.fastest))
        else:
            self._usual.note(latency)
            # Within the usual spread of latency, being slow counts for little.
            late = int(max(min(latency - self._usual.fastest, interval / 25), latency - self._slowest_usual))
        self.new_route = False
        self.due = self.sent + (interval and interval + late + 2)
        self.latency = latency

    def _interval(self) -> int:
        return self._broker.pacer.of(self.site).interval if self.exit else 0
