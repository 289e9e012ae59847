"""JSON as sites send it: whole bodies, and the JSON-LD in pages."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from html import unescape
from typing import Any

import msgspec

from crawler.html import nesting

_STRING = r'"(?>[^"\\]|\\.)*+"?'
# An HTML comment that holds the data itself is only a wrapper.
_PADDING = re.compile(
    rf"""({_STRING}) | /\*.*?(?:\*/|\Z) | //(?:[ \t]*<!\[CDATA\[|(?=[ \t]*<!--)|[^\r\n]*)
      | <!--(?![\s/]*[\[{{]\s*["{{])(?:(?!<!--).)*?--> | <!-- | --> | <!\[CDATA\[ | \ufeff""",
    re.S | re.X,
)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])", re.S)
_BETWEEN_VALUES = re.compile(r"[\s,;]*")


def loads(text: str, max_nesting: int) -> Any:
    data = text.encode(errors="replace")
    nesting.check_json(data, max_nesting)
    try:
        try:
            return msgspec.json.decode(data)
        except msgspec.DecodeError:
            # Slower, but it takes NaN, lone surrogates and raw line breaks, and raises the familiar error.
            return json.loads(text, strict=False)
    except RecursionError:
        raise nesting.too_deep("JSON", max_nesting) from None


def linked_data(scripts: Iterable[str], kind: str | None, max_nesting: int) -> list[dict[str, Any]]:
    """The objects in JSON-LD scripts, with lists and `@graph` flattened. A broken script is passed over."""
    objects = []
    pending = [_load_script(script, max_nesting) for script in scripts][::-1]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif isinstance(value, dict):
            pending.append(value.get("@graph"))
            if "@graph" not in value or "@type" in value:
                objects.append(value)
    return [each for each in objects if kind is None or kind in _types(each)]


def _load_script(script: str, max_nesting: int) -> Any:
    """The script's values, up to the first that is broken."""
    if '"' not in script:  # A template has escaped it as it would any text.
        script = unescape(script)
    with suppress(ValueError):
        return loads(script, max_nesting)
    text = _TRAILING_COMMA.sub(_keep_string, _PADDING.sub(_keep_string, script))
    nesting.check_json(text.encode(errors="replace"), max_nesting)
    values, position, decoder = [], 0, json.JSONDecoder(strict=False)
    with suppress(ValueError, RecursionError):
        while gap := _BETWEEN_VALUES.match(text, position):
            value, position = decoder.raw_decode(text, gap.end())
            values.append(value)
    return values


def _keep_string(match: re.Match[str]) -> str:
    return match[1] or " "


def _types(value: dict[str, Any]) -> list[str]:
    types = value.get("@type")
    return [re.split("[/:#]", str(each))[-1] for each in (types if isinstance(types, list) else [types])]
