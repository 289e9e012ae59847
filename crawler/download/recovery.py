"""What becomes of a request whose attempt has failed: the policy's next step, its next tier, or its session's end."""

from crawler.bans import Verdict
from crawler.broker import Broker, Need
from crawler.download.chain import Chain, Lacking, VendorAnswer
from crawler.download.circuit_breaker import CircuitBreaker
from crawler.download.download import Download
from crawler.download.failures import FailurePolicy
from crawler.download.hooks import SECRET_HEADERS
from crawler.download.outcomes import Again, Fail, SessionLost
from crawler.download.policy.facts import Kind
from crawler.download.policy.rules import ERRORS_PER_TIER, SESSION_FAULTS
from crawler.download.routes import tiers_of
from crawler.download.sender import Sender
from crawler.transport import FetchError


class Recovery:
    """Turns what a chain raised into a setback for the policy, unless the request's tiers or session settle it."""

    def __init__(self, broker: Broker, sender: Sender, breaker: CircuitBreaker, policy: FailurePolicy) -> None:
        self._broker, self._breaker, self._policy = broker, breaker, policy
        self._hooks, self._stats = sender.hooks, sender.stats

    def can_move_up(self, download: Download) -> bool:
        if download.session and download.session.begun:
            return False
        return download.state.step + 1 < len(tiers_of(download.request, self._hooks))

    def tier_is_spent(self, need: Need) -> bool:
        """Whether the tier has no usable exit left, so that the request should move up without trying it.

        False while its refusals may yet prove an outage: the whole queue would move to the dearer tier.
        """
        access = self._broker.access
        if access.is_direct(need.tier, need.country) or access.count_usable(need):
            return False
        return not self._breaker.awaits_next_tier(need)

    def move_up(self, download: Download, delay: float) -> Again:
        download.state.step += 1
        download.state.pushback = 0
        return Again(delay, moved_up=True)

    async def lacking(self, chain: Chain, download: Download, lacking: Lacking) -> Again | Fail:
        """The next step for a page that several exits got without its `expect`. None of them is to blame."""
        assert chain.lease and download.request.expect
        download.response = lacking.response
        self._stats.keep_page(lacking.response, lacking.verdict.rule, lacking.verdict.reason, download.via)
        if await self._policy.is_missing_everywhere(chain.lease, download.request.expect, wait=True):
            return Again(to_back=True)
        return Fail(f"{lacking.verdict.reason}, through more than one exit")

    async def refused(self, chain: Chain, download: Download, verdict: Verdict) -> Again | Fail:
        lease, request, session, policy = chain.lease, download.request, download.session, self._policy
        assert lease
        if verdict.rule == "login-address":
            # Where the request had signed in, the login page is about the account, and not about the exit.
            if session and (session.begun or request.method != "GET"):
                raise SessionLost(verdict.reason)
            if request.method != "GET" or any(map(request.header, SECRET_HEADERS)):
                return Fail(verdict.reason)
        if lease.exit and self.can_move_up(download) and not self._breaker.of(lease.site).paused:
            setback = policy.refusal(download, lease, verdict)
            policy.blame(download, lease, setback._replace(left_tier=lease.need.tier or ""))
            return self.move_up(download, verdict.retry_after or 0)
        if (
            verdict.rule == "expect"
            and request.expect
            and (not download.state.missed or self._breaker.of(lease.site).paused)
        ):
            download.state.missed = True
            if await policy.is_missing_everywhere(lease, request.expect, wait=False):
                return Again(to_back=True)
        return await policy.failed(download, lease, policy.refusal(download, lease, verdict))

    async def errored(self, chain: Chain, download: Download, error: FetchError) -> Again | Fail:
        lease, session = chain.lease, download.session
        if not lease or error.fault == "request":
            return Fail(error.reason)
        if error.fault == "browser":
            return self._policy.retry(download, lease.site, error.reason)
        overdue = error.fault == "network" and chain.timeout and chain.seconds >= chain.timeout
        kind: Kind = "vendor" if isinstance(error, VendorAnswer) else "overdue" if overdue else error.fault
        if kind == "network" and lease.exit and not error.sent:
            kind = "gateway"
        harmless = error.fault == "gateway" or not error.sent or download.request.method in ("GET", "HEAD")
        setback = self._policy.setback(download, lease, kind, error.reason)
        step = await self._policy.failed(download, lease, setback._replace(harmless=harmless))
        # Some sites refuse a tier by dropping its connections.
        health, state = self._breaker.of(lease.site), download.state
        worn = state.tries >= (ERRORS_PER_TIER if health.proven else 1) or isinstance(step, Fail)
        if worn and lease.exit and self.can_move_up(download):
            state.tries = 0
            return self.move_up(download, 0)
        if session and session.begun and lease.exit and error.fault in ("proxy", "gateway") and state.confirmed <= 0:
            dead = state.faults >= SESSION_FAULTS or isinstance(step, Fail)
            # That a proxy cannot reach a site says nothing of the proxy, if nobody can.
            if dead and (error.fault == "proxy" or (health.proven and not health.paused)):
                raise SessionLost(f"its proxy {lease.exit.label} is dead: {error.reason}")
        return step
