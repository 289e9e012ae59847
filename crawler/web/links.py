"""Finds a page's links and filters them, with the arguments and the behaviour of Scrapy's link extractor."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode

from ada_url import check_url

from crawler.base.errors import UsageError
from crawler.html import Selector
from crawler.web import urls
from crawler.web.fingerprints import canonical_url
from crawler.web.response import Response

Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]] | None
Names = str | Iterable[str] | None

_KINDS_OF_FILES = {
    "archives": "7z 7zip bz2 rar tar tar.gz xz zip",
    "images": "ai bmp cdr drw dxf eps gif ico jpeg jpg mng pct png ps psp pst svg tif tiff webp",
    "audio": "aac aiff au mid mp3 ogg ra wav wma",
    "video": "3gp asf asx avi flv m4a m4v mov mp4 mpg qt rm swf webm wmv",
    "documents": "doc docb docm docx dotm dotx odg odp ods odt pdf potm potx pps ppt pptm pptx xls xlsm xlsx xltm xltx",
    "programs and the rest": "apk bat bin cpl css dmg exe hta iso jar js msi msp py rb rss sh",
}
IGNORED_EXTENSIONS = " ".join(_KINDS_OF_FILES.values()).split()
"""Links to these files are left out, unless `deny_extensions` is given."""

_PARTS = re.compile(r"(?:https?|ftp|file)://(?:[^/?#]*@)?([^/?#]*)([^?#]*)")
_NEEDLESS_ESCAPE = re.compile(r"%(?:2[146-9A-C]|3[ABD]|40)")
_SPACE = " \t\n\r\f"


@dataclass(slots=True, unsafe_hash=True)
class Link:
    """An absolute URL, with the text of the element that it was found in."""

    url: str
    text: str = ""
    fragment: str = ""
    nofollow: bool = False


class LinkExtractor:
    """Picks links by their URL, their text and their place on the page. Patterns are regular expressions."""

    def __init__(
        self,
        allow: Patterns = (),
        deny: Patterns = (),
        allow_domains: Names = (),
        deny_domains: Names = (),
        restrict_xpaths: Names = (),
        tags: Names = ("a", "area"),
        attrs: Names = ("href",),
        canonicalize: bool = False,
        unique: bool = True,
        process_value: Callable[[str], str | None] | None = None,
        deny_extensions: Names = None,
        restrict_css: Names = (),
        strip: bool = True,
        restrict_text: Patterns = None,
        deny_tags: Names = (),
        deny_attrs: Names = (),
    ) -> None:
        self._allow, self._deny = _compiled("allow", allow), _compiled("deny", deny)
        self._texts = _compiled("restrict_text", restrict_text)
        self._allow_domains, self._deny_domains = _suffixes(allow_domains), _suffixes(deny_domains)
        self._xpaths, self._css = _listed(restrict_xpaths), _listed(restrict_css)
        self._query = _query(_listed(tags), _listed(deny_tags))
        self._attrs, self._deny_attrs = set(_listed(attrs)), set(_listed(deny_attrs))
        extensions = IGNORED_EXTENSIONS if deny_extensions is None else _listed(deny_extensions)
        self._extensions = tuple(f".{extension.lstrip('.').lower()}" for extension in extensions)
        self._canonicalize, self._unique, self._strip = canonicalize, unique, strip
        self._process_value = process_value

    def extract_links(self, response: Response) -> list[Link]:
        """The links that pass every filter, in the page's order within each region."""
        regions = [region for query in self._xpaths for region in response.xpath(query)]
        regions += [region for query in self._css for region in response.css(query)]
        if not (self._xpaths or self._css):
            regions = [response.selector]
        links = [link for region in regions for link in self._links_in(region, response)]
        if not self._unique:
            return links
        first: dict[str, Link] = {}
        return [link for link in links if first.setdefault(link.url, link) is link]

    def matches(self, url: str) -> bool:
        """Whether a URL passes the patterns and the domains."""
        if self._allow and not any(pattern.search(url) for pattern in self._allow):
            return False
        if self._deny and any(pattern.search(url) for pattern in self._deny):
            return False
        if self._allow_domains and not _is_on(url, self._allow_domains):
            return False
        return not (self._deny_domains and _is_on(url, self._deny_domains))

    def _links_in(self, region: Selector, response: Response) -> Iterator[Link]:
        seen = set()
        for element in region.css(self._query):
            attributes = element.attrib
            for name, value in attributes.items():
                if not (name in self._attrs or "*" in self._attrs) or name in self._deny_attrs:
                    continue
                url = self._resolve(value, response)
                if url is None or (self._unique and url in seen):
                    continue
                seen.add(url)
                if self._is_wanted(url) and (link := self._link(url, element, attributes.get("rel", ""))):
                    yield link

    def _resolve(self, value: str, response: Response) -> str | None:
        value = value.strip(_SPACE) if self._strip else value.replace(" ", "%20")
        url = response.urljoin(value).removesuffix("#")
        if self._process_value:
            # The code in a `javascript:` link is handed over as it was written.
            processed = self._process_value(url if url.startswith(urls.WEB_SCHEMES) else value)
            return None if processed is None else response.urljoin(processed)
        return url

    def _is_wanted(self, url: str) -> bool:
        parts = _PARTS.match(url)
        if not parts or not self.matches(url) or parts[2].partition(";")[0].lower().endswith(self._extensions):
            return False
        return not url.startswith("http") or check_url(url)

    def _link(self, url: str, element: Selector, rel: str) -> Link | None:
        root = element.root
        text = root if isinstance(root, str) else root.text()
        if self._texts and not any(pattern.search(text) for pattern in self._texts):
            return None
        nofollow = "nofollow" in rel.lower().replace(",", " ").split()
        return Link(_canonical(url) if self._canonicalize else url, text, nofollow=nofollow)


def _listed(value: Any) -> list[Any]:
    return [] if value is None else [value] if isinstance(value, str | re.Pattern) else list(value)


def _compiled(argument: str, patterns: Patterns) -> list[re.Pattern[str]]:
    try:
        return [re.compile(pattern) for pattern in _listed(patterns)]
    except re.error as error:
        raise UsageError(f"LinkExtractor({argument}={error.pattern!r}) is not a regular expression: {error}") from None


def _query(tags: list[str], denied: list[str]) -> str:
    def names(some: list[str]) -> str:
        return ", ".join(re.sub(r"[^\w-]", r"\\\g<0>", name) for name in some)

    wanted = "*" if "*" in tags else f":is({names(tags)})" if tags else ":not(*)"
    return wanted + "".join(f":not({names([name])})" for name in denied)


def _suffixes(domains: Names) -> tuple[str, ...]:
    return tuple(f".{urls.ascii_host(domain.lower().lstrip('.'))}" for domain in _listed(domains))


def _is_on(url: str, suffixes: tuple[str, ...]) -> bool:
    """A domain stands for its subdomains too, and for every port unless it names one."""
    with_port = urls.origin_of(url).partition("://")[2]
    return f".{urls.host_of(url)}".endswith(suffixes) or f".{with_port}".endswith(suffixes)


def _canonical(url: str) -> str:
    """With its parameters sorted and its escapes tidied, and no fragment."""
    path, _, query = canonical_url(url).partition("?")
    path = _NEEDLESS_ESCAPE.sub(lambda escape: unquote(escape[0]), path)
    pairs = sorted(parse_qsl(query, keep_blank_values=True, encoding="latin-1"))
    return urls.add_query(path, urlencode(pairs, encoding="latin-1"))
