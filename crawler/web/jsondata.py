"""JSON as sites send it: whole bodies, and the JSON-LD in pages."""

import json
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from crawler.html import nesting

_WRAPPER = re.compile(r"\A(?:[\s/*]|<!--|<!\[CDATA\[)+")
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*[\]}])', re.S)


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
    text = _TRAILING_COMMA.sub(lambda match: match[1] or "", _WRAPPER.sub("", script))
    nesting.check_json(text.encode(errors="replace"), max_nesting)
    try:
        return json.JSONDecoder(strict=False).raw_decode(text)[0]
    except (ValueError, RecursionError):
        return None


def _types(value: dict[str, Any]) -> list[str]:
    types = value.get("@type")
    return [re.split("[/:#]", str(each))[-1] for each in (types if isinstance(types, list) else [types])]
