"""Trying each proxy once, under a lease and at the pool's pace, and telling the pool what was found."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from crawler.base.aio import together
from crawler.base.errors import UsageError
from crawler.broker import Exit, LeaseLost, Need, learn_ips, own_exits
from crawler.download.chain import Chain, Refused
from crawler.download.downloader import Downloader
from crawler.download.hooks import Hooks
from crawler.download.outcomes import Postponed
from crawler.download.standalone import open_downloader
from crawler.proxies.echo import Echo, read_echo
from crawler.settings import Settings
from crawler.store import Store
from crawler.transport import FetchError
from crawler.web import Request, site_of

DEFAULTS = {"site.rate": 100, "engine.timeout": 15, "log.level": "error"}
"""What a check uses where the user has set nothing. A running job's stricter rate for the site still holds."""

_SAME_FOR_ALL = 3


class Probe(Struct):
    """What the check found of one proxy."""

    label: str
    id: str
    result: Literal["ok", "refused", "failed", "dead", "busy"]
    """refused: by the site. failed: no answer, for a reason that may not be the proxy's. busy: never free to try."""
    ok: bool = False
    status: int | None = None
    latency_ms: int | None = None
    exit_ip: str | None = None
    reason: str = ""


class _OneSiteChain(Chain):
    """Follows redirects only while they stay on the site that the lease is for."""

    def follows(self, hop: Request) -> bool:
        return site_of(hop.url) == self.need.site


async def check_proxies(
    store: Store, settings: Settings, url: str, ids: set[str], on_probe: Callable[[Probe], None]
) -> list[Probe]:
    """Probe the proxies with these ids, and return the results in list order."""
    request = Request(url, headers={"Connection": "close"}).replace(allow_private=True)
    if request.problem:
        raise UsageError(f"--url cannot be fetched: {request.problem}")

    async with open_downloader(store, settings, "check", Hooks()) as (downloader, client):
        return await client.do(_Check(downloader, request, ids).run(on_probe))


class _Check:
    """One run of `crawler proxies check`."""

    def __init__(self, downloader: Downloader, request: Request, ids: set[str]) -> None:
        self._broker, self._sender, self._request = downloader.broker, downloader.sender, request
        self._settings = downloader.sender.settings
        self._slots: dict[str, list[Exit]] = {}
        """Each proxy's exits. A gateway's first stands for all."""
        for exit in own_exits(self._broker.access.exits, ids, self._settings):
            self._slots.setdefault(exit.proxy.id, []).append(exit)
        self._probes: dict[str, Probe] = {}
        self._echoes: dict[str, Echo] = {}

    async def run(self, on_probe: Callable[[Probe], None]) -> list[Probe]:
        waiting = iter(self._slots.items())

        async def worker() -> None:
            for id, slots in waiting:
                self._probes[id] = await self._probe(slots[0])
                on_probe(self._probes[id])

        await together(*(worker() for _ in range(min(self._settings.engine.concurrency, len(self._slots)))))
        self._settle()
        await self._learn()
        return [self._probes[id] for id in self._slots]

    async def _probe(self, exit: Exit) -> Probe:
        probe = Probe(exit.proxy.label, exit.proxy.id, "busy")
        need = Need(site_of(self._request.url), exit=exit.id, probe=True)
        with _OneSiteChain(self._broker, self._sender, need) as chain:
            try:
                response = await chain.follow(self._request)
            except (Postponed, LeaseLost) as error:
                probe.reason = str(error) or "others held it all the while"
                return probe
            except FetchError as error:
                probe.result, probe.reason = "dead" if error.fault == "proxy" else "failed", error.reason
                return probe
            except Refused as refusal:
                response, probe.reason = refusal.response, refusal.verdict.reason
            else:
                chain.count(response)
                probe.reason = f"status {response.status}" if response.status >= 400 else ""
            probe.ok, probe.status, probe.latency_ms = not probe.reason, response.status, round(chain.seconds * 1000)
            probe.result = "ok" if probe.ok else "refused"
            chain.release(probe.ok)
        if probe.ok and (echo := read_echo(response.text)):
            self._echoes[probe.id] = echo
        return probe

    def _settle(self) -> None:
        """Tell the pool which proxies are dead, and which work.

        An error that may be the URL's counts against a proxy only if the URL answered through another.
        """
        cooldowns, dead = self._broker.cooldowns, self._broker.replica.dead
        answered = any(probe.result in ("ok", "refused") for probe in self._probes.values())
        for id, probe in self._probes.items():
            if probe.result == "failed" and answered:
                probe.result = "dead"
            for exit in self._slots[id]:
                if probe.result == "dead" and not (
                    (known := dead.get(exit.id)) and known.until > self._broker.clock.now()
                ):
                    cooldowns.proxy_failed(exit, probe.reason)
                elif probe.result in ("ok", "refused"):
                    cooldowns.revive(exit)

    async def _learn(self) -> None:
        echoes = self._echoes
        # A page that only mentions an address would make the whole pool one exit.
        if len(echoes) >= _SAME_FOR_ALL and len(set(echoes.values())) == 1:
            echoes = {id: echo for id, echo in echoes.items() if echo.sure}
        for id, echo in echoes.items():
            self._probes[id].exit_ip = echo.ip
        proxies = self._settings.proxies
        # A ring places an exit by its IP, so IPs that only this host knows would make its shard overlap the others.
        if proxies.strategy == "ring" and proxies.shard and not self._settings.redis.url:
            return
        await learn_ips(self._broker, {self._slots[id][0]: echo.ip for id, echo in echoes.items()}, self._settings)
