"""An lxml copy of a lexbor tree, so that `css` and `xpath` see the same elements and can be chained.

The quick way to the copy is to have lexbor write the tree out and libxml2 read it. That parser does not build
trees by the rules of HTML5, so its known departures are undone, and after any other the tree is copied node by node.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from lxml import etree
from selectolax.lexbor import LexborNode

from crawler.html.css import Match
from crawler.html.markup import clean
from crawler.html.xpath import evaluate

_TABLE_ROW = re.compile(r"((?<![\w-])table(?:\[[^\]]*\])*)(?=/tr(?![\w-]))")
_OWN_ROW = re.compile(r"^(?:\./)?(?=tr(?![\w-]))")
_NOT_IN_NAMES = re.compile(r"[^\w:.-]")
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))
_SPACES = bytes.maketrans(_CONTROLS, b" " * len(_CONTROLS))
_NONCHARACTERS = re.compile(rb"\xef\xbf[\xbe\xbf]")

# Earlier versions do not even read tags and text as HTML5 does.
_READS_HTML5 = etree.LIBXML_VERSION >= (2, 14)
_END = "the end"
_LEFT_OPEN = ("bgsound", "embed", "keygen", "source", "track", "wbr")
_FOREIGN = ("svg", "math")


class Mirror:
    """Runs XPath on the copy, and answers with the nodes of the original."""

    def __init__(self, root: LexborNode) -> None:
        quick = reparse(root) if _READS_HTML5 else None
        self._root = root
        self._copy: Any = copy_tree(root) if quick is None else quick

    def select(
        self, node: LexborNode, query: str, namespaces: Mapping[str, str], variables: Mapping[str, Any]
    ) -> list[Match]:
        element = self._copy if node is self._root else self._elements.get(node.mem_id)
        if element is None:  # It has been dropped.
            return []
        # `table/tr` is what the source says, but the parser puts a <tbody> between them.
        if "tr" in query:
            query = _TABLE_ROW.sub(r"\1/tbody", query)
            query = _OWN_ROW.sub("tbody/", query) if node.tag == "table" else query
        results = evaluate(element, query, namespaces, variables)
        return [result if isinstance(result, str) else self._nodes[result] for result in results]

    @cached_property
    def _nodes(self) -> dict[Any, LexborNode]:
        return dict(zip(self._copy.iter(), self._root.traverse(), strict=False))

    @cached_property
    def _elements(self) -> dict[int, Any]:
        return {node.mem_id: element for element, node in self._nodes.items()}


def reparse(root: LexborNode) -> Any:
    """The copy by way of markup, or None if libxml2 made another tree of it."""
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, collect_ids=False)
    copy: Any = etree.fromstring(_written_out(root), parser)
    # Every element was written with its end tag, so one that libxml2 ends early leaves an end tag unexpected.
    if parser.error_log:
        return None
    if not len(copy) or copy[-1].tag is not etree.Comment or copy[-1].text != _END:
        return None
    del copy[-1]
    for template in list(copy.iter("template")):
        del template[:]
        template.text = None
    for comment in copy.iter(etree.Comment):
        comment.text = (comment.text or "").strip()
    if not _restore_foreign(root, copy):
        return None
    _close_void_elements(copy)
    return copy if copy.xpath("count(//*)") == len(root.parser.tags("*")) else None


def _written_out(root: LexborNode) -> bytes:
    """The tree's markup in characters that XML allows, with a comment to mark its end."""
    # As text it may take four bytes a character, so it is edited only once it is encoded.
    markup = (root.html or "").encode().removesuffix(b"</html>").translate(_SPACES).replace(b"\r", b"&#13;")
    if b"\xef" in markup:  # A search for one byte is far quicker than the pattern.
        markup = _NONCHARACTERS.sub(b" ", markup)
    return markup + f"<!--{_END}--></html>".encode()


def _restore_foreign(root: LexborNode, copy: Any) -> bool:
    """SVG and MathML keep the case of their names, and have no void or raw elements."""
    tops = list(copy.iter(*_FOREIGN))
    originals = root.css(", ".join(_FOREIGN)) if tops else []
    if len(originals) != len(tops):
        return False
    for original, top in [pair for pair in zip(originals, tops, strict=True) if not _is_in_foreign(pair[1])]:
        nodes, elements = list(original.traverse()), list(top.iter())
        if len(nodes) == len(elements) and next(top.iter("template", *_LEFT_OPEN), None) is None:
            _restore_names(nodes, elements)
        else:
            exact = copy_tree(original)
            exact.tail = top.tail
            top.getparent().replace(top, exact)
    return True


def _restore_names(nodes: list[LexborNode], elements: list[Any]) -> None:
    for node, element in zip(nodes, elements, strict=True):
        if node.is_element_node:
            if not (name := node.tag or "").islower():
                element.tag = _NOT_IN_NAMES.sub("_", name)
            if (names := "".join(node.attrs)) != names.lower():
                element.attrib.clear()
                _copy_attributes(node, element)


def _is_in_foreign(element: Any) -> bool:
    return next(element.iterancestors(*_FOREIGN), None) is not None


def _close_void_elements(copy: Any) -> None:
    """Libxml2 does not know that HTML5's void elements are void, and puts what follows one inside it."""
    left_open = [each for each in copy.iter(*_LEFT_OPEN) if not _is_in_foreign(each)]
    for element in left_open:
        element.addprevious(copy.makeelement(element.tag, element.attrib))
        element.tag = "Opened"
    if left_open:
        etree.strip_tags(copy, "Opened")


def copy_tree(root: LexborNode) -> Any:
    """The copy, node by node."""
    parser = etree.HTMLParser()
    copy = _copy_node(root, parser)
    pending = [(root, copy)]
    while pending:
        node, element = pending.pop()
        last = None
        for child in node.iter(include_text=True):
            if not child.is_text_node:
                last = _copy_node(child, parser)
                element.append(last)
                pending.append((child, last))
            elif last is None:
                element.text = (element.text or "") + clean(child.text_content or "")
            else:
                last.tail = (last.tail or "") + clean(child.text_content or "")
    return copy


def _copy_node(node: LexborNode, parser: Any) -> Any:
    if not node.is_element_node:
        comment = etree.Comment("")
        comment.text = clean(node.comment_content or "")
        return comment
    element = parser.makeelement(_NOT_IN_NAMES.sub("_", node.tag or "_"))
    _copy_attributes(node, element)
    return element


def _copy_attributes(node: LexborNode, element: Any) -> None:
    for name, value in node.attributes.items():
        with suppress(ValueError):  # HTML allows names that lxml does not.
            element.set(name, clean(value or ""))
