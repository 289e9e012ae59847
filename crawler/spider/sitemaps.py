"""Sitemaps: reading them, and a spider that crawls what they list."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar
from xml.parsers import expat

from crawler.base.errors import CrawlerError, LimitExceeded
from crawler.html import nesting
from crawler.settings.schema import LimitSettings
from crawler.spider.base import Spider
from crawler.web import charsets, urls
from crawler.web.compression import gunzip
from crawler.web.request import Callback, Request
from crawler.web.response import Response

_ROBOTS_LINE = re.compile(r"^[ \t]*sitemap[ \t]*:[ \t]*([^\s#]+)", re.I | re.M)
_URL_LINE = re.compile(r"^[^\S\n]*+(https?://.*)", re.M)
# A spider's filter and rules may pass over most entries, but each is held in memory first.
_ENTRIES_PER_REQUEST = 5
_BARE_AMPERSAND = re.compile(r"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[\da-fA-F]+);)", re.S)
_MAX_MENDS = 2_000_000
_DEFAULT_LIMITS = LimitSettings()


@dataclass
class Sitemap:
    is_index: bool = False
    """Whether the entries are further sitemaps, and not pages."""
    entries: list[dict[str, Any]] = field(default_factory=list)
    """Each has `loc`, and where given `lastmod`, `changefreq`, `priority` and a list, `alternate`."""
    damage: str | None = None
    """What stopped the reading, if the entries are only those before a fault in the XML."""


def read_sitemap(response: Response, limits: LimitSettings = _DEFAULT_LIMITS) -> Sitemap:
    """Read a sitemap in XML or plain text, gzipped or not, a sitemap index, or a robots.txt."""
    body = gunzip(response.body, limits.sitemap, "limits.sitemap")
    text = charsets.decode(body, charsets.sniff(body, "", markup=True)).strip()
    most = limits.requests_per_page * _ENTRIES_PER_REQUEST
    if text.startswith("<"):
        return _XmlReader(limits.nesting, most).read(text)
    text = text.replace("\r", "\n")
    if _ROBOTS_LINE.search(text):
        return _listed(_ROBOTS_LINE, text, most, is_index=True)
    return _listed(_URL_LINE, text, most, is_index=False)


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
            yield Request(url, self.parse_sitemap, render=False)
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
                    yield Request(url, self.parse_sitemap, render=False)

    def _callback_for(self, url: str) -> Callback | None:
        for pattern, callback in self.sitemap_rules:
            if re.search(pattern, url):
                method: Callback = getattr(self, callback if isinstance(callback, str) else callback.__name__)
                return method
        return None


def _listed(line: re.Pattern[str], text: str, most: int, *, is_index: bool) -> Sitemap:
    entries = [{"loc": match[1].strip()} for match in islice(line.finditer(text), most + 1)]
    if len(entries) > most:
        raise _too_many(most)
    return Sitemap(is_index, entries)


def _too_many(most: int) -> LimitExceeded:
    return LimitExceeded(
        f"the sitemap has more than {most:,} entries ({_ENTRIES_PER_REQUEST} times limits.requests_per_page)"
    )


class _XmlReader:
    """Collects the children of each `<url>` or `<sitemap>`, without building a tree."""

    def __init__(self, max_nesting: int, most: int) -> None:
        self._most = most
        self._max_nesting = max_nesting
        self._sitemap = Sitemap()
        self._depth = 0
        self._entry: dict[str, Any] = {}
        self._text: list[str] = []

    def read(self, text: str) -> Sitemap:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text.append
        parser.EntityDeclHandler = self._refuse_entity
        try:
            # Unescaped ampersands in URLs are the commonest fault of real sitemaps.
            parser.Parse(_BARE_AMPERSAND.sub(lambda match: match[1] or "&amp;", text, _MAX_MENDS), True)
        except expat.ExpatError as error:
            if not self._sitemap.entries:
                raise CrawlerError(f"the sitemap is not valid XML: {error}") from None
            self._sitemap.damage = str(error)
        return self._sitemap

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        self._text.clear()
        name = tag.rpartition(":")[2]
        if self._depth == 1:
            if name not in ("urlset", "sitemapindex"):
                raise CrawlerError(f"this is not a sitemap: it starts with <{tag}>, not <urlset>")
            self._sitemap.is_index = name == "sitemapindex"
        elif self._depth == 3 and name == "link" and "href" in attributes:
            self._entry.setdefault("alternate", []).append(attributes["href"])
        elif self._depth > self._max_nesting:
            raise nesting.too_deep("sitemap", self._max_nesting)

    def _end(self, tag: str) -> None:
        name = tag.rpartition(":")[2]
        if self._depth == 3 and name in ("loc", "lastmod", "changefreq", "priority"):
            self._entry.setdefault(name, "".join(self._text).strip())
        elif self._depth == 2:
            if self._entry.get("loc"):
                self._sitemap.entries.append(self._entry)
            if len(self._sitemap.entries) > self._most:
                raise _too_many(self._most)
            self._entry = {}
        self._depth -= 1

    def _refuse_entity(self, *declaration: object) -> None:
        raise CrawlerError("the sitemap declares XML entities, which are never expanded")
