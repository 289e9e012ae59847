"""How each site treats the job: when most exits fail at once, the fault is the site's, and the job pauses for it.

Refusals and errors since a site's last success are its suspects. When they are widespread the site is paused, the
suspects are pardoned, and one member probes with a request that worked before until the site answers again.
"""

from collections.abc import Callable
from math import ceil, inf

from msgspec.structs import replace

from crawler.base.aio import Alarm
from crawler.broker import Broker, Health, Need, Suspect

SAMPLE = 20
_ERRORS = 10
"""So many errors in a row are an outage, at a site that has worked."""
_LIMITED_EXITS = 3
_SHORT_HOLD = 5000
_MOST_SUSPECTS = 300
_CANARY_AGE = 300_000
_WARM_EXITS = 4
"""So many working exits refused in a row are an outage too, however large the pool."""
_FEWEST_ROUNDS, _MOST_ROUNDS = 6, 15
"""How many more requests a pool that is smaller than the sample gets to try: one for each that is queued."""
_MOST_SITES = 20_000
_VERDICT_DELAY, _LIMITED_VERDICT_DELAY = 2000, 8000
"""Time for a slow success to arrive, before a site is said to refuse everything."""
_TRIAL = 10_000
"""How long the next tier has to show whether the site is well."""
_UNKNOWN = Health()


