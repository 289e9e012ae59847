"""Refuses HTML and JSON that are too deep or tangled, before a parser spends minutes or gigabytes on them."""

import re
from array import array
from collections import defaultdict
from itertools import accumulate

from crawler.base.errors import LimitExceeded

MAX_ELEMENTS = 1_000_000
MAX_ATTRIBUTES = 1000
MAX_COPIED = 256 * 1024 * 1024
"""Bytes of tree that the parser may make by opening unclosed formatting elements again."""
# About a second of the parser's searches.
_MAX_STEPS = 250_000_000
# Charged for each entry that the scan itself looks through, so that its own time is bounded too.
_SEARCH_WEIGHT = 16

# Spelt out, the white space is tested several times faster than as a class.
_ATTRIBUTE = rb"""[^\t-\r />][^\t-\r />=]*+(?>\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\t-\r >]*+))?+"""
_ATTRIBUTES = re.compile(_ATTRIBUTE)
# In `<g a=b/>` the slash is part of the value.
_CLOSED = re.compile(rb"<[^\s/>]++(?>[\s/]*+%b)*+[\s/]*/>" % _ATTRIBUTE)
WIDE_TAG = re.compile(rb"</?[a-zA-Z][^\s/>]*+(?:[\s/]*+%b){%d}" % (_ATTRIBUTE, MAX_ATTRIBUTES + 1))


def _names(text: str) -> frozenset[bytes]:
    return frozenset(text.encode().split())


# Every alternative consumes what it has looked at, so that a scan is linear on any input.
_TOKEN = re.compile(
    rb"""<(?:
        (script|style|textarea|title|xmp|iframe|noembed|noframes)(?=[\s>])
            [^<]*+(?><(?!/\1)[^<]*+)*+
      | (/?[a-z][^\s/>]*+) [^>=]*+ (?>=\s*+(?>"[^"]*+|'[^']*+)?+[^>=]*+)*+
            (>[^<]*+</\2>)?  # an element with only text in it, which changes nothing
      | !(?=--).*?(?:-->|--!>|\Z)
    )""",
    re.S | re.X,
)
_SLASH = ord("/")
_NEVER_OPEN = _names(
    "area base basefont bgsound body br col embed frame head hr html image img input keygen link meta "
    "param source track wbr"
)
_HEADINGS = _names("h1 h2 h3 h4 h5 h6")
_TABLE_PARTS = _names("table caption colgroup tbody tfoot thead tr td th")
_TABLE_SCOPE = _names("table template")
_SCOPE = _names("applet caption marquee object table td template th")
_BLOCKS = (
    _SCOPE
    | _TABLE_PARTS
    | _HEADINGS
    | _names(
        "address article aside blockquote button center dd details dir div dl dt fieldset figcaption "
        "figure footer form header li main menu nav ol p pre section select summary ul"
    )
)
_FORMATTING = _names("a b big code em font form i nobr s small strike strong tt u")
_REOPENED = _FORMATTING - {b"form"}
_MERGED = _names("html body")
_FOREIGN = _names("svg math")
_HOLD_HTML = _names("foreignobject desc title mi mo mn ms mtext annotation-xml")
ENDS_FOREIGN = _HEADINGS | _names(
    "b big blockquote body br center code dd div dl dt em embed font head hr i img li listing menu meta nobr ol p "
    "pre ruby s small span strike strong sub sup table tt u ul var"
)
"""Start tags that end SVG and MathML, in which no element is void and any may close itself."""
_LIST_SCOPE = _BLOCKS - _names("address div p")

