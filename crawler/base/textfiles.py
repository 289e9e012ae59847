"""Read text files as people save them, whatever the editor's encoding and line ends."""

import codecs
import os
import re
import sys
from pathlib import Path

from crawler.base.encodings import codec_of, guess_encoding
from crawler.base.errors import UsageError

_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Office document",
    b"\xd0\xcf\x11\xe0": "an Office document",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF",
    b"{\\rtf": "a rich text document",
}
_CONTROL = re.compile("[\x00-\x08]")
# Joined files carry a mark at each seam, and text copied from a page or a chat brings others.
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u202a-\u202e\u2060]")
_WORD_IN_UTF8 = re.compile(rb"(?:[\xd0\xd1][\x80-\xbf]){3}|[a-z]\xc3[\x9f-\xbf]")
_REMEDY = "Save it as plain text in UTF-8."


def decode_text(data: bytes, name: str) -> str:
    """A file's text, with `\\n` line ends. `name` is for messages."""
    for magic, kind in _NOT_TEXT.items():
        if data.startswith(magic):
            raise UsageError(f"{name} is {kind}, not text. {_REMEDY}")
    encoding = "utf-32" if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)) else guess_encoding(data)
    if encoding.startswith("windows") and _WORD_IN_UTF8.search(data):
        encoding = "utf-8"  # Files of two encodings were joined, and a part would be garbled in silence.
    try:
        text = data.decode(codec_of(encoding))
    except UnicodeDecodeError as error:
        raise UsageError(f"{name} is not valid {encoding} at byte {error.start}. {_REMEDY}") from None
    if _CONTROL.search(text):
        raise UsageError(f"{name} is not text, or mixes encodings. {_REMEDY}")
    # DOS tools end a file with Ctrl-Z.
    return _INVISIBLE.sub("", text).rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a file, or of standard input for `-`."""
    name = os.fspath(path)
    if name == "-":
        return decode_text(sys.stdin.buffer.read(), "standard input")
    try:
        data = Path(os.path.expanduser(name)).read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    return decode_text(data, name)


def guess_delimiter(text: str, marks: str = "\t;|,") -> str | None:
    """The mark that most lines have outside quotes; of equals, the commonest in the first line, then the earliest.

    A comma should come last in `marks`, since it also groups digits and stands in headings.
    """
    lines = re.sub(r'"[^"]*"', "", text).strip("\n").split("\n")
    first = re.sub(r", |(?<=\d),(?=\d\d?\b(?!,))", "", lines[0])
    best = max(marks, key=lambda mark: (sum(mark in line for line in lines), first.count(mark)))
    return best if any(best in line for line in lines) else None
