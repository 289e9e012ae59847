"""Puts what a chain raised into the policy's words."""

from crawler.download.chain import Chain, Refused, VendorAnswer
from crawler.download.download import Download
from crawler.download.hooks import SECRET_HEADERS
from crawler.download.policy.facts import Kind, Setback
from crawler.transport import FetchError


def setback_of(error: Refused | FetchError, chain: Chain, download: Download) -> Setback:
    request, session = download.request, download.session
    if isinstance(error, Refused):
        verdict, posted = error.verdict, request.method != "GET"
        # Where the request had signed in, the login page is about the account, and not about the exit.
        if verdict.rule == "login-address" and session and (session.begun or posted):
            return Setback("login", verdict.reason)
        if verdict.rule == "login-address" and (posted or any(map(request.header, SECRET_HEADERS))):
            return Setback("request", verdict.reason)
        return Setback(verdict.kind, verdict.reason, verdict.retry_after)
    harmless = error.fault != "network" or not error.sent or request.method in ("GET", "HEAD")
    return Setback(_kind_of(error, chain), error.reason, harmless=harmless)


def _kind_of(error: FetchError, chain: Chain) -> Kind:
    if not chain.lease:
        return "request"
    if error.fault != "network":
        return "vendor" if isinstance(error, VendorAnswer) else "retry" if error.fault == "browser" else error.fault
    if chain.timeout and chain.seconds >= chain.timeout:
        return "overdue"
    return "gateway" if chain.lease.exit and not error.sent else "network"