# Start tags that end an open element: which ones they end, and what shields those from them.
_IMPLIED_ENDS = {
    name: (ended.encode().split(), shields)
    for names, ended, shields in (
        ("p address article aside blockquote center details dir div dl fieldset figcaption figure", "p", _BLOCKS),
        ("footer h1 h2 h3 h4 h5 h6 header hr main menu nav ol pre section summary ul", "p", _BLOCKS),
        ("li", "li", _LIST_SCOPE),
        ("dd dt", "dd dt", _LIST_SCOPE),
        ("td th", "td th", _TABLE_SCOPE),
        ("tr", "tr td th", _TABLE_SCOPE),
        ("tbody tfoot thead", "tbody tfoot thead", _TABLE_SCOPE),
        ("option", "option", _BLOCKS),
        ("optgroup", "optgroup option", _BLOCKS),
        ("rp rt", "rp rt", _BLOCKS | {b"ruby"}),
        ("a", "a", _BLOCKS),
        ("nobr", "nobr", _BLOCKS),
        ("form", "form", _BLOCKS),
        ("button", "button", _SCOPE),
    )
    for name in _names(names)
}

# Outside these parents, a tag implies no end.
_PARENTS = dict.fromkeys(_TABLE_PARTS, b"table") | {b"optgroup": b"select", b"rp": b"ruby", b"rt": b"ruby"}

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


def too_deep(kind: str, limit: int) -> LimitExceeded:
    return LimitExceeded(f"the {kind} is nested more than {limit} levels deep (limits.nesting)")


