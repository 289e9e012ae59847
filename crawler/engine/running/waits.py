"""Saying what keeps this process's requests waiting."""

from itertools import islice
from statistics import mode
from time import monotonic

from crawler.broker import Broker, Pace, WaitQueue, ban_key, fence_end, slowdown
from crawler.download import Downloader
from crawler.reports.records import Wait

_MOST = 3
_REASONS = 100
_LATELY = 2000


def waits_of(downloader: Downloader, no_exit: tuple[str, float]) -> list[Wait]:
    """The most telling few. `no_exit` is what the pool last lacked, and when."""
    broker, now = downloader.broker, downloader.broker.clock.now()
    waits = [
        Wait("robots", site, why, until) for site, why, until in islice(downloader.robots.troubles.values(), _MOST)
    ]
    if no_exit[1] > monotonic() - _LATELY / 1000:
        waits.append(Wait("no_exit", "", no_exit[0]))
    for site in downloader.breaker.troubled:
        health = downloader.breaker.of(site)
        if health.paused or health.hold > now:
            waits.append(Wait("paused", site, health.reason, health.hold))
    told = {wait.site for wait in waits}
    for queue in broker.allocator.all.values():
        if len(waits) >= _MOST:
            break
        waiting = queue.waiters or queue.used > now - _LATELY - 3000
        if waiting and queue.obstacle in ("rate", "pool") and queue.need.site not in told:
            told.add(queue.need.site)
            waits.append(_explain(broker, queue, now))
    return waits[:_MOST]


def _explain(broker: Broker, queue: WaitQueue, now: int) -> Wait:
    need = queue.need
    site, replica = need.site, broker.replica
    slower = round(slowdown(replica.paces.get(site) or Pace(), now), 2)
    interval, rate, _ = broker.pacer.configured(site)
    if queue.obstacle == "rate":
        delay = broker.pacer.crawl_delay(site)
        if delay and (not rate or 1 / delay < rate):
            return Wait("rate", site, f"Crawl-delay: {delay:g}", rate=1 / delay, slowdown=slower)
        outdone = 0 < broker.pacer.lowest_rate(site) < rate * 0.999
        return Wait("rate", site, rate=0 if outdone else rate, slowdown=slower)
    exits = broker.access.suitable(need)
    ends = [(broker.access.cooling_until(exit, site), exit) for exit in exits]
    usable = [exit for until, exit in ends if until <= now]
    if broker.membership.fenced and (
        not broker.membership.free_rate or all(broker.membership.fence(e, broker.access.exits) for e in usable)
    ):
        names = ", ".join(member.node for member, _ in broker.membership.fenced.values())
        until = min(fence_end(*fence) for fence in broker.membership.fenced.values())
        return Wait("fenced", site, names, until, total=len(exits))
    back, reason = 0, ""
    if len(usable) < len(exits):
        back = min(until for until, _ in ends if until > now)
        resting = islice((exit for until, exit in ends if until > now), _REASONS)
        rests = (replica.bans.get(ban_key(exit, site)) or replica.dead.get(exit.id) for exit in resting)
        reason = mode([rest.reason if rest else "" for rest in rests])
    bound = sum(1 for exit in usable if replica.bindings.get(exit.key)) if replica.bindings else 0
    return Wait("pool", site, reason, back, 0, slower, len(usable), len(exits), bound, interval)
