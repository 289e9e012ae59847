"""A second opinion: fetching a doubtful page through another exit, to catch block pages that no signature knows.

A page is doubtful if it is unlike the site's others, lacks its `expect`, or is what its exit got for another URL.
`looks.py` remembers what that takes.
"""

import asyncio
from collections.abc import Awaitable, Callable
from random import sample
from time import monotonic

from crawler.bans import Verdict
from crawler.bans.shapes import alike
from crawler.base.bounded import keep_latest
from crawler.base.logs import get_logger, redact_url
from crawler.broker import Broker, Exit, Need
from crawler.download.blocks import LearntBlocks
from crawler.download.chain import Chain, Lacking, Refused
from crawler.download.circuit_breaker import CircuitBreaker
from crawler.download.download import Download
from crawler.download.failures import FailurePolicy
from crawler.download.hedging import Hedger
from crawler.download.looks import Page, SiteLooks, Trust
from crawler.download.outcomes import MISSING, Postponed, RetryState, Skipped
from crawler.download.policy.facts import BLAMELESS, Setback
from crawler.download.sender import Sender
from crawler.download.setbacks import setback_of
from crawler.download.track_record import TrackRecord
from crawler.transport import FetchError
from crawler.transport.verbatim import is_streamed
from crawler.web import Response

_MOST_FETCHES = 10
_AT_ONCE, _MOST_TURNS = 2, 6
"""It takes two agreements to learn a kind of page. A page waits for no more than six others."""
_POLL, _PATIENCE = 0.05, 3.0
"""Seconds. While other requests are under way, one of them may soon show which exit can be trusted."""

_MOST_SITES = 2000
log = get_logger()

MakeChain = Callable[[Need], Chain]

_OVERRULED = Verdict("another exit got a different page for the same URL", rule="second-opinion")
_LEARNT = Verdict("the page is like one that a second opinion showed to be a block", rule="second-opinion")


def _page(chain: Chain, response: Response, miss: Verdict | None) -> Page | None:
    """None if it came directly or from the cache."""
    lease = chain.lease
    return Page(response, chain, lease, lease.exit, miss) if lease and lease.exit else None


def _has_a_shape(response: Response) -> bool:
    """Whether it could be a block page in disguise. A rendered one has had its wait, and is too dear to repeat."""
    if response.status != 200 or response.rendered or is_streamed(response):
        return False
    return response.is_html or response.is_json or response.media_type == "text/plain" or not response.body


