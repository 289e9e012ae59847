"""Tell what kind of page a response is, and whether it is the same page as another, without parsing it.

A `Shape` sketches a page's structure. It is made for every response, so it reads a few kilobytes at most.
"""

import re
import struct
from collections import OrderedDict
from functools import lru_cache
from math import log2
from typing import NamedTuple
from zlib import crc32

from crawler.bans.digests import content_digest
from crawler.web.response import Response

__all__ = ["KnownShapes", "Shape", "alike", "content_digest", "shape_of"]

# What is read, in bytes. A small page is read whole, and of a large one three times as much.
_SMALL, _LARGE = 3000, 48_000
_HEAD, _TAIL, _LEAD, _WINDOW = 900, 500, 400, 200
_WINDOWS = 4
_LARGE_SCALE = 3
_LEAD_WITHIN = 16_000

# A size class is an eighth of a doubling. The floor keeps an advert from moving a tiny page far.
_SIZE_STEPS, _SIZE_FLOOR = 8, 1500
# Samples of a large page seldom meet, and its heading is out of reach, so its size has to say more.
_MAX_SIZE_GAP, _MAX_LARGE_SIZE_GAP = 8, 4
# The shares of names that two pages must have in common.
_SAME_FRAME, _SAME_LEAD, _SAME_MIDDLE = 0.6, 0.5, 0.2
# A shell's middle is script or padding. With no name or one in its samples, it is unlike a page with so many.
_FAR_MORE = {0: 3, 1: 8}

# A tag with its first attribute, and that attribute's value if it is a name. A name ends before a
# word with digits, which is a counter or a token.
_NAME = rb"""=["']?[a-zA-Z_/.-]*(?![a-zA-Z\d])"""
_TAG = re.compile(
    rb"<(?:script src%b|[a-zA-Z]++(?: (?:class|id|name|rel|type|property)%b| [a-z-]++)?)" % (_NAME, _NAME)
)
_CLASS = re.compile(rb'class="[a-zA-Z_-]+(?![a-zA-Z\d])')
_KEY = re.compile(rb'"[a-zA-Z_@$-]++" ?:')
_LEAD_END = re.compile(rb"</main|<footer")
# Every page has these, so they would make any two small pages agree.
_UNIVERSAL = frozenset(
    [b"<html", b"<html lang", b"<head", b"<title", b"<body", b"<meta charset", b'<meta name="viewport', b"<h"]
)


class Shape(NamedTuple):
    """A page's structure, the same in every process. After msgpack, `Shape(*fields)` restores it.

    The last three fields are sets of names (tags, classes, ids, scripts or JSON keys), as packed checksums.
    """

    kind: str
    """"html", "json", or the media type."""
    size: int
    """The size class."""
    frame: bytes = b""
    """The names at the start and the end, which a site's pages share. Of a small page, all its names."""
    lead: bytes = b""
    """The names that follow the main heading, which say what the page is for."""
    middle: bytes | None = None
    """The names in a few samples from the rest, if there is a rest."""


def shape_of(response: Response) -> Shape:
    """Sketch the structure of a response's body."""
    body = response.body
    size = _size_class(len(body))
    scale = 1 if len(body) < _LARGE else _LARGE_SCALE
    small = len(body) <= _SMALL
    ends = body if small else body[: _HEAD * scale] + body[-_TAIL * scale :]
    if response.is_html:
        lead = _pack(_all_names(_lead(body)))
        if small:
            return Shape("html", size, _pack(_all_names(body)), lead, None)
        middle = _samples(body, _WINDOWS * scale)
        return Shape("html", size, _pack(_TAG.findall(ends)), lead, _pack(_TAG.findall(middle)))
    if response.is_json:
        return Shape("json", size, _pack(_KEY.findall(ends)))
    return Shape(response.media_type, size)


