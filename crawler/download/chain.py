"""One request through its redirects. Each hop keeps the pace, and the chain keeps its exit where it can."""

from collections.abc import Awaitable
from inspect import iscoroutine
from time import monotonic
from typing import Self

from crawler.bans import Verdict
from crawler.base.errors import CrawlerError
from crawler.base.logs import get_logger, redact_url, scrub
from crawler.broker import Broker, Lease, Need
from crawler.download.first_contacts import FirstContacts
from crawler.download.outcomes import MISSING, Postponed, SessionLost, Skipped
from crawler.download.rendering import needs_browser
from crawler.download.routes import may_be_private
from crawler.download.sender import Sender
from crawler.reports.records import GOOD, Outcome
from crawler.transport import FetchError, PacedTransport, vendor_answer
from crawler.web import CookieJar, Request, Response, origin_of, redirected
from crawler.web.referer import narrow_referer

PATIENCE = 3.0
"""Seconds to wait for an exit before the request is postponed, so that another process gets a chance at it."""
_PREFERENCE = 1.0
log = get_logger()


class Refused(Exception):
    """The site answered with a refusal."""

    def __init__(self, verdict: Verdict, response: Response) -> None:
        self.verdict, self.response = verdict, response


class Lacking(Refused):
    """The page lacks its `expect`. That is not counted as a refusal before another exit has been asked."""


class VendorAnswer(FetchError):
    """An error that looks like the proxy vendor's own. CDNs send the same headers, so it may yet be the site's."""

    def __init__(self, reason: str, response: Response) -> None:
        super().__init__(reason, "gateway")
        self.response = response


class TooManyRedirects(FetchError):
    """The chain is longer than `limits.redirects`."""


def _described(hop: Request, lease: Lease) -> dict[str, str]:
    return {"method": hop.method, "url": redact_url(hop.url), "exit": lease.exit.label if lease.exit else "direct"}


