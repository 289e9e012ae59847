"""Sitemaps: reading them, and a spider that crawls what they list."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar

from crawler.base.errors import LimitExceeded
from crawler.settings.schema import LimitSettings
from crawler.spider.base import Spider
from crawler.web import charsets, urls
from crawler.web.compression import gunzip
from crawler.web.request import Callback, Request
from crawler.web.response import Response
from crawler.web.sitemap_xml import SitemapXml

_ROBOTS_LINE = re.compile(r"^[ \t]*sitemap[ \t]*:[ \t]*([^\s#]+)", re.I | re.M)
_URL_LINE = re.compile(r"^[^\S\n]*+(https?://.*)", re.M)
# A spider's filter and rules may pass over most entries, but each is held in memory first.
_ENTRIES_PER_REQUEST = 5
_XML_ROOT = re.compile(r"<(?:\?xml|urlset|sitemapindex)")
_DEFAULT_LIMITS = LimitSettings()


@dataclass
class Sitemap:
    """What was read from one sitemap."""

    is_index: bool = False
    """Whether the entries are further sitemaps, and not pages."""
    entries: list[dict[str, Any]] = field(default_factory=list)
    """Each has `loc`, and where given `lastmod`, `changefreq`, `priority` and a list, `alternate`."""
    damage: str | None = None
    """What is wrong with the XML, if that has cost any entries."""


def read_sitemap(response: Response, limits: LimitSettings = _DEFAULT_LIMITS) -> Sitemap:
    """Read a sitemap in XML or plain text, gzipped or not, a sitemap index, an RSS or Atom feed, or a robots.txt."""
    body = gunzip(response.body, limits.sitemap, "limits.sitemap")
    text = charsets.decode(body, charsets.sniff(body, "", markup=True)).strip()
    most = limits.requests_per_page * _ENTRIES_PER_REQUEST
    # A server's warning may come before the XML.
    if text.startswith("<") or _XML_ROOT.search(text, 0, 4096):
        xml = SitemapXml(text, limits.nesting)
        entries = _at_most(most, xml.entries())
        return Sitemap(xml.is_index, entries, xml.damage)
    text = text.replace("\r", "\n")
    is_robots = bool(_ROBOTS_LINE.search(text))
    lines = (_ROBOTS_LINE if is_robots else _URL_LINE).finditer(text)
    return Sitemap(is_robots, _at_most(most, ({"loc": line[1].strip()} for line in lines)))


def sitemap_meta(limits: LimitSettings) -> dict[str, Any]:
    """The `meta` of a request for a sitemap. The protocol allows one to be 50 MB, which is more than a page may be."""
    return {"download_maxsize": max(limits.sitemap, limits.body)}


class SitemapSpider(Spider):
    """Crawls the pages in `sitemap_urls`, which are sitemaps, indexes of them, or robots.txt files."""

    sitemap_urls: Sequence[str] = ()
    sitemap_rules: ClassVar[Sequence[tuple[str | re.Pattern[str], str | Callback]]] = (("", "parse"),)
    """Patterns and their callbacks. A page goes to the first that matches, and is skipped if none does."""
    sitemap_follow: ClassVar[Sequence[str | re.Pattern[str]]] = ("",)
    """Patterns for the sitemaps of an index that are worth reading."""
    sitemap_alternate_links: ClassVar[bool] = False

    def start_requests(self) -> Iterable[Request]:
        for url in [self.sitemap_urls] if isinstance(self.sitemap_urls, str) else self.sitemap_urls:
            yield self._sitemap_request(url)
        yield from super().start_requests()

    def sitemap_filter(self, entries: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
        """Override to choose among a sitemap's entries, say by `lastmod`."""
        return entries

    def parse_sitemap(self, response: Response) -> Iterator[Request]:
        sitemap = read_sitemap(response, self.config.limits)
        if sitemap.damage:
            self.log.warning("only part of a sitemap could be read", url=response.url, cause=sitemap.damage)
        elif not sitemap.entries:
            self.log.warning("no URL was found in a sitemap", url=response.url)
        is_robots = response.url.endswith("/robots.txt")
        for entry in sitemap.entries if is_robots else self.sitemap_filter(sitemap.entries):
            alternates = entry.get("alternate", ()) if self.sitemap_alternate_links else ()
            for link in (entry["loc"], *alternates):
                url = urls.join(response.url, link)
                if not sitemap.is_index:
                    if callback := self._callback_for(url):
                        yield Request(url, callback)
                elif is_robots or any(re.search(pattern, url) for pattern in self.sitemap_follow):
                    yield self._sitemap_request(url)

    def _sitemap_request(self, url: str) -> Request:
        return Request(url, self.parse_sitemap, meta=sitemap_meta(self.config.limits), render=False)

    def _callback_for(self, url: str) -> Callback | None:
        for pattern, callback in self.sitemap_rules:
            if re.search(pattern, url):
                method: Callback = getattr(self, callback if isinstance(callback, str) else callback.__name__)
                return method
        return None


def _at_most(most: int, entries: Iterator[dict[str, Any]]) -> list[dict[str, Any]]:
    listed = list(islice(entries, most + 1))
    if len(listed) > most:
        raise LimitExceeded(
            f"the sitemap has more than {most:,} entries ({_ENTRIES_PER_REQUEST} times limits.requests_per_page)"
        )
    return listed
