"""An XML document, in which names keep their case and no tag is special."""

import re
from collections.abc import Iterator, Mapping
from copy import copy
from functools import cached_property, lru_cache
from typing import Any

from cssselect import GenericTranslator, SelectorError
from lxml import etree

from crawler.html import css_syntax, nesting
from crawler.html.document import BLOCKS, UNSEEN
from crawler.html.xml_repair import repair
from crawler.html.xpath import evaluate

# Libxml2 builds no deeper tree.
_MAX_DEPTH = 2000
_XPATH_TOKEN = re.compile(r""""[^"]*"|'[^']*'|::|\$?[^\W\d][\w.-]*(?::(?!:)[\w.*-]+)?|[\d.]+|\S""")
_CALL_OR_AXIS = re.compile(r"\s*(?:\(|::)")
# After one of these comes an operand. Anywhere else `*` multiplies, and `div` divides.
_BEFORE_OPERAND = frozenset(["@", "::", *"([,/|+-=<>"])


class XmlDocument:
    """XPath on it is exact. CSS has no way to name a default namespace, so it goes by names as they are written."""

    def __init__(self, text: str, max_nesting: int) -> None:
        self.root = _parse(text, min(max_nesting, _MAX_DEPTH))
        self.namespaces: dict[str, str] = {}
        self._names = _Names(self.root)
        self._by_written_names = False

    @cached_property
    def after_css(self) -> "XmlDocument":
        """The same tree, on which `css("entry").xpath("title")` needs no prefix in its second half either."""
        view = copy(self)
        view._by_written_names = True
        return view

    def css(self, element: Any, query: str) -> list[Any]:
        return self.after_css.xpath(element, _as_xpath(query), self.namespaces, {})

    def xpath(self, element: Any, query: str, namespaces: Mapping[str, str], variables: Mapping[str, Any]) -> list[Any]:
        if not isinstance(element.tag, str):  # A comment has nothing within it.
            return []
        declared = {prefix: uri for prefix, uri in element.nsmap.items() if prefix}
        if self._by_written_names:
            query, declared = self._names.respell(query), self._names.prefixes | declared
        return evaluate(element, query, {**declared, **namespaces}, variables)

    def markup(self, element: Any) -> str:
        return etree.tostring(element, encoding="unicode", with_tail=False)

    def text(self, element: Any) -> str:
        parts, pending = [], [*reversed(element), element.text or ""]
        while pending:
            node = pending.pop()
            if isinstance(node, str):
                parts.append(node)
                continue
            pending.append(node.tail or "")
            if isinstance(node.tag, str) and (name := _local(node.tag)) not in UNSEEN:
                edge = " " if name in BLOCKS else ""
                pending += [edge, *reversed(node), node.text or "", edge]
        return "".join(parts)

    def attributes(self, element: Any) -> dict[str, str]:
        return dict(element.attrib)

    def link(self, element: Any) -> str | None:
        """Atom has it in an attribute; RSS and sitemaps have it as text."""
        link: str = element.get("href", self.expose(element).strip())
        return link or None

    def remove(self, element: Any) -> None:
        if (parent := element.getparent()) is None:
            return
        # In lxml the text after an element belongs to it, and would go with it.
        if element.tail and (previous := element.getprevious()) is not None:
            previous.tail = (previous.tail or "") + element.tail
        elif element.tail:
            parent.text = (parent.text or "") + element.tail
        parent.remove(element)

    def remove_namespaces(self) -> None:
        for element in self.root.iter("*"):
            element.tag = _local(element.tag).rpartition(":")[2]
            for name in [name for name in element.attrib if "}" in name]:
                element.set(_local(name), element.attrib.pop(name))
        etree.cleanup_namespaces(self.root)
        self._names.forget()

    def expose(self, element: Any) -> str:
        return "".join(element.itertext()) if isinstance(element.tag, str) else element.text or ""


class _Names:
    """The names that a document uses, read on first use."""

    def __init__(self, root: Any) -> None:
        self._root = root
        self._respelt: dict[str, str] = {}

    def forget(self) -> None:
        self._respelt.clear()
        vars(self).pop("_used", None)

    @property
    def prefixes(self) -> dict[str, str]:
        return {prefix: tag[1:].partition("}")[0] for prefix, tag in self._used[0] if prefix}

    def respell(self, query: str) -> str:
        """An XPath query whose plain names find what is written so, in whatever default namespace.

        A name that the document has only in another letter case stands for that one.
        """
        if query not in self._respelt:
            respelt = query
            for name, is_attribute in reversed(list(_plain_names(query))):
                test = self._attribute_test(name[0]) if is_attribute else self._element_test(name[0])
                respelt = f"{respelt[: name.start()]}{test}{respelt[name.end() :]}"
            self._respelt[query] = respelt
        return self._respelt[query]

    @cached_property
    def _used(self) -> tuple[set[tuple[str | None, str]], set[str]]:
        """The prefix and the tag of each kind of element, and the names of attributes."""
        tags, attributes = set(), set()
        for element in self._root.iter("*"):
            tags.add((element.prefix, element.tag))
            attributes.update(element.keys())
        return tags, attributes

    def _element_test(self, name: str) -> str:
        tags = {tag for prefix, tag in self._used[0] if not prefix}
        name = _spelling(name, set(map(_local, tags)))
        return f"*[name()='{name}']" if any(tag.endswith(f"}}{name}") for tag in tags) else name

    def _attribute_test(self, name: str) -> str:
        return _spelling(name, self._used[1])


def _spelling(name: str, used: set[str]) -> str:
    return name if name in used else min((each for each in used if each.lower() == name.lower()), default=name)


def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


def _plain_names(query: str) -> Iterator[tuple[re.Match[str], bool]]:
    """The names without a prefix that an XPath query looks for, and whether each is an attribute's."""
    wants_operand, before = True, ["", ""]
    for token in _XPATH_TOKEN.finditer(query):
        word = token[0]
        is_name = word[0].isalpha() or word[0] == "_"
        if is_name and wants_operand and ":" not in word and not _CALL_OR_AXIS.match(query, token.end()):
            yield token, before[1] == "@" or before == ["attribute", "::"]
        wants_operand = not wants_operand if is_name or word == "*" else word in _BEFORE_OPERAND
        before = [before[1], word]


@lru_cache(maxsize=1024)
def _as_xpath(query: str) -> str:
    paths = []
    try:
        for written in css_syntax.split(query.strip()):
            parts, ending = css_syntax.take_ending(written)
            path = GenericTranslator().css_to_xpath(" ".join(parts)) + ("/descendant-or-self::*" * ending.deep)
            if (name := ending.attribute) is None:
                paths.append(f"{path}/text()" if ending.text else path)
            else:
                paths.append(f"{path}/@*[name()='{name}']" if ":" in name else f"{path}/@{name}")
    except (SelectorError, ValueError):
        raise css_syntax.invalid(query) from None
    return " | ".join(paths)


def _parse(text: str, max_nesting: int) -> Any:
    try:
        root = _read(text.strip(), recover=False)
    except etree.XMLSyntaxError:
        # What is left for libxml2 to recover from is a prefix that was never declared, or too deep a tree.
        root = _read(repair(text), recover=True)
    if root is None:
        return etree.Element("root")
    if root.xpath(f"boolean({'/*' * (max_nesting + 1)})"):
        raise nesting.too_deep("XML", max_nesting)
    return root


def _read(text: str, *, recover: bool) -> Any:
    parser = etree.XMLParser(encoding="utf-8", recover=recover, resolve_entities=False, no_network=True, huge_tree=True)
    return etree.fromstring(text.encode(errors="replace"), parser)
