"""Sending for the proxy, whose tunnels and long bodies go on after the downloader is done with them."""

from abc import ABC, abstractmethod

from crawler.bans import Verdict
from crawler.broker import Lease
from crawler.download import Sender
from crawler.transport import PacedTransport
from crawler.transport.verbatim import is_streamed
from crawler.web import Request, Response


class Carrier(ABC):
    """Carries bytes between a client and a site. It travels as its request's `meta["carrier"]`."""

    transport: PacedTransport | None = None
    """Used in place of the usual one."""

    @abstractmethod
    def opened(self, response: Response, lease: Lease) -> None:
        """The response's connection is still open. Take over the lease, or the exit would pass to someone else."""


def _is_open(response: Response) -> bool:
    return response.request.method == "CONNECT" or is_streamed(response)


class ServeSender(Sender):
    """Hands a connection that stays open to the request's carrier. There is nothing of it yet to judge."""

    async def send(self, request: Request, sent: Request, lease: Lease, tab: PacedTransport | None = None) -> Response:
        carrier: Carrier | None = request.meta.get("carrier")
        response = await super().send(request, sent, lease, carrier.transport if carrier else tab)
        if carrier and _is_open(response):
            carrier.opened(response, lease)
        return response

    def judge(self, response: Response, lease: Lease, builtin_rules_only: bool) -> Verdict | None:
        return None if _is_open(response) else super().judge(response, lease, builtin_rules_only)
