"""Gzip that no header announced. It is known by its bytes: names and headers often have a layer too few."""

import zlib

from crawler.base.errors import CrawlerError, LimitExceeded, Retry

MAGIC = b"\x1f\x8b\x08"
_MAX_LAYERS = 3
_MAX_MEMBERS = 10_000
_SLICE = 64 * 1024


class CutShort(CrawlerError, Retry):
    """Raised in a callback, it has the page fetched again."""


def gunzip(body: bytes, limit: int, setting: str) -> bytes:
    """The body without its layers of gzip, if it has any. `setting` is where `limit` comes from."""
    for _ in range(_MAX_LAYERS):
        if body.startswith(MAGIC) and len(body) <= limit:
            body = _inflate(body, limit + 1)
    if len(body) > limit:
        raise LimitExceeded(f"the body is larger than {limit:,} bytes ({setting})")
    return body


def _inflate(data: bytes, room: int) -> bytes:
    """Every member, up to `room` bytes. What follows the last is ignored."""
    parts, position = [], 0
    for _ in range(_MAX_MEMBERS):
        stream = zlib.decompressobj(zlib.MAX_WBITS | 16)
        while room and not stream.eof:
            if not (piece := data[position : position + _SLICE]):
                raise CutShort("the gzip data is cut short")
            try:
                parts.append(stream.decompress(piece, room))
            except zlib.error as error:
                raise CrawlerError(f"the gzip data is damaged: {error}") from None
            room -= len(parts[-1])
            position += len(piece) - len(stream.unused_data)
        if not room or not data.startswith(MAGIC, position):
            return b"".join(parts)
    raise LimitExceeded(f"the gzip data has over {_MAX_MEMBERS:,} members")
