"""A page as one run of text, in which every element knows its place. Nearness is measured in this text."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from selectolax.lexbor import LexborNode

from crawler.market.extraction import words

_UNREAD = frozenset({"script", "style", "noscript", "template", "svg", "select", "textarea", "iframe"})
_INLINE = frozenset(
    "a abbr b bdi big data del em font i ins label mark nobr s small span strike strong sub sup u".split()  # noqa: SIM905
)
_NAMING = ("class", "id", "data-testid", "data-test", "data-test-id", "data-qa", "data-price-type", "itemprop")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
# `d-none d-md-block` and `hidden lg:flex` hide an element only on phones.
_SHOWN_WHEN_WIDE = re.compile(r"\b(?:sm|md|lg|xl)[:-](?:block|flex|inline|grid|table)")
_CENTS = re.compile(r" ?[.,]?(\d\d)(?![\d%]|[.,]\d)")
_WHOLE = re.compile(r"(?<![.,\d])(?:\d+|\d{1,3}(?:[.,]\d{3})+)([.,]? ?[€$£]?\s*)$")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\xad"))


@dataclass(slots=True, eq=False)
class Element:
    """An element, whose text is `Outline.text[start:end]`."""

    tag: str
    attributes: dict[str, str | None]
    parent: "Element | None"
    start: int
    end: int = 0
    hidden: bool = False
    children: list["Element"] = field(default_factory=list)

    @property
    def names(self) -> str:
        """The tag, and the words of the classes and ids, in lower case."""
        return _name_words(self.tag, *map(self.attributes.get, _NAMING))

    @property
    def size(self) -> int:
        return self.end - self.start

    def get(self, attribute: str) -> str:
        return self.attributes.get(attribute) or ""

    def holds(self, other: "Element") -> bool:
        return self.start <= other.start and other.end <= self.end and any(each is self for each in other.lineage())

    def is_like(self, other: "Element") -> bool:
        """Whether the two look as if one template made them."""
        return self.tag == other.tag and self.get("class").split()[:1] == other.get("class").split()[:1]

    def lineage(self) -> Iterator["Element"]:
        """This element, then its ancestors."""
        element: Element | None = self
        while element:
            yield element
            element = element.parent

    def wrappers(self, size: int) -> Iterator["Element"]:
        """This element and its ancestors, as long as their text has at most `size` characters."""
        for element in self.lineage():
            if element.size > size or element.parent is None:
                return
            yield element

    def descendants(self) -> Iterator["Element"]:
        pending = self.children[::-1]
        while pending:
            element = pending.pop()
            yield element
            pending += element.children[::-1]


class Outline:
    """The text of a page's body, with a line break around each block, and its elements in order."""

    def __init__(self, body: LexborNode) -> None:
        self.root = Element("body", {}, None, 0)
        self.elements: list[Element] = []
        self._parts = ["\n"]
        self._length = 1
        self._run_starts = [0]
        self._run_owners = [self.root]
        self._walk(body)
        self.text = "".join(self._parts)

    def at(self, position: int) -> Element:
        """The innermost element around a position in the text."""
        return self._run_owners[bisect_right(self._run_starts, position) - 1]

    def around(self, start: int, end: int) -> Element:
        """The innermost element around a stretch of the text."""
        return next((each for each in self.at(start).lineage() if each.end >= end), self.root)

    def text_of(self, element: Element) -> str:
        return " ".join(self.text[element.start : element.end].split())

    def _walk(self, body: LexborNode) -> None:
        pending = [(self.root, body.iter(include_text=True))]
        while pending:
            parent, nodes = pending[-1]
            node = next(nodes, None)
            if node is None:
                parent.end = self._length
                self._break_line(parent)
                pending.pop()
            elif node.is_text_node:
                self._add_text(node.text_content or "", parent)
            elif node.is_element_node and (tag := node.tag or "") not in _UNREAD:
                element = Element(tag, node.attributes, parent, 0)
                self._break_line(element)
                element.start, element.hidden = self._length, parent.hidden or _is_hidden(element)
                parent.children.append(element)
                self.elements.append(element)
                pending.append((element, node.iter(include_text=True)))

    def _break_line(self, element: Element) -> None:
        if element.tag not in _INLINE and self._parts[-1] != "\n":
            self._append("\n")

    def _add_text(self, raw: str, owner: Element) -> None:
        text = " ".join(raw.translate(_INVISIBLE).split())
        if raw[:1].isspace() and not self._parts[-1][-1].isspace():
            self._append(" ")
        if not text:
            return
        if text[0].isdigit():
            self._part_numbers(text, owner)
        elif text[0].isalpha() and self._parts[-1][-1].isalnum():
            self._append(" ")
        self._run_starts.append(self._length)
        self._run_owners.append(owner)
        self._append(text)
        if raw[-1].isspace():
            self._append(" ")

    def _part_numbers(self, text: str, owner: Element) -> None:
        """Digits after digits are the cents of `19<sup>99</sup>`, or else another number."""
        before = "".join(self._parts[-4:])[-24:]
        whole = _WHOLE.search(before)
        is_cents = _CENTS.match(text) and len(text) < 8 and words.CENTS_NAME.search(owner.names)
        opens_price = owner.start == self._length and words.PRICE_NAME.search(owner.names)
        if whole and is_cents and whole[1].strip() in ("", ".", ",") and self._parts[-1].isspace():
            self._parts[-1] = "." if whole[1].strip() == "" and len(whole[1]) == 1 else self._parts[-1]
        elif whole and not whole[1] and (is_cents or (len(text) == 2 and text.isdigit())):
            self._append(".")
        elif whole and whole[1] in (".", ",") and _CENTS.fullmatch(text):
            return
        elif (whole and opens_price) or (before[-1].isalnum() and not (len(text) == 3 and whole)):
            self._append("\t")

    def _append(self, text: str) -> None:
        self._parts.append(text)
        self._length += len(text)


@lru_cache(maxsize=4096)
def _name_words(tag: str, *values: str | None) -> str:
    return " ".join([tag, *_NAME_WORD.findall(" ".join(filter(None, values))[:400])]).lower()


def _is_hidden(element: Element) -> bool:
    if "hidden" in element.attributes or _HIDING_STYLE.search(element.get("style")):
        return True
    classes = element.get("class")
    return bool(words.HIDING_CLASS.search(classes)) and not _SHOWN_WHEN_WIDE.search(classes)
