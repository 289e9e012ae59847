"""One Chromium, and the Playwright driver that runs it.

Neither outlives this process: the driver closes the browser when its input ends, and so does the browser by itself.
"""

import asyncio
import os
import signal
import sys
from contextlib import AsyncExitStack, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from playwright.async_api import Browser, CDPSession, Error, Playwright, async_playwright

from crawler.base.aio import first
from crawler.base.browsers import HOW_TO_GET_CHROMIUM, NoBrowser
from crawler.base.logs import get_logger
from crawler.settings.schema import Settings
from crawler.transport.browser.relay import Relay
from crawler.transport.browser.trust import trust_in

log = get_logger()

CLOSING_SECONDS = 5.0
"""After this, whatever was asked to close is taken to hang."""
_ANSWER_SECONDS = 15.0
_FEATURES_OFF = (
    # Even headless, each tab would load two pages of the address bar's, at more CPU than the tab itself.
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    # Each document would get a new frame, and be drawn from nothing.
    "RenderDocument",
    # Chromium heeds only the last such list, so this one repeats what matters here of Playwright's:
    # URLs stay as they are, a frame's storage can be wiped, and paused requests and closed tabs behave.
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    "ThirdPartyStoragePartitioning",
    "AvoidCorsURLLoaderRestartOnRedirect",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "PaintHolding",
    "TcpPortRandomizationWin",
    # Services that no page needs.
    "AimEnabled",
    "LensOverlay",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PreconnectToSearch",
    "Translate",
)
LEAN = f"--disable-features={','.join(_FEATURES_OFF)}"
_FLAGS = (
    LEAN,
    # The relay is the only way out: no name is looked up here, and nothing is sent by UDP.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)
NO_BYPASS = "<-loopback>"
"""Left to itself, Chromium reaches loopback addresses without its proxy."""


class Chromium:
    """A browser process. Its own requests, for updates and the like, go to a relay that is never opened."""

    browser: Browser
    _cdp: CDPSession

    def __init__(self, settings: Settings) -> None:
        self.pages = 0
        """How many it has been given."""
        self.tabs = 0
        """How many are open."""
        self._settings = settings
        self._skipped = {kind.lower().removesuffix("s") for kind in settings.browser.skip} - {"none"}
        self._cleanup = AsyncExitStack()
        self._pid = 0
        self._gone = asyncio.Event()
        self._closing: asyncio.Task[None] | None = None

    @property
    def alive(self) -> bool:
        return not self._gone.is_set()

    async def start(self, executable: str | None, user_agent: str) -> None:
        """Raises NoBrowser if it cannot be started."""
        try:
            dead_end = Relay()
            self._cleanup.callback(dead_end.close)
            options: dict[str, Any] = {
                "executable_path": executable,
                # Shared workers belong to no tab, and take the browser's own User-Agent.
                "args": [*_FLAGS, *([f"--user-agent={user_agent}"] if user_agent else [])],
                "ignore_default_args": ["--disable-popup-blocking"],
                "proxy": {"server": await dead_end.start(), "bypass": NO_BYPASS},
                "env": await self._environment(),
                # A signal is for the crawl, which lets its pages finish.
                **dict.fromkeys(("handle_sigint", "handle_sigterm", "handle_sighup"), False),
            }
            playwright = await async_playwright().start()
            self._cleanup.push_async_callback(playwright.stop)
            self.browser = await _launch(playwright, options)
            self.browser.on("disconnected", lambda _: self._gone.set())
            self._cdp = await self.browser.new_browser_cdp_session()
            processes = (await self._cdp.send("SystemInfo.getProcessInfo"))["processInfo"]
            self._pid = next(process["id"] for process in processes if process["type"] == "browser")
            await self._skip_resources()
        except BaseException as error:
            await self.close()
            if isinstance(error, Error):
                raise NoBrowser(f"Chromium did not start ({first_line(error)}): {HOW_TO_GET_CHROMIUM}") from None
            raise

    async def check(self) -> bool:
        """Whether it answers. If not, it is closed. Word of its death may be slow to come, or never come."""
        if self.alive:
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    await first(self._cdp.send("Browser.getVersion"), self._gone.wait())
            except Exception:
                await self.close()
        return self.alive

    async def close(self) -> None:
        self._gone.set()
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        if self._pid and self.browser.is_connected():
            try:
                await asyncio.wait_for(self.browser.close(), CLOSING_SECONDS)
            except Exception:  # Playwright raises a bare Exception when its driver is gone.
                with suppress(OSError):
                    os.kill(self._pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        with suppress(Exception):
            await asyncio.wait_for(self._cleanup.aclose(), CLOSING_SECONDS)

    async def _environment(self) -> dict[str, str]:
        bundle = os.environ.get("SSL_CERT_FILE")
        if not bundle or not self._settings.network.verify_tls:
            return dict(os.environ)
        if sys.platform != "linux":
            _warn_once("On this system Chromium cannot be given SSL_CERT_FILE; add its authorities to the system's")
            return dict(os.environ)
        home = self._cleanup.enter_context(TemporaryDirectory(prefix="crawler-browser-", ignore_cleanup_errors=True))
        await asyncio.to_thread(trust_in, Path(home), Path(bundle))
        return {**os.environ, "HOME": home}

    async def _skip_resources(self) -> None:
        """Here, and not in each tab, so that frames and workers are covered. A tab's icon is of the kind Other."""
        kinds = ["XHR" if kind == "xhr" else kind.title() for kind in self._skipped]
        self._cdp.on("Fetch.requestPaused", self._paused)
        await self._cdp.send("Fetch.enable", {"patterns": [{"resourceType": kind} for kind in (*kinds, "Other")]})

    async def _paused(self, event: dict[str, Any]) -> None:
        is_icon = event["request"]["headers"].get("Accept", "").startswith("image/")
        which = {"requestId": event["requestId"]}
        with suppress(Exception):  # Its page has gone.
            if event["resourceType"] != "Other" or is_icon:
                await self._cdp.send("Fetch.failRequest", {**which, "errorReason": "BlockedByClient"})
            else:
                await self._cdp.send("Fetch.continueRequest", which)


async def _launch(playwright: Playwright, options: dict[str, Any]) -> Browser:
    """In Chromium's sandbox, wherever that can run."""
    why = "that does not work for root; run the crawl as another user"
    if sys.platform != "linux" or os.geteuid() != 0:
        with suppress(Error):
            return await playwright.chromium.launch(chromium_sandbox=True, **options)
        why = "it cannot run here; allow user namespaces, or install chromium-sandbox"
    browser = await playwright.chromium.launch(chromium_sandbox=False, **options)
    _warn_once(f"Pages are rendered without Chromium's sandbox, since {why}")
    return browser


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def first_line(error: BaseException) -> str:
    """Playwright's messages go on with a log of the call."""
    return str(error).partition("\n")[0].strip()
