"""The leases of blind tunnels. To open a tunnel is a download, with its retries; the tunnel then keeps the lease."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from crawler.base.aio import first
from crawler.broker import Lease, LeaseLost
from crawler.download import Done, Download, Fail
from crawler.download.clients import ClientDownloader, Ending, Patience, TimeUp
from crawler.download.routes import need_of
from crawler.serve.connection import Connection
from crawler.serve.messages import EXIT_HEADER, write_head
from crawler.serve.refusals import refusal_for
from crawler.serve.relay import Tunnel
from crawler.serve.sender import Carrier
from crawler.transport import Dialer, FetchError
from crawler.web import Request, Response

_CHECK = 0.5
_IDLE_IF_WANTED = 1.0
"""Seconds of silence after which a session's tunnel gives way to that session's plain requests."""


class SharedLease:
    """A lease that lasts until the last of its tunnels has closed."""

    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self.tunnels: set[Tunnel] = set()
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._turns = {lease.site: (lease, asyncio.Lock())}

    async def take_turn(self, site: str) -> None:
        """Wait until the pace allows another connection to the site. Raises LeaseLost."""
        if site not in self._turns:
            self._turns[site] = self.lease.for_site(site), asyncio.Lock()
        lease, lock = self._turns[site]
        async with lock:
            await lease.clear()

    async def rest(self) -> None:
        """Wait out the intervals that the store will not hear of: those of all sites but the lease's own."""
        for lease, _ in list(self._turns.values()):
            if lease is not self.lease:
                await lease.pause()

    def leave(self, tunnel: Tunnel) -> None:
        tunnel.cut()
        self.tunnels.discard(tunnel)
        if not self.tunnels:
            self.end()

    def end(self) -> None:
        for tunnel in self.tunnels:
            tunnel.cut()
        if not self.over.done():
            self.over.set_result(None)


class _Opening(Carrier):
    """A tunnel on its way to being open. `keep` takes over the lease that it is opened through."""

    def __init__(self, tunnel: Tunnel, keep: Callable[[Lease], SharedLease]) -> None:
        self.transport = self.tunnel = tunnel
        self.shared: SharedLease | None = None
        self._keep = keep

    def opened(self, response: Response, lease: Lease) -> None:
        self.shared = self._keep(lease)
        self.shared.tunnels.add(self.tunnel)


