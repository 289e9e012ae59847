"""Read text files as people save them, whatever the editor's encoding and line ends."""

import codecs
import os
import re
import sys
from pathlib import Path

from crawler.base.errors import UsageError

# UTF-32 comes first because its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Office document",
    b"\xd0\xcf\x11\xe0": "an Office document",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF",
    b"{\\rtf": "a rich text document",
}
_CONTROL = re.compile("[\x00-\x08]")
_CYRILLIC_IN_UTF8 = re.compile(rb"(?:[\xd0\xd1][\x80-\xbf]){3}")
_REMEDY = "Save it as plain text in UTF-8."


def decode_text(data: bytes, name: str) -> str:
    """The text of UTF-8, UTF-16 or windows-1251 bytes, with `\\n` line ends. `name` is for messages."""
    for magic, kind in _NOT_TEXT.items():
        if data.startswith(magic):
            raise UsageError(f"{name} is {kind}, not text. {_REMEDY}")
    encoding = _encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise UsageError(f"{name} is not valid {encoding} at byte {error.start}. {_REMEDY}") from None
    if _CONTROL.search(text):
        raise UsageError(f"{name} is not text, or mixes encodings. {_REMEDY}")
    # Joined files carry a mark at each seam, and DOS tools end a file with Ctrl-Z.
    return text.replace("\ufeff", "").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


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


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # In UTF-16, every other byte of Latin text is 0 and of Cyrillic text is 4.
    for high, encoding in ((data[1:4096:2], "utf-16-le"), (data[:4096:2], "utf-16-be")):
        if high.count(0) + high.count(4) > len(high) / 2:
            return encoding
    try:
        data.decode()
    except UnicodeDecodeError:
        # Where part of it is plainly UTF-8, that part would be garbled in silence.
        return "utf-8" if _CYRILLIC_IN_UTF8.search(data) else "windows-1251"
    return "utf-8"
