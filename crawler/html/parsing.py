"""Parses HTML within the limits, without making an ordinary page pay for a scan of every tag.

A page that cannot cost the parser much is parsed at once, and its depth is read from the tree.
Any other is scanned first.
"""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from crawler.html import nesting

# However so many tags are nested, the parser is done with them in about half a second.
_FEW_TAGS = 25_000
_FEW_ELEMENTS = 10_000
# A page with more, up to this many tags, is parsed at once if no stretch of it leaves many open.
_MANY_TAGS = 100_000
_STRIDE = 24 * 1024
_SHALLOW = 48
_DEEP = ">".join("*" * _SHALLOW)
# However a page so small is misnested, its tree stays small.
_TINY_ELEMENTS = 1000
_TINY_BYTES = 256 * 1024
_WINDOW = 2048
_OPEN = ord("<")

Span = tuple[int, int]

_FORMATTING = rb"(?i:b(?:ig|ody)?|code|em|font|html|i|nobr|s(?:mall|trike|trong)?|tt|u)"
_PLAIN_ATTRIBUTES = rb"""(?>\s++[\w:-]++(?>="[^"<>]*+"|='[^'<>]*+'|=[^\s"'<>]++)?+)*+\s*+>"""
_PLAIN_TAG = re.compile(rb"<\w+%b" % _PLAIN_ATTRIBUTES)
_PLAIN_CONTENT = rb"[^<]*+(?><span%b[^<]*+</span>[^<]*+){0,4}+" % _PLAIN_ATTRIBUTES
# Start tags whose attributes the parser may copy or merge, unless they close at once.
_COPIED = re.compile(
    rb"<(?=[bcefhinstuBCEFHINSTU][\t-\r /imotIMOT])"  # Two characters rule out most tags, and quickly.
    rb"(%b)(?=[\s/])(?!%b%b</\1>)[^>]*+" % (_FORMATTING, _PLAIN_ATTRIBUTES, _PLAIN_CONTENT)
)
# Only one link is open at a time, so only a very long one can swell the tree. Adverts have links of a few kilobytes.
_LINK = re.compile(rb"<[aA][\s/][^>]{%d}" % (4 * _WINDOW))


class Elements:
    """Every element of a tree in document order, to be found by name without another walk of the tree."""

    __slots__ = ("_tag_ids", "all")

    def __init__(self, tree: LexborHTMLParser) -> None:
        self.all = tree.tags("*")
        self._tag_ids = [node.tag_id for node in self.all]

    def named(self, name: str) -> list[LexborNode] | None:
        """None for a name that HTML does not define."""
        if (tag_id := _tag_id(name)) is None:
            return None
        found, position, index = [], -1, self._tag_ids.index
        for _ in range(self._tag_ids.count(tag_id)):
            position = index(tag_id, position + 1)
            found.append(self.all[position])
        return found


class Parsed(NamedTuple):
    """A tree, with its elements if the check of its depth had to list them."""

    tree: LexborHTMLParser
    elements: Elements | None = None


def parse_html(markup: bytes, limit: int) -> Parsed:
    """The tree of a document in UTF-8, or LimitExceeded."""
    depth = _depth_if_cheap(markup)
    if depth is None:
        nesting.check_html(markup, limit)
        return Parsed(_parse(markup))
    tree = _parse(markup)
    if depth <= limit:
        return Parsed(tree)
    elements = Elements(tree)
    if _may_be_deep(elements, limit):
        nesting.check_html(markup, limit)
    return Parsed(tree, elements)


def _parse(markup: bytes) -> LexborHTMLParser:
    # With events, each <option> has the parser look through its whole list.
    return LexborHTMLParser(markup, options=LexborDocumentOptions.WO_EVENTS)


@lru_cache(maxsize=256)
def _tag_id(name: str) -> int | None:
    """Lexbor numbers the names of HTML alike in every tree, and any other name by its address in one tree."""
    one, other = LexborHTMLParser(""), LexborHTMLParser("")
    tag_id = one.create_node(name).tag_id
    return tag_id if tag_id == other.create_node(name).tag_id else None


def _depth_if_cheap(markup: bytes) -> int | None:
    """How deep the page may be, or None if it could cost the parser much."""
    spans = _spans_of_tags(markup)
    if spans is None:
        return None
    elements = tags = sum(markup.count(b"<", *span) for span in spans)
    # End tags are counted only where they may bring the page under a bound. About half of all tags are such.
    if tags > _FEW_ELEMENTS or _TINY_ELEMENTS < tags <= 2 * _TINY_ELEMENTS:
        elements -= sum(markup.count(b"</", *span) for span in spans)
    if tags > _MANY_TAGS or _may_swell(markup, spans, elements):
        return None
    return elements if tags <= _FEW_TAGS and elements <= _FEW_ELEMENTS else _likely_depth(markup)


def _spans_of_tags(markup: bytes) -> list[Span] | None:
    """The page less its long stretches with no `<`. None if such a stretch is one huge tag.

    Half of a real page is scripts and styles. A search for one byte leaps over them many times faster
    than any other test could read them.
    """
    spans = []
    start, size, rfind = 0, len(markup), markup.rfind
    while start < size:
        last = start
        while (near := rfind(_OPEN, last + 1, last + _WINDOW)) > 0:
            last = near
        if (following := markup.find(_OPEN, last + _WINDOW)) < 0:
            following = size
        if nesting.WIDE_TAG.match(markup, last) or _LINK.match(markup, last):
            return None
        # The last tag is kept whole, as its length counts.
        spans.append((start, markup.find(b">", last, following) + 1 or following))
        start = following
    return spans


def _likely_depth(markup: bytes) -> int | None:
    """The most elements open at once, if every end tag closes one. None if that is many, or a window belies it."""
    unclosed = most = 0
    for start in range(0, len(markup), _STRIDE):
        stretch = markup[start : start + _STRIDE]
        tags, ends = stretch.count(b"<"), stretch.count(b"</")
        most, unclosed = max(most, unclosed + tags - ends), max(0, unclosed + tags - 2 * ends)
        window = _parse(stretch[:_WINDOW])
        if unclosed > _FEW_ELEMENTS or window.css_first(_DEEP):
            return None
    return most


def _may_swell(markup: bytes, spans: list[Span], elements: int) -> bool:
    """Whether the formatting tags would be too much if each were opened again in every element."""
    if elements <= _TINY_ELEMENTS and len(markup) <= _TINY_BYTES:
        return False
    tags = Counter(tag[0] for span in spans for tag in _COPIED.finditer(markup, *span))
    # The parser opens no more than three again that are alike.
    copies = {tag: 3 if count > 3 and _PLAIN_TAG.match(tag + b">") else count for tag, count in tags.items()}
    sizes = [len(tag) for tag, count in copies.items() for _ in range(count)]
    return sum(sizes) > _WINDOW * 16 or sum(map(nesting.weight_of, sizes)) * elements > nesting.MAX_COPIED


def _may_be_deep(elements: Elements, limit: int) -> bool:
    """The lower half of a chain that is too long is a run of deep elements, which a sample cannot miss."""
    half = max(limit // 2, 1)
    # What a template holds is missing from the tree's elements. In SVG it is an ordinary element, with children.
    templates = [node for node in elements.named("template") or () if node.first_child is None]
    if any((template.html or "").count("<") >= half for template in templates):
        return True
    return any(_has_ancestors(node, half) for node in elements.all[::half])


def _has_ancestors(node: LexborNode, count: int) -> bool:
    for _ in range(count):
        if (parent := node.parent) is None:
            return False
        node = parent
    return True
