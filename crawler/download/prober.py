"""Probes: sending a request that is known to work, to tell a ban from a bad URL or an outage."""

from contextlib import suppress
from typing import NamedTuple

from crawler.base.errors import Banned
from crawler.broker import Broker, Lease, Need
from crawler.download.chain import Chain, Refused
from crawler.download.sender import Sender
from crawler.download.sessions import Session
from crawler.transport import FetchError
from crawler.web import CookieJar, Request, Response


class Probe(NamedTuple):
    """How a probe went."""

    chain: Chain
    served: Lease | None = None
    """Its lease, if it was served."""
    refusal: Refused | None = None


class _ProbeChain(Chain):
    """Stays on its site, whose robots.txt is known. It uses a session's IP and cookies, and changes neither."""

    def __init__(self, broker: Broker, sender: Sender, need: Need, session: Session | None) -> None:
        jar = CookieJar.load(session.jar.dump()) if session else None
        super().__init__(broker, sender, need._replace(probe=True), jar)
        self._session = session

    def on_lease(self, lease: Lease) -> None:
        if self._session:
            self._session.bind(lease)

    def follows(self, hop: Request) -> bool:
        return self._sender.hooks.site(hop.url) == self.need.site


class Prober:
    """Sends probes. They keep the pace, but pass a site's pause and their exit's cooldown."""

    def __init__(self, broker: Broker, sender: Sender) -> None:
        self.handler_bans: set[str] = set()
        """Sites whose block pages only a callback has recognised, so that a probe must go through it too."""
        self._broker, self._sender = broker, sender

    def unpack(self, canary: bytes, site: str) -> Request | None:
        """The request that a canary holds, if it is for this site."""
        hooks = self._sender.hooks
        request = hooks.unpack(canary) if canary else None
        return request if request and hooks.site(request.url) == site else None

    async def send(self, request: Request, need: Need, session: Session | None = None) -> Probe | None:
        """None if nothing was learnt: no exit came in time, its proxy is dead, or one of the caller's hooks failed."""
        with _ProbeChain(self._broker, self._sender, need, session) as chain, suppress(Exception):
            try:
                response = await chain.follow(request)
            except Refused as refusal:
                return Probe(chain, refusal=refusal)
            except FetchError as error:
                return Probe(chain) if chain.lease and error.fault in ("network", "gateway") else None
            chain.count(response)
            served = response.status < 500 and not (need.site in self.handler_bans and await self._is_banned(response))
            chain.release(good=served)
            return Probe(chain, chain.lease if served else None)
        return None

    async def _is_banned(self, response: Response) -> bool:
        try:
            await self._sender.hooks.check_probe(response)
        except Banned:
            return True
        return False
