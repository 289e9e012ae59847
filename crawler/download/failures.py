"""Applies the failure policy: gathers what it needs to know, sends its controls, and does what it says."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from crawler.bans import Verdict
from crawler.base.logs import get_logger, scrub
from crawler.broker import Broker, Exit, Health, Lease, Need, ban_key
from crawler.download.circuit_breaker import CircuitBreaker
from crawler.download.download import Download
from crawler.download.outcomes import Again, Fail, RetryState, SessionLost
from crawler.download.policy import health, rules
from crawler.download.policy.facts import REFUSALS, Kind, Known, Route, Setback
from crawler.download.prober import Prober
from crawler.download.robots import RobotsGate
from crawler.download.routes import need_of
from crawler.download.sender import Sender
from crawler.download.track_record import TrackRecord
from crawler.proxies import TIERS
from crawler.web import Request

_BLIND_PAUSE = 10_000
"""A site with no request to repeat is asked for its front page, once it has been paused for this long."""
_MISS_POLL, _MISS_QUIET = 0.1, 4.0
_BLIP = 5
"""So many misses in a row, and then a match, may have been a notice that has passed. Those pages are fetched again."""
_MOST_SELECTORS = 10_000
log = get_logger()


def _route(exit: Exit | None) -> Route:
    return "direct" if not exit else "rotating" if exit.proxy.rotating else "sticky" if exit.proxy.gateway else "proxy"


class FailurePolicy:
    """Decides whose fault a failed attempt was, and what happens next, by the rules in `policy/`.

    It is told of every attempt's end, and keeps the cooldowns, the pace and each site's health up to date.
    """

    def __init__(
        self,
        broker: Broker,
        sender: Sender,
        breaker: CircuitBreaker,
        record: TrackRecord,
        robots: RobotsGate,
        queued: Callable[[], int],
    ) -> None:
        self.prober = Prober(broker, sender)
        self._broker, self._cooldowns, self._breaker, self._record = broker, broker.cooldowns, breaker, record
        self._settings, self._hooks, self._stats = sender.settings, sender.hooks, sender.stats
        self._robots, self._queued = robots, queued
        self._matched: dict[tuple[str, str], bytes] = {}
        """By site and selector, a request whose page had it."""

    def served(self, lease: Lease, state: RetryState, canary: bytes = b"", expect: str | None = None) -> None:
        """The site has answered. `canary` is the request, if it may be repeated, and `expect` what its page had."""
        site, breaker, chance = lease.site, self._breaker, 0
        if breaker.of(site).paused and breaker.of(site).proven and lease.sent > breaker.of(site).paused + 1000:
            log.info("The site answers again", site=site)
        breaker.worked(lease, canary, expect)
        self._record.served(lease)
        if canary and expect and (len(self._matched) < _MOST_SELECTORS or (site, expect) in self._matched):
            self._matched[site, expect] = canary
        # The refusals of an outage say nothing of how the site usually behaves.
        resumed = breaker.of(site).resumed
        for id in state.struck:
            exit = self._broker.access.exits.by_id.get(id)
            chance += not (exit and self._cooldowns.confirm(exit, site)) and state.first_refused > resumed
        if lease.exit and (ended := self._cooldowns.recovered(lease.exit, site, early=lease.need.probe)):
            if ended.kind == "outage":
                chance += ended.strikes - ended.doubts if ended.since > resumed else 0
            else:
                self._stats.counters.update(recovered=1, recovery_ms=self._broker.clock.now() - ended.since)
        if chance or state.refusals:
            breaker.update(site, recovered=state.refusals, chance=chance)
        if state.pushback and not breaker.of(site).odds.chance:
            # It may be the first ban of many, so the pace cannot wait to hear. It is restored if this was chance.
            self._broker.pacer.slow_down(site, state.pushback, self._broker.clock.now(), on_trial=True)

    def answered(self, lease: Lease) -> None:
        """The site has sent a page that is yet to be judged. That is enough to end a run of failures."""
        self._breaker.worked(lease)

    def setback(self, download: Download, lease: Lease, kind: Kind, reason: str) -> Setback:
        """An attempt that has just failed, as the policy is told of it."""
        exit, session, now = lease.exit, download.session, self._broker.clock.now()
        bound = bool(exit and session and session.begun)
        return Setback(kind, scrub(reason), now, lease.sent, _route(exit), exit.id if exit else "", bound)

    def refusal(self, download: Download, lease: Lease, verdict: Verdict) -> Setback:
        return self.setback(download, lease, verdict.kind, verdict.reason)._replace(retry_after=verdict.retry_after)

    def blame(self, download: Download, lease: Lease, setback: Setback) -> bool:
        """Count a setback against its exit and its site, and end its lease. True if that pauses the site further."""
        exit, kind = lease.exit, setback.kind
        state, known, before = download.state, self._known(download, lease), self._breaker.of(lease.site)
        if not setback.control:
            download.state = rules.remember(setback, state, known)
        self._record.failed(lease, answered=kind in (*REFUSALS, "limit", "error"))
        retrial = self._punish(lease, setback, state, known)
        self._broker.release(lease)
        if retrial and exit and lease.picker:
            lease.picker.try_again(exit, max(retrial, lease.due))
        known = known._replace(usable=self._broker.access.count_usable(lease.need))
        refused = kind in REFUSALS and not before.paused
        if refused or health.after_setback(before, setback, state, known, self._settings) is not before:
            self._breaker.update(
                lease.site,
                lambda old: health.after_setback(old, setback, state, known, self._settings),
                refused=refused,
            )
        after = self._breaker.of(lease.site)
        if after.paused and (after.verdict or not (known.usable or after.proven)):
            self._cooldowns.pardon_doubtful(lease.site)
        return bool(after.paused and after.hold > before.hold and kind != "limit")

    async def failed(self, download: Download, lease: Lease, setback: Setback) -> Again | Fail:
        """`blame`, then whatever controls are called for, and the request's next step. Raises SessionLost."""
        control = None
        if self.blame(download, lease, setback):
            control = await self._check_pause(download, lease, setback)
        elif rules.needs_control(setback, download.state, self._known(download, lease), self._settings):
            control = await self._control(download, lease, setback)
        known = self._known(download, lease)
        banned = known.cooldown and known.cooldown.kind == "ban" and known.cooldown.until > setback.at
        if setback.bound and lease.exit and (banned or self._broker.token_of(lease.exit) != lease.token):
            self._cooldowns.session_lost(lease.exit, lease.site, download.request.url, self._broker.access.exits)
            raise SessionLost(
                f"its exit {lease.exit.label} is {'banned' if setback.kind in REFUSALS else 'dead'}: {setback.reason}"
            )
        download.state, step = rules.next_step(setback, download.state, known, self._settings, control)
        if isinstance(step, Fail):
            self._pardon(lease, download.state, known)
        return step

    def retry(self, download: Download, site: str, reason: str) -> Again | Fail:
        """The next step after a failure that is neither the exit's nor the site's."""
        setback, known = (
            Setback("error", reason, self._broker.clock.now()),
            Known(Health(self._breaker.of(site).proven)),
        )
        download.state, step = rules.next_step(setback, download.state, known, self._settings)
        return step

    def _known(self, download: Download, lease: Lease) -> Known:
        broker, breaker, site, exit = self._broker, self._breaker, lease.site, lease.exit
        return Known(
            breaker.answers(site),
            broker.replica.bans.get(ban_key(exit, site)) if exit else None,
            self._record.is_warm(lease),
            bool(exit and self._record.is_working(exit)),
            broker.access.count_usable(lease.need),
            breaker.last_success(site),
            max(broker.pacer.of(site).interval, lease.latency) / 1000,
            bool(breaker.canary(site) or (download.session and download.session.canary)),
            self._queued(),
            breaker.outlives(site),
        )

    def _punish(self, lease: Lease, setback: Setback, state: RetryState, known: Known) -> int:
        """Apply the exit's penalty, and slow the pace if it is to blame. Returns when a strike's cooldown ends."""
        exit, site, reason, cooldowns, pacer = (
            lease.exit,
            lease.site,
            setback.reason,
            self._cooldowns,
            self._broker.pacer,
        )
        if rules.slows_the_pace(setback, state, known):
            pacer.slow_down(site, lease.sent, known.last_success)
        if not (exit and (penalty := rules.penalty(setback, state, known, self._settings))):
            return 0
        match penalty.action:
            case "strike":
                return cooldowns.strike(exit, site, reason, penalty.seconds or 0, known.warm).until
            case "quarantine" if cooldown := cooldowns.quarantine(exit, site, "ban", reason, doubtful=True):
                seconds = round((cooldown.until - setback.at) / 1000)
                log.info("Exit quarantined", exit=exit.label, site=site, seconds=seconds, reason=reason)
                if known.cooldown and known.cooldown.warm and not known.health.odds.trial:
                    pacer.settle(site, keep=True)
                    if known.health.odds.chance:
                        pacer.slow_down(site, known.cooldown.since, known.last_success)
            case "wait":
                cooldowns.quarantine(exit, site, "limit", reason, penalty.seconds)
            case "new ip":
                cooldowns.replace_ip(exit)
            case "rest":
                cooldowns.proxy_failed(exit, reason)
            case "stumble":
                cooldowns.stumbled(exit, reason)
        return 0

    def _pardon(self, lease: Lease, state: RetryState, known: Known) -> None:
        """The request has failed wherever it went, so what was held against those exits is taken back."""
        for id in state.blamed if len(state.blamed) > 1 or state.confirmed > 0 else ():
            if exit := self._broker.access.exits.by_id.get(id):
                self._cooldowns.pardon(exit, lease.site)
                self._cooldowns.revive(exit)
        if known.outlives and known.health.sampled:
            self._breaker.update(lease.site, lambda old: replace(old, sampled=max(0, old.sampled - state.refusals)))

    async def _control(self, download: Download, lease: Lease, setback: Setback) -> bool | None:
        """Whether the exit that was refused is served another page."""
        session = download.session if setback.bound else None
        request = self._unpack(session.canary if session else b"", lease.site)
        if not request:
            session, request = None, self._unpack(self._breaker.canary(lease.site), lease.site)
        if not (request := request or self._front_page(download, lease)):
            return None
        control = await self.prober.send(request, lease.need._replace(exit=setback.exit), session)
        if control and control.served:
            self.served(control.lease, RetryState())
        elif control:
            # A lone session has no other traffic to show that the site is well.
            if setback.bound and self._breaker.last_success(lease.site) < download.state.first_refused:
                await self._witness(download, lease, front_page=True)
            failure = self.setback(download, control.lease, "error", setback.reason)
            if control.refusal:
                failure = self.refusal(download, control.lease, control.refusal.verdict)
            if self.blame(download, control.lease, failure._replace(control=True)):
                await self._check_pause(download, lease, setback)
        return control and control.served

    async def _check_pause(self, download: Download, lease: Lease, setback: Setback) -> bool | None:
        """Ask through any exit whether the site is really down. True if the one that has just failed was served."""
        site, before = lease.site, self._breaker.of(lease.site)
        if not self._broker.access.count_usable(lease.need):
            self._cooldowns.pardon_doubtful(site)
        blind = setback.bound or setback.at > before.paused + _BLIND_PAUSE
        if before.proven and (witness := await self._witness(download, lease, front_page=blind)):
            return witness.exit is lease.exit or None
        self._cooldowns.pardon_doubtful(site)
        if before.paused == before.last and not before.verdict:
            log.warning("Most requests to the site are failing, so it is paused", site=site, reason=before.reason)
        return None

    async def _witness(self, download: Download, lease: Lease, front_page: bool) -> Lease | None:
        """The lease of a control through any exit, if it was served."""
        request = self._unpack(self._breaker.canary(lease.site), lease.site)
        if not (request := request or (self._front_page(download, lease) if front_page else None)):
            return None
        last_tier = need_of(request, self._hooks, step=len(TIERS))
        control = await self.prober.send(request, Need(lease.site, last_tier.tier, last_tier.country))
        if not (control and control.served):
            return None
        self.served(control.lease, RetryState())
        return control.lease

    def _unpack(self, packed: bytes, site: str) -> Request | None:
        request = self._hooks.unpack(packed) if packed else None
        return request if request and self._hooks.site(request.url) == site else None

    def _front_page(self, download: Download, lease: Lease) -> Request | None:
        return (
            self._robots.front_page(download.request) if self._hooks.site(download.request.url) == lease.site else None
        )

    async def is_missing_everywhere(self, lease: Lease, expect: str, wait: bool) -> bool:
        """Count a page that lacks its `expect`, and say whether that may be the whole site's fault.

        With `wait`, other requests get the time to show that, so that a redesign fails none of them.
        """
        site, breaker, clock = lease.site, self._breaker, self._broker.clock
        if breaker.outlives(site):
            return False
        now = clock.now()
        breaker.update(site, lambda old: health.after_miss(old, expect, now))
        quiet = 1000 * (_MISS_QUIET + self._record.overdue(site) / 2) + self._broker.pacer.of(site).interval
        longest = 0
        while (run := breaker.of(site).misses.get(expect)) and run.since <= now and run.pages < health.MISSES:
            if not wait or self._queued() <= run.pages or clock.now() > run.last + quiet:
                return False
            longest = run.pages
            await asyncio.sleep(_MISS_POLL)
        if not run or run.since > now:
            return longest >= _BLIP
        if not breaker.of(site).paused or clock.now() >= breaker.of(site).hold:
            now, request = clock.now(), self._unpack(self._matched.get((site, expect), b""), site)
            breaker.update(site, lambda old: health.after_many_misses(old, expect, now, bool(request)))
            control = request and await self.prober.send(request, lease.need._replace(exit="", owner=""))
            if control and control.served:
                self.served(control.lease, RetryState(), expect=expect)
                return False
        return True
