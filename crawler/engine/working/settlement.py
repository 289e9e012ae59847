"""The ways in which a claim can end, each as a commit, and the spider's code that runs on the way there."""

import asyncio
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import msgpack

from crawler.base.errors import CrawlerError
from crawler.base.logs import get_logger, redact_url, scrub
from crawler.engine.common.harvest import Harvest
from crawler.engine.common.retries import History
from crawler.engine.working.sessions import Session, understudy_id
from crawler.reports.records import FailedRequest
from crawler.store.job import Claim, Commit, End
from crawler.web import Failure, Request, Response, fingerprint

if TYPE_CHECKING:
    from crawler.engine.working.crew import Crew

_MOST_RESTARTS = 5
_NOTHING = Harvest()
log = get_logger()


def is_stopping() -> bool:
    """Whether this task was cancelled. If not, a CancelledError is the spider's own, from something that it awaited."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())


class Settlement:
    def __init__(self, crew: "Crew", claim: Claim, session: Session | None) -> None:
        self.history = History.load(claim.memo)
        self.session = session
        self.response: Response | None = None
        """The site's last answer, for a failure to show."""
        self._crew, self._claim = crew, claim

    async def call(self, call: Callable[[], object], parent: Request, page: bytes = b"") -> Harvest:
        """Run one of the spider's methods, within its time limit, and collect what it yields."""
        crew, claim = self._crew, self._claim
        limit = crew.kit.settings.engine.callback_timeout
        restarts = self.session.restarts if self.session else 0
        if claim.crashes:
            await crew.isolation.enter(claim)
        try:
            async with asyncio.timeout(limit) as deadline:
                return await crew.kit.harvester.collect(call(), parent, crew.frontier.known, restarts, page)
        except SystemExit:
            raise CrawlerError("the callback called sys.exit(); `crawler jobs cancel` or a limit ends a job") from None
        except TimeoutError:
            if deadline.expired():
                raise CrawlerError(f"the callback ran past engine.callback_timeout ({limit:g} s)") from None
            raise
        finally:
            if claim.crashes:
                await crew.isolation.leave(claim)

    def done(self, harvest: Harvest | None = None) -> Commit:
        return self._commit(End.DONE, harvest or _NOTHING)

    def again(self, delay: float) -> Commit:
        return self._commit(End.AGAIN, memo=msgpack.encode(self.history), delay=int(delay * 1000))

    async def lose_session(self, session: Session, request: Request, cause: str) -> Commit:
        """The spider may restart the session. If it does not, the request fails, and so will the session's others."""
        reason = scrub(f"session {request.session!r} is lost: {cause}")
        session.end(reason)
        if session.restarts < _MOST_RESTARTS:
            session.restart()
            try:
                failure = Failure(request, reason, self.response)
                harvest = await self.call(lambda: self._crew.kit.spider.session_lost(failure), request)
            except Exception:
                session.end(reason)
                raise
            if all(entry.session != request.session for entry in harvest.entries):
                session.end(reason)
            else:
                session.owe(page := fingerprint(request))
                understudy = self._crew.kit.harvester.entry(request, understudy_id(page))
                harvest.entries.append(understudy._replace(dedupe=False))
            if harvest.requests:
                log.info("Restarting a session", reason=reason)
                return self.done(harvest)
        return await self.fail(request, reason)

    async def fail(
        self,
        request: Request | None,
        reason: str,
        error: BaseException | None = None,
        trace: str | None = None,
        errback: bool = True,
    ) -> Commit:
        """There is no `request` if the claim could not be decoded."""
        response, harvest, reason = self.response, _NOTHING, _storable(reason)
        if request and errback and (method := request.errback):
            try:
                harvest = await self.call(lambda: method(Failure(request, reason, response, error)), request)
            except (Exception, asyncio.CancelledError):
                if is_stopping():
                    raise
                trace = f"{trace or ''}\nIn the errback:\n{traceback.format_exc()}".lstrip()
        url, trace = redact_url(request.url[:2000]) if request else "", trace and _storable(trace)
        log.error("Request failed", url=url, reason=reason, **({"exception": trace} if trace else {}))
        now, status = self._crew.broker.clock.now(), response.status if response else None
        failed = FailedRequest(now, url, request.method if request else "", reason, status, trace)
        return self._commit(End.FAILED, harvest, msgpack.encode(failed))

    def _commit(self, end: End, harvest: Harvest = _NOTHING, memo: bytes = b"", delay: int = 0) -> Commit:
        claim, state = self._claim, self.session.dump() if self.session else b""
        return Commit(claim.id, claim.token, end, harvest.entries, harvest.items, memo, delay, "", state)


def _storable(text: str) -> str:
    return scrub(text[-20_000:]).encode(errors="replace").decode()
