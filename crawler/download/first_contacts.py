"""Keeps sites that never answer from holding the slots and exits of a crawl of many sites."""

from collections import deque

from crawler.base.bounded import keep_latest
from crawler.broker import Broker, Lease
from crawler.download.track_record import TrackRecord

_CROWD = 10
"""With fewer sites than this at work lately, a silent site keeps too little from the others to be hurried."""
_SHORTEST, _LONGEST = 0.5, 5.0
_SLACK = 8
"""A first answer may take this many times what nine in ten of the other sites' did."""
_TIMINGS, _FEWEST_TIMINGS = 100, 10
_MOST_SITES = 50_000


class FirstContacts:
    """Gives the first request to a site a short timeout, and remembers the sites that have let it pass in silence.

    Their further requests get the full timeout, and the broker keeps those to a small part of the slots and exits.
    """

    def __init__(self, broker: Broker, record: TrackRecord) -> None:
        self._broker, self._record = broker, record
        self._timings: deque[float] = deque(maxlen=_TIMINGS)
        self._silent: dict[str, bool] = {}
        """The sites that have been contacted. False: only through an exit that may itself have been at fault."""

    def is_silent(self, site: str) -> bool:
        return self._silent.get(site, False)

    def timeout(self, lease: Lease) -> float | None:
        """The seconds of silence that make the site a silent one, if this is a first contact among many."""
        if lease.need.silent or self._record.has_answered(lease.site) or self._broker.allocator.sites < _CROWD:
            return None
        if len(self._timings) < _FEWEST_TIMINGS:
            return _LONGEST
        return min(_LONGEST, max(_SHORTEST, _SLACK * sorted(self._timings)[len(self._timings) * 9 // 10]))

    def answered(self, site: str, seconds: float) -> None:
        """Note that a site has answered. Call this before the track record hears of it."""
        if not self._record.has_answered(site) and not self._silent.pop(site, False):
            self._timings.append(seconds)

    def timed_out(self, lease: Lease, reason: str) -> None:
        """Note that a first contact got no answer. If its exit has never worked, the site is forgiven once."""
        exit, doubted = lease.exit, lease.site in self._silent
        trusted = not exit or self._record.is_working(exit)
        if exit and not trusted:
            self._broker.cooldowns.stumbled(exit, reason)
        keep_latest(self._silent, lease.site, trusted or doubted, _MOST_SITES)
