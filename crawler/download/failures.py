"""Applies the failure policy: gathers what it needs to know, and does what it says to the exit and the site."""

from collections.abc import Callable

from msgspec.structs import asdict, replace

from crawler.base.logs import get_logger, scrub
from crawler.broker import Broker, Exit, Lease, ban_key
from crawler.download.chain import Chain
from crawler.download.circuit_breaker import CircuitBreaker
from crawler.download.download import Download
from crawler.download.outcomes import RetryState
from crawler.download.policy import exits, requests, sites
from crawler.download.policy.facts import REFUSALS, Case, Setback
from crawler.download.sender import Sender
from crawler.download.track_record import TrackRecord

log = get_logger()


class FailurePolicy:
    """Is told how each attempt ended, and keeps the cooldowns, the pace and each site's health up to date."""

    def __init__(
        self, broker: Broker, sender: Sender, breaker: CircuitBreaker, record: TrackRecord, queued: Callable[[], int]
    ) -> None:
        self._broker, self._cooldowns, self._breaker, self._record = broker, broker.cooldowns, breaker, record
        self._settings, self._stats, self._queued = sender.settings, sender.stats, queued

    def served(self, lease: Lease, state: RetryState, canary: bytes = b"", expect: str | None = None) -> None:
        """The site has answered. `canary` is the request, if it may be repeated, and `expect` what its page had."""
        site, breaker = lease.site, self._breaker
        breaker.worked(lease, canary, expect)
        self._record.served(lease)
        if (chance := self._settle_strikes(lease, state)) or state.refusals:
            breaker.update(site, recovered=state.refusals, chance=chance)
        if state.pushback and not breaker.of(site).odds.chance:
            # It may be the first ban of many, so the pace cannot wait to hear. It is restored if this was chance.
            self._broker.pacer.slow_down(site, state.pushback, self._broker.clock.now(), on_trial=True)

    def _settle_strikes(self, lease: Lease, state: RetryState) -> int:
        """Confirm the strikes of the exits that were refused this URL, and clear this exit's.

        Returns how many refusals now prove to have been chance, as both their exit and their URL have been served.
        """
        # The refusals of an outage say nothing of how the site usually behaves.
        site, resumed, chance = lease.site, self._breaker.of(lease.site).resumed, 0
        served = lease.sent + lease.latency
        for id in state.struck:
            exit = self._broker.access.exits.by_id.get(id)
            forgiven = not (exit and self._cooldowns.confirm(exit, site, served))
            chance += forgiven and state.first_refused > resumed
        if lease.exit and (ended := self._cooldowns.recovered(lease.exit, site, served, early=lease.need.probe)):
            if ended.kind != "outage":
                self._stats.counters.update(recovered=1, recovery_ms=self._broker.clock.now() - ended.since)
            elif ended.since > resumed:
                chance += ended.strikes - ended.doubts
        return chance

    def case(self, download: Download, chain: Chain, setback: Setback) -> Case:
        """All that is known now about an attempt that has failed."""
        broker, breaker, lease, session = self._broker, self._breaker, chain.lease, download.session
        need = lease.need if lease else chain.need
        case = Case(
            **asdict(replace(setback, reason=scrub(setback.reason))),
            now=broker.clock.now(),
            settings=self._settings,
            state=download.state,
            health=breaker.answers(need.site),
            route="direct",
            usable=broker.access.count_usable(need),
            last_success=breaker.last_success(need.site),
            can_probe=bool(breaker.canary(need.site) or (session and session.canary)),
            queued=self._queued(),
            outlives=breaker.outlives(need.site),
        )
        if not (lease and (exit := lease.exit)):
            return case
        return replace(
            case,
            route="rotating" if exit.proxy.rotating else "sticky" if exit.proxy.gateway else "proxy",
            exit=exit.id,
            label=exit.label,
            sent=lease.sent,
            bound=bool(session and session.begun),
            ip_changed=broker.token_of(exit) != lease.token,
            cooldown=broker.replica.bans.get(ban_key(exit, need.site)),
            warm=self._record.is_warm(lease),
            working=self._record.is_working(exit),
            cycle=max(broker.pacer.of(need.site).interval, lease.latency) / 1000,
        )

    def blame(self, download: Download, chain: Chain, setback: Setback) -> bool:
        """Count a setback against its exit and its site, and end its lease. True if that pauses the site further."""
        if not (lease := chain.lease):
            return False
        case, site = self.case(download, chain, setback), lease.site
        if not case.probe:
            download.state = requests.remember(case)
        self._record.failed(lease, answered=case.kind in (*REFUSALS, "limit", "error"))
        if sites.slows_the_pace(case):
            self._broker.pacer.slow_down(site, lease.sent, case.last_success)
        retrial = self._punish(lease.exit, site, case) if lease.exit else 0
        self._broker.release(lease)
        if retrial and lease.exit and lease.picker:
            lease.picker.try_again(lease.exit, max(retrial, lease.due))
        return self._update_site(site, replace(case, usable=self._broker.access.count_usable(lease.need)))

    def _punish(self, exit: Exit, site: str, case: Case) -> int:
        """Apply the exit's penalty. Returns when its cooldown ends, if that was a strike."""
        cooldowns, pacer, reason = self._cooldowns, self._broker.pacer, case.reason
        match exits.penalty(case):
            case ("strike", seconds):
                return cooldowns.strike(exit, site, reason, seconds or 0, case.warm).until
            case ("quarantine", _) if cooldown := cooldowns.quarantine(exit, site, "ban", reason, doubtful=True):
                seconds = round((cooldown.until - case.now) / 1000)
                log.info("Exit quarantined", exit=exit.label, site=site, seconds=seconds, reason=reason)
                # An exit that had been working is banned, so the pace may well be too fast.
                if case.cooldown and case.cooldown.warm and not case.health.odds.trial:
                    pacer.settle(site, keep=True)
                    if case.health.odds.chance:
                        pacer.slow_down(site, case.cooldown.since, case.last_success)
            case ("wait", seconds):
                cooldowns.quarantine(exit, site, "limit", reason, seconds)
            case ("new ip", _):
                cooldowns.replace_ip(exit)
            case ("rest", _):
                cooldowns.proxy_failed(exit, reason)
            case ("stumble", _):
                cooldowns.stumbled(exit, reason)
        return 0

    def _update_site(self, site: str, case: Case) -> bool:
        before = self._breaker.of(site)
        refused = case.kind in REFUSALS and not before.paused
        if refused or sites.after_setback(before, case) is not before:
            self._breaker.update(site, lambda old: sites.after_setback(old, case), refused=refused)
        after = self._breaker.of(site)
        if after.paused and (after.verdict or not (case.usable or after.proven)):
            self._cooldowns.pardon_doubtful(site)
        return bool(after.paused and after.hold > before.hold and case.kind != "limit")

    def pardon(self, site: str, state: RetryState) -> None:
        """A request has failed wherever it went, so what it has cost those exits and the site is taken back."""
        for id in state.blamed if len(state.blamed) > 1 or state.confirmed > 0 else ():
            if exit := self._broker.access.exits.by_id.get(id):
                self._cooldowns.pardon(exit, site)
                self._cooldowns.revive(exit)
        if self._breaker.outlives(site) and self._breaker.of(site).sampled:
            self._breaker.update(site, lambda old: replace(old, sampled=max(0, old.sampled - state.refusals)))