class Tunnels:
    """Opens and carries this process's blind tunnels."""

    def __init__(self, pool: ClientDownloader) -> None:
        self._pool, self._broker, self._sessions, self._stats = pool, pool.broker, pool.sessions, pool.sender.stats
        settings = pool.sender.settings
        self._dialer, self._timeout = Dialer(settings), settings.engine.timeout
        self._idle = settings.serve.idle or self._timeout / 2
        self._by_session: dict[str, SharedLease] = {}
        self._lease_kept = asyncio.Event()
        self._wanted: Counter[str] = Counter()
        self._holders: set[asyncio.Task[None]] = set()

    async def carry(self, client: Connection, request: Request, host: str, port: int, patience: Patience) -> None:
        """Open a tunnel, and relay until it ends. Raises a Refusal if it cannot be opened."""
        opening = _Opening(Tunnel(self._dialer, host, port), partial(self._keep, request.session or ""))
        request.meta["carrier"] = opening
        try:
            lease = (await self._open(opening, request, patience)).lease
            client.write(write_head(200, [(EXIT_HEADER, lease.exit.label if lease.exit else "direct")]))
            count, idle = partial(self._stats.traffic, lease.proxy), partial(self._silence, request.session or "")
            await opening.tunnel.relay(client, count, idle)
        finally:
            opening.tunnel.cut()
            if opening.shared:
                opening.shared.leave(opening.tunnel)

    @contextmanager
    def giving_way(self, session: str) -> Iterator[None]:
        """During the block, a plain request needs the session's exit."""
        self._wanted[session] += 1
        try:
            yield
        finally:
            self._wanted[session] -= 1
            if not self._wanted[session]:
                del self._wanted[session]

    def end_session(self, session: str) -> None:
        if shared := self._by_session.get(session):
            shared.end()

    def _keep(self, session: str, lease: Lease) -> SharedLease:
        """Take over the lease through which a tunnel has just been opened."""
        shared = SharedLease(self._broker.hand_over(lease))
        session = session if lease.exit else ""
        if session:
            self._by_session[session] = shared
            self._lease_kept.set()
        self._holders.add(holder := asyncio.create_task(self._hold(shared, session)))
        holder.add_done_callback(self._holders.discard)
        return shared

    async def close(self) -> None:
        """Return when every lease is back. The tunnels must have ended."""
        await asyncio.gather(*self._holders)

    def _silence(self, session: str, client_spoke_last: bool) -> float:
        if client_spoke_last:
            return max(self._idle, self._timeout)
        return min(self._idle, _IDLE_IF_WANTED) if session and session in self._wanted else self._idle

    def _open_lease(self, session: str | None) -> SharedLease | None:
        shared = self._by_session.get(session or "")
        return shared if shared and not shared.over.done() else None

    async def _open(self, opening: _Opening, request: Request, patience: Patience) -> SharedLease:
        async def until_another_has_the_lease() -> None:
            while opening.shared or not self._open_lease(request.session):
                self._lease_kept.clear()
                await self._lease_kept.wait()

        download = Download(request, obeys_robots=False)
        ending: Ending | None
        while not opening.shared:
            if shared := self._open_lease(request.session):
                ending = await self._join(shared, opening, request, patience)
            elif request.session:
                ending = await first(self._pool.download(download, patience), until_another_has_the_lease())
            else:
                ending = await self._pool.download(download, patience)
            if ending is not None and not isinstance(ending, Done):
                raise refusal_for(ending, download, self._pool)
        return opening.shared

    async def _join(
        self, shared: SharedLease, opening: _Opening, request: Request, patience: Patience
    ) -> Fail | TimeUp | None:
        """Open the tunnel on its session's lease. If that ends first, `opening` is left as it was."""
        lease, tunnel, need = shared.lease, opening.tunnel, need_of(request, self._pool.sender.hooks)
        shared.tunnels.add(tunnel)
        try:
            async with patience.spending():
                patience.stall()
                await self._sessions.route(request.session or "", need)
                if not self._is_current(lease, request.session or ""):
                    raise LeaseLost
                await shared.take_turn(need.site)
                patience.activate()
            if not shared.over.done():
                await tunnel.dial(lease.proxy, request.allow_private)
                self._stats.attempt(lease.proxy, "ok")
                opening.shared = None if shared.over.done() else shared
        except LeaseLost:
            shared.end()
        except TimeoutError:
            return TimeUp()
        except FetchError as error:
            self._stats.attempt(lease.proxy, "proxy_error" if error.fault in ("proxy", "gateway") else "error")
            return Fail(error.reason)
        finally:
            if not opening.shared:
                shared.leave(tunnel)
        return None

    def _is_current(self, lease: Lease, session: str) -> bool:
        """Whether the lease holds, and is on the exit and the IP that its session has now."""
        if not (session and lease.exit):
            return lease.valid
        exit = self._sessions.exit_of(session)
        return lease.valid and bool(exit and exit.id == lease.exit.id and self._broker.token_of(exit) == lease.token)

    async def _hold(self, shared: SharedLease, session: str) -> None:
        lease = shared.lease
        try:
            with suppress(TimeoutError):
                async with self._sessions.keeping(session, lease), asyncio.timeout(None) as lease.deadline:
                    while not shared.over.done() and self._is_current(lease, session):
                        await asyncio.wait([shared.over], timeout=_CHECK)
        finally:
            lease.deadline = None
            shared.end()
            if self._by_session.get(session) is shared:
                del self._by_session[session]
            # When the client's last request left is unknown, so the interval counts from now.
            lease.arrived(latest=True)
            await shared.rest()
            self._broker.release(lease, good=True)
