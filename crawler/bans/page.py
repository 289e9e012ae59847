"""What a person would see of an HTML page, read from its bytes without building a tree."""

import html
import re
from functools import cached_property

from crawler.base.encodings import guess_encoding, is_utf8
from crawler.web import charsets

_TITLE_REACH = 4096
_SCRIPT_EDGE = 1500
_MAX_SCRIPTS = 24_000
_MAX_HEADINGS = 2
_LONGEST_WORD = 60

_TITLE = re.compile(rb"<(?:title|TITLE)[^<>]*>([^<]{0,300})")
_HIDDEN_START = re.compile(rb"<(?:(script|style|svg|title)(?=[\s>])[^<>]*>|!--)", re.IGNORECASE)
_HIDDEN_END = {name: re.compile(b"</" + name, re.IGNORECASE) for name in (b"script", b"style", b"svg", b"title")}
_INLINE_FILE = re.compile(rb";base64,[^\"')<>]*")
_TAG = re.compile(r"<[a-zA-Z/!?][^<>]*>")
_OPENING_TAG = re.compile(r"<[a-zA-Z][^<>]{0,600}")
_SUMMARY = re.compile(r"(description|keywords)[\"']?\s+content=.*", re.DOTALL)
_HEADING = re.compile(r"<h[12][^<>]*>(.{0,300}?)</h", re.IGNORECASE | re.DOTALL)
_LINK = re.compile(r"<a\s", re.IGNORECASE)
_INPUT = re.compile(r"<input(?![^<>]*(?:hidden|submit|button))[^<>]*\svalue=[\"']([^\"'<>]+)", re.IGNORECASE)
# The site's furniture, and text that the page quotes rather than says.
_ASIDE = re.compile(r"<(/?)(nav|footer|aside|select|code|blockquote|textarea|a)(?=[\s>])[^<>]*>", re.IGNORECASE)


class Page:
    """Views of one page, each made on first use."""

    def __init__(self, body: bytes, content_type: str) -> None:
        self._title, self.markup, self._scripts = (decode(part, body, content_type) for part in _split(body))

    @property
    def source(self) -> str:
        """The markup and the scripts, as they are written."""
        return f"{self.markup} {self._scripts}"

    @cached_property
    def title(self) -> str:
        return _visible(self._title)

    @cached_property
    def text(self) -> str:
        """Everything visible."""
        return _visible(self.markup)

    @cached_property
    def message(self) -> str:
        """The text outside links, menus, footers and quotations."""
        return _visible(self._main)

    @cached_property
    def headings(self) -> list[str]:
        return [_visible(heading) for heading in _HEADING.findall(self._main)[:_MAX_HEADINGS]]

    @cached_property
    def code(self) -> str:
        """The tags, without their summaries of the text, and both ends of each script."""
        tags = (_SUMMARY.sub(r"\1", tag) if tag[1] in "mM" else tag for tag in _OPENING_TAG.findall(self.markup))
        return " ".join([*tags, self._scripts])

    @cached_property
    def typed(self) -> str:
        """What the input fields hold."""
        return _unescape(" ".join(_INPUT.findall(self.markup)))

    @cached_property
    def links(self) -> int:
        return len(_LINK.findall(self.markup))

    @cached_property
    def _main(self) -> str:
        kept = []
        position = 0
        inside = None
        for tag in _ASIDE.finditer(self.markup):
            if inside is None and not tag[1]:
                kept.append(self.markup[position : tag.start()])
                inside, position = tag[2].lower(), tag.start()
            elif tag[1] and tag[2].lower() == inside:
                inside, position = None, tag.end()
        return " ".join([*kept, self.markup[position:]])


def early_title(body: bytes, content_type: str) -> str:
    """The title, if it is near the top."""
    title = _TITLE.search(body, 0, _TITLE_REACH)
    return _unescape(decode(title[1], body, content_type)) if title else ""


def decode(part: bytes, body: bytes, content_type: str) -> str:
    """Decode part of a body, as UTF-8 if it can be: a block page often has another server's headers."""
    if is_utf8(part):
        return part.decode(errors="replace")
    declared = charsets.sniff(body, content_type, markup=True)
    return charsets.decode(part, guess_encoding(part) if declared.startswith("utf") else declared)


def _split(body: bytes) -> tuple[bytes, bytes, bytes]:
    """The title, the markup that shows, and the scripts."""
    title = b""
    markup: list[bytes] = []
    scripts: list[bytes] = []
    position = 0
    while opening := _HIDDEN_START.search(body, position):
        markup.append(body[position : opening.start()])
        name, start = (opening[1] or b"").lower(), opening.end()
        end = start - 1 if opening[0].endswith(b"/>") else _find_end(body, name, start)
        if name == b"title":
            title = title or body[start:end]
        elif name == b"script":
            middle = min(start + _SCRIPT_EDGE, end)
            scripts += (opening[0], body[start:middle] + body[max(middle, end - _SCRIPT_EDGE) : end])
        position = body.find(b">", end) + 1 or len(body)
    markup.append(body[position:])
    return title, _INLINE_FILE.sub(b"", b" ".join(markup)), b" ".join(scripts)[:_MAX_SCRIPTS]


def _find_end(body: bytes, name: bytes, start: int) -> int:
    if not name:
        end = body.find(b"-->", start - 2)
        return len(body) if end < 0 else end
    # The search for one byte is many times faster than a pattern, and leaps over styles and data.
    first = body.find(b"<", start)
    closing = _HIDDEN_END[name].search(body, first) if first >= 0 else None
    if closing is None:
        return len(body)
    end = closing.start()
    # After `<!--`, a script may hold a whole `<script></script>` of its own.
    if name == b"script" and (comment := body.rfind(b"<!--", first, end)) >= 0:
        start = comment
        while body.find(b"<script", start, end) >= 0 and body.find(b"-->", start, end) < 0:
            start = end + 1
            closing = _HIDDEN_END[name].search(body, start)
            end = closing.start() if closing else len(body)
    return end


def _unescape(text: str) -> str:
    try:
        return html.unescape(text)
    except ValueError:  # A character reference with thousands of digits.
        return text


def _visible(markup: str) -> str:
    """The text, without the long URLs and tokens that a block page prints."""
    words = _unescape(_TAG.sub(" ", markup)).split()
    return " ".join([word for word in words if len(word) <= _LONGEST_WORD or not word.isascii()])
