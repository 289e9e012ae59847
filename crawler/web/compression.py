"""Unpacks compressed bodies within a size limit: the codings that a header names, and gzip that none does."""

import sys
import zlib
from typing import Any

import brotli

from crawler.base.errors import CrawlerError, LimitExceeded, Retry

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ACCEPT_ENCODING = "gzip, deflate, br, zstd"
GZIP_MAGIC = b"\x1f\x8b\x08"

_CODINGS = frozenset(("gzip", "x-gzip", "deflate", "br", "zstd"))
_ZSTD_FRAMES = (b"\x28\xb5", *(bytes([skippable, 0x2A]) for skippable in range(0x50, 0x60)))
_MAX_LAYERS = 5
# The end of each member copies the rest of its slice, so these two bound the work of a body of empty members.
_MAX_MEMBERS = 10_000
_SLICE = 64 * 1024


class CutShort(CrawlerError, Retry):
    """A compressed body lacks its end. Raised in a callback, it has the page fetched again."""


def decode_body(body: bytes, content_encoding: str, limit: int) -> bytes:
    """Undo a Content-Encoding. As in a browser, a coding that is not known (`utf-8`, `none`) is ignored."""
    codings = [name for name in map(str.strip, content_encoding.lower().split(",")) if name in _CODINGS]
    if len(codings) > _MAX_LAYERS:
        raise LimitExceeded(f"the body has over {_MAX_LAYERS} content codings")
    for coding in reversed(codings):
        body = body and _within(limit, "limits.body", _inflate(body, coding, limit + 1))
    return body


def gunzip(body: bytes, limit: int, setting: str) -> bytes:
    """The body without its layers of gzip, known by their bytes. `setting` is where `limit` comes from."""
    for _ in range(_MAX_LAYERS):
        if body.startswith(GZIP_MAGIC) and len(body) <= limit:
            body = _inflate(body, "gzip", limit + 1)
    return _within(limit, setting, body)


def _within(limit: int, setting: str, body: bytes) -> bytes:
    if len(body) > limit:
        raise LimitExceeded(f"the body is larger than {limit:,} bytes ({setting})")
    return body


def _inflate(data: bytes, coding: str, room: int) -> bytes:
    """Every member of one layer, up to `room` bytes. What follows the last member is ignored."""
    parts, position = [], 0
    for _ in range(_MAX_MEMBERS):
        if (stream := _decompressor(coding, data[position : position + 2])) is None:
            return data
        while room > 0 and not stream.eof:
            if not (piece := data[position : position + _SLICE]):
                raise CutShort(f"the {coding} data is cut short")
            try:
                parts.append(stream.decompress(piece, room))
            except (zlib.error, zstd.ZstdError, brotli.error):
                raise CrawlerError(f"the {coding} data is damaged") from None
            room -= len(parts[-1])
            position += len(piece) - len(stream.unused_data)
        following = data[position : position + 2]
        if room <= 0 or following not in (_ZSTD_FRAMES if coding == "zstd" else (b"\x1f", b"\x1f\x8b")):
            return b"".join(parts)
    raise LimitExceeded(f"the {coding} data has over {_MAX_MEMBERS:,} members")


def _decompressor(coding: str, start: bytes) -> Any:
    if coding == "br":
        return _Brotli()
    if coding == "zstd":
        return zstd.ZstdDecompressor()
    # Servers mix up gzip, zlib and raw deflate, and label plain text as gzip: the bytes decide.
    if GZIP_MAGIC.startswith(start) or (start[0] & 0x8F == 8 and int.from_bytes(start) % 31 == 0):
        return zlib.decompressobj(zlib.MAX_WBITS | 32)
    return zlib.decompressobj(-zlib.MAX_WBITS) if coding == "deflate" else None


class _Brotli:
    """Gives brotli the interface of the other decompressors."""

    eof, unused_data = False, b""

    def __init__(self) -> None:
        self._stream = brotli.Decompressor()

    def decompress(self, data: bytes, limit: int) -> bytes:
        part: bytes = self._stream.process(data, output_buffer_limit=limit)
        self.eof = self._stream.is_finished()
        return part
