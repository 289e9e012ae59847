"""An asyncio scraping framework whose processes share proxies, pace and bans."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crawler.base.version import __version__ as __version__

if TYPE_CHECKING:
    from crawler.bans import Verdict as Verdict
    from crawler.bans import detect_ban as detect_ban
    from crawler.base.errors import Banned as Banned
    from crawler.base.errors import CloseSpider as CloseSpider
    from crawler.base.errors import CrawlerError as CrawlerError
    from crawler.base.errors import DropItem as DropItem
    from crawler.base.errors import Retry as Retry
    from crawler.base.errors import UsageError as UsageError
    from crawler.broker import LeaseLost as LeaseLost
    from crawler.broker import ProxyPool as ProxyPool
    from crawler.download.standalone import DownloadError as DownloadError
    from crawler.download.standalone import StandaloneDownloader
    from crawler.engine.api import crawl as crawl
    from crawler.html import Selector as Selector
    from crawler.outputs import Sink as Sink
    from crawler.outputs import register_output as register_output
    from crawler.proxies import Proxy as Proxy
    from crawler.spider import CrawlSpider as CrawlSpider
    from crawler.spider import Rule as Rule
    from crawler.spider import SitemapSpider as SitemapSpider
    from crawler.spider import Spider as Spider
    from crawler.transport import FetchError as FetchError
    from crawler.transport import Transport as Transport
    from crawler.transport.client import HttpTransport as HttpTransport
    from crawler.web import Failure as Failure
    from crawler.web import FormRequest as FormRequest
    from crawler.web import JsonRequest as JsonRequest
    from crawler.web import Link as Link
    from crawler.web import LinkExtractor as LinkExtractor
    from crawler.web import Request as Request
    from crawler.web import Response as Response

    Downloader = StandaloneDownloader

# Imported on first use, so that `--help` does not wait for the engine.
_HOMES = {
    "Banned": "base.errors",
    "CloseSpider": "base.errors",
    "CrawlerError": "base.errors",
    "DropItem": "base.errors",
    "Retry": "base.errors",
    "UsageError": "base.errors",
    "Failure": "web",
    "FormRequest": "web",
    "JsonRequest": "web",
    "Link": "web",
    "LinkExtractor": "web",
    "Request": "web",
    "Response": "web",
    "Selector": "html",
    "CrawlSpider": "spider",
    "Rule": "spider",
    "SitemapSpider": "spider",
    "Spider": "spider",
    "Verdict": "bans",
    "detect_ban": "bans",
    "Sink": "outputs",
    "register_output": "outputs",
    "Proxy": "proxies",
    "FetchError": "transport",
    "Transport": "transport",
    "HttpTransport": "transport.client",
    "ProxyPool": "broker",
    "LeaseLost": "broker",
    "Downloader": "download.standalone:StandaloneDownloader",
    "DownloadError": "download.standalone",
    "crawl": "engine.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'crawler' has no attribute {name!r}")
    module, _, own_name = _HOMES[name].partition(":")
    return getattr(import_module(f"crawler.{module}"), own_name or name)
