"""Parts of a page, picked as in Scrapy."""

import re
from collections.abc import Iterable, Mapping
from html import unescape
from typing import Any, Protocol, SupportsIndex, TypeVar, overload

from crawler.base.errors import UsageError
from crawler.html.css import Match
from crawler.html.document import Document, HtmlDocument
from crawler.html.markup import as_document
from crawler.settings.schema import LimitSettings

T = TypeVar("T")
Pattern = str | re.Pattern[str]


class Page(Protocol):
    """Anything that has been parsed already, such as a response."""

    @property
    def selector(self) -> "Selector": ...


MAX_NESTING = LimitSettings().nesting

_ENTITY = re.compile(r"&(?!lt;|amp;)#?\w+;")


def parse_xml(text: str, max_nesting: int) -> Document:
    from crawler.html.xml import XmlDocument  # Only some spiders need wait for lxml to load.

    return XmlDocument(text, max_nesting)


class Selector:
    """An element, a text or an attribute's value. `Selector(text="<p>…")` parses a piece of HTML."""

    __slots__ = ("_document", "_match")

    _document: Document
    _match: Any

    def __init__(
        self,
        text: str | Page = "",
        type: str | None = None,
        *,
        response: Page | None = None,
        namespaces: Mapping[str, str] | None = None,
    ) -> None:
        source = response or text
        if not isinstance(source, str):
            self._document = source.selector._document
        elif type == "xml":
            self._document = parse_xml(source, MAX_NESTING)
        else:
            self._document = HtmlDocument(as_document(source.encode(errors="replace")), MAX_NESTING)
        self._document.namespaces.update(namespaces or {})
        self._match = self._document.root

    @staticmethod
    def of(document: Document, match: Any) -> "Selector":
        selector = object.__new__(Selector)
        selector._document, selector._match = document, match
        return selector

    @property
    def root(self) -> Match:
        """The selectolax node, or the string. For an element of XML, its text."""
        root: Match = self._match if isinstance(self._match, str) else self._document.expose(self._match)
        return root

    def css(self, query: str) -> "SelectorList":
        if isinstance(self._match, str):
            return SelectorList()
        return _selectors(self._document.after_css, self._document.css(self._match, query))

    def xpath(self, query: str, namespaces: dict[str, str] | None = None, **variables: Any) -> "SelectorList":
        if isinstance(self._match, str):
            return SelectorList()
        document = self._document
        known = document.namespaces | namespaces if namespaces else document.namespaces
        return _selectors(document, document.xpath(self._match, query, known, variables))

    def register_namespace(self, prefix: str, uri: str) -> None:
        """Let queries on this document use a prefix."""
        self._document.namespaces[prefix] = uri

    def remove_namespaces(self) -> None:
        """Let XPath name the elements of an XML document without prefixes."""
        self._document.remove_namespaces()

    def drop(self) -> None:
        """Take this element out of the page."""
        if isinstance(self._match, str) or self._match is self._document.root:
            raise UsageError("only an element within a page can be dropped, not a text, an attribute or the page")
        self._document.remove(self._match)

    def get(self) -> str:
        """The string, or the element's markup."""
        return self._match if isinstance(self._match, str) else self._document.markup(self._match)

    def href(self) -> str | None:
        """The string, or where the element links to."""
        return self._match if isinstance(self._match, str) else self._document.link(self._match)

    def getall(self) -> list[str]:
        return [self.get()]

    def text(self) -> str:
        """The text as a reader sees it: no scripts, a space between blocks, white space collapsed."""
        text = self._match if isinstance(self._match, str) else self._document.text(self._match)
        return " ".join(text.split())

    def re(self, pattern: Pattern, replace_entities: bool = True) -> list[str]:
        """Every match of the pattern, or of its groups; only of the group `extract`, if it has one."""
        regex = re.compile(pattern)
        source = self.get() if isinstance(self._match, str) else self.get().replace("&nbsp;", "\xa0")
        if "extract" in regex.groupindex:
            match = regex.search(source)
            found = [match["extract"]] if match and match["extract"] is not None else []
        else:
            found = [part for match in regex.finditer(source) for part in match.groups("") or (match[0],)]
        return [_ENTITY.sub(lambda entity: unescape(entity[0]), text) for text in found] if replace_entities else found

    def re_first(self, pattern: Pattern, default: T | None = None, replace_entities: bool = True) -> str | T | None:
        return next(iter(self.re(pattern, replace_entities)), default)

    @property
    def attrib(self) -> dict[str, str]:
        return {} if isinstance(self._match, str) else self._document.attributes(self._match)

    def extract(self) -> str:
        return self.get()

    def __bool__(self) -> bool:
        return self._match != "" if isinstance(self._match, str) else True

    def __str__(self) -> str:
        return self.get()

    def __repr__(self) -> str:
        return f"<Selector {self.get()[:60]!r}>"


class SelectorList(list[Selector]):
    """What a query found, in document order."""

    __slots__ = ()

    @overload
    def __getitem__(self, index: SupportsIndex) -> Selector: ...
    @overload
    def __getitem__(self, index: slice) -> "SelectorList": ...
    def __getitem__(self, index: SupportsIndex | slice) -> "Selector | SelectorList":
        if isinstance(index, slice):
            return SelectorList(super().__getitem__(index))
        return super().__getitem__(index)

    def css(self, query: str) -> "SelectorList":
        return SelectorList([found for selector in self for found in selector.css(query)])

    def xpath(self, query: str, namespaces: dict[str, str] | None = None, **variables: Any) -> "SelectorList":
        return SelectorList([found for each in self for found in each.xpath(query, namespaces, **variables)])

    @overload
    def get(self, default: None = None) -> str | None: ...
    @overload
    def get(self, default: T) -> str | T: ...
    def get(self, default: Any = None) -> Any:
        for selector in self:
            return selector.get()
        return default

    def getall(self) -> list[str]:
        return [each._match if type(each._match) is str else each.get() for each in self]

    def text(self) -> str | None:
        """The first match's text as a reader sees it, or None."""
        return self[0].text() if self else None

    def drop(self) -> None:
        for selector in self:
            selector.drop()

    def re(self, pattern: Pattern, replace_entities: bool = True) -> list[str]:
        return [text for selector in self for text in selector.re(pattern, replace_entities)]

    @overload
    def re_first(self, pattern: Pattern, default: None = None, replace_entities: bool = True) -> str | None: ...
    @overload
    def re_first(self, pattern: Pattern, default: T, replace_entities: bool = True) -> str | T: ...
    def re_first(self, pattern: Pattern, default: Any = None, replace_entities: bool = True) -> Any:
        return next((text for selector in self for text in selector.re(pattern, replace_entities)), default)

    @property
    def attrib(self) -> dict[str, str]:
        """The attributes of the first match."""
        return self[0].attrib if self else {}

    extract = getall
    extract_first = get


def _selectors(document: Document, matches: Iterable[Any]) -> SelectorList:
    """`Selector.of` for each match, without the cost of a call for each of a page's hundreds of links."""
    selectors, new = SelectorList(), object.__new__
    for match in matches:
        selector = new(Selector)
        selector._document, selector._match = document, match
        selectors.append(selector)
    return selectors
