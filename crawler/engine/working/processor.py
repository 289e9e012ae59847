"""From one claim to one commit: download its request, run its callback, and say how it ended."""

import asyncio
import traceback
from collections.abc import Callable, Container

from msgspec import msgpack

from crawler.base.browsers import NoBrowser
from crawler.base.errors import CloseSpider, CrawlerError, StoreError
from crawler.base.logs import get_logger, redact_url, scrub
from crawler.base.tracebacks import origin_of_error
from crawler.broker import NoExit
from crawler.download import (
    MISSING,
    Again,
    Done,
    Download,
    Downloader,
    Fail,
    Outcome,
    Postponed,
    RetryState,
    Session,
    SessionLost,
    Skipped,
)
from crawler.download.routes import need_of
from crawler.engine.working.callbacks import CallbackResult, CallbackRunner
from crawler.engine.working.files import FileFolder
from crawler.engine.working.lanes import Ticket, lane_of
from crawler.engine.working.poison import PoisonGuard
from crawler.engine.working.restarts import MOST_RESTARTS, is_redundant, owe
from crawler.engine.working.shell_hints import ShellHints
from crawler.reports.records import FailedRequest
from crawler.spider import call_back, decode_request, render_mode
from crawler.store.job import Commit, End
from crawler.web import Failure, Request, Response, fingerprint

_NOTHING = CallbackResult()
_SESSION_PAUSE = 0.3
"""Seconds before a postponed request of a session is claimed again. Its lane serves other sessions meanwhile."""
log = get_logger()


