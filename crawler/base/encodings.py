"""Names encodings, and guesses that of bytes which declare none. Files, pages and robots.txt all ask here."""

import codecs
import re
from itertools import islice

BOMS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16le", codecs.BOM_UTF16_BE: "utf-16be"}

# Where Python's codec of the same name is missing, or is narrower than the web's.
_CODECS = {
    "big5": "big5hkscs",
    "euc-kr": "cp949",
    "gbk": "gb18030",
    "iso-2022-jp": "iso2022_jp_ext",
    "iso-8859-8-i": "iso-8859-8",
    "macintosh": "mac-roman",
    "shift_jis": "cp932",
    "windows-874": "cp874",
    "x-mac-cyrillic": "mac-cyrillic",
    "x-user-defined": "cp1252",
}
_DISTINCTIVE = ("koi8-r", "shift_jis", "euc-jp", "gb18030", "big5", "euc-kr")
# These are easily taken for one another, and a sign such as № or a no-break space is a letter in some.
_RARE = ("iso-8859-2", "windows-874", *(f"windows-125{n}" for n in "034567"))
_LEAST_CONFIDENCE = dict.fromkeys(_DISTINCTIVE, 0.025) | dict.fromkeys(_RARE, 0.05)
_LEAST_LETTERS_FOR_RARE = 4
_JIS_ESCAPE = re.compile(rb"\x1b\$[@B][!-~]{2}")
_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][@-~\x80-\xff]*+")
# What words look like in each. The first wins a tie.
_SPELLINGS = {
    "windows-1252": rb"[A-Za-z][\xc0-\xff]|[\xc0-\xff][A-Za-z]",
    "shift_jis": rb"(?:[\x82\x83][@-\xfc]|[\x88-\x9f][\x80-\xfc]){2,}",
    # A word of one letter counts too, unless it is also a Western word or sign, such as à or ×.
    "windows-1251": rb"(?<!\w)(?![\xc0\xd7\xd8\xe0\xe8\xe9\xf7](?!\S))[\xb8\xb9\xc0-\xff]++(?!\w)|[\xc0-\xff]{4,}",
}


def codec_of(encoding: str) -> str:
    """Python's codec for one of the standard's encodings."""
    return _CODECS.get(encoding, encoding)


def is_utf8(data: bytes) -> bool:
    """Whether the bytes are UTF-8, perhaps with a flaw: more of their letters are whole than broken."""
    text = data.decode(errors="replace")
    return "\ufffd" not in text or text.count("\ufffd") * 2 < len(text) - len(text.encode("ascii", "ignore"))


def guess_encoding(data: bytes) -> str:
    """The encoding's name on the web."""
    for mark, name in BOMS.items():
        if data.startswith(mark):
            return name
    # In UTF-16, every other byte of Latin text is 0 and of Cyrillic text is 4.
    for high, name in ((data[1:4096:2], "utf-16le"), (data[:4096:2], "utf-16be")):
        if high.count(0) + high.count(4) > len(high) / 2:
            return name
    if is_utf8(data):
        return "iso-2022-jp" if b"\x1b" in data and data.isascii() and _JIS_ESCAPE.search(data) else "utf-8"
    import chardet  # Its models take a tenth of a second to load.

    # Markup and addresses would drown out the few words that tell.
    words = b" ".join(word[0] for word in islice(_WORD.finditer(data), 10_000))
    rare = _RARE if sum(byte > 0x7F for byte in set(words)) >= _LEAST_LETTERS_FOR_RARE else ()
    names = {codecs.lookup(codec_of(name)).name: name for name in (*_SPELLINGS, *_DISTINCTIVE, *rare)}
    names["euc_jis_2004"] = "euc-jp"
    found = chardet.detect_all(
        words, ignore_threshold=True, include_encodings=names, compat_names=False, empty_input_encoding="cp1252"
    )
    ranked = [(names.get(each["encoding"] or "", "windows-1252"), each["confidence"]) for each in found]
    name, confidence = ranked[0]
    usual = max((each for other, each in ranked if other in ("windows-1251", "windows-1252")), default=0.0)
    # A rarer encoding must be well ahead of the two that most such text is in.
    if name in _LEAST_CONFIDENCE and confidence >= max(_LEAST_CONFIDENCE[name], 2 * usual):
        return name
    # On a few words chardet confuses those two (`piña` as `piсa`), and takes kana for one of them.
    return max(_SPELLINGS, key=lambda name: sum(map(len, re.findall(_SPELLINGS[name], words))))
