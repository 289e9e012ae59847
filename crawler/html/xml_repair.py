"""Makes well-formed XML of what sites send as XML, so that a flaw costs no more than the place where it is."""

import re
from collections import Counter
from html import escape, unescape
from html.entities import html5

from crawler.html.markup import clean

_NAME = r"[^\W\d][\w:.-]*+"
_DECLARATION = re.compile(r"<\?xml\s[^<>]*>")
_TOKEN = re.compile(
    rf"""<(?:
        (?P<cdata>!\[CDATA\[.*?(?:\]\]>|\Z))
      | !--.*?(?:-->|\Z) | !DOCTYPE[^<>\[]*+(?:\[[^\]]*+\]?\s*)?>? | \?[^<>]*+>
      | /(?P<end>{_NAME})\s*+>
      | (?P<start>{_NAME})(?P<attributes>(?>[^<>"']++|"[^"<]*+"|'[^'<]*+'|["'])*+)>
    )""",
    re.S | re.X,
)
_ATTRIBUTE = re.compile(rf"""(?<![\w:.-])({_NAME})(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*)))?""")
_REFERENCE = re.compile(r"&(#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|\w{1,32});")


def resolve_references(text: str) -> str:
    """`&amp;`, `&#233;` and HTML's `&eacute;` as characters. A bare `&` stays, as in `?a=1&copy=2`."""
    return _REFERENCE.sub(_character, text) if "&" in text else text


def repair(text: str) -> str:
    """Escapes what is not markup, closes what was left open, and leaves out what precedes the root."""
    declaration = _DECLARATION.search(text, 0, 4096)
    position = declaration.end() if declaration else 0
    parts: list[str] = []
    open_names: list[str] = []
    counts: Counter[str] = Counter()
    roots = 0
    text = clean(text)
    for token in _TOKEN.finditer(text, position):
        if open_names:
            parts += [_escaped(text[position : token.start()]), token["cdata"] or ""]
        position = token.end()
        if name := token["start"]:
            roots += not open_names
            parts.append(_start_tag(name, token["attributes"]))
            if not token["attributes"].endswith("/"):
                open_names.append(name)
                counts[name] += 1
        elif counts[token["end"]]:
            while name != token["end"]:
                name = open_names.pop()
                counts[name] -= 1
                parts.append(f"</{name}>")
    if open_names:
        parts += [_escaped(text[position:].partition("<")[0]), *(f"</{name}>" for name in reversed(open_names))]
    return "".join(parts) if roots == 1 else f"<root>{''.join(parts)}</root>"


def _start_tag(name: str, written: str) -> str:
    values = {key: "".join(value) for key, *value in _ATTRIBUTE.findall(written.removesuffix("/"))}
    attributes = "".join(f' {key}="{_escaped(value)}"' for key, value in values.items())
    return f"<{name}{attributes}{'/' if written.endswith('/') else ''}>"


def _escaped(text: str) -> str:
    return escape(clean(resolve_references(text)))


def _character(reference: re.Match[str]) -> str:
    return unescape(reference[0]) if reference[1][0] == "#" else html5.get(f"{reference[1]};", reference[0])
