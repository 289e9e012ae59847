"""The broker alone, for someone else's asyncio code."""

import asyncio
import os
from collections.abc import AsyncIterator, Generator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Self

from crawler.base.errors import UsageError
from crawler.base.logs import scrub
from crawler.broker.broker import Broker
from crawler.broker.client import PoolClient, join_pool, open_loaded_store
from crawler.broker.exits import Exit
from crawler.broker.lease import Lease, LeaseLost, Need
from crawler.broker.named_sessions import NamedSessions
from crawler.broker.sources import source_overrides
from crawler.proxies import Proxy
from crawler.settings import load_settings
from crawler.settings.schema import LONGEST
from crawler.web import site_of

_CHECK = 2.0
_SCHEMES = ("http", "https", "socks4", "socks5")
_SPELLINGS = {"socks4a": "socks4", "socks5h": "socks5"}


def _checked_schemes(schemes: str | Iterable[str] | None) -> tuple[str, ...]:
    if schemes is None:
        return ()
    given = [str(one).lower() for one in ([schemes] if isinstance(schemes, str) else schemes)]
    known = {_SPELLINGS.get(one, one) for one in given}
    if not known or not known.issubset(_SCHEMES):
        raise UsageError(f"schemes is {given}; name one or more of {', '.join(_SCHEMES)}.")
    return tuple(sorted(known))


def report_ban(broker: Broker, exit: Exit, site: str, reason: str, seconds: float | None) -> None:
    """Quarantine an exit on a client's word: for `seconds`, or else for `proxies.quarantine`."""
    broker.cooldowns.quarantine(exit, site, "ban", scrub(reason), seconds and min(seconds, LONGEST))


class Done:
    """What `ban` and `fail` return. The report has taken effect; awaiting it is allowed, and does nothing."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


class ProxyLease:
    """One exit, for this holder alone until the block ends. It is renewed meanwhile."""

    def __init__(self, broker: Broker, lease: Lease) -> None:
        assert lease.exit and lease.proxy
        self.proxy: Proxy = lease.proxy
        self.url = lease.proxy.url
        """For an HTTP client's `proxy=`. It holds the password."""
        self.label = lease.exit.label
        self.site = lease.site
        self._broker, self._lease, self._exit = broker, lease, lease.exit
        self._good = True

    def __repr__(self) -> str:
        return f"<ProxyLease {self.label} for {self.site}>"

    async def pace(self) -> None:
        """Wait until a further request may be sent on this lease."""
        self._lease.arrived(latest=True)
        await self._lease.clear()

    def ban(self, reason: str = "reported as banned", seconds: float | None = None) -> Done:
        """Quarantine the exit for this site, for everyone: for `seconds`, or else for `proxies.quarantine`."""
        self._good = False
        report_ban(self._broker, self._exit, self.site, reason, seconds)
        return Done()

    def fail(self, reason: str = "reported as failing") -> Done:
        """The proxy itself does not work: rest it for every site."""
        self._good = False
        self._broker.cooldowns.proxy_failed(self._exit, scrub(reason))
        return Done()

    @classmethod
    @asynccontextmanager
    async def hold(cls, broker: Broker, lease: Lease) -> AsyncIterator[Self]:
        """The holder's block. Losing the lease ends it; at its end, the pool learns how the exit did."""
        held = cls(broker, lease)
        try:
            async with asyncio.timeout(None) as lease.deadline:
                yield held
        except BaseException as error:
            held._good = False
            if isinstance(error, TimeoutError) and lease.lost:
                raise LeaseLost from None
            raise
        finally:
            lease.deadline = None
            held._release()

    def _release(self) -> None:
        broker, lease, exit = self._broker, self._lease, self._exit
        # When the holder's request left is unknown, so the interval counts from the end of the block.
        lease.arrived(latest=True)
        broker.sample(exit, lease.latency, self._good)
        if self._good:
            broker.cooldowns.revive(exit)
            broker.cooldowns.recovered(exit, lease.site, broker.clock.now())
        broker.release(lease, self._good)


class ProxyPool:
    """Shares exits, pace and bans with every crawl and every other ProxyPool on the same store."""

    def __init__(
        self,
        proxies: str | os.PathLike[str] | Iterable[str] | None = None,
        *,
        redis: str | None = None,
        settings: Mapping[str, Any] | None = None,
        config: str | None = None,
    ) -> None:
        overrides = {**(settings or {}), **({"redis.url": redis} if redis else {}), **source_overrides(proxies)}
        self._settings = load_settings(config=config, overrides=overrides | {"proxies.direct": False})
        self._stack = AsyncExitStack()
        self._open: tuple[PoolClient, NamedSessions] | None = None

    async def __aenter__(self) -> Self:
        settings = self._settings
        async with AsyncExitStack() as stack:
            store, _ = await stack.enter_async_context(open_loaded_store(settings))
            client = await stack.enter_async_context(join_pool(store, settings, "ProxyPool", capacity=2**31))
            if not client.broker.access.exits.all:
                raise UsageError("The pool is empty. Give ProxyPool a proxy list, or use `crawler proxies add`.")
            sessions = NamedSessions(client.broker, settings.proxies.session_ttl)
            self._open, self._stack = (client, sessions), stack.pop_all()
        return self

    async def __aexit__(self, *error: object) -> None:
        self._open = None
        await self._stack.aclose()

    @asynccontextmanager
    async def lease(
        self,
        site: str,
        *,
        tier: str | None = None,
        country: str | None = None,
        session: str | int | None = None,
        schemes: str | Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> AsyncIterator[ProxyLease]:
        """Wait for an exit that may send to `site` (a name or a URL) now.

        Leases with one `session` get one exit. `schemes` are the kinds of proxy that your client can speak to.
        Raises TimeoutError after `timeout` seconds. If the lease is lost, the block is ended with LeaseLost.
        """
        if not self._open:
            raise UsageError("Open the pool first: `async with ProxyPool(...) as pool`.")
        client, sessions = self._open
        name = "" if session is None else str(session)
        need = Need(site_of(site) or site, tier, country and country.lower(), schemes=_checked_schemes(schemes))
        async with asyncio.timeout(timeout):
            lease = await self._take(client, sessions, name, need)
        async with ProxyLease.hold(client.broker, lease) as held, sessions.keeping(name, lease):
            yield held

    async def _take(self, client: PoolClient, sessions: NamedSessions, name: str, need: Need) -> Lease:
        broker = client.broker
        while True:
            client.check()
            routed = await client.do(sessions.route(name, need)) if name else need
            if not (lease := await broker.acquire(routed, _CHECK)):
                continue
            try:
                await lease.clear()
                sessions.use(name, lease)
                return lease
            except BaseException as error:
                broker.release(lease)
                if not isinstance(error, LeaseLost):
                    raise
