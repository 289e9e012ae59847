"""Parses HTML within the limits, without making an ordinary page pay for a scan of every tag.

A page that cannot cost the parser much is parsed at once, and its depth is read from the tree.
Any other is scanned first.
"""

import re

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

# Start tags whose attributes the parser may copy or merge, unless they close at once.
_COPIED = re.compile(
    rb"<(?=[bcefhinstuBCEFHINSTU])"
    rb"((?i:b(?:ig|ody)?|code|em|font|html|i|nobr|s(?:mall|trike|trong)?|tt|u))[\s/][^>]*+(?!>[^<]*+</\1>)"
)
_LINK = re.compile(rb"<[aA][\s/][^>]{%d}" % _WINDOW)

# Without a modern doctype, lexbor would match classes and ids in any letter case.
_DOCTYPE = b"<!DOCTYPE html>"
_TABLE_PART = re.compile(rb"\s*+(?:<!--.*?-->\s*+)*+<t(?:[rdh]|body|head|foot)[\s>]", re.I | re.S)
_CDATA = re.compile(rb"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.S)
_ENDS_FOREIGN = re.compile(rb"<(?:%b)[\s/>]" % b"|".join(sorted(nesting.ENDS_FOREIGN)), re.I)


def as_document(markup: bytes) -> bytes:
    if markup.startswith(_DOCTYPE):
        return markup
    # Sites send further rows of a table on their own, and the parser ignores a row outside a table.
    return _DOCTYPE + (b"<table>" if _TABLE_PART.match(markup) else b"") + markup


def xml_as_html(markup: bytes) -> bytes:
    """Within <math> the parser reads much as XML does: <link> may hold text, and <a/> is closed."""
    markup = _CDATA.sub(lambda match: match[1].replace(b"&", b"&amp;").replace(b"<", b"&lt;"), markup)
    return _DOCTYPE + (b"" if _ENDS_FOREIGN.search(markup) else b"<math>") + markup


def parse_html(markup: bytes, limit: int) -> LexborHTMLParser:
    """The tree, or LimitExceeded."""
    tags = markup.count(b"<")
    elements = tags if tags <= min(limit, _TINY_ELEMENTS) else tags - markup.count(b"</")
    few = tags <= _FEW_TAGS and elements <= _FEW_ELEMENTS
    depth = elements if few else _likely_depth(markup) if tags <= _MANY_TAGS else None
    if depth is None or _has_huge_tag(markup) or _may_swell(markup, elements):
        nesting.check_html(markup, limit)
        return _parse(markup)
    tree = _parse(markup)
    if depth > limit and _may_be_deep(tree, elements, limit):
        nesting.check_html(markup, limit)
    return tree


def _parse(markup: bytes) -> LexborHTMLParser:
    # With events, each <option> has the parser look through its whole list.
    return LexborHTMLParser(markup, options=LexborDocumentOptions.WO_EVENTS)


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


def _has_huge_tag(markup: bytes) -> bool:
    """Look only at the tags after which no other starts for a long way."""
    position = 0
    while position + _WINDOW < len(markup):
        following = markup.find(b"<", position)
        if following < 0:
            following = len(markup)
        if following - position >= _WINDOW and (start := markup.rfind(b"<", 0, position)) >= 0:  # noqa: SIM102
            if nesting.WIDE_TAG.match(markup, start) or _LINK.match(markup, start):
                return True
        position = max(position + _WINDOW, following)
    return False


def _may_swell(markup: bytes, elements: int) -> bool:
    """Whether the formatting tags would be too much if each were opened again in every element."""
    if elements <= _TINY_ELEMENTS and len(markup) <= _TINY_BYTES:
        return False
    sizes = [tag.end() - tag.start() for tag in _COPIED.finditer(markup)]
    return sum(sizes) > _WINDOW * 16 or sum(map(nesting.weight_of, sizes)) * elements > nesting.MAX_COPIED


def _may_be_deep(tree: LexborHTMLParser, elements: int, limit: int) -> bool:
    """The lower half of a chain that is too long is a run of deep elements, which a sample cannot miss."""
    half = max(limit // 2, 1)
    nodes = tree.tags("*")
    # What a template holds is missing from the tree's elements.
    if elements - len(nodes) >= half and tree.tags("template"):
        return True
    return any(_has_ancestors(node, half) for node in nodes[::half])


def _has_ancestors(node: LexborNode, count: int) -> bool:
    for _ in range(count):
        if (parent := node.parent) is None:
            return False
        node = parent
    return True