class CircuitBreaker:
    """Pauses a site when most requests to it fail."""

    def __init__(self, broker: Broker, queued: Callable[[], int], keep_alive: bool) -> None:
        self._queued = queued
        self.troubled: set[str] = set()
        """The sites that are paused or have suspects."""
        self.keep_alive = keep_alive
        self.tripped = Alarm()
        self._broker, self._table = broker, broker.replica.health
        self._prefix = f"{broker.membership.me.job} "
        self._successes: dict[str, tuple[int, bytes, int]] = {}
        """By site: when one last came, a request that worked, and when one was last shared."""
        self._table.subscribe(self._changed)
        broker.allocator.add_gate(self._room)

    def of(self, site: str) -> Health:
        return self._table.get(self._prefix + site) or _UNKNOWN

    def prober(self, site: str) -> str:
        """As the store has confirmed it."""
        return (self._table.confirmed(self._prefix + site) or _UNKNOWN).prober

    def update(self, site: str, change: Callable[[Health], Health]) -> None:
        self._table.update(self._prefix + site, lambda old: change(old or _UNKNOWN))

    def canary(self, site: str) -> bytes:
        return (site in self._successes and self._successes[site][1]) or self.of(site).canary

    def last_success(self, site: str) -> int:
        return self._successes[site][0] if site in self._successes else 0

    def _changed(self, key: str) -> None:
        if key.startswith(self._prefix):
            site = key.removeprefix(self._prefix)
            health = self.of(site)
            (self.troubled.add if health.paused or health.suspects else self.troubled.discard)(site)
            if health.prober:
                self.tripped.ring()
            else:
                self._broker.allocator.wake_site(site)

    def _room(self, need: Need) -> float:
        health, broker = self.of(need.site), self._broker
        if need.probe:
            return inf
        if health.prober or (health.hold and health.hold > broker.clock.now()):
            return 0
        if health.paused:
            return 1 - broker.under_way[need.site]
        if health.suspects and self._tier_in_doubt(health, need):
            return 0
        if health.proven or broker.access.is_direct(need.tier, need.country):
            return inf
        # Until the site has served one page, it sees no more than a sample of the pool.
        sample = ceil(max(1, SAMPLE - len(health.final)) / len(broker.membership.colleagues))
        return sample - broker.under_way[need.site]

    def awaiting_next_tier(self, health: Health, need: Need) -> list[Suspect]:
        """The refusals that moved requests up from this tier, unless the next has had time to answer."""
        left = [suspect for suspect in health.suspects.values() if need.tier and suspect.left_tier == need.tier]
        return left if left and max(suspect.at for suspect in left) > self._broker.clock.now() - _TRIAL else []

    def _tier_in_doubt(self, health: Health, need: Need) -> bool:
        left = self.awaiting_next_tier(health, need)
        return len(left) + self._broker.under_way[need.site] >= SAMPLE if left else False

    def worked(self, site: str, sent: int, canary: bytes) -> None:
        """A request sent at `sent` was answered. It is given as `canary` if it may be repeated."""
        now, health = self._broker.clock.now(), self.of(site)
        _, last_canary, shared = self._successes.pop(site, (0, b"", now))
        if len(self._successes) >= _MOST_SITES:
            del self._successes[next(iter(self._successes))]
        stale = bool(canary) and (not health.canary or shared < now - _CANARY_AGE)
        self._successes[site] = (now, canary or last_canary, now if stale else shared)

        def mend(old: Health) -> Health:
            new = replace(old, proven=True, canary=canary if stale else old.canary)
            if old.prober:
                return new
            later = {key: suspect for key, suspect in old.suspects.items() if old.proven and suspect.at >= sent}
            return replace(new, suspects=later, paused=0, rounds=0)

        if stale or not health.proven or (site in self.troubled and mend(health) != health):
            self.update(site, mend)

    def suspect(self, need: Need, key: str, suspect: Suspect, wait: float = 0) -> None:
        """Note a refusal or an error. For a limit, `wait` is how long the site asked for."""
        me = self._broker.membership.id

        def add(old: Health) -> Health:
            # Errors at a site that has never worked are no outage: their retries simply run out.
            mere_error = suspect.kind in ("error", "outage") and not suspect.exit
            if mere_error and (suspect.at < old.calm or not (old.proven or old.paused)):
                return old
            suspects = old.suspects | {key: suspect} if len(old.suspects) < _MOST_SUSPECTS else old.suspects
            new = replace(old, suspects=suspects, reason=suspect.reason)
            if suspect.left_tier:
                return new
            if suspect.kind == "limit":
                return replace(new, hold=max(old.hold, self._hold(new, need, suspect.at, int(wait * 1000))))
            if not old.prober and (old.paused or self._widespread(new, need)):
                return replace(new, paused=old.paused or suspect.at, prober=me)
            return new

        self.update(need.site, add)

    def _hold(self, health: Health, need: Need, now: int, wait: int) -> int:
        if self._broker.access.is_direct(need.tier, need.country):
            return now + wait
        limited = [suspect.at for suspect in health.final if suspect.kind == "limit"]
        # The limit may be each exit's own, so the site as a whole waits long only if it goes on refusing.
        return now + min(wait, max(_SHORT_HOLD, 2 * (now - min(limited)))) if len(limited) >= _LIMITED_EXITS else 0

    def _widespread(self, health: Health, need: Need) -> bool:
        suspects = [suspect for suspect in health.final if suspect.kind != "limit"]
        rested = {suspect.exit: suspect for suspect in suspects if suspect.exit}
        others = self._broker.access.count_usable(need, without=rested)
        if not health.proven:
            bans = sum(suspect.kind == "ban" for suspect in suspects)
            return max(bans, len(rested)) >= SAMPLE or (bool(rested) and not others)
        return (
            len(rested) > others
            or len(suspects) >= SAMPLE
            or len(suspects) - len(rested) >= _ERRORS
            or sum(suspect.warm for suspect in rested.values()) >= _WARM_EXITS
        )

    def refuses_all(self, site: str) -> str:
        """The explanation, if the site has refused a whole first sample and served nothing."""
        health, now = self.of(site), self._broker.clock.now()
        refusals = [suspect.at for suspect in health.final if suspect.kind in ("ban", "limit")]
        if health.proven or not refusals or self._broker.under_way[site]:
            return ""
        banned = self.sample_is_spent(health) and now > max(refusals) + _VERDICT_DELAY
        if banned or (len(refusals) >= SAMPLE and now > min(refusals) + _LIMITED_VERDICT_DELAY):
            return f"{site} refused every one of a first sample of {len(refusals)} and served nothing ({health.reason})"
        return ""

    @property
    def outlives_a_site(self) -> bool:
        """Whether the job has work beyond a site that refuses everything, whose requests must then not hold it up."""
        return self.keep_alive or any(one.proven for key, one in self._table.items() if key.startswith(self._prefix))

    def gave_up(self, site: str) -> str:
        """The reason to fail a request unsent, if there is one."""
        reason = self.refuses_all(site) if site in self.troubled else ""
        return reason if reason and self.outlives_a_site else ""

    def withdraw(self, site: str, exits: list[str]) -> None:
        """Take refusals out of a first sample: they were all for one URL, and say nothing of the rest of the site."""

        def without(old: Health) -> Health:
            left = {key: suspect for key, suspect in old.suspects.items() if key not in exits}
            return old if old.proven else replace(old, suspects=left) if left else Health()

        self.update(site, without)

    def sample_is_spent(self, health: Health) -> bool:
        """Whether a site that has served nothing has banned all that it is to be shown."""
        bans = 0 if health.proven else sum(suspect.kind == "ban" for suspect in health.final)
        rounds = max(_FEWEST_ROUNDS, min(_MOST_ROUNDS, self._queued()))
        return bans >= SAMPLE or (bans > 0 and bool(health.prober) and health.rounds >= rounds)
