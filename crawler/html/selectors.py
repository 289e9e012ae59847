"""Parts of a page, picked as in Scrapy."""

import re
from collections.abc import Callable
from functools import cache
from html import unescape
from itertools import repeat
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeVar, overload

from selectolax.lexbor import LexborNode

from crawler.base.errors import UsageError
from crawler.html.css import Match, select
from crawler.html.parsing import as_document, parse_html, xml_as_html
from crawler.settings.schema import LimitSettings

if TYPE_CHECKING:
    from crawler.html.xpath import Mirror, XmlSelector

T = TypeVar("T")
Pattern = str | re.Pattern[str]
LazyXml = Callable[[], "XmlSelector"]


class Page(Protocol):
    """Anything that has been parsed already, such as a response."""

    @property
    def selector(self) -> "Selector": ...


MAX_NESTING = LimitSettings().nesting

_ENTITY = re.compile(r"&(?!lt;|amp;)#?\w+;")
_UNSEEN = frozenset({"script", "style", "noscript", "template"})
_BREAKS = frozenset(
    "address article aside blockquote br dd div dl dt figcaption footer h1 h2 h3 h4 h5 h6 header hr li main "  # noqa: SIM905
    "nav ol option p pre section table td th title tr ul".split()
)


class Document:
    """A parsed page, shared by all of its selectors."""

    __slots__ = ("_mirror", "root", "tree", "xml")

    def __init__(self, text: str, max_nesting: int = MAX_NESTING, xml: LazyXml | None = None) -> None:
        markup = text.encode(errors="replace")
        self.tree = parse_html(xml_as_html(markup) if xml else as_document(markup), max_nesting)
        root = self.tree.root
        assert root is not None, "an HTML parser always makes an <html> element"
        self.root = root
        self.xml = xml
        self._mirror: Mirror | None = None

    def mirror(self) -> "Mirror":
        if self._mirror is None:
            self._mirror = xpath_module().Mirror(self.root)
        return self._mirror

    def remove(self, node: LexborNode) -> None:
        node.decompose(recursive=False)
        self._mirror = None


def xpath_module() -> Any:
    try:
        from crawler.html import xpath
    except ImportError:
        raise UsageError("XPath needs lxml: run `pip install lxml`, or use css() instead") from None
    return xpath


def lazy_xml(text: str) -> LazyXml:
    """The text as real XML, which XPath reads. It is parsed on first use, as that needs lxml."""
    return cache(lambda: xpath_module().XmlSelector.parse(text))


class Selector:
    """An element, a text or an attribute's value. `Selector(text="<p>…")` parses a piece of HTML."""

    __slots__ = ("_document", "root")

    root: Match
    """The selectolax node, or the string."""

    def __init__(self, text: str | Page = "", type: str = "html", *, response: Page | None = None) -> None:
        source = response or text
        if isinstance(source, str):
            self._document: Document = Document(source, xml=lazy_xml(source) if type == "xml" else None)
        else:
            self._document = source.selector._document
        self.root = self._document.root

    @staticmethod
    def of(document: Document, match: Match) -> "Selector":
        selector = object.__new__(Selector)
        selector._document, selector.root = document, match
        return selector

    def css(self, query: str) -> "SelectorList":
        root, document = self.root, self._document
        if isinstance(root, str):
            return SelectorList()
        matches = select(root, query, is_root=root is document.root)
        return SelectorList(map(Selector.of, repeat(document), matches))

    def xpath(self, query: str, namespaces: dict[str, str] | None = None, **variables: Any) -> "SelectorList":
        if isinstance(self.root, str):
            return SelectorList()
        if self._document.xml and self.root is self._document.root:
            return self._document.xml().xpath(query, namespaces, **variables)
        matches = self._document.mirror().select(self.root, query, namespaces, variables)
        return SelectorList([Selector.of(self._document, match) for match in matches])

    def remove_namespaces(self) -> None:
        """Let XPath name the elements of an XML document without prefixes."""
        if self._document.xml:
            self._document.xml().remove_namespaces()

    def drop(self) -> None:
        """Take this element out of the page."""
        if isinstance(self.root, str) or self.root is self._document.root:
            raise UsageError("only an element within an HTML page can be dropped, not a text, an attribute or the page")
        self._document.remove(self.root)

    def get(self) -> str:
        """The string, or the element's HTML."""
        return self.root if isinstance(self.root, str) else self.root.html or ""

    def getall(self) -> list[str]:
        return [self.get()]

    def text(self) -> str:
        """The text as a reader sees it: no scripts, a space between blocks, white space collapsed."""
        text = self.root if isinstance(self.root, str) else _visible_text(self.root)
        return " ".join(text.split())

    def re(self, pattern: Pattern, replace_entities: bool = True) -> list[str]:
        """Every match of the pattern, or of its groups; only of the group `extract`, if it has one."""
        regex = re.compile(pattern)
        source = self.get() if isinstance(self.root, str) else self.get().replace("&nbsp;", "\xa0")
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
        if isinstance(self.root, str):
            return {}
        return {name: value or "" for name, value in self.root.attributes.items()}

    def extract(self) -> str:
        return self.get()

    def __bool__(self) -> bool:
        return self.root != "" if isinstance(self.root, str) else True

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
        return [selector.get() for selector in self]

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


def _visible_text(element: LexborNode) -> str:
    parts = []
    pending: list[Match] = [*element.iter(include_text=True)]
    pending.reverse()
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            parts.append(node)
        elif node.is_text_node:
            parts.append(node.text_content or "")
        elif node.is_element_node and node.tag not in _UNSEEN:
            edge = " " if node.tag in _BREAKS else ""
            pending += [edge, *list(node.iter(include_text=True))[::-1], edge]
    return "".join(parts)
