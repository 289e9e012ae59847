"""A second try in parallel, through another exit, when everything is waiting for one overdue answer."""

import asyncio
from collections import Counter
from collections.abc import Callable
from time import monotonic

from crawler.base.aio import stop
from crawler.base.logs import get_logger, redact_url
from crawler.broker import Broker, LeaseLost
from crawler.download.chain import Chain
from crawler.download.track_record import TrackRecord
from crawler.web import Request, Response

_PATROL = 0.25
_SOONEST, _SOONEST_IF_ALL_IS_WELL = 2.0, 5.0
"""Seconds before a second try, however fast the site usually is. While no proxy has failed, the page may be slow."""
_QUIET = 1.0
"""The process is waiting if nothing has ended for this long."""
_MOST_TRIES = 3
_FEW = 5
"""With more requests under way than this, a site that has not been measured is taken to be slow."""
log = get_logger()


class _Race:
    """One fetch, and the further tries that have been started beside it."""

    __slots__ = ("make_chain", "request", "rivals", "tries", "winner")

    def __init__(self, request: Request, make_chain: Callable[[], Chain] | None) -> None:
        self.request, self.make_chain = request, make_chain
        self.tries: list[asyncio.Task[None]] = []
        self.rivals: list[Chain] = []
        self.winner: tuple[Chain, Response] | None = None


class Hedger:
    """Watches the fetches under way. An ordinary one costs it an entry in a dict, and no task or timer."""

    def __init__(self, broker: Broker, record: TrackRecord) -> None:
        self._broker, self._record = broker, record
        self._races: dict[Chain, _Race] = {}
        self._by_site: Counter[str] = Counter()
        self._ended = monotonic()

    def is_fetching(self, site: str) -> bool:
        """Whether a request to the site is on its way, or waiting for an exit."""
        return site in self._by_site

    async def follow(self, chain: Chain, request: Request, make_chain: Callable[[], Chain] | None) -> Response:
        """`chain.follow(request)`. With `make_chain`, a second try may answer first, and `chain` then adopts it."""
        race = self._races[chain] = _Race(request, make_chain)
        self._by_site[site := chain.need.site] += 1
        self._record.promise(chain.preferred)
        try:
            response = await chain.follow(request)
        except LeaseLost:
            if not race.winner:
                raise
            chain.abandon()
            chain.adopt(race.winner[0])
            response = race.winner[1]
        finally:
            del self._races[chain]
            self._by_site[site] -= 1
            if not self._by_site[site]:
                del self._by_site[site]
            self._record.promise(chain.preferred, False)
            if race.tries:
                await stop(*race.tries)
        self._ended = monotonic()
        return response

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_PATROL if self._races else 4 * _PATROL)
            if monotonic() < self._ended + _QUIET:
                continue
            sending = [(chain, race) for chain, race in self._races.items() if chain.sending_since and race.make_chain]
            for chain, race in sending:
                if race.make_chain and self._is_due(chain, race, crowded=len(sending) > _FEW):
                    race.tries.append(asyncio.create_task(self._try(chain, race, race.make_chain())))

    def _is_due(self, chain: Chain, race: _Race, crowded: bool) -> bool:
        lease = chain.lease
        if (
            not lease
            or race.request.render
            or len(race.tries) >= _MOST_TRIES
            or (crowded and not self._record.is_measured(lease.site))
        ):
            return False
        soonest = _SOONEST if self._broker.replica.dead or chain.need.probe else _SOONEST_IF_ALL_IS_WELL
        wait = max(soonest, self._record.overdue(lease.site)) + self._broker.pacer.of(lease.site).spacing / 1000
        overdue = monotonic() > chain.sending_since + wait * (len(race.tries) + 1)
        return overdue and self._broker.access.count_usable(chain.need) > len(race.tries) + 1

    async def _try(self, first: Chain, race: _Race, chain: Chain) -> None:
        if log.is_debugging:
            log.debug("The answer is overdue, so another exit tries too", url=redact_url(race.request.url))
        busy = [one.lease.exit.id for one in (first, *race.rivals) if one.lease and one.lease.exit]
        chain.preferred = self._record.best_exit(chain.need, avoid=busy)
        race.rivals.append(chain)
        with chain:
            try:
                response = await self.follow(chain, race.request, None)
            except Exception:  # Whatever went wrong, the first try will meet it or get past it.
                return
            chain.release(good=True)
        if first.lease and first.sending_since and not race.winner and response.status < 500:
            race.winner = chain, response
            first.lease.revoke()
