"""The XPath that CSS can also say, such as `//div[@class="price"]/span/text()`.

That is most of what spiders write, and lexbor answers it with no second tree.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser

from crawler.html.css import Match
from crawler.html.markup import clean

_XML_SPACE = re.compile("[ \t\r\n]+")

_NAME = r"[a-z][a-z0-9_-]*+"
# Only texts that mean the same in a CSS string.
_TEXT = r"""(?:"[^"\\\x00-\x1f]*+"|'[^'\\\x00-\x1f]*+')"""
_QUOTED = re.compile(_TEXT)
_CALL = re.compile(r"(string|normalize-space)\((.+)\)|\((.+)\)\[([1-9][0-9]*)\]")
_STEP = re.compile(rf"(//?)({_NAME}|\*)(?![(:.])(?:\[([1-9][0-9]{{0,5}})\])?((?>\[(?>{_TEXT}|[^\[\]\"'])++\])*+)")
_ENDING = re.compile(rf"(//?)(?:text\(\)|@({_NAME}))")
_OF_OWN_TEXT = re.compile(r"^\[contains\(text\(\)")
_CONDITIONS = {
    re.compile(rf"(?:\[|and\s)\s*{pattern}\s*(?:\]|(?=and\s))"): css
    for pattern, css in {
        rf"@({_NAME})": "[{}]",
        rf"not\(\s*@({_NAME})\s*\)": ":not([{}])",
        rf"@({_NAME})\s*=\s*({_TEXT})": "[{}={} s]",
        rf"contains\(\s*@({_NAME})\s*,\s*(?!\"\"|'')({_TEXT})\s*\)": "[{}*={} s]",
        rf"contains\(\s*\.\s*,\s*({_TEXT})\s*\)": ":contains({})",
        rf"starts-with\(\s*@({_NAME})\s*,\s*(?!\"\"|'')({_TEXT})\s*\)": "[{}^={} s]",
    }.items()
}

Finish = Callable[[list[Match]], list[Match]]


class SimpleQuery(NamedTuple):
    """An XPath expression as a CSS query, and what is to be done with that query's matches."""

    css: str
    from_root: bool
    finish: Finish


@lru_cache(maxsize=1024)
def translate(query: str) -> SimpleQuery | None:
    """None if the query needs real XPath."""
    path = query.strip()
    finish: Finish = _cleaned
    if call := _CALL.fullmatch(path):
        path = (call[2] or call[3]).strip()
        finish = _FUNCTIONS[call[1]] if call[1] else lambda found: _cleaned(found[int(call[4]) - 1 : int(call[4])])
    from_root = path.startswith("/")
    if from_root and not path.startswith("//"):
        return None
    parts = _parts(path if from_root else path[1:] if path.startswith("./") or path == "." else f"/{path}")
    if parts is None or not _keeps_its_case(re.findall(_NAME, _QUOTED.sub("", path))):
        return None
    # A query by CSS may match the element that it starts from, which `//` also does at the root.
    return SimpleQuery(parts.removeprefix(" ") if from_root else f":scope{parts}", from_root, finish)


def _parts(path: str) -> str | None:
    """The steps, each after its combinator, and the pseudo-element."""
    css, position, name = "", 0, ""
    while step := _STEP.match(path, position):
        # CSS is more generous than XPath in finding a table's rows without their <tbody>.
        if step[1] == "/" and step[2] == "tr" and name not in ("tbody", "thead", "tfoot"):
            return None
        # CSS does not count the root as a first child.
        if step[3] and not position and step[2] in ("*", "html"):
            return None
        # A script has one text, which is all that it holds.
        predicates = _OF_OWN_TEXT.sub("[contains(.", step[4]) if step[2] == "script" else step[4]
        if (conditions := _conditions(predicates)) is None:
            return None
        name, position = step[2], step.end()
        number = f":nth-{'child' if name == '*' else 'of-type'}({step[3]})" if step[3] else ""
        css += f"{' > ' if step[1] == '/' else ' '}{name}{number}{conditions}"
    if position == len(path):
        return css
    if not (ending := _ENDING.fullmatch(path, position)):
        return None
    # `div *::text` would take in the text of the div itself.
    gap = " " if ending[1] == "//" else ":is(*)" if css.endswith("*") else ""
    return f"{css}{gap}{f'::attr({ending[2]})' if ending[2] else '::text'}"


def _conditions(predicates: str) -> str | None:
    css, position = "", 0
    while position < len(predicates):
        for pattern, spelling in _CONDITIONS.items():
            if match := pattern.match(predicates, position):
                css, position = css + spelling.format(*match.groups()), match.end()
                break
        else:
            return None
    return css


def _keeps_its_case(names: list[str]) -> bool:
    """False if the parser gives one of the names capitals in SVG. CSS matches `viewBox` by `viewbox`; XPath not."""
    probe = "".join(f"<svg {name}><{name}></{name}></svg>" for name in names)
    return (LexborHTMLParser(probe).html or "").islower()


def _cleaned(matches: list[Match]) -> list[Match]:
    return [clean(match) if isinstance(match, str) else match for match in matches]


def _string(matches: list[Match]) -> str:
    first = matches[0] if matches else ""
    return clean(first if isinstance(first, str) else first.text())


_FUNCTIONS: dict[str, Finish] = {
    "string": lambda matches: [_string(matches)],
    "normalize-space": lambda matches: [_XML_SPACE.sub(" ", _string(matches)).strip(" ")],
}
