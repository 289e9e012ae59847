"""A spider's arguments: which ones it declares, and `-a` text converted to their types."""

import inspect
import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from difflib import get_close_matches
from enum import Enum
from pathlib import Path
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from crawler.base.errors import UsageError

REQUIRED = inspect.Parameter.empty

_RESERVED = frozenset({"name", "settings", "headers", "pipeline", "item_key", "config", "arguments"})
_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_SCALARS: dict[Any, tuple[str, Any]] = {
    str: ("text", str),
    int: ("a whole number", int),
    float: ("a number", float),
    Decimal: ("a number", Decimal),
    bool: ("true or false", lambda text: _TRUTH[text.strip().lower()]),
    Path: ("a path", lambda text: Path(text).expanduser()),
    date: ("a date such as 2030-01-31", date.fromisoformat),
    datetime: ("a time such as 2030-01-31T09:00", datetime.fromisoformat),
}
_MISMATCH = (ValueError, KeyError, ArithmeticError)


class Argument(NamedTuple):
    type: Any
    default: Any
    in_constructor: bool = False


def declared_arguments(cls: type) -> dict[str, Argument]:
    """A spider's annotated attributes that text can give a value to, and the parameters of its `__init__`."""
    found = {}
    owners = [owner for owner in reversed(cls.__mro__[:-1]) if owner.__module__ != "crawler.spider.base"]
    for owner in owners:
        for name, annotation in inspect.get_annotations(owner).items():
            kind = _evaluate(annotation, owner)
            if not name.startswith("_") and name not in _RESERVED and _describe(kind):
                found[name] = Argument(kind, getattr(cls, name) if _is_given(name, owners) else REQUIRED)
    for owner in owners:
        if "__init__" not in vars(owner):
            continue
        parameters = list(inspect.signature(vars(owner)["__init__"]).parameters.values())[1:]
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            # Nothing can reach the constructors above this one.
            found = {name: argument for name, argument in found.items() if not argument.in_constructor}
        for parameter in parameters:
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                kind = _evaluate(parameter.annotation, owner)
                found[parameter.name] = Argument(kind if _describe(kind) else Any, parameter.default, True)
    return found


def convert_arguments(spider: str, declared: Mapping[str, Argument], given: Mapping[str, Any]) -> dict[str, Any]:
    converted = {}
    for spelt, value in given.items():
        name = spelt.replace("-", "_")
        if name not in declared:
            raise UsageError(f"the spider {spider} has no argument {spelt!r}. {_suggest(name, declared)}")
        try:
            converted[name] = _convert(value, declared[name].type)
        except _MISMATCH:
            raise UsageError(
                f"the argument {name} of the spider {spider} must be {_describe(declared[name].type)}, not {value!r}"
            ) from None
    return converted


def missing_argument(spider: str, name: str, argument: Argument) -> UsageError:
    return UsageError(f"the spider {spider} needs the argument {name} ({_describe(argument.type)}): add -a {name}=...")


def _is_given(name: str, owners: list[type]) -> bool:
    """Whether an argument has a default. One named `render` may have nothing to do with `Spider.render`."""
    return any(name in vars(owner) if name == "render" else hasattr(owner, name) for owner in owners)


def _suggest(name: str, declared: Mapping[str, Argument]) -> str:
    if not declared:
        return f"It takes none; to add this one, write `{name}: str | None = None` in its class"
    close = get_close_matches(name, declared, n=1)
    return f"{f'Did you mean {close[0]!r}? ' if close else ''}It takes: {', '.join(declared)}"


def _evaluate(annotation: Any, owner: type) -> Any:
    """One at a time, so that a name imported only for type checking spoils no other annotation."""
    module = sys.modules.get(owner.__module__)
    holder = SimpleNamespace(__annotations__={"value": annotation})
    nested = {name: value for name, value in vars(owner).items() if isinstance(value, type)}
    known = {"Path": Path, "Literal": Literal, "Annotated": Annotated} | (vars(module) if module else {})
    try:
        return get_type_hints(holder, known, nested)["value"]
    except (NameError, TypeError, AttributeError, SyntaxError):
        return None


def _choices(kind: Any) -> dict[str, Any]:
    if get_origin(kind) is Literal:
        return {str(choice): choice for choice in get_args(kind)}
    if isinstance(kind, type) and issubclass(kind, Enum):
        return {str(member.value): member for member in kind}
    return {}


def _describe(kind: Any) -> str | None:
    """The type in words, or None if an argument cannot have it."""
    origin, members = get_origin(kind) or kind, get_args(kind)
    if choices := _choices(kind):
        return f"one of {', '.join(choices)}"
    if origin in (Union, UnionType):
        return " or ".join(filter(None, map(_describe, members))) or None
    if origin in (list, tuple):
        each = _describe(members[0]) if members else "text"
        return each and f"a list separated by commas, each {each}"
    if kind is Any:
        return "text"
    return _SCALARS[kind][0] if isinstance(kind, type) and kind in _SCALARS else None


def _convert(value: Any, kind: Any) -> Any:
    origin, members = get_origin(kind) or kind, get_args(kind)
    if kind is Any or type(value) is kind:
        return value
    if choices := _choices(kind):
        return choices[str(value.value if isinstance(value, Enum) else value)]
    if origin in (Union, UnionType):
        return _convert_union(value, members)
    if origin in (list, tuple):
        values = _split(value)
        if origin is tuple and members and members[-1] is not Ellipsis:
            return tuple(_convert(each, member) for each, member in zip(values, members, strict=True))
        return origin(_convert(each, members[0] if members else Any) for each in values)
    if value is None or isinstance(value, list | tuple | dict):
        raise ValueError(value)
    return _SCALARS[kind][1](str(value))


def _convert_union(value: Any, members: tuple[Any, ...]) -> Any:
    if NoneType in members and (value is None or (value == "" and str not in members)):
        return None
    if type(value) in members and not isinstance(value, str):
        return value
    for member in members:
        with suppress(*_MISMATCH):
            return _convert(value, member)
    if NoneType in members and str(value).lower() in ("none", "null"):
        return None
    raise ValueError(value)


def _split(value: Any) -> list[Any]:
    if not isinstance(value, str):
        return list(value) if isinstance(value, list | tuple | set | range) else [value]
    # The JSON form is for values that have commas in them.
    if value.lstrip().startswith("["):
        with suppress(ValueError):
            return list(json.loads(value))
    return [part.strip() for part in value.split(",") if part.strip()]
