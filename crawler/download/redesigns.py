"""Tells a few pages that lack their `expect` from a site whose layout has changed."""

import asyncio
from collections.abc import Callable
from functools import partial

from crawler.base.bounded import keep_latest
from crawler.broker import Broker, Lease
from crawler.download.circuit_breaker import CircuitBreaker
from crawler.download.failures import FailurePolicy
from crawler.download.outcomes import RetryState
from crawler.download.policy.sites import MISSES, after_many_misses, after_miss
from crawler.download.prober import Prober
from crawler.download.track_record import TrackRecord

_POLL, _QUIET = 0.1, 4.0
"""Seconds. A run of misses that has been quiet for this long is over."""
_BLIP = 5
"""So many misses in a row, and then a match, may have been a notice that has passed. Those pages are fetched again."""
_MOST_SELECTORS = 10_000


class RedesignWatch:
    """Counts each selector's misses in a row, and pauses the site when they are too many."""

    def __init__(
        self,
        broker: Broker,
        breaker: CircuitBreaker,
        record: TrackRecord,
        policy: FailurePolicy,
        prober: Prober,
        queued: Callable[[], int],
    ) -> None:
        self._broker, self._breaker, self._record = broker, breaker, record
        self._policy, self._prober, self._queued = policy, prober, queued
        self._matched: dict[tuple[str, str], bytes] = {}
        """By site and selector, a request whose page had it."""

    def matched(self, site: str, expect: str, canary: bytes) -> None:
        keep_latest(self._matched, (site, expect), canary, _MOST_SELECTORS)

    async def may_explain(self, lease: Lease, expect: str, wait: bool) -> bool:
        """Count a page that lacks its `expect`, and say whether that may be the whole site's fault.

        With `wait`, other requests get the time to show that, so that a redesign fails none of them.
        """
        site, breaker, clock = lease.site, self._breaker, self._broker.clock
        if breaker.outlives(site):
            return False
        now, longest = clock.now(), 0
        breaker.update(site, lambda old: after_miss(old, expect, now))
        quiet = 1000 * (_QUIET + self._record.overdue(site) / 2) + self._broker.pacer.of(site).interval
        while (run := breaker.of(site).misses.get(expect)) and run.since <= now:
            if run.pages >= MISSES:
                return await self._pause(lease, expect)
            if not wait or self._queued() <= run.pages or clock.now() > run.last + quiet:
                return False
            longest = run.pages
            await asyncio.sleep(_POLL)
        return longest >= _BLIP

    async def _pause(self, lease: Lease, expect: str) -> bool:
        """Pause the site. False if a page that had the selector still has it, which ends the pause."""
        site, health, now = lease.site, self._breaker.of(lease.site), self._broker.clock.now()
        if health.paused and now < health.hold:
            return True
        request = self._prober.unpack(self._matched.get((site, expect), b""), site)
        self._breaker.update(site, partial(after_many_misses, expect=expect, now=now, matched_before=bool(request)))
        probe = request and await self._prober.send(request, lease.need._replace(exit="", owner=""))
        if probe and probe.served:
            self._policy.served(probe.served, RetryState(), expect=expect)
        return not (probe and probe.served)
