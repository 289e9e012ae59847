"""Parses HTML within the limits, without making an ordinary page pay for a scan of every tag.

A page that cannot cost the parser much is parsed at once, and its depth is read from the tree.
Any other is scanned first.
"""

import re
from collections import Counter
from itertools import islice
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
# Start tags whose attributes the parser may copy or merge, unless they close at once. The same pass notes the two rare
# tags that would each take a walk of the tree to rule out.
_NOTABLE = re.compile(
    rb"<(?=[bcefhinstuBCEFHINSTU][\t-\r /aeimotAEIMOT])"  # Two characters rule out most tags, and quickly.
    rb"(?:(%b)(?=[\s/])(?!%b%b</\1>)[^>]*+|(?i:base|template))" % (_FORMATTING, _PLAIN_ATTRIBUTES, _PLAIN_CONTENT)
)
_RARE = frozenset({b"<base", b"<template"})
# Only one link is open at a time, so only a very long one can swell the tree. Adverts have links of a few kilobytes.
_LINK = re.compile(rb"<[aA][\s/][^>]{%d}" % (4 * _WINDOW))


class Parsed(NamedTuple):
    """A tree, and whether a `<base>` is worth looking for in it."""

    tree: LexborHTMLParser
    may_have_base: bool = True


class _Survey(NamedTuple):
    """What a quick look tells of a page that cannot cost the parser much."""

    depth: int
    """How deep it may be."""
    rare_tags: frozenset[bytes] = _RARE
    """Those that it may have."""


def parse_html(markup: bytes, limit: int) -> Parsed:
    """The tree of a document in UTF-8, or LimitExceeded."""
    survey = _survey(markup)
    if survey is None:
        nesting.check_html(markup, limit)
        return Parsed(_parse(markup))
    tree = _parse(markup)
    if survey.depth > limit and _may_be_deep(tree, limit, may_have_templates=b"<template" in survey.rare_tags):
        nesting.check_html(markup, limit)
    return Parsed(tree, b"<base" in survey.rare_tags)


def _parse(markup: bytes) -> LexborHTMLParser:
    # With events, each <option> has the parser look through its whole list.
    return LexborHTMLParser(markup, options=LexborDocumentOptions.WO_EVENTS)


def _survey(markup: bytes) -> _Survey | None:
    """None if the page could cost the parser much."""
    spans = _spans_of_tags(markup)
    if spans is None:
        return None
    # `replace` leaps from one match to the next, where `count` reads every byte.
    elements = tags = len(markup) - len(markup.replace(b"<", b""))
    # End tags are counted only where they may bring the page under a bound. About half of all tags are such.
    if tags > _FEW_ELEMENTS or _TINY_ELEMENTS < tags <= 2 * _TINY_ELEMENTS:
        elements -= sum(markup.count(b"</", *span) for span in spans)
    if tags > _MANY_TAGS:
        return None
    if elements <= _TINY_ELEMENTS and len(markup) <= _TINY_BYTES and tags <= _FEW_TAGS:
        return _Survey(elements)
    notable = Counter(tag[0] for span in spans for tag in _NOTABLE.finditer(markup, *span))
    rare = {tag for tag in notable if tag.lower() in _RARE}
    if _may_swell({tag: count for tag, count in notable.items() if tag not in rare}, elements):
        return None
    depth = elements if tags <= _FEW_TAGS and elements <= _FEW_ELEMENTS else _likely_depth(markup)
    return None if depth is None else _Survey(depth, frozenset(map(bytes.lower, rare)))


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


def _may_swell(tags: dict[bytes, int], elements: int) -> bool:
    """Whether the formatting tags would be too much if each were opened again in every element."""
    # The parser opens no more than three again that are alike.
    copies = {tag: 3 if count > 3 and _PLAIN_TAG.match(tag + b">") else count for tag, count in tags.items()}
    sizes = [len(tag) for tag, count in copies.items() for _ in range(count)]
    return sum(sizes) > _WINDOW * 16 or sum(map(nesting.weight_of, sizes)) * elements > nesting.MAX_COPIED


def _may_be_deep(tree: LexborHTMLParser, limit: int, *, may_have_templates: bool) -> bool:
    """The lower half of a chain that is too long is a run of deep elements, which a sample cannot miss."""
    half = max(limit // 2, 1)
    # What a template holds is missing from the tree's elements. In SVG it is an ordinary element, with children.
    templates = [node for node in (tree.tags("template") if may_have_templates else ()) if node.first_child is None]
    if any((template.html or "").count("<") >= half for template in templates):
        return True
    assert tree.root is not None
    return any(_has_ancestors(node, half) for node in islice(tree.root.traverse(), 0, None, half))


def _has_ancestors(node: LexborNode, count: int) -> bool:
    for _ in range(count):
        if (parent := node.parent) is None:
            return False
        node = parent
    return True
