"""The downloader: robots.txt, lease, pace, fetch, redirects, judgement, and the decision to retry."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from crawler.bans import Verdict
from crawler.base.errors import Banned, CrawlerError, Retry
from crawler.broker import Broker, Lease, LeaseLost, Need
from crawler.download.chain import Chain, Refused
from crawler.download.circuit_breaker import CircuitBreaker
from crawler.download.outcomes import Again, Done, Fail, Outcome, Postponed, RetryState, SessionLost, Skipped
from crawler.download.policy import FailurePolicy
from crawler.download.prober import Prober
from crawler.download.robots import MemoryNotes, Notes, RobotsGate, Rules
from crawler.download.routes import need_of, tiers_of
from crawler.download.sender import Sender
from crawler.download.sessions import Session
from crawler.transport import FetchError
from crawler.web import Request, Response

Handler = Callable[[Response], Awaitable[Any]]
"""The caller's use of a page. It may raise `Banned` or `Retry`, so the page counts as served only after it."""

_RETRIED = (408, 425, 500, 502, 503, 504, 507, 509, *range(520, 531))
_SESSION_FAULTS = 2
_ERRORS_PER_TIER = 2


class Listener:
    """Told when a download starts and stops waiting, for a caller that counts how many are at work."""

    __slots__ = ()

    def stall(self) -> None:
        """It has to wait, for an exit or for robots.txt."""

    def activate(self) -> None:
        """It has an exit, or an answer."""


@dataclass(slots=True)
class Download:
    """One request on its way, and all that is carried from one attempt to the next."""

    request: Request
    state: RetryState = field(default_factory=RetryState)
    session: Session | None = None
    listener: Listener = field(default_factory=Listener)
    follow_redirects: bool = True
    accept_refusals: bool = False
    """Any answer is final: a refusal comes back with its `verdict`, and counts against no exit."""
    repeatable: bool = True
    """If false, it is not sent again once it may have reached the site."""
    obeys_robots: bool = True
    """If false, robots.txt is not asked, whatever the settings say."""
    response: Response | None = None
    """The site's latest answer, even if it was a refusal."""
    via: str = ""
    """Where the latest answer came from: an exit's label, "direct" or "cache"."""
    reason: str = ""
    """Why the latest attempt got no answer."""


