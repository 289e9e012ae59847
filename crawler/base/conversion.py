"""Converts a value, typed or written as text, to an annotated type. Settings and spider arguments both use it."""

import json
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from crawler.base.errors import UsageError
from crawler.base.logs import redact_url

Readers = Mapping[Any, Callable[[Any], Any]]
"""Functions that take over the reading of a type, or of a unit that a `msgspec.Meta` names as its description."""

TRUTH = dict.fromkeys(("true", "yes", "on", "1", "y", "t"), True)
TRUTH |= dict.fromkeys(("false", "no", "off", "0", "n", "f"), False)

_SCALARS: dict[Any, tuple[str, Callable[[str], Any]]] = {
    str: ("text", str),
    int: ("a whole number", int),
    float: ("a number", float),
    Decimal: ("a number", Decimal),
    bool: ("true or false", lambda text: TRUTH[text.strip().lower()]),
    Path: ("a path", lambda text: Path(text).expanduser()),
    date: ("a date such as 2030-01-31", date.fromisoformat),
    datetime: ("a time such as 2030-01-31T09:00", datetime.fromisoformat),
}
# A comma inside a URL's query or password is the URL's own, unless a space or another URL follows it.
_ENTRY = re.compile(r"\w+://(?=[^\s,]*\?|[^\s/]*@)(?:[^\s,]|,(?!\s|\w+://|$))*|[^,\s][^,\n]*")


def convert(value: Any, kind: Any, readers: Readers) -> Any:
    """`value` as the type `kind`, or a UsageError that says what was expected."""
    origin, members = get_origin(kind) or kind, get_args(kind)
    if origin is Annotated:
        base, meta = members
        number = readers.get(meta.description, readers[base])(value)
        if meta.ge is not None and number < meta.ge:
            raise refusal(number, f"{meta.ge:g} or more")
        if meta.le is not None and number > meta.le:
            raise refusal(number, f"{meta.le:,} or less")
        return number
    if origin in (Union, UnionType):
        return _convert_union(value, kind, readers)
    if origin in (list, tuple):
        entries = _entries(value)
        kinds = members if origin is tuple and members and members[-1] is not Ellipsis else None
        kinds = kinds or (members[:1] or (Any,)) * len(entries)
        if len(kinds) != len(entries):
            raise refusal(value, f"{len(kinds)} values")
        return origin(convert(entry, each, readers) for entry, each in zip(entries, kinds, strict=True))
    if origin in readers:
        return readers[origin](value)
    if kind is Any or type(value) is kind:
        return value
    with suppress(ValueError, KeyError, ArithmeticError):
        if choices := _choices(kind):
            text = str(value.value if isinstance(value, Enum) else value)
            return choices[text if text in choices else text.strip().lower()]
        if value is not None and not isinstance(value, list | tuple | dict):
            return _SCALARS[kind][1](str(value))
    raise refusal(value, describe(kind))


def describe(kind: Any) -> str | None:
    """The type in words, or None if text cannot be converted to it."""
    origin, members = get_origin(kind) or kind, get_args(kind)
    if choices := _choices(kind):
        return f"one of {', '.join(choices)}"
    if origin in (Union, UnionType):
        return " or ".join(filter(None, map(describe, members))) or None
    if origin in (list, tuple):
        each = describe(members[0]) if members else "text"
        return each and f"a list separated by commas, each {each}"
    if kind is Any:
        return "text"
    return _SCALARS[kind][0] if isinstance(kind, type) and kind in _SCALARS else None


def refusal(value: Any, expected: str | None) -> UsageError:
    shown = repr(redact_url(value)) if isinstance(value, str) else redact_url(repr(value))
    return UsageError(f"expected {expected}, but got {shown}")


def _choices(kind: Any) -> dict[str, Any]:
    if get_origin(kind) is Literal:
        return {str(choice): choice for choice in get_args(kind)}
    if isinstance(kind, type) and issubclass(kind, Enum):
        return {str(member.value): member for member in kind}
    return {}


def _convert_union(value: Any, kind: Any, readers: Readers) -> Any:
    """The first member that fits."""
    members = [member for member in get_args(kind) if member is not NoneType]
    optional = NoneType in get_args(kind)
    if optional and (value is None or (value == "" and str not in members)):
        return None
    if type(value) in members and not isinstance(value, str) and not readers:
        return value
    for member in members:
        try:
            return convert(value, member, readers)
        except UsageError as error:
            failure = error
    if optional and str(value).lower() in ("none", "null"):
        return None
    raise failure


def _entries(value: Any) -> list[Any]:
    if not isinstance(value, str):
        return list(value) if isinstance(value, list | tuple | set | frozenset | range) else [value]
    # The forms in brackets, JSON's and TOML's, are for values that have commas in them.
    if value.lstrip().startswith("["):
        with suppress(ValueError):
            return list(json.loads(value))
        with suppress(ValueError):
            return list(tomllib.loads(f"list = {value}")["list"])
    return [entry.strip() for entry in _ENTRY.findall(value)]
