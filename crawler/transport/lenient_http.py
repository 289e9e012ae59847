"""Reads the answers that browsers accept and aiohttp's parser refuses. A well-formed one is never touched."""

import re
from collections.abc import Callable
from typing import Any

from aiohttp.http import HttpProcessingError
from aiohttp.http_exceptions import LineTooLong

_INTERIM = re.compile(rb"(?:\s*HTTP/1\.1 10[023].*?\n\r?\n)*+\s*", re.S)
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_STATUS = re.compile(rb"HTTP/[0-9.]+[ \t]+([0-9]{3})(?![0-9])", re.I)
_FOLD = re.compile(rb"\r?\n[ \t]+")
_FIELD = re.compile(rb"([!#$%&'*+.^_`|~0-9A-Za-z-]+)[ \t]*:(.*)")


class ForgivingParser:
    """Stands in for the parser of one answer. If that refuses the head, a new one is given a mended copy."""

    def __init__(self, parser: Any, replace: Callable[[], Any]) -> None:
        self._parser, self._replace = parser, replace
        self._seen: list[bytes] | None = []
        """All that has come, until the head has been read."""
        self._refusal: HttpProcessingError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parser, name)

    def feed_data(self, data: bytes) -> Any:
        if self._seen is None:
            return self._parser.feed_data(data)
        self._seen.append(data)
        if self._refusal is None:
            try:
                parsed = self._parser.feed_data(data)
            except LineTooLong:
                raise
            except HttpProcessingError as error:
                self._refusal = error
            else:
                if parsed[0] and parsed[0][-1][0].code >= 200:
                    self._seen = None
                return parsed
        self._seen = [b"".join(self._seen)]
        return self._read_again(_INTERIM.sub(b"", self._seen[0], count=1), self._refusal)

    def _read_again(self, data: bytes, refusal: HttpProcessingError) -> Any:
        if not b"HTTP/".startswith(data[:5].upper()):
            raise refusal
        if not (end := _END_OF_HEAD.search(data)):
            return (), False, b""
        if not (status := _STATUS.match(data)):
            raise refusal
        self._parser, self._seen = self._replace(), None
        parsed = self._parser.feed_data(_mended_head(status[1], data[: end.start()]))
        try:
            self._parser.feed_data(data[end.end() :])
        except HttpProcessingError:
            # What follows a whole body is ignored.
            if not (parsed[0] and parsed[0][0][1].is_eof()):
                raise
        return parsed


def _mended_head(status: bytes, head: bytes) -> bytes:
    """Without the lines that are no headers, and with one statement of where the body ends (RFC 9112, 6.3)."""
    lines = [b"HTTP/1.1 " + status]
    lengths: set[bytes] = set()
    chunked = False
    for field in filter(None, map(_FIELD.fullmatch, _FOLD.sub(b" ", head).splitlines()[1:])):
        name, values = field[1].lower(), [value.strip() for value in field[2].lower().split(b",")]
        if name == b"content-length":
            lengths.update(filter(bytes.isdigit, values))
        elif name == b"transfer-encoding":
            chunked = chunked or b"chunked" in values
        elif name != b"connection":
            lines.append(b"%b:%b" % field.groups())
    # Lengths that differ stay, and are refused.
    lines += [b"Transfer-Encoding: chunked"] if chunked else [b"Content-Length: " + length for length in lengths]
    # Where such a server's next answer would begin is not to be trusted.
    return b"\r\n".join([*lines, b"Connection: close", b"", b""])
