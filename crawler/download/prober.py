"""Probing with a request that worked before, to tell a ban from a bad URL, and to see when an outage ends."""

import asyncio
from collections.abc import Iterable
from random import sample

from msgspec.structs import replace

from crawler.base.aio import stop
from crawler.base.errors import Banned
from crawler.base.logs import get_logger
from crawler.broker import Broker, Exit, Health, Suspect
from crawler.download.chain import Chain, Refused
from crawler.download.circuit_breaker import CircuitBreaker
from crawler.download.routes import need_of
from crawler.download.sender import Sender
from crawler.proxies import TIERS
from crawler.web import Response

SHORT_QUARANTINE = 5.0
"""A quarantine of no more seconds than this is waited out, not probed."""
_FIRST_WAIT, _LONGEST_WAIT = 1.0, 60.0
_PROBES_PER_ROUND = 5
_WITNESSES = 3
_CALM = 10_000
_GRUDGE = 3_600_000
_JOINING = 2000
"""Processes that start within this many milliseconds of a refusal belong to the same run."""
log = get_logger()


class Prober:
    """Sends probes for the sites that are paused."""

    def __init__(self, broker: Broker, sender: Sender, health: CircuitBreaker) -> None:
        self.handler_bans: set[str] = set()
        """Sites whose block pages only a callback has recognised, so that a probe must go through it too."""
        self._broker, self._sender, self._health = broker, sender, health
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._alarm = health.tripped

    async def probe(self, site: str, exit: str = "") -> bool | None:
        """Whether the site's canary is served, through the given exit whatever its quarantine, or through any.

        None if there is no canary, or no answer.
        """
        if not self._health.canary(site):
            return None
        request = self._sender.hooks.unpack(self._health.canary(site))
        last_tier = need_of(request, self._sender.hooks, step=len(TIERS))
        need = last_tier._replace(site=site, session=False, exit=exit, probe=True)
        with Chain(self._broker, self._sender, need) as chain:
            try:
                response = await chain.follow(request)
            except Refused:
                return False
            except Exception:  # No answer, no exit to be had, or a mistake in one of the spider's hooks.
                return None
            chain.count(response)
            served = response.status < 500 and not (site in self.handler_bans and await self._handler_bans(response))
            chain.release(good=served)
            return served

    async def _handler_bans(self, response: Response) -> bool:
        try:
            await self._sender.hooks.check_probe(response)
        except Banned:
            return True
        return False

    async def run(self) -> None:
        health, started = self._health, self._broker.clock.now()
        try:
            while True:
                for site in list(health.troubled):
                    self._review(site, started)
                await self._alarm.wait(1 if health.troubled else 10)
                self._alarm.clear()
        finally:
            await stop(*self._tasks.values())

    def _review(self, site: str, started: int) -> None:
        health, membership = self._health.of(site), self._broker.membership
        absent = health.prober and health.prober not in membership.live
        latest = max((suspect.at for suspect in health.suspects.values()), default=0)
        earlier_run = latest < started - (0 if absent or len(membership.colleagues) == 1 else _JOINING)
        long_ago = latest < self._broker.clock.now() - _GRUDGE and self._health.refuses_all(site)
        if not health.proven and (earlier_run or long_ago):
            # A site that refused its first sample gets a new one.
            self._health.update(site, lambda old: old if old.proven else Health())
        elif absent:
            self._health.update(
                site, lambda old: replace(old, prober=membership.id) if old.prober == health.prober else old
            )
        elif health.prober == membership.id == self._health.prober(site):
            if site in self._tasks and self._tasks[site].done():
                self._tasks.pop(site).result()
            if site not in self._tasks:
                self._tasks[site] = asyncio.create_task(self._look_into(site))

    def _exits(self, suspects: Iterable[Suspect], *kinds: str) -> list[Exit]:
        known = self._broker.access.exits.by_id
        return [known[s.exit] for s in suspects if s.kind in kinds and s.exit in known]

    async def _look_into(self, site: str) -> None:
        health, me = self._health, self._broker.membership.id
        if not health.of(site).rounds:
            log.warning(
                "Most requests to the site are failing, so it is paused", site=site, reason=health.of(site).reason
            )
        failed = 0
        while failed < _PROBES_PER_ROUND:
            await self._pause(site)
            if health.of(site).prober != me:
                return
            if health.sample_is_spent(health.of(site)):
                continue
            if not health.canary(site):
                break
            if await self.probe(site):
                await self._resume(site, false_alarm=not failed and not health.of(site).rounds)
                return
            failed += 1
        # There is no canary, or it may be the one page that is broken: let a queued request try.
        health.update(site, lambda old: replace(old, prober="", hold=0, rounds=old.rounds + 1))

    async def _pause(self, site: str) -> None:
        broker, health = self._broker, self._health.of(site)
        now, quarantine = broker.clock.now(), broker.pacer.configured(site).quarantine
        sampling = not health.proven and any(suspect.kind == "ban" for suspect in health.suspects.values())
        growth = 0 if sampling else (now - health.paused) / 4000
        wait = max(_FIRST_WAIT, growth, quarantine if quarantine <= SHORT_QUARANTINE else 0)
        until = max(health.hold, now + int(min(wait, _LONGEST_WAIT) * 1000))
        self._health.update(site, lambda old: replace(old, hold=until) if old.prober else old)
        self._pardon(site)
        await asyncio.sleep(broker.clock.seconds_to(until))
        self._pardon(site)

    def _pardon(self, site: str) -> None:
        health, rests = self._health.of(site), self._broker.cooldowns
        for exit in self._exits(health.suspects.values(), "ban", "outage"):
            rests.pardon(exit, site)
        for exit in self._exits(health.suspects.values(), "proxy"):
            rests.revive(exit)

    async def _resume(self, site: str, false_alarm: bool) -> None:
        """The site works. If it still refuses the exits that it refused before, those bans were real."""
        health = self._health.of(site)
        suspects = self._exits(health.final, "ban", "outage")
        refused = False
        for exit in sample(suspects, min(_WITNESSES, len(suspects))):
            if served := await self.probe(site, exit.id):
                refused = False
                break
            refused |= served is False
        for exit in suspects if refused else ():
            self._broker.cooldowns.quarantine(exit, site, "ban", health.reason)
        calm = self._broker.clock.now() + _CALM if false_alarm else 0
        self._health.update(site, lambda old: Health(proven=True, canary=old.canary, calm=calm))
        log.info("The site answers again", site=site)
