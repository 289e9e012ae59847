"""XPath, on lxml, which is optional: this module is imported on first use."""

import re
from contextlib import suppress
from typing import Any

from lxml import etree
from selectolax.lexbor import LexborNode

from crawler.base.errors import UsageError
from crawler.html.css import Match
from crawler.html.selectors import Selector, SelectorList

_NAMESPACES = {"re": "http://exslt.org/regular-expressions", "set": "http://exslt.org/sets"}
_TABLE_ROW = re.compile(r"((?<![\w-])table(?:\[[^\]]*\])*)(?=/tr(?![\w-]))")
_OWN_ROW = re.compile(r"^(?:\./)?(?=tr(?![\w-]))")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Mirror:
    """An lxml copy of a lexbor tree, so that `css` and `xpath` see the same elements and can be chained."""

    def __init__(self, root: LexborNode) -> None:
        self._elements: dict[int, Any] = {}
        self._nodes: dict[Any, LexborNode] = {}
        self._parser = etree.HTMLParser()
        pending = [(root, self._copy(root, None))]
        while pending:
            node, element = pending.pop()
            last = None
            for child in node.iter(include_text=True):
                if not child.is_text_node:
                    last = self._copy(child, element)
                    pending.append((child, last))
                elif last is None:
                    element.text = (element.text or "") + _clean(child.text_content)
                else:
                    last.tail = (last.tail or "") + _clean(child.text_content)

    def select(
        self, node: LexborNode, query: str, namespaces: dict[str, str] | None, variables: dict[str, Any]
    ) -> list[Match]:
        if node.mem_id not in self._elements:  # It has been dropped.
            return []
        # `table/tr` is what the source says, but the parser puts a <tbody> between them.
        if "tr" in query:
            query = _TABLE_ROW.sub(r"\1/tbody", query)
            query = _OWN_ROW.sub("tbody/", query) if node.tag == "table" else query
        results = _evaluate(self._elements[node.mem_id], query, namespaces, variables)
        return [result if isinstance(result, str) else self._nodes[result] for result in results]

    def _copy(self, node: LexborNode, parent: Any) -> Any:
        element: Any
        if node.is_element_node:
            name = re.sub(r"[^\w:.-]", "_", node.tag or "_")
            element = self._parser.makeelement(name)
            for key, value in node.attributes.items():
                with suppress(ValueError):  # HTML allows names that lxml does not.
                    element.set(key, _clean(value))
        else:
            element = etree.Comment("")
            element.text = _clean(node.comment_content)
        if parent is not None:
            parent.append(element)
        self._elements[node.mem_id], self._nodes[element] = element, node
        return element


class XmlSelector(Selector):
    """An element of an XML document, where names keep their case and no tag is special."""

    __slots__ = ("_element",)

    def __init__(self, element: Any) -> None:
        self._element = element
        self.root = element if isinstance(element, str) else "".join(element.itertext())

    @classmethod
    def parse(cls, text: str) -> "XmlSelector":
        parser = etree.XMLParser(encoding="utf-8", recover=True, resolve_entities=False, no_network=True)
        root = etree.fromstring(text.strip().encode(errors="replace") or b"<empty/>", parser)
        return cls(etree.Element("empty") if root is None else root)

    def css(self, query: str) -> SelectorList:
        return Selector(self.get(), "xml").css(query)

    def xpath(self, query: str, namespaces: dict[str, str] | None = None, **variables: Any) -> SelectorList:
        if isinstance(self._element, str):
            return SelectorList()
        declared = {prefix: uri for prefix, uri in self._element.nsmap.items() if prefix}
        results = _evaluate(self._element, query, declared | (namespaces or {}), variables)
        return SelectorList(map(XmlSelector, results))

    def remove_namespaces(self) -> None:
        if not isinstance(self._element, str):
            for element in self._element.iter("*"):
                element.tag = element.tag.rpartition("}")[2].rpartition(":")[2]
                for name in [name for name in element.attrib if "}" in name]:
                    element.set(name.rpartition("}")[2], element.attrib.pop(name))
            etree.cleanup_namespaces(self._element)

    def get(self) -> str:
        if isinstance(self._element, str):
            return self._element
        return etree.tostring(self._element, encoding="unicode", with_tail=False)

    @property
    def attrib(self) -> dict[str, str]:
        return {} if isinstance(self._element, str) else dict(self._element.attrib)

    def __bool__(self) -> bool:
        return bool(self.get())


def _evaluate(element: Any, query: str, namespaces: dict[str, str] | None, variables: Any) -> list[Any]:
    """Elements and strings. Numbers and truth values are spelt as Scrapy spells them."""
    try:
        result = element.xpath(
            query,
            namespaces=_NAMESPACES | (namespaces or {}),
            extensions={(None, "has-class"): _has_class},
            smart_strings=False,
            **variables,
        )
    except etree.XPathError as error:
        raise UsageError(f"{query!r} is not a valid XPath 1.0 expression: {error}") from None
    if isinstance(result, list):
        return [str(each) if isinstance(each, tuple) else each for each in result]
    return [str(int(result) if isinstance(result, bool) else result)]


def _has_class(context: Any, *names: str) -> bool:
    return set(names) <= set(context.context_node.get("class", "").split())


def _clean(text: str | None) -> str:
    return _NOT_XML.sub(" ", text or "")
