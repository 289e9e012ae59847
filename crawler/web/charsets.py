"""Character encodings, named and chosen as the WHATWG Encoding and HTML standards say."""

import codecs
import re
from functools import cache

from webencodings.labels import LABELS

from crawler.base.encodings import BOMS, codec_of, guess_encoding

_ON_THE_WEB = {("koi8-u", 0xAE): "ў", ("koi8-u", 0xBE): "Ў", ("windows-1255", 0xCA): "\u05ba"}
_JIS_AS_ON_THE_WEB = str.maketrans("〜‖−¢£¬", "～∥－￠￡￢")

# The standard scans 1,024 bytes, but browsers also act on a declaration that comes later.
_PRESCAN = 64 * 1024
_CHARSET = re.compile(r"""charset\s*=\s*["']?\s*([^\s"';,]+)""", re.I)
_META = re.compile(rb"<!--.*?(?:-->|\Z)|<script\b.*?(?:</script|\Z)|<meta[\s/]([^>]*)", re.I | re.S)
_ATTRIBUTE = re.compile(r"""([^\s=/]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*)))?""")
_XML_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["']([^"']+)""")
_FEED = re.compile(rb"\s*<\?xml[^>]*>\s*+(?><(?:\?|!--)[^>]*>\s*+)*+(?!<(?:!doctype\s+)?html)", re.I)


def lookup(label: str) -> str | None:
    """The standard's name for an encoding label, if it is one that can be decoded."""
    name: str | None = LABELS.get(label.strip().lower())
    return name if name and _exists(codec_of(name)) else None


def sniff(body: bytes, content_type: str, *, markup: bool) -> str:
    """A body's encoding: by its BOM, its header, its own declaration, or else its bytes."""
    for bom, name in BOMS.items():
        if body.startswith(bom):
            return name
    return _charset_in(content_type) or (markup and _declared(body)) or guess_encoding(body)


def decode(body: bytes, encoding: str) -> str:
    """The text of a body. Bytes that mean nothing in the encoding become U+FFFD."""
    if encoding.startswith(("windows-", "koi8-")):
        return codecs.charmap_decode(body, "replace", _table(encoding))[0]
    if encoding == "euc-jp":
        return body.decode(encoding, "crawler-euc-jp").translate(_JIS_AS_ON_THE_WEB)
    errors = "crawler-gbk" if codec_of(encoding) == "gb18030" else "replace"
    return body.decode(codec_of(encoding), errors).removeprefix("\ufeff")


def output_codec(encoding: str) -> str:
    """The codec in which a page in this encoding sends its queries and forms."""
    return "utf-8" if encoding.startswith("utf-16") else codec_of(encoding)


def _gbk_error(error: UnicodeError) -> tuple[str, int]:
    """On the web a lone 0x80 is the euro sign, as in Windows."""
    assert isinstance(error, UnicodeDecodeError)
    return ("€", error.start + 1) if error.object[error.start] == 0x80 else ("\ufffd", error.end)


def _euc_jp_error(error: UnicodeError) -> tuple[str, int]:
    """The web's EUC-JP has Windows' extra rows, such as ① and ㈱, which Python has only in Shift JIS."""
    assert isinstance(error, UnicodeDecodeError)
    pair = error.object[error.start : error.start + 2]
    if len(pair) < 2 or not all(0xA1 <= byte <= 0xFE for byte in pair):
        return "\ufffd", error.start + 1
    lead, trail = divmod((pair[0] - 0xA1) * 94 + pair[1] - 0xA1, 188)
    shifted = bytes([lead + (0x81 if lead < 0x1F else 0xC1), trail + (0x40 if trail < 0x3F else 0x41)])
    return shifted.decode("cp932", "replace")[0], error.start + 2


codecs.register_error("crawler-gbk", _gbk_error)
codecs.register_error("crawler-euc-jp", _euc_jp_error)


@cache
def _exists(codec: str) -> bool:
    try:
        codecs.lookup(codec)
    except LookupError:
        return False
    return True


@cache
def _table(encoding: str) -> str:
    """Python leaves holes in the Windows code pages where the web has control characters."""
    text = bytes(range(256)).decode(codec_of(encoding), "replace")
    table = [chr(byte) if char == "\ufffd" and byte < 0xA0 else char for byte, char in enumerate(text)]
    return "".join(_ON_THE_WEB.get((encoding, byte), char) for byte, char in enumerate(table))


def _charset_in(content_type: str) -> str | None:
    match = _CHARSET.search(content_type)
    return lookup(match[1]) if match else None


def _declared(body: bytes) -> str | None:
    name = None
    # In a feed, a <meta> belongs to some page that an entry quotes.
    for match in () if _FEED.match(body, 0, 1024) else _META.finditer(body, 0, _PRESCAN):
        if match[1] and (name := _meta_charset(match[1].decode("latin-1").lower())):
            break
    if name is None and (declaration := _XML_DECLARATION.match(body, 0, 1024)):
        name = lookup(declaration[1].decode("latin-1"))
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    return "utf-8" if name and name.startswith("utf-16") else name


def _meta_charset(tag: str) -> str | None:
    attributes = {name: "".join(value) for name, *value in reversed(_ATTRIBUTE.findall(tag))}
    if "charset" in attributes:
        return lookup(attributes["charset"].rstrip("/"))
    if attributes.get("http-equiv") == "content-type":
        return _charset_in(attributes.get("content", ""))
    return None
