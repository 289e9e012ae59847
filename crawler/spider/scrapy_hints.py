"""Warns of what Scrapy acts on and this framework does not, which would otherwise do nothing in silence."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from crawler.base.logs import get_logger
from crawler.settings.keys import FROM_SCRAPY
from crawler.spider.arguments import declared_arguments

_BASIC_AUTH = "write user:password@ in the start URL, or put Authorization in `headers`"
_RETRIES = "set engine.retries for the whole spider"
_RENDER = "use Request(render=True)"
_ATTRIBUTES = {
    "custom_settings": "use `settings`, with keys such as site.rate",
    "download_delay": "set site.rate or proxies.interval in `settings`",
    "download_timeout": "set engine.timeout in `settings`",
    "download_maxsize": "set limits.body in `settings`",
    "max_concurrent_requests": "set engine.concurrency in `settings`",
    "user_agent": "put User-Agent in `headers`",
    "http_user": _BASIC_AUTH,
    "closed": "name the method `close`, with no argument",
    "from_crawler": "there are no signals; use `open` and `close`, and read settings from self.config",
    "update_settings": "use `settings`, with keys such as site.rate",
    "make_requests_from_url": "yield the first requests from `start`",
}
# These work, but only in a spider that extends the class that reads them.
_OF_SUBCLASSES = {"rules": "CrawlSpider", "sitemap_urls": "SitemapSpider", "sitemap_rules": "SitemapSpider"}
_META = {
    "proxy": "the request does not go through it; give proxies with --proxies",
    "cookiejar": "use Request(session=...)",
    "dont_merge_cookies": "cookies are kept only for requests with a session",
    "dont_redirect": "to get the redirect itself, list its status in meta['handle_httpstatus_list']",
    "dont_retry": _RETRIES,
    "max_retry_times": _RETRIES,
    "dont_obey_robotstxt": "robots.txt is obeyed for every request, unless robots.obey is false",
    "dont_cache": "with --cache, every page is kept",
    "download_timeout": "set engine.timeout for the whole spider",
    "download_slot": "name the site in the spider's `site` method",
    "allow_offsite": "add the domain to allowed_domains",
    "referrer_policy": "give the request its own Referer header",
    "bindaddress": "requests leave from the host's own address, or through --proxies",
    "playwright": _RENDER,
    "splash": _RENDER,
}


class NoCrawler:
    """Stands where Scrapy's spiders have `self.crawler`. It is missing like any attribute, but says what to use."""

    def __get__(self, spider: object, owner: type) -> Any:
        raise AttributeError(
            "a spider here has no `crawler`; count with self.stats, read self.config, and raise CloseSpider to stop"
        )


def is_scrapys(cls: type) -> bool:
    """Whether a class is Scrapy's own, or derives from one that is. Scrapy is not imported to find out."""
    return any(each.__module__.partition(".")[0] == "scrapy" for each in cls.__mro__)


def is_scrapy_spider(value: object) -> bool:
    bases = value.__mro__ if isinstance(value, type) else ()
    return any(each.__module__ == "scrapy.spiders" and each.__name__ == "Spider" for each in bases)


def wrong_base(name: str) -> str:
    """What to say of a class that extends Scrapy's Spider."""
    return (
        f"{name} extends Scrapy's Spider, which only Scrapy can run. Change the import (`import crawler as scrapy`, "
        "and `from crawler import CrawlSpider, LinkExtractor, Rule`), or keep running it with `scrapy crawl` and "
        'use the add-on: ADDONS = {"crawler.scrapy.Addon": 0}'
    )


def check_attributes(spider: Any) -> None:
    arguments = declared_arguments(type(spider))
    for name, advice in _ATTRIBUTES.items():
        if (value := getattr(spider, name, None)) and name not in arguments:
            equivalents = _equivalents(value) if name == "custom_settings" else ""
            spider.log.warning(f"{name} is ignored; {advice}{equivalents}")
    bases = {each.__name__ for each in type(spider).__mro__ if each.__module__.startswith("crawler.")}
    for name, base in _OF_SUBCLASSES.items():
        value = getattr(spider, name, None)
        if base not in bases and name not in arguments and (_holds_rules(value) if name == "rules" else value):
            spider.log.warning(f"{name} is ignored; it works in a spider that extends crawler.{base}")


def check_meta(meta: Mapping[str, Any]) -> None:
    if not _META.keys().isdisjoint(meta):
        for key in _META.keys() & meta.keys():
            _warn_once(key)


def _holds_rules(value: object) -> bool:
    """A plain spider may well have `rules` of some other kind."""
    return isinstance(value, list | tuple) and any(hasattr(each, "link_extractor") for each in value)


def _equivalents(settings: object) -> str:
    names = [str(name) for name in settings] if isinstance(settings, Mapping) else []
    ours = FROM_SCRAPY | {"user_agent": "`headers`", "item_pipelines": "`pipeline`", "feeds": "-o"}
    known = [f"{name} is {ours[name.lower()]}" for name in names if name.lower() in ours]
    return f" (here, {', '.join(known)})" if known else ""


@cache
def _warn_once(key: str) -> None:
    get_logger().warning(f"meta[{key!r}] is only carried along; {_META[key]}")