def alike(a: Shape, b: Shape) -> bool:
    """Whether two pages agree in structure, as two fetches of one URL or two products of one shop do."""
    gap = abs(a.size - b.size)
    large = a.kind == "html" and max(a.size, b.size) >= _size_class(_LARGE)
    if a.kind != b.kind or gap > (_MAX_LARGE_SIZE_GAP if large else _MAX_SIZE_GAP):
        return False
    x, y = _unpack(a), _unpack(b)
    if not (_mostly_shared(x.frame, y, y.frame, x, _SAME_FRAME) and _has_lead_of(x, y) and _has_lead_of(y, x)):
        return False
    if x.middle is None or y.middle is None:
        return True
    fewer, more = sorted((len(x.middle), len(y.middle)))
    if fewer in _FAR_MORE and more >= _FAR_MORE[fewer]:
        return False
    # Two samples of one page may miss each other, so they do not count against pages of one size.
    return large or gap <= 1 or _mostly_shared(x.middle, y, y.middle, x, _SAME_MIDDLE)


class KnownShapes:
    """The kinds of page that a site has served. Beyond `limit`, the one unseen for longest is forgotten."""

    def __init__(self, limit: int = 64) -> None:
        self._limit = limit
        self._shapes: OrderedDict[Shape, None] = OrderedDict()
        # Each shape that has been asked about lately, with the known one that it is like.
        self._matches: dict[Shape, Shape] = {}

    def add(self, shape: Shape) -> None:
        """Remember a shape, unless one like it is known: many of one kind must not push out the others."""
        if shape not in self:
            self._shapes[shape] = None
            if len(self._shapes) > self._limit:
                self._shapes.popitem(last=False)

    def __contains__(self, shape: Shape) -> bool:
        match = self._matches.get(shape)
        if match is None or match not in self._shapes:
            match = next((known for known in reversed(self._shapes) if alike(shape, known)), None)
            if match is None:
                return False
            if len(self._matches) >= self._limit:
                self._matches.clear()
            self._matches[shape] = match
        self._shapes.move_to_end(match)
        return True

    def __len__(self) -> int:
        return len(self._shapes)


class _Names(NamedTuple):
    """A shape's sets, unpacked."""

    frame: frozenset[int]
    lead: frozenset[int]
    middle: frozenset[int] | None
    every: frozenset[int]


def _mostly_shared(ours: frozenset[int], them: _Names, theirs: frozenset[int], us: _Names, share: float) -> bool:
    """Whether enough of both sets is found anywhere in the other page: an advert may have pushed a name along."""
    return len(ours & them.every) + len(theirs & us.every) >= (len(ours) + len(theirs)) * share


def _has_lead_of(page: _Names, other: _Names) -> bool:
    if page.middle is not None and not page.lead:
        return True  # Its heading may only have been out of reach.
    return len(other.lead & page.every) >= len(other.lead) * _SAME_LEAD


def _size_class(length: int) -> int:
    return round(log2(length + _SIZE_FLOOR) * _SIZE_STEPS)


def _lead(body: bytes) -> bytes:
    start = body.find(b"</h1>", 0, _LEAD_WITHIN)
    if start < 0:
        return b""
    return _LEAD_END.split(body[start : start + _LEAD], 1)[0]


def _samples(body: bytes, count: int) -> bytes:
    """Windows spread over the page, each moved on to the next tag, which skips styles and most data."""
    step = len(body) // (count + 1)
    starts = [body.find(b"<", offset, offset + step // 2) for offset in range(step, step * count + 1, step)]
    return b" ".join([body[start : start + _WINDOW] for start in starts if start >= 0])


def _all_names(markup: bytes) -> list[bytes]:
    return _TAG.findall(markup) + _CLASS.findall(markup)


def _pack(names: list[bytes]) -> bytes:
    checksums = sorted(map(crc32, set(names) - _UNIVERSAL))
    return struct.pack(f"<{len(checksums)}I", *checksums)


def _checksums(packed: bytes) -> frozenset[int]:
    return frozenset(struct.unpack(f"<{len(packed) // 4}I", packed))


@lru_cache(maxsize=256)
def _unpack(shape: Shape) -> _Names:
    frame, lead, middle = _checksums(shape.frame), _checksums(shape.lead), _checksums(shape.middle or b"")
    return _Names(frame, lead, None if shape.middle is None else middle, frame | lead | middle)