class SecondOpinions:
    """Decides what a doubtful page really is."""

    def __init__(
        self,
        broker: Broker,
        sender: Sender,
        record: TrackRecord,
        hedger: Hedger,
        breaker: CircuitBreaker,
        policy: FailurePolicy,
    ) -> None:
        self._broker, self._record, self._hedger = broker, record, hedger
        self._breaker, self._policy = breaker, policy
        self._enabled, self._stats = sender.settings.bans.second_opinion, sender.stats
        self._sites: dict[str, SiteLooks] = {}
        self._held, self._most_held = 0, 3 * sender.settings.engine.concurrency
        """Pages that are in memory until their opinion comes."""

    def applies_to(self, download: Download) -> bool:
        return self._enabled and download.is_plain_get and not download.accept_refusals

    async def review(
        self, download: Download, chain: Chain, response: Response, miss: Verdict | None, make_chain: MakeChain
    ) -> Response:
        """The real page, whose lease `chain` then has. Raises Lacking if it is really without its `expect`.

        Raises Refused if it is a block page that is known, or a miss on which no other exit can be asked.
        """
        if not (first := _page(chain, response, miss)) or not (miss or _has_a_shape(response)):
            if miss:
                raise chain.refusal(miss, response)
            return response
        looks = self._looks(first.lease.site)
        if not looks.see(first) or (not miss and self._needs_no_opinion(looks, download, first)):
            return response
        # A real page may be like a block, so a request is refused for that only once.
        if not download.state.refusals and looks.is_block(first):
            raise chain.refusal(miss or _LEARNT, response)
        # An exit that is not released as good makes way for others, which widens the census.
        chain.release(good=not (looks.has_learnt or looks.is_contested))
        # After a redesign every page is a miss, and the run must end before many have been fetched.
        if not miss:
            self._breaker.worked(first.lease)
            if self._held < self._most_held:
                download.listener.step_aside()
        pages = await self._gather(looks, first, lambda exit: self._fetch(download, first, exit, make_chain))
        download.listener.activate()
        if miss and len(pages) == 1:
            raise chain.refusal(miss, response)
        if first.thin and not (looks.winner(pages) or self._is_everyone(pages) or download.state.doubted):
            # The other exits are cooling down or have met an outage. A fresh attempt waits that out, as any does.
            download.state.doubted = True
            chain.count(response)
            raise Postponed(_PATIENCE)
        winner = self._settle(looks, download, pages)
        chain.adopt(winner.chain)
        if winner.miss:
            raise Lacking(winner.miss, winner.response)
        return winner.response

    def _looks(self, site: str) -> SiteLooks:
        looks = self._sites.get(site) or SiteLooks(LearntBlocks(self._broker, site))
        return keep_latest(self._sites, site, looks, _MOST_SITES)

    def _needs_no_opinion(self, looks: SiteLooks, download: Download, page: Page) -> bool:
        """True if the exits all get this kind of page, or if it is the site's only one so far and full of content."""
        looks.learn_if_unanimous(page, self._broker.access.count_usable(self._need(page)))
        if not looks.is_doubtful(page):
            return True
        alone = looks.pages == 1 and not self._hedger.is_fetching(page.lease.site)
        download.taken_on_trust = alone and not (page.thin or download.state.doubted)
        return download.taken_on_trust

    def _settle(self, looks: SiteLooks, download: Download, pages: list[Page]) -> Page:
        """Choose the real page, learn from it, and give a strike to each exit that got another."""
        winner = looks.winner(pages)
        if not winner and self._is_everyone(pages) and all(map(pages[0].agrees, pages)):
            winner = pages[0]
        if winner and len(pages) > 1:
            looks.confirm(winner, firmly=any(page.trust is Trust.WORKING for page in pages if page.agrees(winner)))
        # With no exit left to ask, the page that more of them got is the best guess, if it has content.
        winner = winner or max(pages, key=lambda page: (not page.thin, sum(p.trust for p in pages if p.agrees(page))))
        for page in pages:
            if not page.agrees(winner) and page.response.status < 300:
                looks.overrule(page)
                refusal = page.chain.refusal(page.miss or _OVERRULED, page.response)
                self._policy.blame(download, page.chain, setback_of(refusal, page.chain, download))
            elif page is not winner or page.miss:
                page.chain.count(page.response)
                if not page.miss:
                    self._policy.served(page.lease, RetryState())
        return winner

    def _is_everyone(self, pages: list[Page]) -> bool:
        """Whether every exit that this process can use has got a page. A small pool has no more votes to give."""
        access, need = self._broker.access, self._need(pages[0])
        return min(len(access.candidates(need)), access.count_usable(need)) <= len(pages)

    async def _gather(
        self, looks: SiteLooks, first: Page, fetch: Callable[[str], Awaitable[Page | None]]
    ) -> list[Page]:
        """Fetches of the URL, until one wins. Most pages of one kind wait for the first, whose answer may do."""
        pages, tried, ended = [first], {first.exit.id}, asyncio.Event()
        self._held += 1
        try:
            for _ in range(_MOST_TURNS):
                ahead = [event for page, event in looks.asking.items() if alike(page.shape, first.shape)]
                if len(ahead) >= _AT_ONCE and looks.is_doubtful(first) and not looks.is_ordinary_miss(first):
                    await ahead[0].wait()
            looks.asking[first] = ended
            while not looks.winner(pages) and len(tried) < _MOST_FETCHES:
                exit, trust = await self._witness(looks, first, tried)
                if not exit:
                    break
                tried.add(exit)
                if page := await fetch(exit):
                    looks.see(page, trust if page.exit.id == exit else Trust.NONE)
                    if page.trust > Trust.NONE and await self._is_newly_blocked(looks, page):
                        page.trust = Trust.NONE
                    pages.append(page)
        finally:
            self._held -= 1
            looks.asking.pop(first, None)
            ended.set()
        return pages

    async def _is_newly_blocked(self, looks: SiteLooks, page: Page) -> bool:
        deadline = monotonic() + _PATIENCE
        while (blocked := looks.may_be_newly_blocked(page)) is None:
            if monotonic() > deadline or not self._hedger.is_fetching(page.lease.site):
                return False
            await asyncio.sleep(_POLL)
        return blocked

    async def _fetch(self, download: Download, first: Page, exit: str, make_chain: MakeChain) -> Page | None:
        """The URL through one more exit; None if that gave no page."""
        self._stats.counters["second_opinions"] += 1
        if log.is_debugging:
            log.debug("The page is doubtful, so another exit fetches it too", url=redact_url(download.request.url))
        with make_chain(first.chain.need._replace(exit=exit)) as chain:
            chain.doubts_misses, chain.preferred, miss = True, exit, None
            try:
                response = await self._hedger.follow(chain, download.request, lambda: make_chain(self._need(first)))
            except Lacking as lacking:
                response, miss = lacking.response, lacking.verdict
            except (Refused, FetchError) as error:
                if (setback := setback_of(error, chain, download)).kind not in BLAMELESS:
                    self._policy.blame(download, chain, setback)
                return None
            except Skipped:
                return None
            except Postponed:
                # The site may be paused, and the doubt must not be settled for want of an exit.
                if self._broker.allocator.allowance(chain.need) > 0:
                    return None
                raise
            chain.release(good=True)
        if response.status >= 300 and response.status not in MISSING:
            chain.count(response)
            if response.status >= 500:
                self._policy.blame(download, chain, Setback("error", f"status {response.status}"))
            return None
        return _page(chain, response, miss)

    def _need(self, first: Page) -> Need:
        proxy = first.exit.proxy
        return Need(first.lease.site, proxy.tier, proxy.country, schemes=first.lease.need.schemes)

    async def _witness(self, looks: SiteLooks, first: Page, tried: set[str]) -> tuple[str, Trust]:
        """The best exit to ask, of the same tier and country as the first; "" if none is left, or needed."""
        need, record, deadline = self._need(first), self._record, monotonic() + _PATIENCE

        def suits(exit: Exit) -> bool:
            return exit.id not in tried and record.is_available(exit, need)

        while True:
            if not looks.is_doubtful(first) or self._broker.access.count_usable(need, enough=2) <= 1:
                return "", Trust.NONE
            exit, trust, ideal = looks.witness(first, suits, record.promised)
            if ideal or monotonic() > deadline or not self._hedger.is_fetching(need.site):
                break
            await asyncio.sleep(_POLL)
        if exit:
            return exit.id, trust
        candidates = self._broker.access.candidates(need)
        strangers = (exit.id for exit in sample(candidates, min(len(candidates), 50)) if suits(exit))
        return record.best_exit(need, avoid=tried) or next(strangers, ""), Trust.NONE
