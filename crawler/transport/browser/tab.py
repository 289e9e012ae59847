"""A browser context with one page and a relay of its own, which shows one request's page after another."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, Self

from playwright.async_api import BrowserContext, CDPSession, Dialog, Page

from crawler.transport.browser.chromium import CLOSING_SECONDS, NO_BYPASS, Chromium
from crawler.transport.browser.relay import Relay
from crawler.web import Request

_PAGES_PER_TAB = 50
"""A renderer, and Playwright's record of what it loaded, grow with each page."""
_STORAGE = "file_systems,indexeddb,local_storage,service_workers,cache_storage,storage_buckets"
_FORGET = "name = ''; sessionStorage.clear()"


class Owner(NamedTuple):
    """Whom a tab serves. It never serves anyone else, so even its HTTP cache tells one session nothing of another."""

    session: str | None
    country: str | None
    user_agent: str
    language: str
    credentials: tuple[str, str]

    @classmethod
    def of(cls, request: Request) -> Self:
        header = request.header
        credentials = (header("Authorization"), "" if request.session else header("Cookie"))
        return cls(request.session, request.country, header("User-Agent"), header("Accept-Language"), credentials)


class Tab:
    """A tab that shows page after page. That costs half the CPU of a new one, and its cache saves paid traffic."""

    context: BrowserContext
    page: Page
    cdp: CDPSession
    frame_id: str

    def __init__(self, chromium: Chromium, owner: Owner) -> None:
        self.chromium, self.owner = chromium, owner
        self.relay = Relay()
        self.spoiled = False
        """It holds something that `wipe` cannot undo."""
        self._pages = 0
        self._opened = False
        chromium.tabs += 1

    async def open(self, verify_tls: bool) -> None:
        self.context = await self.chromium.browser.new_context(
            proxy={"server": await self.relay.start(), "bypass": NO_BYPASS},
            user_agent=self.owner.user_agent or None,
            extra_http_headers={"Accept-Language": self.owner.language} if self.owner.language else None,
            ignore_https_errors=not verify_tls,
            accept_downloads=False,
            # One would go on fetching after its page, through the next page's exit.
            service_workers="block",
        )
        self._opened = True
        self.page = await self.context.new_page()
        self.page.on("popup", self._spoil)
        self.page.on("crash", self._spoil)
        self.page.on("dialog", _answer)
        self.cdp = await self.context.new_cdp_session(self.page)
        await self.cdp.send("Network.enable", {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0})
        self.frame_id = (await self.cdp.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]

    async def wipe(self, origins: Iterable[str]) -> bool:
        """Leave the page and forget what it stored. False if the tab cannot be used again."""
        self._pages += 1
        if self.spoiled or self._pages >= _PAGES_PER_TAB:
            return False
        try:
            async with asyncio.timeout(CLOSING_SECONDS):
                await self.cdp.send("Page.stopLoading")
                await self.cdp.send("Runtime.evaluate", {"expression": _FORGET})
                await self.page.goto("about:blank")
                await self.cdp.send("Network.clearBrowserCookies")
                for origin in origins:
                    await self.cdp.send("Storage.clearDataForOrigin", {"origin": origin, "storageTypes": _STORAGE})
        except Exception:
            return False
        return not self.spoiled

    async def close(self) -> None:
        """A browser that cannot close a tab is itself closed."""
        self.relay.close()
        try:
            if self._opened and self.chromium.alive:
                await asyncio.wait_for(self.context.close(), CLOSING_SECONDS)
        except Exception:
            await self.chromium.close()
        finally:
            self.chromium.tabs -= 1

    def _spoil(self, page: Page) -> None:
        self.spoiled = True


async def _answer(dialog: Dialog) -> None:
    """Dismiss it, after a moment in which a listener of `on_page` can answer first."""
    await asyncio.sleep(0.05)
    with suppress(Exception):
        await (dialog.accept() if dialog.type == "beforeunload" else dialog.dismiss())
