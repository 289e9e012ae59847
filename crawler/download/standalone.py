"""The downloader outside a crawl: it opens the store and joins the pool by itself."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from time import monotonic
from typing import Any, NamedTuple, Self
from weakref import WeakValueDictionary

from crawler.base.aio import stop
from crawler.base.errors import UsageError
from crawler.base.logs import redact_url
from crawler.broker import PoolClient, join_pool, open_loaded_store, source_overrides
from crawler.download.download import Download
from crawler.download.downloader import Downloader
from crawler.download.hooks import Hooks
from crawler.download.outcomes import Done, Fail, SessionLost, Skipped
from crawler.download.sender import Sender
from crawler.download.sessions import Session
from crawler.reports.stats import Stats
from crawler.settings import Settings, load_settings
from crawler.store import Store
from crawler.transport import FetchError
from crawler.web import Request, Response


class DownloadError(FetchError):
    """A request that failed for good. `response` is the site's last answer, if it gave any."""

    def __init__(self, reason: str, response: Response | None = None) -> None:
        super().__init__(reason, "request")
        self.response = response


class Joined(NamedTuple):
    """A downloader, and the membership of the pool that it runs on."""

    downloader: Downloader
    client: PoolClient


@asynccontextmanager
async def open_downloader(
    store: Store, settings: Settings, role: str, hooks: Hooks, kind: type[Sender] = Sender
) -> AsyncIterator[Joined]:
    """A running downloader with no job. Those with the same `role` share what they learn of each site's health."""
    async with join_pool(store, settings, role) as client:
        sender = kind(settings, hooks, Stats(client.node.name, client.broker.clock.now))
        async with aclosing(sender):
            downloader = Downloader(client.broker, sender, keep_alive=True)
            running = asyncio.create_task(downloader.run())
            try:
                await asyncio.sleep(0)  # So that it has begun, and can be stopped.
                yield Joined(downloader, client)
            finally:
                await stop(running)


class Sessions:
    """Sessions that are kept in this process's memory. Each makes one request at a time."""

    def __init__(self, downloader: Downloader) -> None:
        self._broker, self._ttl = downloader.broker, downloader.sender.settings.proxies.session_ttl
        self._kept: dict[str, tuple[float, bytes]] = {}
        """By name, least recently used first: when it expires, and its state."""
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def use(self, name: str | None) -> AsyncIterator[Session | None]:
        """The session of this name, begun afresh if it is new, expired or lost. None for no name."""
        if not name:
            yield None
            return
        async with self._locks.setdefault(name, asyncio.Lock()):
            while self._kept and self._kept[oldest := next(iter(self._kept))][0] < monotonic():
                del self._kept[oldest]
            session = self._load(name)
            try:
                yield session
            finally:
                if not session.lost and (state := session.dump()):
                    self._kept[name] = (monotonic() + self._ttl, state)

    def close(self) -> None:
        """Free the sessions' exits."""
        for name in list(self._kept):
            self._load(name).unbind()

    def _load(self, name: str) -> Session:
        # Another program's session of the same name is another session.
        return Session(
            self._broker, f"{self._broker.membership.id} {name}", self._kept.pop(name, (0, b""))[1], self._ttl
        )


class StandaloneDownloader:
    """Fetches requests through the pool, sharing exits, pace and bans with every crawl on the same store.

    This is `crawler.Downloader`. Open it with `async with`.
    """

    def __init__(
        self,
        proxies: str | os.PathLike[str] | Iterable[str] | None = None,
        *,
        redis: str | None = None,
        settings: Mapping[str, Any] | None = None,
        config: str | None = None,
    ) -> None:
        overrides = {**(settings or {}), **({"redis.url": redis} if redis else {}), **source_overrides(proxies)}
        self._settings = load_settings(config=config, overrides=overrides)
        if proxies is not None and not (self._settings.proxies.sources or self._settings.proxies.direct):
            raise UsageError("The list of proxies is empty. Add some, or set proxies.direct.")
        self._stack = AsyncExitStack()
        self._open: tuple[Joined, Sessions] | None = None

    async def __aenter__(self) -> Self:
        settings = self._settings
        async with AsyncExitStack() as stack:
            store, _ = await stack.enter_async_context(open_loaded_store(settings))
            joined = await stack.enter_async_context(open_downloader(store, settings, "Downloader", Hooks()))
            sessions = Sessions(joined.downloader)
            stack.callback(sessions.close)
            self._open, self._stack = (joined, sessions), stack.pop_all()
        return self

    async def __aexit__(self, *error: object) -> None:
        self._open = None
        await self._stack.aclose()

    async def fetch(self, request: Request | str) -> Response:
        """The site's answer, after redirects and as many retries as it takes. Raises DownloadError if there is none."""
        if not self._open:
            raise UsageError("Open the downloader first: `async with Downloader(...) as downloader`.")
        (downloader, client), sessions = self._open
        request = (Request(request) if isinstance(request, str) else request).replace(allow_private=True)
        if request.problem:
            raise UsageError(f"{redact_url(request.url)} cannot be fetched: {request.problem}")
        async with sessions.use(request.session) as session:
            download = Download(request, session=session)
            try:
                async with asyncio.timeout(self._settings.engine.max_stall or None):
                    outcome = await client.do(downloader.download(download))
            except TimeoutError:
                outcome = Fail(f"no answer within engine.max_stall ({self._settings.engine.max_stall:g} s)")
            if isinstance(outcome, Done):
                return outcome.response
            if isinstance(outcome, Skipped):
                raise DownloadError("robots.txt forbids it (setting: robots.obey)")
            if session and isinstance(outcome, SessionLost):
                session.end(f"session {request.session!r} is lost: {outcome.reason}")
                raise DownloadError(session.lost, download.response)
            raise DownloadError(outcome.reason, download.response)
