"""One claim, to one commit: fetching its request, and choosing how to settle by what came of that."""

import asyncio
import traceback
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from crawler.bans import Verdict
from crawler.base.errors import Banned, CrawlerError, Retry, StoreError
from crawler.broker.lease import Lease, LeaseLost, Need, NoExit
from crawler.engine.common.retries import Again, Fail
from crawler.engine.common.routes import lane_of, need_of, tiers_of
from crawler.engine.fetching.chain import Chain, Postponed, Skipped
from crawler.engine.fetching.sending import MISSING, Refused
from crawler.engine.working.lanes import Ticket
from crawler.engine.working.sessions import Session, SessionLost
from crawler.engine.working.settlement import Settlement, is_stopping
from crawler.spider import decode_request
from crawler.store.job import Commit
from crawler.transport import FetchError
from crawler.web import Failure, Request, Response, fingerprint

if TYPE_CHECKING:
    from crawler.engine.working.crew import Crew

_RETRIED = (408, 425, 500, 502, 503, 504, 507, 509, *range(520, 531))
_SESSION_FAULTS = 2
_ERRORS_PER_TIER = 2


async def visit(crew: "Crew", ticket: Ticket, session: Session | None) -> Commit:
    """Whatever goes wrong in the spider's code, or with this one request, fails this request only."""
    settle, request = Settlement(crew, ticket.claim, session), None
    try:
        request = decode_request(ticket.claim.payload, crew.kit.spider)
        return await _Visit(crew, ticket, request, settle).run()
    except StoreError:
        raise
    except (Exception, asyncio.CancelledError) as error:
        if is_stopping():
            raise
        if isinstance(error, CrawlerError):
            return await settle.fail(request, str(error), error)
        reason = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
        return await settle.fail(request, reason, error, traceback.format_exc())


