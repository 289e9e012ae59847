"""The small HTTP API on the proxy's own port, by which a client reports a ban that it alone can see."""

from collections.abc import AsyncIterator
from math import isfinite
from urllib.parse import parse_qsl

import msgspec

from crawler.broker import Exit, report_ban
from crawler.download.clients import ClientDownloader
from crawler.serve.login import is_token, read_credentials
from crawler.serve.messages import Head, write_head
from crawler.serve.refusals import bad_request, denied
from crawler.serve.tunnels import Tunnels
from crawler.web import host_of, site_of
from crawler.web.urls import is_loopback

_USAGE = "POST /ban takes `site`, and `session` or `exit`; also `reason` and `seconds`"
_LONGEST_REASON = 200
_LARGEST_BODY = 64 * 1024


class Report(msgspec.Struct, forbid_unknown_fields=True):
    """The fields of `POST /ban`."""

    site: str
    session: str | int = ""
    exit: str = ""
    reason: str = "reported as banned"
    seconds: float | None = None


class Api:
    """Answers the requests that are addressed to the proxy itself."""

    def __init__(self, pool: ClientDownloader, tunnels: Tunnels, token: str | None) -> None:
        self._pool, self._tunnels, self._token = pool, tunnels, token

    def _admit(self, head: Head) -> None:
        """Raise a Refusal unless a program, with the token if there is one, has made the request."""
        headers = head.headers
        # Not Sec-Fetch-Mode, which Node's fetch sends too.
        if "Origin" in headers or "Sec-Fetch-Site" in headers or "Referer" in headers:
            raise denied("the API takes no requests from web pages")
        if self._token:
            shown = (read_credentials(headers.get(name, ""))[1] for name in ("Authorization", "Proxy-Authorization"))
            if not any(is_token(password, self._token) for password in shown):
                raise denied("send the token as `Authorization: Bearer TOKEN`", 401, {"WWW-Authenticate": "Bearer"})
        elif not is_loopback(host_of(f"http://{headers.get('Host', 'localhost')}")):
            # Any site can point a name of its own at 127.0.0.1.
            raise denied("without a token, the API answers only to localhost and 127.0.0.1")

    async def answer(self, head: Head, target: str, pieces: AsyncIterator[bytes]) -> bytes:
        """The whole message. `pieces` are those of the request's body. Raises a Refusal."""
        self._admit(head)
        path, _, query = target.partition("?")
        if path != "/ban":
            raise bad_request(f"this is a proxy, and has no pages. {_USAGE}", 404)
        if head.method != "POST":
            raise denied(_USAGE, 405, {"Allow": "POST"})
        body = b""
        async for piece in pieces:
            if len(body := body + piece) > _LARGEST_BODY:
                raise bad_request(f"the body is larger than {_LARGEST_BODY:,} bytes", 413)
        data = msgspec.json.encode(await self._ban(_read_report(query, body))) + b"\n"
        fields = {"Content-Type": "application/json", "Content-Length": str(len(data)), "Connection": "close"}
        return write_head(200, fields.items()) + data

    async def _ban(self, report: Report) -> dict[str, str]:
        broker, sessions = self._pool.broker, self._pool.sessions
        site, session = site_of(report.site), str(report.session)
        if session:
            await sessions.refresh(session)
        exit = self._exit_of(report)
        report_ban(broker, exit, site, report.reason[:_LONGEST_REASON], report.seconds)
        self._pool.sender.stats.counters["ban:reported"] += 1
        if session and sessions.exit_of(session) is exit:
            self._tunnels.end_session(session)
            sessions.end(session)
        # Once the client has its answer, the store has the ban.
        await sessions.refresh(session)
        return {"exit": exit.label, "site": site}

    def _exit_of(self, report: Report) -> Exit:
        if not report.exit:
            if exit := self._pool.sessions.exit_of(str(report.session)):
                return exit
            raise bad_request("this session has no exit: it is unknown, has expired, or has just been reported", 404)
        for exit in self._pool.broker.access.exits.all:
            if exit.label == report.exit:
                return exit
        raise bad_request("the pool has no exit with this label", 404)


def _read_report(query: str, body: bytes) -> Report:
    """The fields may come in the query, as a form or as JSON."""
    try:
        fields = msgspec.json.decode(body) if body.lstrip().startswith(b"{") else dict(parse_qsl(body.decode().strip()))
        report = msgspec.convert(dict(parse_qsl(query)) | fields, Report, strict=False)
    except (ValueError, msgspec.DecodeError) as error:
        raise bad_request(f"{error}. {_USAGE}") from None
    if not (site := site_of(report.site)) or " " in site or not site.isprintable():
        raise bad_request("`site` is a host or a URL, such as shop.example")
    if report.session == "" and not report.exit:
        raise bad_request(_USAGE)
    if report.seconds is not None and not (isfinite(report.seconds) and report.seconds > 0):
        raise bad_request("`seconds` is a number above 0")
    return report
