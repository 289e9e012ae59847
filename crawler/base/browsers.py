"""Finds an installed browser, without importing Playwright or starting anything."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from crawler.base.errors import CrawlerError

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_CACHES = {"darwin": "~/Library/Caches", "win32": "~/AppData/Local"}
HOW_TO_GET_CHROMIUM = (
    "install it (`apt install chromium`, or `playwright install chromium`), or name it in browser.executable"
)


class NoBrowser(CrawlerError):
    """This process cannot render pages. The message says what to install."""


def find_browser(executable: str | None) -> str | None:
    """The path of the program to start, or None for Playwright's own. `executable` is the user's choice."""
    if find_spec("playwright") is None:
        raise NoBrowser(
            "rendering pages needs the browser extra, crawler[browser], and Chromium: run `pip install playwright`, "
            "and `apt install chromium` or `playwright install chromium`"
        )
    if executable:
        if path := shutil.which(os.path.expanduser(executable)):
            return path
        raise NoBrowser(
            f"browser.executable is {executable}, which is not a program; correct it, or unset it and install "
            "Chromium (`apt install chromium`, or `playwright install chromium`)"
        )
    path = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if path is None and not _playwright_has_its_own():
        raise NoBrowser(f"rendering pages needs Chromium, and there is none on PATH: {HOW_TO_GET_CHROMIUM}")
    return path


def has_browser(executable: str | None) -> bool:
    try:
        find_browser(executable)
    except NoBrowser:
        return False
    return True


def _playwright_has_its_own() -> bool:
    folder = os.environ.get("PLAYWRIGHT_BROWSERS_PATH")
    if folder == "0":  # They are kept inside the package, where only Playwright knows to look.
        return True
    cache = _CACHES.get(sys.platform) or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return any(Path(folder or f"{cache}/ms-playwright").expanduser().glob("chromium*"))
