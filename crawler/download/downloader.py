"""The downloader: robots.txt, lease, pace, fetch, redirects, judgement, and the decision to retry."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from crawler.bans import Verdict
from crawler.base.errors import Banned, CrawlerError, Retry
from crawler.broker import Broker, LeaseLost, Need
from crawler.download.chain import Lacking, Refused, VendorAnswer
from crawler.download.circuit_breaker import CircuitBreaker
from crawler.download.download import Download
from crawler.download.download_chain import DownloadChain
from crawler.download.failures import FailurePolicy
from crawler.download.first_contacts import FirstContacts
from crawler.download.hedging import Hedger
from crawler.download.opinions import SecondOpinions
from crawler.download.outcomes import Again, Done, Fail, Outcome, Postponed, SessionLost, Skipped
from crawler.download.policy.facts import Setback
from crawler.download.policy.requests import RETRIED, moved_up
from crawler.download.prober import Prober
from crawler.download.recovery import Recovery
from crawler.download.redesigns import RedesignWatch
from crawler.download.robots import MemoryNotes, Notes, RobotsGate, Rules
from crawler.download.routes import has_next_tier, need_of
from crawler.download.sender import Sender
from crawler.download.setbacks import setback_of
from crawler.download.track_record import TrackRecord
from crawler.transport import FetchError
from crawler.web import Response

Handler = Callable[[Response], Awaitable[Any]]
"""The caller's use of a page. It may raise `Banned` or `Retry`, so the page counts as served only after it."""

