"""What the proxy does with each request on a client's connection."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from crawler.base.logs import get_logger, redact_url
from crawler.broker import NoExit
from crawler.download.clients import ClientDownloader, Patience
from crawler.serve.api import Api
from crawler.serve.connection import Connection
from crawler.serve.forwarding import Exchange, request_for
from crawler.serve.login import Options, log_in
from crawler.serve.messages import Head, tokens, write_head
from crawler.serve.refusals import Refusal, bad_request, denied, try_later
from crawler.serve.reporting import ServeJob
from crawler.serve.tunnels import Tunnels
from crawler.transport import is_private_host
from crawler.web import Request, host_of, origin_of
from crawler.web.urls import is_loopback

if TYPE_CHECKING:
    from crawler.serve.authority import Authority

_AUTHORITY = re.compile(r"(\[[0-9a-fA-F:.]+\]|[^\s:/?#@\\]+):([0-9]{1,5})")
_AFTER_HANG_UP = 0.5
"""Seconds that a request still waits for an exit once its client has stopped sending: a few clients read on."""
_RETRY_CLOSED = 60
log = get_logger()


class Proxy:
    """Answers the requests of `crawler serve`'s clients. With `allow_private`, they may name private addresses."""

    def __init__(
        self,
        pool: ClientDownloader,
        job: ServeJob,
        tunnels: Tunnels,
        *,
        token: str | None,
        authority: "Authority | None",
        allow_private: bool,
    ) -> None:
        self._pool, self._job, self._tunnels, self._settings = pool, job, tunnels, pool.sender.settings
        self._token, self._authority, self._allow_private = token, authority, allow_private
        self._api = Api(pool, tunnels, token)

    async def talk(self, client: Connection, origin: str = "", options: Options | None = None) -> None:
        """Answer requests until either end has had enough. Inside an intercepted tunnel, they are for its `origin`."""
        again = True
        while again:
            head = None
            try:
                if not (head := await client.read_head()):
                    return
                if options is None:
                    again = await self._answer(client, head)
                elif head.target.startswith("/"):
                    again = await self._forward(client, head, origin + head.target, options)
                else:
                    raise bad_request("inside a tunnel, a request names a path")
            except NoExit as error:
                again = await self._refuse(client, head, Refusal(502, "proxy_configuration_error", str(error)))
            except Refusal as refusal:
                again = await self._refuse(client, head, refusal)

    async def _refuse(self, client: Connection, head: Head | None, refusal: Refusal) -> bool:
        log.debug("Refused", status=refusal.status, reason=refusal.reason, url=redact_url(head.target) if head else "")
        if refusal.status in (502, 503):
            self._pool.sender.stats.counters[f"skipped:status {refusal.status}"] += 1
        # A body may be unread, and would be taken for the next request.
        again = bool(head and head.keep_alive and not head.has_body)
        again &= refusal.status == 407 or bool(head and head.method != "CONNECT" and refusal.status >= 500)
        client.write(refusal.message(keep_alive=again, head_only=bool(head and head.method == "HEAD")))
        await client.drain()
        return again

    async def _answer(self, client: Connection, head: Head) -> bool:
        if head.method != "CONNECT" and (target := _own_target(head.target, client)):
            client.write(await self._api.answer(head, target, client.read_body(head)))
            return False
        options = log_in(head.headers.get("Proxy-Authorization", ""), self._token)
        if head.method != "CONNECT":
            return await self._forward(client, head, head.target, options)
        await self._connect(client, head, options)
        return False

    async def _forward(self, client: Connection, head: Head, url: str, options: Options) -> bool:
        if head.method == "TRACE":
            raise denied("TRACE is not passed on: an exit may echo its own password", 405)
        if "websocket" in tokens(head.headers, "Upgrade"):
            raise denied("a WebSocket needs a blind tunnel: use CONNECT, without --intercept", 501)
        request = request_for(url, head, options)
        request.allow_private = self._allow_private
        self._check(request)
        with self._tunnels.giving_way(options.session or ""), self._patience(client) as patience:
            again = await Exchange(self._pool, client, head, request).run(patience)
        self._pool.sender.stats.counters["answered"] += 1
        return again

    async def _connect(self, client: Connection, head: Head, options: Options) -> None:
        named = _AUTHORITY.fullmatch(head.target)
        request = Request(f"https://{head.target}/", method="CONNECT", dont_filter=True, **options._asdict())
        if not named or request.problem or not int(named[2]):
            raise bad_request("CONNECT takes a host and a port, such as shop.example:443")
        request.allow_private, host = self._allow_private, host_of(request.url)
        self._check(request)
        if not (authority := self._authority):
            with self._patience(client) as patience:
                await self._tunnels.carry(client, request, host, int(named[2]), patience)
            self._pool.sender.stats.counters["answered"] += 1
            return
        client.write(write_head(200, ()))
        await client.accept_tls(lambda: authority.context_for(host))
        await self.talk(client, f"{'https' if client.is_tls else 'http'}://{head.target}", options)
        if client.tls_error:
            advice = f"It has to trust {authority.certificate_path}"
            log.warning(f"A client broke off TLS. {advice}", host=host, cause=client.tls_error)

    def _check(self, request: Request) -> None:
        if not self._allow_private and is_private_host(host := host_of(request.url)):
            reason = f"{host} is a private address; beyond loopback, that needs the setting network.allow_private"
            raise Refusal(403, "destination_ip_prohibited", reason)
        if obstacle := self._job.obstacle():
            raise try_later(obstacle, _RETRY_CLOSED, "proxy_internal_response")

    @contextmanager
    def _patience(self, client: Connection) -> Iterator[Patience]:
        patience = Patience(self._settings.serve.wait or self._settings.engine.timeout)

        def give_up(_: object) -> None:
            patience.shorten(_AFTER_HANG_UP)

        client.hung_up.add_done_callback(give_up)
        try:
            yield patience
        finally:
            client.hung_up.remove_done_callback(give_up)


def _own_target(target: str, client: Connection) -> str:
    """The path and query, if the request is for the proxy itself. A client may send that through the proxy too."""
    if target.startswith("/"):
        return target
    host, port = client.local_address
    origin = origin_of(target)
    if not origin.endswith(f":{port}"):
        return ""
    named = host_of(target)
    ours = named == host or (named == "localhost" and is_loopback(host))
    return (target[len(origin) :] or "/") if ours else ""