class Downloader:
    """Downloads requests through a broker's exits. `run` must be running meanwhile."""

    def __init__(
        self,
        broker: Broker,
        sender: Sender,
        *,
        keep_alive: bool,
        notes: Notes | None = None,
        robots_rules: dict[str, Rules] | None = None,
        queued: Callable[[], int] = lambda: 0,
    ) -> None:
        """With `keep_alive`, more work may always come, so a site that refuses everything only fails its requests.

        `notes` is where robots.txt is shared with other processes, and `robots_rules` what this one knows already.
        `queued` says how many requests the caller has waiting.
        """
        self.broker, self.sender = broker, sender
        self.robots = RobotsGate(broker, sender, notes or MemoryNotes(), robots_rules or {})
        self.breaker = CircuitBreaker(broker, queued, keep_alive)
        self._prober = Prober(broker, sender, self.breaker)
        self._policy = FailurePolicy(sender.settings.engine, sender.stats, broker, self.breaker, self._prober)
        self._hooks, self._stats = sender.hooks, sender.stats

    async def run(self) -> None:
        """Probe the sites that are paused, until cancelled."""
        try:
            await self._prober.run()
        finally:
            await self.robots.close()

    async def download(self, download: Download, handler: Handler | None = None) -> Done | Fail | Skipped | SessionLost:
        """Make attempts until the request has ended, one way or another."""
        while True:
            match outcome := await self.attempt(download, handler):
                case Again(delay=delay) | Postponed(seconds=delay):
                    await asyncio.sleep(delay)
                case _:
                    return outcome

    async def attempt(self, download: Download, handler: Handler | None = None) -> Outcome:
        """Make one attempt. Raises NoExit if the pool has no exit of the kind needed, and whatever a hook raises."""
        need = need_of(download.request, self._hooks, download.state.step)
        if self._can_move_up(download) and self._tier_is_spent(need):
            return self._move_up(download, 0)
        with DownloadChain(self, download, need) as chain:
            try:
                outcome = await self._attempt(chain, download, handler)
            except LeaseLost:
                return Postponed()
            except Postponed as postponed:
                # A chain that has begun starts again from its first hop, which is no reason to ask for that often.
                return postponed if chain.lease else Postponed()
            except (Skipped, SessionLost) as ending:
                return ending
        if isinstance(outcome, Again) and chain.reached_site and not download.repeatable:
            return Fail(download.reason or "the request was refused, and may not be sent twice")
        if isinstance(outcome, Again) and not outcome.moved_up:
            self._stats.counters["retries"] += 1
        return outcome

    async def _attempt(self, chain: Chain, download: Download, handler: Handler | None) -> Outcome:
        try:
            return await self._answered(chain, download, await chain.follow(download.request), handler)
        except Refused as refusal:
            download.response = refusal.response
            if download.accept_refusals:
                refusal.response.verdict = refusal.verdict
                return Done(refusal.response)
            return await self._refused(chain, download, refusal.verdict)
        except FetchError as error:
            download.reason = error.reason
            return self._errored(chain, download, error)

    async def _answered(self, chain: Chain, download: Download, response: Response, handler: Handler | None) -> Outcome:
        lease, status = chain.lease, response.status
        download.response, download.via = response, download.via if lease else "cache"
        download.listener.activate()
        chain.release(good=status not in _RETRIED)
        if status in _RETRIED and lease and not download.accept_refusals:
            self._accept(chain, download, response)
            return self._policy.site_erred(lease, download.state, f"status {status}")
        try:
            result = await handler(response) if handler else None
        except Banned as ban:
            if not lease:
                raise CrawlerError(f"the cached page is a refusal ({ban.reason}); clear the cache") from None
            self._prober.handler_bans.add(lease.site)
            raise chain.refusal(Verdict(ban.reason), response) from None
        except Retry as retry:
            self._accept(chain, download, response, cache=False)
            return self._policy.spend(lease, download.state, retry.reason)
        except Exception:
            self._accept(chain, download, response)
            raise
        self._accept(chain, download, response)
        return Done(response, result)

    def _accept(self, chain: Chain, download: Download, response: Response, cache: bool = True) -> None:
        """The site has answered, and no one has called it a refusal."""
        request, session = download.request, download.session
        chain.count(response)
        if chain.lease and response.status not in _RETRIED:
            # Only what asks for nothing but a page, in nobody's session, may be sent again as a probe.
            plain = request.method == "GET" and not session and chain.lease.site == chain.need.site
            self._policy.served(chain.lease, download.state, self._hooks.pack(request) if plain else b"")
        if session:
            session.begin()
            self._policy.session_served(request.url)
        if cache:
            chain.save_to_cache()

    def _can_move_up(self, download: Download) -> bool:
        if download.session and download.session.begun:
            return False
        return download.state.step + 1 < len(tiers_of(download.request, self._hooks))

    def _tier_is_spent(self, need: Need) -> bool:
        """Not while its refusals may yet prove an outage: the whole queue would move to the dearer tier."""
        access, breaker = self.broker.access, self.breaker
        if access.is_direct(need.tier, need.country) or access.count_usable(need):
            return False
        return not breaker.awaiting_next_tier(breaker.of(need.site), need)

    def _move_up(self, download: Download, delay: float) -> Again:
        download.state.step += 1
        download.state.pushback = 0
        return Again(delay, moved_up=True)

    async def _refused(self, chain: Chain, download: Download, verdict: Verdict) -> Again | Fail:
        lease, policy, session = chain.lease, self._policy, download.session
        assert lease
        if lease.exit and self._can_move_up(download) and not self.breaker.of(lease.site).paused:
            policy.escalated(lease, download.state, verdict)
            return self._move_up(download, verdict.retry_after or 0)
        bound = bool(session and session.begun and lease.exit)
        decision = await policy.refused(lease, download.state, verdict, bound=bound)
        if bound and lease.exit and verdict.kind == "ban":
            policy.session_refused(lease, download.request.url)
            raise SessionLost(f"its exit {lease.exit.label} is banned: {verdict.reason}")
        return decision

    def _errored(self, chain: Chain, download: Download, error: FetchError) -> Again | Fail:
        lease, session, state = chain.lease, download.session, download.state
        if not lease or error.fault == "request":
            return Fail(error.reason)
        decision = self._policy.errored(lease, state, error)
        # Some sites refuse a tier by dropping its connections.
        health = self.breaker.of(lease.site)
        worn = state.tries >= (_ERRORS_PER_TIER if health.proven else 1) or isinstance(decision, Fail)
        if worn and lease.exit and self._can_move_up(download):
            state.tries = 0
            return self._move_up(download, 0)
        if session and session.begun and lease.exit and error.fault in ("proxy", "gateway"):
            dead = state.faults >= _SESSION_FAULTS or isinstance(decision, Fail)
            # That a proxy cannot reach a site says nothing of the proxy, if nobody can.
            if dead and (error.fault == "proxy" or (health.proven and not health.paused)):
                raise SessionLost(f"its proxy {lease.exit.label} is dead: {error.reason}")
        return decision


class DownloadChain(Chain):
    """The chain of a caller's request. The caller and robots.txt must allow each hop, and its session holds."""

    def __init__(self, downloader: Downloader, download: Download, need: Need) -> None:
        super().__init__(downloader.broker, downloader.sender, need, download.session.jar if download.session else None)
        self._download, self._robots, self._breaker = download, downloader.robots, downloader.breaker

    def follows(self, hop: Request) -> bool:
        return self._download.follow_redirects

    def on_wait(self) -> None:
        self._download.listener.stall()

    def on_lease(self, lease: Lease) -> None:
        download = self._download
        download.via = lease.exit.label if lease.exit else "direct"
        download.listener.activate()
        if download.session:
            download.session.bind(lease)

    def before_hop(self, hop: Request) -> Awaitable[None] | None:
        request, session, hooks, last = self._download.request, self._download.session, self._sender.hooks, self.lease
        if hop is not request and not request.is_file and not hooks.allows(hop.url):
            raise Skipped("offsite")
        site = self.need.site if hop is request else hooks.site(hop.url)
        if last and last.site != site:
            self._breaker.worked(last.site, last.sent, b"")
        if reason := self._breaker.gave_up(site):
            raise FetchError(reason, "request")
        if session:
            self.need = session.route(self.need._replace(site=site))
        if not (self._sender.settings.robots.obey and self._download.obeys_robots):
            return None
        # To postpone a later hop would be to send the POST again.
        return self._robots.check(hop, self.need, self.on_wait, patient=bool(last) and request.method != "GET")
