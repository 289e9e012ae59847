"""Trying each proxy once, under a lease and at the pool's pace, and telling the pool what was found."""

from collections.abc import Callable
from time import monotonic
from typing import Literal

from msgspec import Struct

from crawler.bans import Detector
from crawler.base.aio import together
from crawler.base.errors import UsageError
from crawler.broker.addresses import learn_ips
from crawler.broker.admin import own_exits
from crawler.broker.broker import Broker
from crawler.broker.client import join_pool
from crawler.broker.exits import Exit
from crawler.broker.lease import Lease, LeaseLost, Need
from crawler.proxies.echo import Echo, read_echo
from crawler.settings import Settings
from crawler.store import Store
from crawler.transport import FetchError, open_transport
from crawler.web import Request, Response, redirected, site_of

DEFAULTS = {"site.rate": 100, "engine.timeout": 15, "log.level": "error"}
"""What a check uses where the user has set nothing. A running job's stricter rate for the site still holds."""

_HOPS = 5
_SAME_FOR_ALL = 3


class Probe(Struct):
    label: str
    id: str
    result: Literal["ok", "refused", "failed", "dead", "busy"]
    """refused: by the site. failed: no answer, for a reason that may not be the proxy's. busy: never free to try."""
    ok: bool = False
    status: int | None = None
    latency_ms: int | None = None
    exit_ip: str | None = None
    reason: str = ""


class _TimedTrip:
    """Times the wait for the pace, which is no part of a proxy's latency."""

    allow_private = True

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self.waited = 0.0

    async def clear(self) -> None:
        began = monotonic()
        await self._lease.clear()
        self.waited += monotonic() - began

    def count(self, size: int) -> None:
        """There is no job to bill."""


async def check_proxies(
    store: Store, settings: Settings, url: str, user_agent: str, ids: set[str], on_probe: Callable[[Probe], None]
) -> list[Probe]:
    """Probe the proxies with these ids, and return the results in list order."""
    request = Request(url, headers={"User-Agent": user_agent, "Connection": "close"})
    if request.problem:
        raise UsageError(f"--url cannot be fetched: {request.problem}")

    async with join_pool(store, settings, "check") as client:
        return await client.do(_Check(client.broker, settings, request, ids).run(on_probe))


class _Check:
    def __init__(self, broker: Broker, settings: Settings, request: Request, ids: set[str]) -> None:
        self._broker, self._settings, self._request = broker, settings, request
        self._detector, self._transport = Detector(settings.bans), open_transport(settings)
        self._slots: dict[str, list[Exit]] = {}
        """Each proxy's exits. A gateway's first stands for all."""
        for exit in own_exits(broker.access.exits, ids, settings):
            self._slots.setdefault(exit.proxy.id, []).append(exit)
        self._probes: dict[str, Probe] = {}
        self._echoes: dict[str, Echo] = {}

    async def run(self, on_probe: Callable[[Probe], None]) -> list[Probe]:
        waiting = iter(self._slots.items())

        async def worker() -> None:
            for id, slots in waiting:
                self._probes[id] = await self._probe(slots[0])
                on_probe(self._probes[id])

        try:
            await together(*(worker() for _ in range(min(self._settings.engine.concurrency, len(self._slots)))))
        finally:
            await self._transport.close()
        self._settle()
        await self._learn()
        return [self._probes[id] for id in self._slots]

    async def _probe(self, exit: Exit) -> Probe:
        broker, probe = self._broker, Probe(exit.proxy.label, exit.proxy.id, "busy")
        need = Need(site_of(self._request.url), exit=exit.id, probe=True)
        interval, spacing = broker.pacer.of(need.site)
        patience = 2 * self._settings.engine.timeout + (interval + spacing) * broker.capacity / 1000
        if not (lease := await broker.acquire(need, patience)):
            probe.reason = "others held it all the while"
            return probe
        try:
            self._judge(probe, await self._fetch(lease, probe))
        except FetchError as error:
            probe.result, probe.reason = "dead" if error.fault == "proxy" else "failed", error.reason
        except LeaseLost as error:
            probe.reason = str(error)
        finally:
            broker.release(lease, probe.ok)
        if probe.result != "busy":
            broker.sample(exit, probe.latency_ms or lease.latency, probe.ok)
        return probe

    async def _fetch(self, lease: Lease, probe: Probe) -> Response:
        """Redirects are followed while they stay on the site that the lease is for."""
        request = self._request
        for _ in range(_HOPS):
            await lease.pause()
            trip, began = _TimedTrip(lease), monotonic()
            try:
                response = await self._transport.exchange(request, lease.proxy, trip)
            finally:
                lease.arrived(latest=True)
            probe.latency_ms = round((monotonic() - began - trip.waited) * 1000)
            try:
                hop = redirected(request, response)
            except ValueError as error:
                raise FetchError(str(error), "request") from None
            if not hop or site_of(hop.url) != lease.site:
                break
            request = hop
        return response

    def _judge(self, probe: Probe, response: Response) -> None:
        verdict, probe.status = self._detector.examine(response), response.status
        if verdict and verdict.kind == "proxy":
            raise FetchError(verdict.reason, "proxy" if response.status == 407 else "gateway")
        if verdict or response.status >= 400:
            probe.result, probe.reason = "refused", verdict.reason if verdict else f"status {response.status}"
            return
        probe.result, probe.ok = "ok", True
        if echo := read_echo(response.text):
            self._echoes[probe.id] = echo

    def _settle(self) -> None:
        """An error that may be the URL's is the proxy's only if the URL answered through another."""
        rests = self._broker.cooldowns
        answered = any(probe.result in ("ok", "refused") for probe in self._probes.values())
        for id, probe in self._probes.items():
            if probe.result == "failed" and answered:
                probe.result = "dead"
            for exit in self._slots[id]:
                if probe.result == "dead":
                    rests.proxy_failed(exit, probe.reason)
                elif probe.result in ("ok", "refused"):
                    rests.revive(exit)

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
