"""What follows a failed attempt: the blame, the probes that the policy asks for, and the request's next step."""

from msgspec.structs import replace

from crawler.base.logs import get_logger
from crawler.broker import Broker, Lease, Need
from crawler.download.chain import Chain
from crawler.download.circuit_breaker import CircuitBreaker
from crawler.download.download import Download
from crawler.download.failures import FailurePolicy
from crawler.download.hooks import Hooks
from crawler.download.outcomes import Again, Fail, RetryState, SessionLost
from crawler.download.policy import requests
from crawler.download.policy.facts import BLAMELESS, REFUSALS, Case, Setback
from crawler.download.prober import Prober
from crawler.download.robots import RobotsGate
from crawler.download.routes import has_next_tier, need_of
from crawler.proxies import TIERS
from crawler.web import Request

_BLIND_PAUSE = 10_000
"""A site with no request to repeat is asked for its front page, once it has been paused for this long."""
log = get_logger()


class Recovery:
    """Finds out whose fault a failed attempt was, and returns the request's next step."""

    def __init__(
        self,
        broker: Broker,
        hooks: Hooks,
        breaker: CircuitBreaker,
        policy: FailurePolicy,
        prober: Prober,
        robots: RobotsGate,
    ) -> None:
        self._broker, self._hooks, self._breaker = broker, hooks, breaker
        self._policy, self._prober, self._robots = policy, prober, robots

    async def after(self, download: Download, chain: Chain, setback: Setback) -> Again | Fail | SessionLost:
        policy, lease, probe_served = self._policy, chain.lease, None
        if not lease or setback.kind in BLAMELESS:
            download.state, step = requests.next_step(policy.case(download, chain, setback))
            return step
        if lease.exit and has_next_tier(download, self._hooks):
            setback = replace(setback, tier=lease.need.tier or "")
        was_paused = self._breaker.of(lease.site).paused
        pauses = policy.blame(download, chain, setback)
        case = policy.case(download, chain, setback)
        if pauses:
            probe_served = await self._probe_site(download, lease, case)
        elif requests.needs_probe(case):
            probe_served = await self._probe_exit(download, lease, case)
        latest = policy.case(download, chain, setback)
        if was_paused:  # The failure belongs to the outage, even if that has ended since.
            latest = replace(latest, health=case.health)
        download.state, step = requests.next_step(latest, probe_served)
        if isinstance(step, Fail):
            policy.pardon(lease.site, download.state)
        elif isinstance(step, SessionLost) and lease.exit and case.kind in REFUSALS:
            self._broker.cooldowns.session_lost(lease.exit, lease.site, download.request.url, self._broker.access.exits)
        return step

    async def _probe_exit(self, download: Download, lease: Lease, case: Case) -> bool | None:
        """Whether the exit that was refused is served another page. None if that could not be found out."""
        session = download.session if case.bound else None
        if not (request := session and self._prober.unpack(session.canary, lease.site)):
            session, request = None, self._site_canary(download, lease.site, or_front_page=True)
        if not (probe := request and await self._prober.send(request, lease.need._replace(exit=case.exit), session)):
            return None
        if probe.served:
            self._policy.served(probe.served, RetryState())
            return True
        # A lone session has no other traffic to show that the site is well.
        if case.bound and self._breaker.last_success(lease.site) < download.state.first_refused:
            await self._probe_any_exit(download, lease.site, or_front_page=True)
        failure = Setback("error", case.reason, probe=True)
        if verdict := probe.refusal and probe.refusal.verdict:
            failure = Setback(verdict.kind, verdict.reason, verdict.retry_after, probe=True)
        if self._policy.blame(download, probe.chain, failure):
            await self._probe_site(download, lease, case)
        return False

    async def _probe_site(self, download: Download, lease: Lease, case: Case) -> bool | None:
        """Ask whether a site that has been paused is really down. True if the exit that has just failed was served."""
        site, health, cooldowns = lease.site, self._breaker.of(lease.site), self._broker.cooldowns
        if not self._broker.access.count_usable(lease.need):
            cooldowns.pardon_doubtful(site)
        blind = case.bound or case.now > health.paused + _BLIND_PAUSE
        if health.proven and (served := await self._probe_any_exit(download, site, or_front_page=blind)):
            return served.exit is lease.exit or None
        cooldowns.pardon_doubtful(site)
        if health.paused == health.last and not health.verdict:
            log.warning("Most requests to the site are failing, so it is paused", site=site, reason=health.reason)
        return None

    async def _probe_any_exit(self, download: Download, site: str, or_front_page: bool) -> Lease | None:
        """The probe's lease, if it was served."""
        if not (request := self._site_canary(download, site, or_front_page)):
            return None
        last_tier = need_of(request, self._hooks, step=len(TIERS))
        probe = await self._prober.send(request, Need(site, last_tier.tier, last_tier.country))
        if probe and probe.served:
            self._policy.served(probe.served, RetryState())
        return probe.served if probe else None

    def _site_canary(self, download: Download, site: str, or_front_page: bool) -> Request | None:
        canary = self._prober.unpack(self._breaker.canary(site), site)
        if canary or not or_front_page or self._hooks.site(download.request.url) != site:
            return canary
        return self._robots.front_page(download.request)