_LAST_PAGES = 10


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
        self.breaker = breaker = CircuitBreaker(broker, keep_alive)
        self._record = record = TrackRecord(broker)
        self._hedger = hedger = Hedger(broker, record)
        self._contacts = contacts = FirstContacts(broker, record)
        self.robots = RobotsGate(
            broker, sender, hedger, record, contacts, breaker, notes or MemoryNotes(), robots_rules or {}
        )
        self._prober = prober = Prober(broker, sender)
        self._policy = policy = FailurePolicy(broker, sender, breaker, record, queued)
        self._recovery = Recovery(broker, sender.hooks, breaker, policy, prober, self.robots)
        self._redesigns = RedesignWatch(broker, breaker, record, policy, prober, queued)
        self._opinions = SecondOpinions(broker, sender, record, hedger, breaker, policy)
        self._hooks, self._stats, self._queued = sender.hooks, sender.stats, queued

    async def run(self) -> None:
        """Watch for overdue answers, until cancelled."""
        try:
            self.breaker.forget_earlier_runs()
            await self._hedger.run()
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
        if has_next_tier(download, self._hooks) and self.breaker.tier_is_spent(need):
            download.state = moved_up(download.state)
            return Again(moved_up=True)
        with self._chain(download, need) as chain:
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

    def _chain(self, download: Download, need: Need) -> DownloadChain:
        return DownloadChain(
            self.broker, self.sender, self.robots, self.breaker, self._record, self._contacts, download, need
        )

    async def _attempt(self, chain: DownloadChain, download: Download, handler: Handler | None) -> Outcome:
        try:
            return await self._answered(chain, download, await self._fetch(chain, download), handler)
        except Lacking as lacking:
            return await self._lacking(chain, download, lacking)
        except Refused as refusal:
            return await self._refused(chain, download, refusal)
        except FetchError as error:
            download.reason = error.reason
            step = await self._recovery.after(download, chain, setback_of(error, chain, download))
            if isinstance(error, VendorAnswer) and isinstance(step, Fail) and download.state.confirmed > 0:
                # Exits that get other pages agree on it, so it is the site's answer after all.
                return await self._answered(chain, download, error.response, handler, final=True)
            return step

    async def _lacking(self, chain: DownloadChain, download: Download, lacking: Lacking) -> Again | Fail:
        """The next step for a page that several exits got without its `expect`. None of them is to blame."""
        assert chain.lease and download.request.expect
        download.response = lacking.response
        self._stats.keep_page(lacking.response, lacking.verdict.rule, lacking.verdict.reason, download.via)
        if await self._redesigns.may_explain(chain.lease, download.request.expect, wait=True):
            return Again(to_back=True)
        return Fail(f"{lacking.verdict.reason}, through more than one exit")

    async def _refused(self, chain: DownloadChain, download: Download, refusal: Refused) -> Outcome:
        lease, expect, state = chain.lease, download.request.expect, download.state
        download.response, refusal.response.verdict = refusal.response, refusal.verdict
        if download.accept_refusals:
            return Done(refusal.response)
        if lease and expect and refusal.verdict.rule == "expect":
            # Each URL is counted once, and on its last tier.
            is_new = not (state.missed or (lease.exit and has_next_tier(download, self._hooks)))
            if is_new or self.breaker.of(lease.site).paused:
                state.missed = True
                if await self._redesigns.may_explain(lease, expect, wait=False):
                    return Again(to_back=True)
        return await self._recovery.after(download, chain, setback_of(refusal, chain, download))

    async def _fetch(self, chain: DownloadChain, download: Download) -> Response:
        """The page, through a proven exit if that matters, and with a second opinion if it is doubtful."""
        need, make_chain = chain.need, partial(self._chain, download)
        if self._wants_proven_exit(download, need):
            chain.preferred = self._record.best_exit(need, avoid=download.state.blamed)
        reviewed = self._opinions.applies_to(download)
        # A whole tier may be getting a block page, so the next tier's opinion is the one to have.
        chain.doubts_misses = reviewed and not has_next_tier(download, self._hooks)
        rival, miss = partial(make_chain, need) if download.may_be_hurried else None, None
        try:
            response = await self._hedger.follow(chain, download.request, rival)
        except Lacking as lacking:
            response, miss = lacking.response, lacking.verdict
        if not reviewed:
            return response
        return await self._opinions.review(download, chain, response, miss, make_chain)

    def _wants_proven_exit(self, download: Download, need: Need) -> bool:
        """Whether to prefer an exit that is known to work.

        A retry does, unless it is only the first at a site that refuses by chance. So do a job's last pages.
        """
        if download.session:
            return False
        if not download.state.failures:
            return bool(self.broker.replica.dead) and 0 < self._queued() <= _LAST_PAGES
        health = self.breaker.of(need.site)
        return not health.paused and download.state.failures > bool(health.odds.chance)

    async def _answered(
        self, chain: DownloadChain, download: Download, response: Response, handler: Handler | None, final: bool = False
    ) -> Outcome:
        lease, status = chain.lease, response.status
        download.response = response
        download.via = "cache" if not lease else lease.exit.label if lease.exit else "direct"
        download.listener.activate()
        chain.release(good=status not in RETRIED)
        if status in RETRIED and lease and not (download.accept_refusals or final):
            self._accept(chain, download, response)
            return await self._recovery.after(download, chain, Setback("error", f"status {status}"))
        try:
            result = await handler(response) if handler else None
        except Banned as ban:
            if not lease:
                raise CrawlerError(f"the cached page is a refusal ({ban.reason}); clear the cache") from None
            self._prober.handler_bans.add(lease.site)
            raise chain.refusal(Verdict(ban.reason), response) from None
        except Retry as retry:
            self._accept(chain, download, response, cache=False)
            return await self._recovery.after(download, chain, Setback("retry", retry.reason))
        except Exception:
            self._accept(chain, download, response)
            raise
        if (
            download.taken_on_trust
            and self._hooks.found_nothing(result)
            and self.broker.access.count_usable(chain.need) > 1
        ):
            chain.count(response)
            download.state.doubted, download.taken_on_trust = True, False
            return Again()
        if not final:
            self._accept(chain, download, response)
        return Done(response, result)

    def _accept(self, chain: DownloadChain, download: Download, response: Response, cache: bool = True) -> None:
        """Record an answer that no one has called a refusal: count it, tell the policy, and cache it."""
        request, session, lease = download.request, download.session, chain.lease
        chain.count(response)
        if lease and response.status not in RETRIED:
            # Only what asks for nothing but a page may be sent again as a probe, and a session's only by itself.
            plain = request.method == "GET" and download.repeatable and lease.site == chain.need.site
            kept = plain and not (request.is_file or (session and request.dont_filter))
            canary = self._hooks.pack(request) if kept else b""
            found = request.expect if response.status < 300 else None
            self._policy.served(lease, download.state, b"" if session else canary, found)
            if session and canary:
                session.state.canary = canary
            elif found and canary:
                self._redesigns.matched(lease.site, found, canary)
        if session:
            session.begin()
        if cache:
            chain.save_to_cache()
