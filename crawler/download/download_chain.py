"""The chain of a caller's request, as opposed to those that the downloader sends for itself."""

from collections.abc import Awaitable

from crawler.broker import Broker, Lease, Need
from crawler.download.chain import Chain
from crawler.download.circuit_breaker import CircuitBreaker
from crawler.download.download import Download
from crawler.download.first_contacts import FirstContacts
from crawler.download.outcomes import Skipped
from crawler.download.robots import RobotsGate
from crawler.download.sender import Sender
from crawler.download.track_record import TrackRecord
from crawler.transport import FetchError
from crawler.web import Request


class DownloadChain(Chain):
    """The chain for a caller's request.

    It checks each hop with the caller and with robots.txt, keeps a session on its exit, and gives an unproven exit a
    short timeout.
    """

    def __init__(
        self,
        broker: Broker,
        sender: Sender,
        robots: RobotsGate,
        breaker: CircuitBreaker,
        record: TrackRecord,
        contacts: FirstContacts,
        download: Download,
        need: Need,
    ) -> None:
        super().__init__(broker, sender, need, download.session.jar if download.session else None, contacts)
        self._download, self._robots, self._breaker, self._record = download, robots, breaker, record
        self.follows_redirects = download.follow_redirects

    def on_wait(self) -> None:
        self._download.listener.stall()

    def on_lease(self, lease: Lease) -> None:
        download = self._download
        download.via = lease.exit.label if lease.exit else "direct"
        download.listener.activate()
        if download.session:
            download.session.bind(lease)
        self.may_be_cut_short = download.may_be_hurried
        self.timeout = self._record.timeout(lease) if self.may_be_cut_short and not download.state.overdue else None

    def on_answer(self, lease: Lease) -> None:
        self._record.answered(lease, self.seconds)

    def before_hop(self, hop: Request) -> Awaitable[None] | None:
        request, session, hooks, last = self._download.request, self._download.session, self._sender.hooks, self.lease
        if hop is not request and not request.is_file and not hooks.allows(hop.url):
            raise Skipped("offsite")
        site = self.need.site if hop is request else hooks.site(hop.url)
        if last and last.site != site:
            self._breaker.worked(last)
        if reason := self._breaker.gave_up(site):
            raise FetchError(reason, "request")
        if session:
            self.need = session.route(self.need._replace(site=site))
        if not (self._sender.settings.robots.obey and self._download.obeys_robots):
            return None
        # To postpone a later hop would be to send the POST again.
        return self._robots.check(hop, self.need, self.on_wait, patient=bool(last) and request.method != "GET")