class RequestProcessor:
    """Processes one claim. Whatever goes wrong with its request, or in the spider's code, fails that request only."""

    def __init__(
        self,
        ticket: Ticket,
        session: Session | None,
        downloader: Downloader,
        callbacks: CallbackRunner,
        files: FileFolder,
        poison: PoisonGuard,
        hints: ShellHints,
        known: Container[bytes],
        awaits_exits: Callable[[NoExit], bool],
    ) -> None:
        """`known` holds ids that the job has. `awaits_exits` says whether to wait for exits that the pool lacks."""
        self._ticket, self._claim, self._session = ticket, ticket.claim, session
        self._downloader, self._callbacks, self._files, self._poison = downloader, callbacks, files, poison
        self._hints, self._known, self._awaits_exits = hints, known, awaits_exits
        self._spider, self._stats = callbacks.spider, downloader.sender.stats
        self._called_back = False

    async def process(self) -> Commit:
        download = None
        try:
            request = decode_request(self._claim.payload, self._spider)
            request.render = render_mode(request, self._spider)  # The spider may have changed since.
            download = Download(request, RetryState.load(self._claim.memo), self._session, self._ticket)
            return await self._process(download)
        except StoreError:
            raise
        except CloseSpider as wish:
            self._callbacks.closing.ask(wish)
            return self._commit(End.AGAIN, memo=self._claim.memo)
        except (Exception, asyncio.CancelledError) as error:
            if _is_stopping():
                raise
            if isinstance(error, CrawlerError):
                return await self._fail(download, str(error), error)
            reason = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
            return await self._fail(download, reason, error, traceback.format_exc())

    async def _process(self, download: Download) -> Commit:
        claim, session = self._claim, self._session
        if claim.crashes and (reason := await self._poison.verdict(claim)):
            return await self._fail(download, reason, errback=False)
        if session and session.restarts and is_redundant(session.state, claim.id, download.request):
            return self._commit(End.DONE)
        if download.request.is_file and self._files.has(download.request):
            self._stats.counters["skipped:saved"] += 1
            return self._commit(End.DONE)
        if session and session.lost:
            return await self._fail(download, session.lost)
        outcome: Outcome | None = None
        try:
            outcome = await self._downloader.attempt(download, lambda response: self._handle(download, response))
        except NoExit as lack:
            if not self._awaits_exits(lack):
                raise
            outcome = Postponed()
        except NoBrowser as lack:
            self._ticket.leave_to_others(str(lack))
            outcome = Postponed()
        finally:
            self._hints.review(download.response, outcome.result if isinstance(outcome, Done) else None)
        return await self._conclude(download, outcome)

    async def _handle(self, download: Download, response: Response) -> CallbackResult | None:
        """Save a file, give a page to its callback, or give a 404 to its errback."""
        request = response.request
        if request.is_file and response.status < 300:
            await self._files.save(download.request, response)
        elif self._is_for_callback(response):
            self._called_back = True
            # A restarted session fetches its pages again, and must not store their items again.
            page = fingerprint(download.request) if self._session and not request.dont_filter else b""
            return await self._call(lambda: call_back(self._spider, response), request, page)
        if response.status in MISSING and (errback := request.errback):
            return await self._call(lambda: errback(Failure(request, f"status {response.status}", response)), request)
        return None

    def _is_for_callback(self, response: Response) -> bool:
        return response.status < 300 or self._downloader.sender.hooks.handles(response.request, response.status)

    async def _conclude(self, download: Download, outcome: Outcome) -> Commit:
        if log.is_debugging:
            _log_outcome(download, outcome)
        match outcome:
            case Done(response, result) if self._is_for_callback(response):
                return self._commit(End.DONE, result or _NOTHING)
            case Done(response, result) if response.status in MISSING:
                self._stats.counters["missing"] += 1
                return self._commit(End.DONE, result or _NOTHING)
            case Done(response):
                return await self._fail(download, f"status {response.status}")
            case Again(delay, to_back, moved_up):
                need = need_of(download.request, self._downloader.sender.hooks, download.state.step)
                lane = lane_of(need, download.request) if moved_up else ""
                return self._again(download, delay)._replace(to_back=to_back, lane=lane)
            case Postponed(seconds=seconds):
                self._ticket.hand_back()
                return self._again(download, max(seconds, _SESSION_PAUSE if self._claim.session_state else 0))
            case Skipped(why=why):
                self._stats.counters[f"skipped:{why}"] += 1
                return self._commit(End.DONE)
            case SessionLost(reason=cause):
                return await self._restart_session(download, cause)
            case Fail(reason):
                # A server's error is retried first. If the spider handles its status, the last one is its page.
                last = None if self._called_back else download.response
                if last and last.status >= 400 and not last.verdict and self._is_for_callback(last):
                    return self._commit(End.DONE, await self._handle(download, last) or _NOTHING)
                return await self._fail(download, reason)

    async def _call(self, call: Callable[[], object], parent: Request, page: bytes = b"") -> CallbackResult:
        restarts = self._session.restarts if self._session else 0
        if not self._claim.crashes:
            return await self._callbacks.run(call, parent, self._known, restarts, page)
        async with self._poison.watching(self._claim):
            return await self._callbacks.run(call, parent, self._known, restarts, page)

    async def _restart_session(self, download: Download, cause: str) -> Commit:
        """The spider may restart a lost session. If it does not, the request fails, as will the session's others."""
        request, session = download.request, self._session
        assert session
        reason = scrub(f"session {request.session!r} is lost: {cause}")
        session.end(reason)
        if session.restarts >= MOST_RESTARTS:
            return await self._fail(download, reason)
        session.restart()
        try:
            result = await self._call(
                lambda: self._spider.session_lost(Failure(request, reason, download.response)), request
            )
        except Exception:
            session.end(reason)
            raise
        if any(entry.session == request.session for entry in result.entries):
            result.entries.append(self._callbacks.entry(request, owe(session.state, request))._replace(dedupe=False))
        else:
            session.end(reason)
        if not result.requests:
            return await self._fail(download, reason)
        log.info("Restarting a session", reason=reason)
        return self._commit(End.DONE, result)

    async def _fail(
        self,
        download: Download | None,
        reason: str,
        error: BaseException | None = None,
        trace: str | None = None,
        errback: bool = True,
    ) -> Commit:
        """There is no `download` if the claim could not be decoded."""
        request, response = (download.request, download.response) if download else (None, None)
        result, reason = _NOTHING, _storable(reason)
        if request and errback and (method := request.errback):
            try:
                result = await self._call(lambda: method(Failure(request, reason, response, error)), request)
            except (Exception, asyncio.CancelledError):
                if _is_stopping():
                    raise
                trace = f"{trace or ''}\nIn the errback:\n{traceback.format_exc()}".lstrip()
        url, trace = redact_url(request.url[:2000]) if request else "", trace and _storable(trace)
        where = {"at": origin_of_error(error) if error else "", "exception": trace}
        log.error("Request failed", url=url, reason=reason, **{name: text for name, text in where.items() if text})
        now, status = self._downloader.broker.clock.now(), response.status if response else None
        failed = FailedRequest(now, url, request.method if request else "", reason, status, trace)
        return self._commit(End.FAILED, result, msgpack.encode(failed))

    def _again(self, download: Download, delay: float) -> Commit:
        return self._commit(End.AGAIN, memo=msgpack.encode(download.state), delay=int(delay * 1000))

    def _commit(self, end: End, result: CallbackResult = _NOTHING, memo: bytes = b"", delay: int = 0) -> Commit:
        claim, state = self._claim, self._session.dump() if self._session else b""
        return Commit(claim.id, claim.token, end, result.entries, result.items, memo, delay, "", state)


def _log_outcome(download: Download, outcome: Outcome) -> None:
    """What is done with a request that has not reached its callback. Its hops are in the log already."""
    url, response = redact_url(download.request.url), download.response
    match outcome:
        case Again(delay=delay, moved_up=moved_up):
            reason = download.reason
            if response and not reason:
                reason = response.verdict.reason if response.verdict else f"status {response.status}"
            event = "Retrying on the next tier" if moved_up else "Retrying"
            log.debug(event, url=url, reason=reason, delay=round(delay, 2))
        case Postponed():
            log.debug("Waiting for an exit", url=url)
        case Skipped(why=why):
            log.debug("Skipped", url=url, why=why)


def _is_stopping() -> bool:
    """Whether this task was cancelled. If not, a CancelledError is the spider's own, from something that it awaited."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())


def _storable(text: str) -> str:
    return scrub(text[-20_000:]).encode(errors="replace").decode()
