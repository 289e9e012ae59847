"""What the add-on changes in a project's settings, and what it reads from them."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import scrapy
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings

from crawler.base.errors import CrawlerError, UsageError
from crawler.base.logs import scrub
from crawler.settings import Settings, load_settings

_OLDEST, _TOO_NEW = (2, 11), (3, 0)
_MIDDLEWARE = {
    # Just before Scrapy's HttpProxyMiddleware; and after all others, its stats and cache included.
    "crawler.scrapy.middleware.IgnoreProxyVariables": 749,
    "crawler.scrapy.middleware.PoolMiddleware": 10_000,
}


class Addon:
    """Sends a Scrapy project's downloads through the pool."""

    def update_settings(self, settings: BaseSettings) -> None:
        with logging_errors():
            _check_version(scrapy.__version__)
            settings.set("CONCURRENT_REQUESTS", read_settings(settings).engine.concurrency, priority="addon")
        for path, place in _MIDDLEWARE.items():
            if path not in settings["DOWNLOADER_MIDDLEWARES"]:
                settings["DOWNLOADER_MIDDLEWARES"][path] = place


@contextmanager
def logging_errors() -> Iterator[None]:
    """Some versions of Scrapy end without a word when a component fails to start."""
    try:
        yield
    except CrawlerError as error:
        logging.getLogger("crawler.scrapy").critical("%s", scrub(str(error)))
        raise


def read_settings(project: BaseSettings) -> Settings:
    """Ours, from `CRAWLER` and the usual places. Where they are silent, what the project has told Scrapy holds."""
    implied: dict[str, Any] = {}
    if _is_given(project, "ROBOTSTXT_OBEY"):
        implied["robots.obey"] = project.getbool("ROBOTSTXT_OBEY")
    if _is_given(project, "DOWNLOAD_TIMEOUT"):
        implied["engine.timeout"] = project.getfloat("DOWNLOAD_TIMEOUT") or None
    if _is_given(project, "CONCURRENT_REQUESTS"):
        implied["engine.concurrency"] = project.getint("CONCURRENT_REQUESTS") or 10**6
    implied["limits.body"] = project.getint("DOWNLOAD_MAXSIZE") or 2**40
    try:
        given = project.getdict("CRAWLER")
    except (ValueError, TypeError):
        raise UsageError('CRAWLER is a dict of settings, such as {"proxies.sources": "proxies.txt"}.') from None
    return load_settings(spider=implied, overrides=given)


def check_handlers(project: BaseSettings) -> None:
    """Requests that go through the pool reach no download handler, so a project's own would silently do nothing."""
    for scheme in ("http", "https"):
        handler = project.getdict("DOWNLOAD_HANDLERS").get(scheme)
        if handler and handler != default_settings.DOWNLOAD_HANDLERS_BASE[scheme]:
            raise UsageError(
                f"crawler.scrapy.Addon cannot work beside another download handler: DOWNLOAD_HANDLERS gives {scheme}"
                f" to {handler}. Remove one of the two, or point that handler at `crawler serve` as its proxy."
            )


def _is_given(project: BaseSettings, name: str) -> bool:
    return (project.getpriority(name) or 0) > SETTINGS_PRIORITIES["default"]


def _check_version(version: str) -> None:
    if not _OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:2])) < _TOO_NEW:
        raise UsageError(
            f"crawler.scrapy.Addon needs Scrapy 2.11 or a later 2.x, and this is Scrapy {version}."
            " Install one of those, or use `crawler serve` as the project's proxy."
        )