class _Visit:
    def __init__(self, crew: "Crew", ticket: Ticket, request: Request, settle: Settlement) -> None:
        self._crew, self._kit, self._ticket, self._claim = crew, crew.kit, ticket, ticket.claim
        self._request, self._settle = request, settle
        self._history, self._session = settle.history, settle.session

    async def run(self) -> Commit:
        crew, request, session = self._crew, self._request, self._session
        if self._claim.crashes and (reason := await crew.isolation.verdict(self._claim)):
            return await self._settle.fail(self._request, reason, errback=False)
        if session and session.restarts and session.is_redundant(self._claim.id, request):
            return self._settle.done()
        if session and session.lost:
            return await self._settle.fail(self._request, session.lost)
        need = need_of(request, self._kit.spider, self._history.step)
        if self._can_escalate() and self._tier_is_spent(need):
            return self._escalate(0)
        with Chain(self._kit, crew.broker, crew.sender, need, session.jar if session else None) as chain:
            chain.permit, chain.on_wait, chain.on_lease = self._permit, self._ticket.stall, self._leased
            try:
                return await self._attempt(chain)
            except SessionLost as loss:
                chain.release(good=False)
                assert session
                return await self._settle.lose_session(session, request, loss.reason)

    async def _attempt(self, chain: Chain) -> Commit:
        try:
            return await self._answer(chain, await chain.follow(self._request))
        except Refused as refusal:
            self._settle.response = refusal.response
            decision = await self._refused(chain, refusal.verdict)
        except FetchError as error:
            decision = self._errored(chain, error)
        except Skipped as skip:
            self._kit.tally.counters[f"skipped:{skip.why}"] += 1
            return self._settle.done()
        except LeaseLost:
            return self._settle.again(0)
        except (Postponed, NoExit) as error:
            if isinstance(error, NoExit) and not self._crew.pool_may_refill(error):
                raise
            self._crew.frontier.lanes.rest(self._ticket.lane)
            # A chain that has begun starts again from its first hop, which is no reason to ask for that often.
            delay = error.seconds if isinstance(error, Postponed) and chain.lease else 0
            return self._settle.again(max(delay, 0.3 if self._claim.session_state else 0))
        chain.release(good=False)
        if isinstance(decision, Commit):
            return decision
        return await self._decide(decision)

    async def _decide(self, decision: Again | Fail) -> Commit:
        if isinstance(decision, Fail):
            return await self._settle.fail(self._request, decision.reason)
        self._kit.tally.counters["retries"] += 1
        return self._settle.again(decision.delay)._replace(to_back=decision.to_back)

    def _permit(self, chain: Chain, hop: Request) -> Awaitable[None] | None:
        kit = self._kit
        if hop is not self._request and not kit.spider.allows(hop.url):
            raise Skipped("offsite")
        last, site = chain.lease, chain.need.site if hop is self._request else kit.spider.site(hop.url)
        if last and last.site != site:
            self._crew.health.worked(last.site, last.sent, b"")
        if reason := self._crew.health.gave_up(site):
            raise FetchError(reason, "request")
        if self._session:
            chain.need = self._session.route(chain.need._replace(site=site))
        if not kit.settings.robots.obey:
            return None
        # To postpone a later hop would be to send the POST again.
        patient = bool(last) and self._request.method != "GET"
        return self._crew.robots.check(hop, chain.need, self._ticket.stall, patient)

    def _leased(self, lease: Lease) -> None:
        self._ticket.activate()
        if self._session:
            self._session.bind(lease)

    async def _answer(self, chain: Chain, response: Response) -> Commit:
        crew, request, lease, status = self._crew, response.request, chain.lease, response.status
        self._settle.response = response
        self._ticket.activate()
        chain.release(good=status not in _RETRIED)
        harvest = None
        try:
            if status < 300:
                callback = request.callback or self._kit.spider.parse
                # A restarted session fetches its pages again, and must not store their items again.
                page = fingerprint(self._request) if self._session and not request.dont_filter else b""
                harvest = await self._settle.call(lambda: callback(response, **request.cb_kwargs), request, page)
            elif status in MISSING and (errback := request.errback):
                failure = Failure(request, f"status {status}", response)
                harvest = await self._settle.call(lambda: errback(failure), request)
        except Banned as ban:
            if not lease:
                raise CrawlerError(f"the cached page is a refusal ({ban.reason}); clear the cache") from None
            crew.inquiry.callback_bans.add(lease.site)
            raise crew.sender.refuse(lease, Verdict(ban.reason), response) from None
        except Retry as retry:
            self._answered(chain, response, keep=False)
            return await self._decide(crew.blame.spend(lease, self._history, retry.reason))
        except Exception:
            self._answered(chain, response, keep=True)
            raise
        self._answered(chain, response, keep=True)
        if status in _RETRIED and lease:
            return await self._decide(crew.blame.site_erred(lease, self._history, f"status {status}"))
        if status >= 300 and status not in MISSING:
            return await self._settle.fail(self._request, f"status {status}")
        if status in MISSING:
            self._kit.tally.counters["missing"] += 1
        return self._settle.done(harvest)

    def _answered(self, chain: Chain, response: Response, keep: bool) -> None:
        """The site has answered, and no one has called it a refusal."""
        chain.count(response)
        if chain.lease and response.status not in _RETRIED:
            # Only what asks for nothing but a page, in nobody's session, may be sent again as a probe.
            plain = self._request.method == "GET" and not self._session
            same_site = chain.lease.site == chain.need.site
            self._crew.blame.served(chain.lease, self._history, self._claim.payload if plain and same_site else b"")
        if self._session:
            self._session.begin()
            self._crew.blame.session_served(self._request.url)
        if keep and (cache := self._kit.cache):
            for page in chain.to_cache:
                cache.put(page.request, page)

    def _can_escalate(self) -> bool:
        if self._session and self._session.begun:
            return False
        return self._history.step + 1 < len(tiers_of(self._request, self._kit.spider))

    def _tier_is_spent(self, need: Need) -> bool:
        """Not while its refusals may yet prove an outage: the whole queue would move to the dearer tier."""
        access, health = self._crew.broker.access, self._crew.health
        if access.is_direct(need.tier, need.country) or access.count_usable(need):
            return False
        return not health.awaiting_next_tier(health.of(need.site), need)

    def _escalate(self, delay: float) -> Commit:
        self._history.step += 1
        self._history.pushback = 0
        lane = lane_of(need_of(self._request, self._kit.spider, self._history.step))
        return self._settle.again(delay)._replace(lane=lane)

    async def _refused(self, chain: Chain, verdict: Verdict) -> Again | Fail | Commit:
        lease, blame, session = chain.lease, self._crew.blame, self._session
        assert lease
        paused = self._crew.health.of(lease.site).paused
        if lease.exit and self._can_escalate() and not paused:
            blame.escalated(lease, self._history, verdict)
            return self._escalate(verdict.retry_after or 0)
        bound = bool(session and session.begun and lease.exit)
        decision = await blame.refused(lease, self._history, verdict, bound=bound)
        if bound and lease.exit and verdict.kind == "ban":
            blame.session_refused(lease, self._request.url)
            raise SessionLost(f"its exit {lease.exit.label} is banned: {verdict.reason}")
        return decision

    def _errored(self, chain: Chain, error: FetchError) -> Again | Fail | Commit:
        lease, session = chain.lease, self._session
        if not lease or error.fault == "request":
            return Fail(error.reason)
        decision = self._crew.blame.errored(lease, self._history, error)
        # Some sites refuse a tier by dropping its connections.
        health = self._crew.health.of(lease.site)
        worn = self._history.tries >= (_ERRORS_PER_TIER if health.proven else 1) or isinstance(decision, Fail)
        if worn and lease.exit and self._can_escalate():
            self._history.tries = 0
            return self._escalate(0)
        if session and session.begun and lease.exit and error.fault in ("proxy", "gateway"):
            dead = self._history.faults >= _SESSION_FAULTS or isinstance(decision, Fail)
            # That a proxy cannot reach a site says nothing of the proxy, if nobody can.
            if dead and (error.fault == "proxy" or (health.proven and not health.paused)):
                raise SessionLost(f"its proxy {lease.exit.label} is dead: {error.reason}")
        return decision
