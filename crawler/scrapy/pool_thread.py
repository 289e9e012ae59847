"""The downloader on a thread of its own, which keeps the pace under any reactor, and while a callback blocks."""

import asyncio
from collections import Counter
from concurrent.futures import Future
from threading import Thread

from crawler.download import Download
from crawler.download.clients import ClientDownloader, Ending, Patience, TimeUp, open_client_downloader
from crawler.settings import Settings

_Open = tuple[ClientDownloader, asyncio.AbstractEventLoop]
_TURN = 15.0
"""Seconds that a request waits for exits, before it gives its place in Scrapy's downloader to another."""


class PoolThread:
    """Joins the pool when it is made, or raises the reason why it cannot."""

    def __init__(self, settings: Settings) -> None:
        self._sessions: set[str] = set()
        self._closing = asyncio.Event()
        opened: Future[_Open] = Future()
        self._thread = Thread(target=lambda: asyncio.run(self._run(settings, opened)), name="crawler", daemon=True)
        self._thread.start()
        self._pool, self._loop = opened.result()

    def download(self, download: Download) -> Future[tuple[Ending, Counter[str]]]:
        """How the request ends or why it must wait, and all that has been counted since the last one did."""
        return asyncio.run_coroutine_threadsafe(self._download(download), self._loop)

    def close(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()

    async def _run(self, settings: Settings, opened: Future[_Open]) -> None:
        try:
            async with open_client_downloader(settings, "Scrapy") as pool:
                opened.set_result((pool, asyncio.get_running_loop()))
                await self._closing.wait()
                for name in self._sessions:
                    pool.sessions.end(name)
        except Exception as error:
            if opened.done():
                raise
            opened.set_exception(error)

    async def _download(self, download: Download) -> tuple[Ending, Counter[str]]:
        pool, request = self._pool, download.request
        if request.session:
            # Its cookies are this crawl's, so another crawl's session of the same name is another session.
            request.session = f"{pool.broker.membership.id} {request.session}"
            self._sessions.add(request.session)
        pool.client.check()
        ending = await pool.download(download, Patience(_TURN), retry_errors=False)
        if isinstance(ending, TimeUp):
            await asyncio.sleep(ending.delay)
        return ending, Counter(dict(pool.sender.stats.drain()[0]))
