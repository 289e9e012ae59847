"""Whose fault a failed attempt was: the proxy's, the exit's, the URL's or the site's; and what follows from that."""

from crawler.bans import Verdict
from crawler.base.logs import get_logger, scrub
from crawler.broker import Broker, Lease, Suspect, Trouble
from crawler.download.circuit_breaker import CircuitBreaker
from crawler.download.outcomes import Again, Fail, RetryState, backoff
from crawler.download.prober import SHORT_QUARANTINE, Prober
from crawler.proxies.sharding import scatter
from crawler.reports.stats import Stats
from crawler.settings.schema import EngineSettings
from crawler.transport import FetchError

_REFUSALS_TO_DOUBT = 3
_REFUSALS_TO_DOUBT_NEW_IPS = 10
"""A gateway's probe leaves from another IP than the refusal did, and so proves much less."""
_FREE_FAULTS = 10
_MOST_BLAMED = 30
_SPARED = 3
_MOST_OF_A_SAMPLE = 6
_FALSE_CERTIFICATES = 3
_URL_MEMORY = 600_000
log = get_logger()


def _digest(url: str) -> str:
    return f"{scatter(url):x}"


class FailurePolicy:
    """Decides whether a failed attempt was the fault of the proxy, the URL or the site, and what happens next."""

    def __init__(
        self, engine: EngineSettings, stats: Stats, broker: Broker, health: CircuitBreaker, inquiry: Prober
    ) -> None:
        self._engine, self._stats = engine, stats
        self._broker, self._cooldowns, self._health, self._inquiry = broker, broker.cooldowns, health, inquiry
        self._working: set[str] = set()
        """The proxies that have carried a page since they last failed."""
        self._serial = 0

    def served(self, lease: Lease, history: RetryState, canary: bytes) -> None:
        self._health.worked(lease.site, lease.sent, canary)
        if lease.exit:
            self._working.add(lease.exit.id)
            if out_for := self._cooldowns.recovered(lease.exit, lease.site):
                self._stats.counters.update(recovered=1, recovery_ms=out_for)
        if history.pushback:
            # Only now is it known that the refusal was about the exit, and not about the URL.
            self._broker.pacer.slow_down(lease.site, history.pushback, self._broker.clock.now())

    async def refused(self, lease: Lease, history: RetryState, verdict: Verdict, *, bound: bool) -> Again | Fail:
        """Cooldown the exit and release it. A request that is `bound` to its exit cannot be tried through another."""
        exit, site, reason = lease.exit, lease.site, scrub(verdict.reason)
        if verdict.kind == "limit":
            return self._limited(lease, history, reason, verdict.retry_after)
        if not exit or (bound and verdict.kind == "outage"):
            return self.site_erred(lease, history, reason, verdict.kind)
        paused = self._health.of(site).paused
        if not paused:
            self._quarantine(lease, history, verdict.kind, reason)
        self._broker.release(lease)
        if verdict.kind == "ban" and not self._health.of(site).proven and self._spends_the_sample(lease, history):
            self._health.withdraw(site, history.blamed)
            self._pardon(lease, history)
            return Fail(f"{reason}; refused {history.sampled} times, by a site that has served nothing")
        if not (paused or bound) and self._in_doubt(lease, history) and await self._inquiry.probe(site, exit.id):
            return self._url_refused(lease, history, verdict.kind, reason)
        if not (paused or bound or self._health.canary(site)) and self._refused_amid_successes(site, history):
            history.pushback = 0
            self._pardon(lease, history)
            return self.spend(lease, history, reason)
        swapped = exit.proxy.rotating or (exit.replaceable and verdict.kind == "ban")
        self._suspect(lease, verdict.kind, reason, rested=not swapped)
        if not self._health.canary(site) and self._counts_unprobed(lease, history, verdict.kind):
            return self.spend(lease, history, reason)
        return self._again(site, backoff(self._engine, 1) if verdict.kind == "outage" else 0)

    def _spends_the_sample(self, lease: Lease, history: RetryState) -> bool:
        """In a job that would give up on the site for it, one URL may not make up a whole first sample."""
        history.sampled += 1
        self._note_blame(lease, history)
        return history.sampled >= _MOST_OF_A_SAMPLE and self._health.outlives_a_site

    def _refused_amid_successes(self, site: str, history: RetryState) -> bool:
        """With no probe to send, this is what shows a URL to be at fault."""
        often = history.refusals >= _REFUSALS_TO_DOUBT and history.warm_refusals >= _REFUSALS_TO_DOUBT - 1
        return often and self._health.last_success(site) > history.first_refused

    def escalated(self, lease: Lease, history: RetryState, verdict: Verdict) -> None:
        """The request moves up a tier, where it may turn out that the site refuses everyone."""
        assert lease.exit
        # From an exit that has never been served, a 429 may be about its tier, and the next tier's pace is fine.
        if verdict.kind == "limit" and lease.warm:
            self._broker.pacer.slow_down(lease.site, lease.sent, self._health.last_success(lease.site))
        self._quarantine(lease, history, verdict.kind, verdict.reason, verdict.retry_after)
        self._suspect(lease, verdict.kind, scrub(verdict.reason), rested=not lease.exit.replaceable, escalated=True)

    def session_served(self, url: str) -> None:
        refusals = self._broker.replica.refusals
        if refusals and refusals.get(key := _digest(url)):
            refusals.put(key, None, 0)

    def session_refused(self, lease: Lease, url: str) -> None:
        """A session cannot try a page through another exit, so sessions compare notes to find a URL at fault."""
        assert lease.exit
        refusals, key, id = self._broker.replica.refusals, _digest(url), lease.exit.id
        refusals.update(key, lambda old: tuple(dict.fromkeys([*(old or ()), id]))[-_REFUSALS_TO_DOUBT:], _URL_MEMORY)
        if len(blamed := refusals.get(key) or ()) >= _REFUSALS_TO_DOUBT:
            self._pardon(lease, RetryState(blamed=list(blamed)))

    def _counts_unprobed(self, lease: Lease, history: RetryState, kind: Trouble) -> bool:
        """With no probe to clear the exits, retries are all that ends a bad URL. A first sample ends otherwise."""
        health = self._health.of(lease.site)
        if not health.proven:
            return kind == "outage"
        return bool(health.paused) or history.refusals >= _REFUSALS_TO_DOUBT

    def _url_refused(self, lease: Lease, history: RetryState, kind: Trouble, reason: str) -> Again | Fail:
        """The exit that was refused has just been served another page."""
        history.confirmed += 1
        history.pushback = 0
        self._pardon(lease, history)
        certain = history.refusals > self._engine.retries or (kind == "ban" and history.confirmed > 1)
        if certain and history.refusals >= _REFUSALS_TO_DOUBT:
            return Fail(f"{reason}; refused {history.refusals} times, by exits that get other pages")
        return Again(backoff(self._engine, history.confirmed))

    def _quarantine(
        self, lease: Lease, history: RetryState, kind: Trouble, reason: str, seconds: float | None = None
    ) -> None:
        assert lease.exit
        reason = scrub(reason)
        if kind == "ban" and lease.warm and not history.refusals:
            history.pushback = lease.sent
        history.refusals += 1
        history.warm_refusals += lease.warm
        history.first_refused = history.first_refused or self._broker.clock.now()
        self._note_blame(lease, history)
        if rest := self._cooldowns.quarantine(lease.exit, lease.site, kind, reason, seconds):
            seconds = round((rest.until - self._broker.clock.now()) / 1000)
            log.info("Exit quarantined", exit=lease.exit.label, site=lease.site, seconds=seconds, reason=reason)

    def _in_doubt(self, lease: Lease, history: RetryState) -> bool:
        """The URL has been refused through several exits, or there is no other exit to compare with."""
        if lease.exit and lease.exit.replaceable:
            return history.refusals >= _REFUSALS_TO_DOUBT_NEW_IPS
        return history.refusals >= _REFUSALS_TO_DOUBT or (
            self._broker.pacer.configured(lease.site).quarantine > SHORT_QUARANTINE
            and not self._broker.access.count_usable(lease.need)
        )

    def _limited(self, lease: Lease, history: RetryState, reason: str, retry_after: float | None) -> Again | Fail:
        asked = None if retry_after is None else max(1.0, retry_after)
        rest = lease.exit and self._cooldowns.quarantine(lease.exit, lease.site, "limit", reason, asked)
        if not history.tries and not (rest and rest.strikes > 1):
            self._broker.pacer.slow_down(lease.site, lease.sent, self._health.last_success(lease.site))
        self._note_blame(lease, history)
        wait = asked or max(1.0, backoff(self._engine, history.tries + 1))
        self._suspect(lease, "limit", reason, rested=bool(rest), wait=wait)
        return self.spend(lease, history, reason, at_least=wait)

    def errored(self, lease: Lease, history: RetryState, error: FetchError) -> Again | Fail:
        exit, reason = lease.exit, scrub(error.reason)
        if error.fault == "request":
            return Fail(reason)
        if error.fault == "certificate":
            return self._certificate_failed(lease, history, reason)
        if error.fault == "stale" and history.stale < _FREE_FAULTS:
            history.stale += 1
            return Again()
        if exit and error.fault == "proxy":
            history.faults += 1
            self._working.discard(exit.id)
            return Again()
        if exit and not self._health.of(lease.site).paused and self._broker.access.count_usable(lease.need) > 1:
            # "Cannot reach the site" is the proxy's fault only while other proxies have not said the same.
            if error.fault == "gateway" and history.faults < (1 if exit.id in self._working else _FREE_FAULTS):
                history.faults += 1
                self._note_blame(lease, history)
                self._working.discard(exit.id)
                if exit.replaceable:
                    self._cooldowns.replace_ip(exit)
                else:
                    self._cooldowns.proxy_failed(exit, reason)
                self._suspect(lease, "proxy", reason, rested=not exit.replaceable)
                return self._again(lease.site, 0)
            if self._cooldowns.stumbled(exit, reason):
                self._note_blame(lease, history)
                self._suspect(lease, "proxy", reason, rested=True)
                return self.spend(lease, history, reason)
        return self.site_erred(lease, history, reason)

    def _certificate_failed(self, lease: Lease, history: RetryState, reason: str) -> Again | Fail:
        """The proxy may be forging it. It is the site's own if other exits are shown a bad one too."""
        others = self._broker.access.count_usable(lease.need) > 1
        if lease.exit and others and history.forgeries < _FALSE_CERTIFICATES:
            history.forgeries += 1
            self._note_blame(lease, history)
            self._cooldowns.proxy_failed(lease.exit, reason)
            return Again()
        self._pardon(lease, history)
        return Fail(reason)

    def site_erred(self, lease: Lease, history: RetryState, reason: str, kind: Trouble = "error") -> Again | Fail:
        self._suspect(lease, kind, reason, rested=False)
        return self.spend(lease, history, reason)

    def spend(self, lease: Lease | None, history: RetryState, reason: str, at_least: float = 0) -> Again | Fail:
        """Use up one retry, unless the site is paused. With no probe to end the pause, only a few are spared."""
        site = lease.site if lease else ""
        health = self._health.of(site)
        if health.paused and health.proven and (self._health.canary(site) or history.spared < _SPARED):
            history.spared += 1
        else:
            history.tries += 1
        if history.tries > self._engine.retries:
            if lease:
                self._pardon(lease, history, only_if_shared=True)
            return Fail(f"{reason}; tried {history.tries} times" if history.tries > 1 else reason)
        return self._again(site, max(at_least, backoff(self._engine, max(1, history.tries))))

    def _again(self, site: str, delay: float) -> Again:
        """While the site itself is in doubt, other requests go first: this one may be the cause."""
        health = self._health.of(site)
        return Again(delay, to_back=bool(health.paused) or not health.proven)

    def _note_blame(self, lease: Lease, history: RetryState) -> None:
        if lease.exit and lease.exit.id not in history.blamed:
            history.blamed = [*history.blamed[-_MOST_BLAMED:], lease.exit.id]

    def _pardon(self, lease: Lease, history: RetryState, only_if_shared: bool = False) -> None:
        if only_if_shared and len(history.blamed) < 2:
            return
        for id in history.blamed:
            if exit := self._broker.access.exits.by_id.get(id):
                self._cooldowns.pardon(exit, lease.site)
                self._cooldowns.revive(exit)
        history.blamed = []

    def _suspect(
        self, lease: Lease, kind: Trouble, reason: str, *, rested: bool, wait: float = 0, escalated: bool = False
    ) -> None:
        self._serial += 1
        exit = lease.exit.id if lease.exit and rested else ""
        left_tier = lease.need.tier if escalated else None
        suspect = Suspect(kind, reason, self._broker.clock.now(), exit, lease.warm, left_tier or "")
        self._health.suspect(lease.need, exit or f"{self._broker.membership.id} {self._serial}", suspect, wait)
