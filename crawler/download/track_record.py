"""Which exits this process has seen to work, and how long each site takes. Retries go through those exits first."""

from collections import Counter, deque
from collections.abc import Container
from itertools import islice

from crawler.base.bounded import keep_latest
from crawler.broker import Broker, Exit, Lease, Need

_PROVEN = 5
"""Answers in a row. A proxy that loses half of them gets this far one time in thirty."""
_CHOICE = 16
_MOST_EXITS, _MOST_SITES = 1000, 5000
_TIMINGS, _FEWEST_TIMINGS = 50, 5
_SHORTEST_TIMEOUT = 3.0
_OVERDUE = 4
"""An answer is overdue at this many times the slowest of the site's recent ones."""


class _SiteRecord:
    """The exits that one site served last, oldest first, with the tokens of their IPs; and its latest timings."""

    __slots__ = ("exits", "timings")

    def __init__(self) -> None:
        self.exits: dict[Exit, str | None] = {}
        self.timings: deque[float] = deque(maxlen=_TIMINGS)


class TrackRecord:
    """Remembers this process's successes. Failures are shared with the pool, as cooldowns, and not kept here."""

    def __init__(self, broker: Broker) -> None:
        self.promised: Counter[str] = Counter()
        """The exits that requests are waiting for, by id."""
        self._broker = broker
        self._runs: dict[str, int] = {}
        """For each proxy that has carried an answer since it was last rested, how many in a row."""
        self._sites: dict[str, _SiteRecord] = {}

    def answered(self, lease: Lease, seconds: float) -> None:
        """The site has given some answer, in `seconds`."""
        record = keep_latest(self._sites, lease.site, self._sites.get(lease.site) or _SiteRecord(), _MOST_SITES)
        record.timings.append(seconds)
        if lease.exit:
            self._runs[lease.exit.id] = self._runs.get(lease.exit.id, 0) + 1

    def served(self, lease: Lease, page: bool = True) -> None:
        """Note an answer that was no refusal. Sites seldom guard robots.txt, so only a `page` makes the exit warm."""
        if lease.exit and (record := self._sites.get(lease.site)):
            keep_latest(record.exits, lease.exit, lease.token if page else None, _MOST_EXITS)

    def failed(self, lease: Lease, answered: bool) -> None:
        if lease.exit and (record := self._sites.get(lease.site)):
            record.exits.pop(lease.exit, None)
        if lease.exit and not answered and lease.exit.id in self._runs:
            self._runs[lease.exit.id] = 0

    def is_working(self, exit: Exit) -> bool:
        return exit.id in self._runs and not self._broker.replica.dead.get(exit.id)

    def is_proven(self, exit: Exit) -> bool:
        return self._runs.get(exit.id, 0) >= _PROVEN

    def is_warm(self, lease: Lease) -> bool:
        """Whether the site served the previous request from this IP."""
        record = self._sites.get(lease.site)
        return bool(record and lease.exit and record.exits.get(lease.exit) == lease.token)

    def has_answered(self, site: str) -> bool:
        return site in self._sites

    def is_measured(self, site: str) -> bool:
        return site in self._sites and len(self._sites[site].timings) >= _FEWEST_TIMINGS

    def overdue(self, site: str) -> float:
        """Seconds after which an answer from this site is unusually late; 0 if it has given none."""
        return _OVERDUE * max(self._sites[site].timings) if site in self._sites else 0

    def timeout(self, lease: Lease) -> float | None:
        """A short timeout for an unproven exit, or None. A proxy back from a rest may just be slow, and gets none."""
        exit = lease.exit
        if (
            not exit
            or self.is_proven(exit)
            or not self.is_measured(lease.site)
            or self._broker.replica.dead.get(exit.id)
        ):
            return None
        return max(_SHORTEST_TIMEOUT, self.overdue(lease.site))

    def best_exit(self, need: Need, avoid: Container[str] = ()) -> str:
        """The id of a free exit that the site has served lately, or else any site has; "" if there is none."""
        record = self._sites.get(need.site) or next(reversed(self._sites.values()), None)
        recent = [exit for exit in islice(reversed(record.exits if record else {}), _CHOICE) if exit.id not in avoid]
        # Of equals, the one that was used longest ago is due soonest.
        free = [exit for exit in reversed(recent) if exit.id not in self.promised and self.is_available(exit, need)]
        return max(free, key=self.is_proven).id if free else ""

    def promise(self, id: str, waiting: bool = True) -> None:
        """While a request is waiting for an exit or using it, it is offered to no other as the best."""
        if id:
            self.promised[id] += 1 if waiting else -1
            if not self.promised[id]:
                del self.promised[id]

    def is_available(self, exit: Exit, need: Need) -> bool:
        """Whether this process may ask for that one exit now."""
        access = self._broker.access
        known = access.exits.by_id.get(exit.id)
        return bool(known and access.fits(known, need) and access.may_use(known, need) and access.is_ours(known, need))
