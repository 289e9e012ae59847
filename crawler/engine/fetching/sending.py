"""One hop: a request through a leased exit, to a response with its verdict."""

import asyncio

from msgspec.structs import replace

from crawler import __version__
from crawler.bans import Verdict, judge
from crawler.base.errors import UsageError
from crawler.base.logs import scrub
from crawler.broker.broker import Broker
from crawler.broker.lease import Lease, LeaseLost
from crawler.engine.common.kit import Kit
from crawler.engine.common.tally import tier_of
from crawler.reports.records import GOOD, Outcome
from crawler.spider import Spider, resolve
from crawler.transport import FetchError
from crawler.web import CookieJar, Request, Response

USER_AGENT = f"crawler/{__version__}"
MISSING = (404, 410)


class Refused(Exception):
    def __init__(self, verdict: Verdict, response: Response) -> None:
        self.verdict, self.response = verdict, response


class _MeteredTrip:
    """Adds up the bytes, for the job's bill."""

    def __init__(self, lease: Lease, allow_private: bool) -> None:
        self.clear = lease.clear
        self.allow_private = allow_private
        self.size = 0

    def count(self, size: int) -> None:
        self.size += size


def outcome_of(status: int) -> Outcome:
    return "ok" if status < 300 else "redirect" if status < 400 else "not_found" if status in MISSING else "error"


def _merged(under: dict[str, str], over: dict[str, str]) -> dict[str, str]:
    given = {name.lower() for name in over}
    return {name: value for name, value in under.items() if name.lower() not in given} | over


class Sender:
    def __init__(self, kit: Kit, broker: Broker) -> None:
        self._kit, self._broker, self._spider = kit, broker, kit.spider
        self._headers = _merged({"User-Agent": USER_AGENT}, Request("http://a/", headers=kit.spider.headers).headers)
        self._public_headers = {
            name: value for name, value in self._headers.items() if name.lower() not in ("authorization", "cookie")
        }
        self._user_agent = Request("http://a/", headers=self._headers).header("User-Agent")
        self._hooked = type(kit.spider).process_request is not Spider.process_request

    def user_agent(self, request: Request) -> str:
        return (request.headers and request.header("User-Agent")) or self._user_agent

    async def dress(self, request: Request, jar: CookieJar | None, foreign: bool) -> Request:
        """The request as it will be sent. A `foreign` origin, reached by redirect, gets no credentials."""
        sent = request.copy()
        defaults = self._public_headers if foreign else self._headers
        sent.headers = _merged(defaults, sent.headers) if sent.headers else dict(defaults)
        if jar and (cookies := jar.header(sent.url)):
            names = {pair.partition("=")[0] for pair in cookies.split("; ")}
            own = [pair for pair in sent.header("Cookie").split("; ") if pair and pair.partition("=")[0] not in names]
            sent.headers = _merged(sent.headers, {"Cookie": "; ".join([*own, cookies])})
        if self._hooked:
            sent = await resolve(self._spider.process_request(sent)) or sent
            if not isinstance(sent, Request) or sent.problem:
                raise UsageError(f"process_request must return None or a Request that can be fetched, not {sent!r}")
        return sent

    async def send(self, request: Request, sent: Request, lease: Lease, builtin_rules_only: bool) -> Response:
        """Raises Refused or FetchError, which are counted. The caller counts a response, once it is sure of it."""
        kit = self._kit
        trip = _MeteredTrip(lease, request.allow_private or kit.settings.network.allow_private)
        try:
            async with asyncio.timeout(None) as lease.deadline:
                await lease.pause()
                response = await kit.transport.exchange(sent, lease.proxy, trip)
        except TimeoutError:
            raise LeaseLost from None
        except FetchError as error:
            lease.arrived(latest=not kit.transport.exact)
            self._failed(lease, error)
            raise
        finally:
            lease.deadline = None
            if trip.size:
                kit.tally.counters[f"bytes:{tier_of(lease.exit)}"] += trip.size
        lease.arrived(latest=not kit.transport.exact)
        self.adopt(response, request)
        verdict = kit.detector.examine(response) if builtin_rules_only else judge(response, self._spider, kit.detector)
        if verdict and verdict.kind == "proxy":
            # Our proxy has no say in a direct request or inside a tunnel; there, such a page is the site's own error.
            if lease.exit and not sent.url.startswith("https:"):
                raise self._failed(lease, FetchError(verdict.reason, "proxy" if response.status == 407 else "gateway"))
            verdict = replace(verdict, kind="outage") if response.status < 400 else None
        if lease.exit:
            self._broker.cooldowns.revive(lease.exit)
        if verdict:
            raise self.refuse(lease, verdict, response)
        return response

    def _failed(self, lease: Lease, error: FetchError) -> FetchError:
        """A proxy whose own fault it was is rested, whatever the request was for."""
        self.count(lease, "proxy_error" if error.fault in ("proxy", "gateway") else "error")
        if lease.exit and error.fault == "proxy":
            self._broker.cooldowns.proxy_failed(lease.exit, scrub(error.reason))
        return error

    def adopt(self, response: Response, request: Request) -> Response:
        response.request, response.url = request, response.url.partition("#")[0]
        response.max_nesting = self._kit.settings.limits.nesting
        return response

    def refuse(self, lease: Lease, verdict: Verdict, response: Response) -> Refused:
        self.count(lease, "banned")
        self._kit.tally.refusal(response, verdict.rule, verdict.reason, lease.exit)
        return Refused(verdict, response)

    def count(self, lease: Lease, outcome: Outcome) -> None:
        self._kit.tally.attempt(lease.exit, outcome)
        if lease.exit:
            self._broker.sample(lease.exit, lease.latency, outcome in GOOD)
