"""JSON Lines files, plain and gzipped: one item a line."""

import codecs
import gzip
import os
import re
import zlib

import msgspec

from crawler.base.logs import get_logger
from crawler.outputs.appendfile import Addition, FileOutput

_CHUNK = 1 << 20
_ARRAY_OR_GZIP = re.compile(rb"\x1f\x8b|(?:\xef\xbb\xbf)?\s*\[\s*[{\]]")


class JsonLinesOutput(FileOutput):
    """A file with one JSON object on each line."""

    def _addition(self, items: list[bytes]) -> Addition:
        data = b"\n".join([*items, b""])
        with self._path.open("rb") as file:
            head = file.read(64)
            if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise self._refusal("it is in UTF-16, not UTF-8")
            if _ARRAY_OR_GZIP.match(head):
                raise self._refusal("it is a JSON array or gzip, not JSON Lines")
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 1))
            if file.read() in (b"", b"\n"):
                return Addition(data)
            file.seek(self._committed_size() or size)
            unended = file.read().rpartition(b"\n")[2]
        if items and _is_half_an_item(unended):
            self._set_aside(unended)
            return Addition(data, replaced=unended)
        return Addition(b"\n" + data)

    def _set_aside(self, fragment: bytes) -> None:
        """No record says that the fragment is ours, so it is kept; but left in, it would stop any reader."""
        path = self._sidecar.folder / "torn"
        with path.open("ab") as file:
            file.write(fragment + b"\n")
        get_logger().warning("Moved half a line out of the output", output=self.label, to=str(path))


class GzipOutput(FileOutput):
    """JSON Lines in gzip. Each batch is a gzip member of its own; readers take the members for one stream."""

    blank = gzip.compress(b"", mtime=0)

    def _addition(self, items: list[bytes]) -> Addition:
        lead = [] if self._ends_a_line() else [b""]
        return Addition(gzip.compress(b"\n".join([*lead, *items, b""]), compresslevel=4, mtime=0))

    def _ends_a_line(self) -> bool:
        if self._committed_size() == self._path.stat().st_size:
            return True
        last = b"\n"
        try:
            with gzip.open(self._path) as file:
                while chunk := file.read(_CHUNK):
                    last = chunk
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise self._refusal("it is not a whole gzip file") from None
        return last.endswith(b"\n")


def _is_half_an_item(line: bytes) -> bool:
    try:
        msgspec.json.decode(line)
    except ValueError:
        return line.startswith(b"{")
    return False
