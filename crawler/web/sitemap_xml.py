"""Reads the entries of a sitemap or a feed in XML, one by one, so that a flaw costs at most the entry that holds it.

An XML parser would stop at the first flaw, and real sitemaps have many: bare ampersands, unclosed tags,
a server's warnings before the declaration. Every pattern here consumes what it looks at, so reading is linear.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from html import escape
from itertools import chain
from typing import Any

from crawler.base.errors import CrawlerError
from crawler.html import nesting
from crawler.html.xml_repair import resolve_references

Entry = dict[str, Any]

_PREFIX = r"(?>[\w.-]++:)?+"
# A comment or a CDATA section that another starts in was never closed, and hides nothing.
_NOT_MARKUP = re.compile(
    r"<!(?:--(?>[^<-]++|<(?!!--)|-(?!->))*+-->|\[CDATA\[((?>[^<\]]++|<(?!!\[CDATA\[)|\](?!\]>))*+)\]\]>)"
)
_ROOT = re.compile(rf"<{_PREFIX}(urlset|sitemapindex|rss|feed|rdf)(?=[\s>/])", re.I)
_FIRST_TAG = re.compile(r"<([a-zA-Z][\w:.-]{0,50})")
_ENTITY = re.compile(r"<!ENTITY\s+([\w.-]+)")
_ENTRIES = {"urlset": "url|sitemap", "sitemapindex": "url|sitemap", "rss": "item", "rdf": "item", "feed": "entry"}
_LINK = re.compile(rf"<{_PREFIX}link\s([^<>]*+)")
_ATTRIBUTE = re.compile(r"""(?<![\w:-])(href|rel)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
# These have a <loc> or a <link> of their own.
_INNER = re.compile(r"<(image|video|news|source|content|description)(?=[\s>])[^<>]*+(?<!/)>(?:.*?</\1\s*>|.*)", re.S)
_FIELDS = ("loc", "lastmod", "changefreq", "priority")
_FEED_FIELDS = {"link": "loc", "updated": "lastmod", "pubdate": "lastmod", "guid": "guid"}
_NOT_A_LINK = re.compile(r"""ispermalink\s*=\s*["']false""", re.I)


class SitemapXml:
    """A `<urlset>`, a `<sitemapindex>`, or an RSS or Atom feed. CrawlerError if the text is none of them."""

    def __init__(self, text: str, max_nesting: int) -> None:
        self._text = text = _NOT_MARKUP.sub(lambda match: escape(match[1] or ""), text)
        self._max_nesting = max_nesting
        root = _ROOT.search(text)
        if root is None:
            first = _FIRST_TAG.search(text)
            start = f"it starts with <{first[1]}>, not <urlset>" if first else "it has no <urlset>"
            raise CrawlerError(f"this is not a sitemap: {start}")
        self._start, self._kind = root.end(), root[1].lower()
        self._entities = set(_ENTITY.findall(text, 0, root.start()))
        self.is_index = self._kind == "sitemapindex"
        self.damage: str | None = None
        """What was lost, once the entries have been read."""

    def entries(self) -> Iterator[Entry]:
        """Raises CrawlerError at the end, if there was damage and nothing could be read."""
        is_feed = self._kind in ("rss", "rdf", "feed")
        read = lost = 0
        for prefix, markup, is_entry in self._pieces():
            entry = _read_item(markup, prefix) if is_feed and is_entry else {} if is_feed else _read_url(markup, prefix)
            if entry.get("loc") and not self._needs_entity(entry["loc"]):
                read += 1
                yield entry
            else:
                lost += is_entry
        if lost:
            self.damage = f"{lost:,} of its {read + lost:,} entries have no address that can be read"
        elif not self._has_ended():
            self.damage = "it is cut short"
        if not read and self.damage:
            raise self._failure()

    def _has_ended(self) -> bool:
        """Whether the root is closed somewhere, or is empty. Caches and plug-ins append their own markup."""
        empty = re.compile(r"[^<>]*/>").match(self._text, self._start)
        return bool(empty or re.search(rf"</{_PREFIX}{self._kind}\s*>", self._text, re.I))

    def _pieces(self) -> Iterator[tuple[str, str, bool]]:
        """The text between one entry's tag and the next, the prefix of its names, and whether an entry starts it.

        An entry that lacks its start tag or its end tag is still a piece.
        """
        text, prefix, position, is_entry = self._text, "", self._start, False
        edges = re.compile(rf"<(/?)({_PREFIX})(?:{_ENTRIES[self._kind]})(?=[\s>/])", re.I).finditer(text, position)
        for edge in chain(edges, [None]):
            piece = text[position : edge.start() if edge else None]
            if is_entry or "<" in piece:
                yield prefix, piece, is_entry
            if edge:
                prefix, position, is_entry = edge[2], edge.end(), not edge[1]

    def _needs_entity(self, url: str) -> bool:
        return bool(self._entities) and not self._entities.isdisjoint(re.findall(r"&([\w.-]+);", url))

    def _failure(self) -> CrawlerError:
        if self._entities:
            return CrawlerError("the sitemap declares XML entities, which are never expanded")
        if self._text.count("<") - 2 * self._text.count("</") > self._max_nesting:
            return nesting.too_deep("sitemap", self._max_nesting)
        return CrawlerError(f"the sitemap is not valid XML: {self.damage}")


def _read_url(markup: str, prefix: str) -> Entry:
    markup = _INNER.sub("", markup)
    entry: Entry = {}
    for name, _, value in _fields(markup, prefix, _FIELDS):
        entry.setdefault(name, value)
    if alternates := [link["href"] for link in _links(markup)]:
        entry["alternate"] = alternates
    return entry


def _read_item(markup: str, prefix: str) -> Entry:
    """RSS has the address as the text of `<link>`, or else of `<guid>`. Atom has it in an attribute."""
    markup = _INNER.sub("", markup)
    entry: Entry = {}
    for name, attributes, value in _fields(markup, prefix, tuple(_FEED_FIELDS)):
        if value and not _NOT_A_LINK.search(attributes):
            entry.setdefault(_FEED_FIELDS[name], value)
    guid = entry.pop("guid", "")
    pages = (link["href"] for link in _links(markup) if link.get("rel", "alternate") == "alternate")
    entry["loc"] = entry.get("loc") or next(pages, guid if guid.startswith(("http://", "https://")) else "")
    return entry


def _fields(markup: str, prefix: str, names: tuple[str, ...]) -> Iterator[tuple[str, str, str]]:
    """The name, attributes and text of each such element. A text that the input ends in may be incomplete."""
    for name, attributes, value in _field_pattern(prefix, names).findall(markup):
        yield name.lower(), attributes, resolve_references(value).strip()


@lru_cache(maxsize=16)
def _field_pattern(prefix: str, names: tuple[str, ...]) -> re.Pattern[str]:
    own = f"(?:{re.escape(prefix)})?" if prefix else ""
    return re.compile(rf"<{own}({'|'.join(names)})(\s[^<>]*+(?<!/)|)>([^<]*+)(?=<)", re.I)


def _links(markup: str) -> Iterator[dict[str, str]]:
    for written in _LINK.findall(markup) if "link" in markup else ():
        link = {name: resolve_references(one or other) for name, one, other in _ATTRIBUTE.findall(written)}
        if link.get("href"):
            yield link