def check_json(data: bytes, limit: int) -> None:
    if data.count(b"[") + data.count(b"{") <= limit:
        return
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    skeleton = data.translate(_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    steps = array("b", re.sub(rb'"[^"]*"?', b"", skeleton))
    if limit + 1 in accumulate(steps):
        raise too_deep("JSON", limit)


def weight_of(tag_length: int) -> int:
    """About how many bytes an element takes in the tree. Attributes take far more there than in the source."""
    return 200 + 16 * tag_length


def check_html(markup: bytes, limit: int) -> None:
    """Follow the parser's stack of open elements closely enough that unclosed tags raise no false alarm."""
    tags = markup.count(b"<")
    if tags > MAX_ELEMENTS and (tags > 2 * MAX_ELEMENTS or tags - markup.count(b"</") > MAX_ELEMENTS):
        raise _too_complex(f"more than {MAX_ELEMENTS:,} elements")
    stack = _Stack()
    formatting = _Formatting()
    steps = merged = 0
    for token in _TOKEN.finditer(markup.lower()):
        raw, name, leaf = token.groups()
        start, end = token.span()
        if end - start > 2 * MAX_ATTRIBUTES and WIDE_TAG.match(markup, start):
            raise _too_complex(f"a tag with more than {MAX_ATTRIBUTES:,} attributes")
        steps += len(stack)  # The parser may search the whole stack at any tag.
        if steps > _MAX_STEPS:
            raise _too_complex("too many tags deep in the page")
        if name in _MERGED and (merged := merged + len(_ATTRIBUTES.findall(markup, start + 5, end))) > MAX_ATTRIBUTES:
            raise _too_complex(f"more than {MAX_ATTRIBUTES:,} attributes on <html> and <body>")
        if formatting.watching:
            formatting.note(len(stack))
        foreign = _foreign_depth(stack)
        if foreign and name in ENDS_FOREIGN:
            while foreign := _foreign_depth(stack):
                stack.close(foreign)
        if name in _IMPLIED_ENDS and not foreign:
            _imply_ends(stack, name)
        if leaf or (name in _NEVER_OPEN and not foreign):
            continue
        if name is None:
            # In SVG and MathML, what <style> or <title> holds is markup after all.
            if raw and foreign and token[0].count(b"<") > limit:
                raise too_deep("HTML", limit)
        elif name[0] == _SLASH:
            name = name[1:]
            if stack and stack[0] == name:
                stack.close()
            else:
                _end_tag(stack, name)
            if name in _REOPENED:
                formatting.end(name)
        elif not ((foreign or name in _FOREIGN) and markup[end - 1] == _SLASH and _CLOSED.match(markup, start)):
            stack.open(name)
            if len(stack) > limit:
                raise too_deep("HTML", limit)
            if name in _REOPENED:
                formatting.start(name, markup[start:end], len(stack))
            elif name in _SCOPE:
                formatting.enter_scope(len(stack))


class _Stack(list[bytes]):
    """The names of the open elements, innermost first. `counts` tells whether one is open, without a search."""

    def __init__(self) -> None:
        self.counts: defaultdict[bytes, int] = defaultdict(int)

    def open(self, name: bytes) -> None:
        self.insert(0, name)
        self.counts[name] += 1

    def close(self, elements: int = 1, at: int = 0) -> None:
        for _ in range(elements):
            self.counts[self.pop(at)] -= 1


class _Formatting:
    """Formatting elements with no end tag yet. Once their parent ends, the parser copies them into every block."""

    def __init__(self) -> None:
        self.watching = False
        self._open: list[tuple[bytes, bytes, int]] = []  # name, tag, depth
        self._outer: list[tuple[int, list[tuple[bytes, bytes, int]], bool]] = []
        self._orphaned = False
        self._copied = 0

    def start(self, name: bytes, tag: bytes, depth: int) -> None:
        if name == b"a":
            self.end(name)
        # The parser keeps no more than three that are alike.
        if len(self._open) < 3 or sum(other == tag for _, other, _ in self._open) < 3:
            self._open.append((name, tag, depth))
            self.watching = True
        self._spend(len(self._open) * _SEARCH_WEIGHT)

    def end(self, name: bytes) -> None:
        for position in reversed(range(len(self._open))):
            if self._open[position][0] == name:
                del self._open[position]
                break
        self._spend(len(self._open) * _SEARCH_WEIGHT)
        if not self._open:
            self._orphaned, self.watching = False, bool(self._outer)

    def enter_scope(self, depth: int) -> None:
        """Nothing is copied into a table's cell, or out of it."""
        self._leave_scopes(depth - 1)
        self._outer.append((depth, self._open, self._orphaned))
        self._open, self._orphaned, self.watching = [], False, True

    def note(self, depth: int) -> None:
        """Count a tag that is met at this depth."""
        self._leave_scopes(depth)
        if self._open and (self._orphaned or depth < self._open[-1][2]):
            self._orphaned = True
            self._spend(sum(weight_of(len(tag)) for _, tag, _ in self._open))

    def _leave_scopes(self, depth: int) -> None:
        while self._outer and depth < self._outer[-1][0]:
            _, self._open, self._orphaned = self._outer.pop()

    def _spend(self, size: int) -> None:
        self._copied += size
        if self._copied > MAX_COPIED:
            raise _too_complex("too many unclosed formatting tags, such as <b> or <font>")


def _too_complex(what: str) -> LimitExceeded:
    return LimitExceeded(f"the HTML is too costly to parse: it has {what}; response.text can still be read")


def _foreign_depth(stack: _Stack) -> int:
    """How many of the innermost elements are SVG or MathML, up to its root. 0 where HTML is read."""
    if not (stack.counts[b"svg"] or stack.counts[b"math"]):
        return 0
    depth = min(stack.index(root) for root in _FOREIGN if stack.counts[root]) + 1
    return depth if _HOLD_HTML.isdisjoint(stack[:depth]) else 0


def _imply_ends(stack: _Stack, name: bytes) -> None:
    if name not in _PARENTS or stack.counts[_PARENTS[name]]:
        ended, shields = _IMPLIED_ENDS[name]
        for other in ended:
            if stack.counts[other]:
                _close(stack, other, shields)


def _end_tag(stack: _Stack, name: bytes) -> None:
    if name in _HEADINGS and stack and stack[0] in _HEADINGS:
        stack.close()
    elif not stack.counts[name]:
        return
    elif name in _TABLE_PARTS:
        _close(stack, name, _TABLE_SCOPE if stack.counts[b"table"] else _BLOCKS)
    else:
        _close(stack, name, _SCOPE if name in _BLOCKS and name not in (b"form", b"p") else _BLOCKS)


def _close(stack: _Stack, name: bytes, shields: frozenset[bytes]) -> None:
    position = stack.index(name)
    if shields.isdisjoint(stack[:position]):
        stack.close(position + 1)
    elif name in _FORMATTING:
        stack.close(at=position)