class Chain:
    """Follows one request's redirects. A subclass may check each hop, or stop following.

    It holds its lease until it is released or its `with` block ends, so that a refusal can be dealt with before
    anyone else gets the exit.
    """

    builtin_rules_only = False
    """True for a page that is not the caller's, which the caller's own ban rules would misjudge."""
    follows_redirects = True
    """False for a caller that takes redirects and refreshes as they come, wherever they lead."""
    may_be_cut_short = False
    """Whether a first contact that is not answered soon is given up, and postponed."""

    def __init__(
        self,
        broker: Broker,
        sender: Sender,
        need: Need,
        jar: CookieJar | None = None,
        contacts: FirstContacts | None = None,
    ) -> None:
        self.need, self.jar, self._contacts = need, jar, contacts
        self.lease: Lease | None = None
        """That of the latest hop. None if it came from the cache."""
        self.seconds = 0.0
        """How long the latest hop took, connecting included and waiting for the pace not."""
        self.doubts_misses = False
        """Whether a page without its `expect` raises `Lacking`."""
        self.preferred = ""
        """The id of an exit to wait for before any other is taken."""
        self.timeout: float | None = None
        """The longest silence to put up with, if shorter than the settings allow."""
        self.sending_since = 0.0
        """While a hop is on its way, since when, on the monotonic clock."""
        self.reached_site = False
        """Whether the site may have seen any of its hops."""
        self._broker, self._sender = broker, sender
        self._to_cache: list[Response] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.release(good=False)

    def before_hop(self, hop: Request) -> Awaitable[None] | None:
        """Raise if the hop must not be sent, or return something to await before being asked again."""
        return None

    def follows(self, hop: Request) -> bool:
        """Whether to follow a redirect to `hop`. If not, the redirect is the response."""
        return True

    def on_wait(self) -> None:
        """Called when no exit can be had at once."""

    def on_lease(self, lease: Lease) -> None:
        """Called with each new lease."""

    def on_answer(self, lease: Lease) -> None:
        """Called when the site has answered a hop, in whatever way."""

    async def follow(self, request: Request) -> Response:
        """The last hop's response, for the caller to `count` once it is sure of it. Raises Refused or FetchError."""
        hop, limit = request, self._sender.settings.limits.redirects
        for _ in range(limit + 1):
            foreign = hop is not request and origin_of(hop.url) != origin_of(request.url)
            response = await self._fetch(hop, foreign)
            refresh = self._refreshed(hop, response)
            if not response.rendered:
                self._keep_cookies(response, leads_on=300 <= response.status < 400 or bool(refresh))
            if not self.follows_redirects or (response.status >= 300 and self._is_wanted(response)):
                return response
            try:
                following = refresh or redirected(hop, response)
            except ValueError as error:
                self.count(response)
                raise FetchError(str(error), "request") from None
            if not following or not self.follows(following):
                return response
            self.count(response)
            if log.is_debugging:
                log.debug("Redirected", url=redact_url(hop.url), to=redact_url(following.url))
            following.allow_private = may_be_private(hop, following.url)
            if self._sender.settings.follow.referer:
                narrow_referer(following)
            hop = following
        raise TooManyRedirects(f"more than limits.redirects ({limit}) redirects", "request")

    def release(self, good: bool) -> None:
        if self.lease:
            self._broker.release(self.lease, good)

    def abandon(self) -> None:
        """Give up on a hop that another exit has answered meanwhile."""
        if lease := self.lease:
            lease.arrived(latest=True)
            self._count("error")
            self._broker.release(lease)

    def adopt(self, other: "Chain") -> None:
        """Go on with the answer that another chain got for the same request."""
        self.lease, self.seconds, self._to_cache = other.lease, other.seconds, other._to_cache

    def count(self, response: Response) -> None:
        """Count a response that is no refusal."""
        status = response.status
        self._count(
            "ok" if status < 300 else "redirect" if status < 400 else "not_found" if status in MISSING else "error"
        )

    def refusal(self, verdict: Verdict, response: Response) -> Refused:
        """Count a refusal and keep its page for the monitor. Returns the exception to raise."""
        self._count("banned")
        exit = self.lease.exit if self.lease else None
        self._sender.stats.refusal(response, verdict.rule, verdict.reason, exit.label if exit else "direct")
        return Refused(verdict, response)

    def save_to_cache(self) -> None:
        if cache := self._sender.cache:
            for response in self._to_cache:
                cache.put(response.request, response)

    def _refreshed(self, hop: Request, response: Response) -> Request | None:
        applies = self.follows_redirects and not self.builtin_rules_only
        return self._sender.refreshes.next_hop(hop, response) if applies else None

    def _is_wanted(self, response: Response) -> bool:
        """Whether the caller handles this status itself."""
        return not self.builtin_rules_only and self._sender.hooks.handles(response.request, response.status)

    def _count(self, outcome: Outcome) -> None:
        if lease := self.lease:
            self._sender.stats.attempt(lease.proxy, outcome)
            if lease.exit:
                self._broker.sample(lease.exit, lease.latency, outcome in GOOD)

    async def _fetch(self, hop: Request, foreign: bool) -> Response:
        sender = self._sender
        cache = None if self.need.probe else sender.cache
        if cache and (cached := cache.get(hop)):
            self.release(good=True)
            self.lease = None
            if log.is_debugging:
                log.debug("Read from the cache", url=redact_url(hop.url), status=cached.status)
            return sender.adopt(cached, hop)
        response = await self._fetch_page(hop, foreign) if hop.render else self._judged(await self._send(hop, foreign))
        if cache:
            self._to_cache.append(response)
        return response

    async def _fetch_page(self, hop: Request, foreign: bool) -> Response:
        """A hop that may need a browser. A plain answer that turns out to be a shell is never judged."""
        sender, choices, site = self._sender, self._sender.render_choices, self._sender.hooks.site(hop.url)
        if choices.starts_in_browser(hop, site):
            return await self._render(hop, foreign)
        # A session's first page may need a browser only for its cookies, which says nothing of the others.
        telling = not hop.session or bool(self.jar)
        plain = await self._send(hop, foreign)
        if not needs_browser(plain, sender.settings.bans.statuses):
            if self._judged(plain).status < 300:
                choices.plain_was_enough(hop, site)
            return plain
        if log.is_debugging:
            log.debug("The page needs a browser", url=redact_url(hop.url), status=plain.status)
        self._count("redirect")
        self._keep_cookies(plain, leads_on=True)
        page = await self._render(hop, foreign)
        if telling:
            choices.browser_was_needed(hop, site)
        return page

    async def _render(self, hop: Request, foreign: bool) -> Response:
        """Raises NoBrowser if this process has none."""
        from crawler.transport.browser import Visit

        sender, hooks = self._sender, self._sender.hooks
        visit = Visit(
            cookies=list(self.jar or ()),
            may_open=lambda url: self._may_open(hop.replace(url=url)),
            is_refusal=lambda page: sender.looks_refused(page, hop),
            on_busy=self._note_browser_work,
            screenshot=b"" if hooks.takes_screenshots else None,
        )
        await self._await_permission(hop)
        async with await sender.browser.reserve(visit, sender.user_agent(hop), self._wait_for_tab) as tab:
            page = await self._send(hop, foreign, tab)
        sender.stats.counters["rendered"] += 1
        if visit.screenshot:
            hooks.on_screenshot(visit.screenshot)
        self._judged(page)
        self.jar = CookieJar() if self.jar is None else self.jar
        self.jar.reset(visit.cookies)
        return page

    def _note_browser_work(self, busy: bool) -> None:
        assert self.lease
        (self._sender.in_browser.add if busy else self._sender.in_browser.discard)(self.lease)

    def _wait_for_tab(self) -> None:
        self.release(good=True)
        self.on_wait()

    def _may_open(self, hop: Request) -> bool:
        """False if a rendered page is known not to be allowed there. It holds the exit, so nothing can be awaited."""
        need = self.need
        try:
            if iscoroutine(waiting := self.before_hop(hop)):
                waiting.close()
        except (Skipped, SessionLost, CrawlerError):
            return False
        finally:
            self.need = need
        return True

    def _keep_cookies(self, response: Response, leads_on: bool) -> None:
        """Outside a session, cookies last only as far as the next hops."""
        if cookies := response.headers.getall("Set-Cookie", ()):
            if self.jar is None and leads_on:
                self.jar = CookieJar()
            if self.jar is not None:
                self.jar.store(response.request.url, cookies)

    async def _await_permission(self, hop: Request) -> None:
        while waiting := self.before_hop(hop):
            self.release(good=True)
            await waiting

    async def _send(self, hop: Request, foreign: bool, tab: PacedTransport | None = None) -> Response:
        sender = self._sender
        await self._await_permission(hop)
        lease = await self._lease(sender.hooks.site(hop.url) if self.lease or foreign else self.need.site)
        sent = await sender.prepare(hop, self.jar, foreign)
        began = monotonic() - lease.waited
        self.sending_since = monotonic() + self._broker.clock.seconds_to(lease.due)
        limit = self._contacts.timeout(lease) if self._contacts and not tab else None
        lease.timeout = limit if limit and self.may_be_cut_short else self.timeout
        try:
            response = await sender.send(hop, sent, lease, tab)
        except FetchError as error:
            self.reached_site |= error.sent
            if self._contacts and limit and monotonic() - lease.waited - began >= 0.95 * limit:
                self._contacts.timed_out(lease, scrub(error.reason))
                if self.may_be_cut_short:
                    self._count("error")
                    raise Postponed from None
            self._failed(hop, lease, error)
            raise
        finally:
            self.seconds, self.sending_since = monotonic() - lease.waited - began, 0
        self.reached_site = True
        if response.status >= 400 and response.status != 429 and lease.proxy:
            plain = hop.url.startswith("http:")
            if reason := vendor_answer(response.status, response.headers, plain_http=plain, proxy=lease.proxy):
                self._failed(hop, lease, answer := VendorAnswer(reason, response))
                raise answer
        if self._contacts:
            self._contacts.answered(lease.site, self.seconds)
        self.on_answer(lease)
        return response

    def _judged(self, response: Response) -> Response:
        """The latest hop's response, unless it is a refusal or our proxy's own error page."""
        lease = self.lease
        assert lease
        try:
            verdict = self._sender.judge(response, lease, self.builtin_rules_only)
        except FetchError as error:
            self._failed(response.request, lease, error)
            raise
        # What a request expects is for the page that a refresh leads to.
        if verdict and verdict.rule == "expect" and self._refreshed(response.request, response):
            verdict = None
        if log.is_debugging:
            answer = {"status": response.status, "bytes": len(response.body), "ms": round(self.seconds * 1000)}
            said = f"{verdict.kind}: {verdict.reason}" if verdict else "ok"
            log.debug("Fetched", **_described(response.request, lease), **answer, verdict=said)
        if lease.exit:
            self._broker.cooldowns.revive(lease.exit)
        if verdict and verdict.rule == "expect" and self.doubts_misses:
            raise Lacking(verdict, response)
        if verdict:
            raise self.refusal(verdict, response)
        return response

    def _failed(self, hop: Request, lease: Lease, error: FetchError) -> None:
        if log.is_debugging:
            log.debug("No answer", **_described(hop, lease), fault=error.fault, reason=error.reason)
        if error.fault == "browser":
            self._sender.stats.counters["browser_faults"] += 1
            return
        self._count("proxy_error" if error.fault in ("proxy", "gateway") else "error")
        # A proxy whose own fault it was is kept out, whatever the request was for.
        if lease.exit and error.fault == "proxy":
            self._broker.cooldowns.proxy_failed(lease.exit, scrub(error.reason))

    async def _lease(self, site: str) -> Lease:
        broker, last = self._broker, self.lease
        if last and last.site == site and last in broker.held:
            return last
        self.release(good=True)
        silent = bool(self._contacts and self._contacts.is_silent(site))
        need, patience = self.need._replace(site=site, silent=silent), PATIENCE
        if last or need.probe:
            # To give up now would be to start again, and end at the same place.
            interval, spacing = broker.pacer.of(site)
            patience += self._sender.settings.engine.timeout + (interval + spacing) / 1000
        if last and last.exit and self.jar and not need.exit and broker.access.may_use(last.exit, need):
            need = need._replace(exit=last.exit.id)
        lease = None
        if self.preferred and not (last or need.exit):
            lease = await broker.acquire(need._replace(exit=self.preferred), _PREFERENCE, self.on_wait)
        lease = lease or await broker.acquire(need, patience, self.on_wait)
        if not lease:
            raise Postponed
        self.lease = lease
        self.on_lease(lease)
        return lease
