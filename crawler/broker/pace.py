"""How fast each site may be asked: the strictest of what running jobs want, slowed by what the site taught."""

from typing import NamedTuple

from msgspec.structs import replace

from crawler.broker.membership import Membership
from crawler.broker.notes import Pace
from crawler.broker.replica import PoolReplica
from crawler.settings import Settings
from crawler.settings.schema import SiteOverride

RATE_MARGIN = 1.07
"""Spacing is stretched by this much, so that a request may leave a little late and still keep to the rate."""

_STEP = 1.3
_MOST = 64.0
_RECOVERY = 0.995
"""What is left of a slowdown after one second."""
_INTERVAL_STEP, _SPACING_STEP = 50, 5
"""What a slowdown multiplies where the settings put no limit."""


class Configured(NamedTuple):
    """A site's pace as this process has it set: seconds, and requests a second."""

    interval: float
    rate: float
    quarantine: float


class Gaps(NamedTuple):
    """The pace in force, in milliseconds."""

    interval: int
    """Between the requests of one exit."""
    spacing: float
    """Between all requests."""


def slowdown(pace: Pace, now: int) -> float:
    return max(1.0, pace.slowdown * float(_RECOVERY ** (max(0, now - pace.slowed) / 1000)))


def _slower(pace: Pace, now: int, factor: float, on_trial: bool) -> Pace:
    doubtful = pace.on_trial * factor if on_trial else pace.on_trial
    return replace(pace, slowdown=min(_MOST, slowdown(pace, now) * factor), slowed=now, on_trial=doubtful)


class Pacer:
    """Works out each site's pace, and slows it for the whole pool when the site pushes back."""

    def __init__(self, replica: PoolReplica, membership: Membership, settings: Settings, rate_part: float) -> None:
        self._replica, self._membership, self._settings, self._rate_part = replica, membership, settings, rate_part
        self.longest_interval = 0
        self._delays: dict[str, float] = {}
        self._known: dict[str, Gaps] = {}
        replica.paces.subscribe(self._forget_site)

    def _forget_site(self, site: str) -> None:
        self._known.pop(site, None)

    def forget(self) -> None:
        self._known.clear()

    def configured(self, site: str) -> Configured:
        settings = self._settings
        own = settings.sites.get(site) or SiteOverride()
        return Configured(
            settings.proxies.interval if own.interval is None else own.interval,
            settings.site.rate if own.rate is None else own.rate,
            settings.proxies.quarantine if own.quarantine is None else own.quarantine,
        )

    def crawl_delay(self, site: str) -> float:
        return self._delays.get(site, 0)

    def obey_delay(self, site: str, seconds: float) -> None:
        if seconds > self.crawl_delay(site):
            self._delays[site] = seconds
            self._forget_site(site)

    def of(self, site: str) -> Gaps:
        if site not in self._known:
            self._known[site] = self._work_out(site)
        return self._known[site]

    def _work_out(self, site: str) -> Gaps:
        interval, rate, _ = self.configured(site)
        mine = (interval * 1000, max(1000 / rate if rate else 0, self.crawl_delay(site) * 1000))
        pace = self._replica.paces.get(site) or Pace()
        scope = self._membership.me.scope
        if pace.demands.get(scope, (0, -1))[1] < mine[1]:

            def demand(old: Pace | None) -> Pace:
                old = old or Pace()
                live = {member.scope for _, member in self._replica.members.items()}
                others = {name: wish for name, wish in old.demands.items() if name in live}
                return replace(old, demands=others | {scope: max(mine, others.get(scope, mine))})

            self._replica.paces.update(site, demand)
        wishes = [mine, *self._demands(pace)]
        factor = slowdown(pace, self._replica.clock.now())
        interval = max(max(wish[0] for wish in wishes) * factor, _INTERVAL_STEP * (factor - 1))
        spacing = max(max(wish[1] for wish in wishes) * factor, _SPACING_STEP * (factor - 1))
        self.longest_interval = max(self.longest_interval, round(interval))
        part = self._rate_part * self._membership.free_rate
        if spacing and part < 1 and (whole := int(1000 / spacing * part + 0.001)):
            # Parts keep no common beat, so their fractions of a request could all fall in the same second.
            return Gaps(round(interval), 1000 / whole * RATE_MARGIN)
        return Gaps(round(interval), spacing * RATE_MARGIN / (part or 1))

    def _demands(self, pace: Pace) -> list[tuple[float, float]]:
        running = {member.scope for member in self._membership.live.values()}
        return [wish for name, wish in pace.demands.items() if name in running]

    def lowest_rate(self, site: str) -> float:
        """The strictest rate that a running job asks for; 0 for none."""
        spacing = max((wish[1] for wish in self._demands(self._replica.paces.get(site) or Pace())), default=0)
        return spacing and 1000 / spacing

    def slow_down(self, site: str, sent: int, last_success: int, on_trial: bool = False) -> None:
        """The site pushed back on a request sent at `sent`. That counts if the present pace has been tried.

        A step that is `on_trial` may be taken back by `settle`.
        """
        trial = max(1000, 2 * self.of(site).interval)
        now = self._replica.clock.now()

        def due(pace: Pace) -> bool:
            return sent >= pace.slowed + trial and last_success > pace.slowed

        def slower(old: Pace | None) -> Pace:
            old = old or Pace()
            return _slower(old, now, _STEP, on_trial) if due(old) else old

        if due(self._replica.paces.get(site) or Pace()):
            self._replica.paces.update(site, slower)

    def try_slower(self, site: str, factor: float) -> None:
        """Go slower by `factor` until `settle`, however many processes ask for it."""
        now = self._replica.clock.now()
        self._replica.paces.update(site, lambda old: old and _slower(old, now, max(1.0, factor / old.on_trial), True))

    def settle(self, site: str, keep: bool) -> None:
        """Keep what is on trial of the site's slowdown, or take it back."""

        def settled(old: Pace | None) -> Pace | None:
            return old and replace(old, slowdown=old.slowdown / (1 if keep else old.on_trial), on_trial=1.0)

        if (pace := self._replica.paces.get(site)) and pace.on_trial > 1:
            self._replica.paces.update(site, settled)
