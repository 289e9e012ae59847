"""A parsed page, shared by all of its selectors."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

from selectolax.lexbor import LexborHTMLParser, LexborNode

from crawler.html import css, simple_xpath
from crawler.html.css import Match
from crawler.html.parsing import parse_html

if TYPE_CHECKING:
    from crawler.html.mirror import Mirror

UNSEEN = frozenset({"script", "style", "noscript", "template"})
"""Elements whose text a reader does not see."""
BLOCKS = frozenset(
    "address article aside blockquote br dd div dl dt figcaption footer h1 h2 h3 h4 h5 h6 header hr li main "  # noqa: SIM905
    "nav ol option p pre section table td th title tr ul".split()
)
"""Elements that part the words before them from those within and after."""


class Document(Protocol):
    """What a selector needs of HTML or XML. A query gives the document's own elements, and strings."""

    root: Any
    namespaces: dict[str, str]
    """The prefixes that have been registered for XPath."""

    @property
    def after_css(self) -> "Document":
        """The document for further queries on what `css` has found."""

    def css(self, element: Any, query: str) -> list[Any]: ...

    def xpath(
        self, element: Any, query: str, namespaces: Mapping[str, str], variables: Mapping[str, Any]
    ) -> list[Any]: ...

    def markup(self, element: Any) -> str: ...

    def text(self, element: Any) -> str:
        """What a reader sees, with white space at the edges of blocks."""

    def attributes(self, element: Any) -> dict[str, str]: ...

    def link(self, element: Any) -> str | None:
        """Where the element points to."""

    def remove(self, element: Any) -> None: ...

    def remove_namespaces(self) -> None: ...

    def expose(self, element: Any) -> Any:
        """What `Selector.root` gives for the element."""


class HtmlDocument:
    """A page as a browser parses it."""

    __slots__ = ("_has_lost_nodes", "_mirror", "_tree", "max_nesting", "may_have_base", "namespaces", "root", "source")

    def __init__(self, source: bytes, max_nesting: int) -> None:
        self.source, self.max_nesting = source, max_nesting
        self._tree, self.may_have_base = parse_html(source, max_nesting)
        root = self._tree.root
        assert root is not None, "an HTML parser always makes an <html> element"
        self.root = root
        self.namespaces: dict[str, str] = {}
        self._mirror: Mirror | None = None
        self._has_lost_nodes = False

    @property
    def tree(self) -> LexborHTMLParser:
        self.expose(self.root)
        return self._tree

    @property
    def after_css(self) -> "HtmlDocument":
        return self

    def css(self, element: LexborNode, query: str) -> list[Match]:
        return css.select(element, query, is_root=element is self.root)

    def xpath(
        self, element: LexborNode, query: str, namespaces: Mapping[str, str], variables: Mapping[str, Any]
    ) -> list[Match]:
        # Where an element was dropped, XPath has one text and CSS has two.
        if not self._has_lost_nodes and (simple := simple_xpath.translate(query)):
            return simple.finish(self.css(self.root if simple.from_root else element, simple.css))
        if self._mirror is None:
            from crawler.html.mirror import Mirror  # Only some spiders need wait for lxml to load.

            self._mirror = Mirror(self.root)
        return self._mirror.select(element, query, namespaces, variables)

    def markup(self, element: LexborNode) -> str:
        return element.html or ""

    def text(self, element: LexborNode) -> str:
        parts = []
        pending: list[Match] = [*element.iter(include_text=True)]
        pending.reverse()
        while pending:
            node = pending.pop()
            if isinstance(node, str):
                parts.append(node)
            elif node.is_text_node:
                parts.append(node.text_content or "")
            elif node.is_element_node and node.tag not in UNSEEN:
                edge = " " if node.tag in BLOCKS else ""
                pending += [edge, *list(node.iter(include_text=True))[::-1], edge]
        return "".join(parts)

    def attributes(self, element: LexborNode) -> dict[str, str]:
        return {name: value or "" for name, value in element.attributes.items()}

    def link(self, element: LexborNode) -> str | None:
        return element.attrs.sget("href", None) if element.is_element_node else None

    def remove(self, element: LexborNode) -> None:
        element.decompose(recursive=False)
        self._mirror, self._has_lost_nodes = None, True

    def remove_namespaces(self) -> None:
        """HTML has none."""

    def expose(self, element: LexborNode) -> LexborNode:
        # Whoever holds a node may change the tree.
        self.may_have_base = True
        return element
