"""Saying what keeps this process's requests waiting."""

from itertools import islice
from math import inf
from statistics import mode
from time import monotonic

from crawler.broker import Broker, Exit, Pace, WaitQueue, ban_key, fence_end, slowdown
from crawler.download import Downloader
from crawler.reports.records import Unanswered, Wait
from crawler.reports.steady import Limit, SteadyLimits

_MOST = 3
_REASONS = 100
_LATELY = 2000
_HANG = 3000
_TIE = 0.12


class Waits:
    """Works out what this process's requests are waiting for, site by site. It is asked about once a second."""

    def __init__(self) -> None:
        self._limits: dict[str, SteadyLimits] = {}

    def of(self, downloader: Downloader, no_exit: tuple[str, float]) -> list[Wait]:
        """The waits of a few sites, stopped ones first. `no_exit` is what the pool last lacked, and when."""
        broker, now = downloader.broker, downloader.broker.clock.now()
        waits = _stoppages(downloader, no_exit)[:_MOST]
        told = {wait.site for wait in waits}
        known, self._limits = self._limits, {}
        for queue in broker.allocator.all.values():
            if len(told) >= _MOST:
                break
            site = queue.need.site
            # A retry or a second opinion that waits for one exit says nothing of the pool.
            if queue.need.exit and not queue.need.session:
                continue
            if site in told or not (queue.waiters or queue.used > now - _LATELY - 3000):
                continue
            limited = queue.obstacle in ("rate", "pool")
            if site in known or limited:
                steady = known.get(site) or SteadyLimits()
                obstacles = ("rate", "pool") if limited and _is_tie(broker, queue) else (queue.obstacle,)
                if limits := steady.observe(*obstacles):
                    told.add(site)
                    self._limits[site] = steady
                    waits += [_explain(broker, queue, limit, now) for limit in limits]
        return waits


def unanswered(downloader: Downloader) -> list[Unanswered]:
    """The sites that have had requests for some seconds, and have answered none in that time."""
    broker, now = downloader.broker, downloader.broker.clock.now()
    under_way: dict[str, list[tuple[int, WaitQueue]]] = {}
    for lease, queue in broker.held.items():
        if lease not in downloader.sender.in_browser:
            under_way.setdefault(lease.site, []).append((lease.sent or lease.due, queue))
    found = []
    for site, requests in under_way.items():
        since = max(min(began for began, _ in requests), *(queue.answered for _, queue in requests))
        usual = requests[0][1].latency.fastest
        if now - since > max(_HANG, 0 if usual == inf else 3 * usual):
            found.append(Unanswered(site, len(requests), since))
    return found[:_MOST]


def _stoppages(downloader: Downloader, no_exit: tuple[str, float]) -> list[Wait]:
    """The waits that stop a site altogether: for robots.txt, for a missing kind of exit, or in a pause."""
    now = downloader.broker.clock.now()
    waits = [
        Wait("robots", site, why, until) for site, why, until in islice(downloader.robots.troubles.values(), _MOST)
    ]
    if no_exit[1] > monotonic() - _LATELY / 1000:
        waits.append(Wait("no_exit", "", no_exit[0]))
    for site in downloader.breaker.troubled:
        health = downloader.breaker.of(site)
        if health.paused or health.hold > now:
            waits.append(Wait("paused", site, health.reason, health.hold))
    return waits


def _is_tie(broker: Broker, queue: WaitQueue) -> bool:
    """Whether the usable exits, each at its interval, give about the pace that the site's rate allows."""
    interval, spacing = broker.pacer.of(queue.need.site)
    if not (interval and spacing and queue.picker):
        return False
    needed, now = interval / spacing, broker.clock.now()
    usable = (exit for exit in broker.access.suitable(queue.need) if _is_usable(broker, exit, queue.need.site, now))
    return abs(len(list(islice(usable, int(2 * needed) + 1))) / needed - 1) <= _TIE


def _is_usable(broker: Broker, exit: Exit, site: str, now: int) -> bool:
    """Whether the exit can serve the site now. A dead proxy cannot, even if it is due to be tried again."""
    return broker.access.cooling_until(exit, site) <= now and not broker.replica.dead.get(exit.id)


def _explain(broker: Broker, queue: WaitQueue, limit: Limit, now: int) -> Wait:
    need = queue.need
    site, replica = need.site, broker.replica
    slower = round(slowdown(replica.paces.get(site) or Pace(), now), 2)
    interval, rate, _ = broker.pacer.configured(site)
    if limit == "rate":
        delay = broker.pacer.crawl_delay(site)
        if delay and (not rate or 1 / delay < rate):
            return Wait("rate", site, f"Crawl-delay: {delay:g}", rate=1 / delay, slowdown=slower)
        outdone = 0 < broker.pacer.lowest_rate(site) < rate * 0.999
        return Wait("rate", site, rate=0 if outdone else rate, slowdown=slower)
    exits = broker.access.suitable(need)
    usable = [exit for exit in exits if _is_usable(broker, exit, site, now)]
    if broker.membership.fenced and (
        not broker.membership.free_rate or all(broker.membership.fence(e, broker.access.exits) for e in usable)
    ):
        names = ", ".join(member.node for member, _ in broker.membership.fenced.values())
        until = min(fence_end(*fence) for fence in broker.membership.fenced.values())
        return Wait("fenced", site, names, until, total=len(exits))
    back, reason = 0, ""
    if len(usable) < len(exits):
        ends = (broker.access.cooling_until(exit, site) for exit in exits)
        back = min((until for until in ends if until > now), default=0)
        resting = islice((exit for exit in exits if not _is_usable(broker, exit, site, now)), _REASONS)
        rests = (replica.bans.get(ban_key(exit, site)) or replica.dead.get(exit.id) for exit in resting)
        reason = mode([rest.reason if rest else "" for rest in rests])
    bound = sum(1 for exit in usable if replica.bindings.get(exit.key)) if replica.bindings else 0
    return Wait("pool", site, reason, back, 0, slower, len(usable), len(exits), bound, interval)
