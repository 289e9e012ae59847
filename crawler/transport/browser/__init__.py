"""Renders pages in Chromium, each through one exit. Playwright is imported when the first page needs it."""

from crawler.transport.browser.transport import BrowserTransport, Seat
from crawler.transport.browser.visit import Visit

__all__ = ["BrowserTransport", "Seat", "Visit"]
