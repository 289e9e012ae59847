"""A spider's arguments: which ones it declares, and `-a` text converted to their types."""

import inspect
import sys
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, Literal, NamedTuple, get_type_hints

from crawler.base.conversion import convert, describe
from crawler.base.errors import UsageError

REQUIRED = inspect.Parameter.empty

_RESERVED = frozenset({"name", "settings", "headers", "pipeline", "item_key", "config", "arguments"})


class Argument(NamedTuple):
    """One argument that a spider declares."""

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
            if not name.startswith("_") and name not in _RESERVED and describe(kind):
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
                found[parameter.name] = Argument(kind if describe(kind) else Any, parameter.default, True)
    return found


def convert_arguments(spider: str, declared: Mapping[str, Argument], given: Mapping[str, Any]) -> dict[str, Any]:
    converted = {}
    for spelt, value in given.items():
        name = spelt.replace("-", "_")
        if name not in declared:
            raise UsageError(f"the spider {spider} has no argument {spelt!r}. {_suggest(name, declared)}")
        try:
            converted[name] = convert(value, declared[name].type, {})
        except UsageError:
            raise UsageError(
                f"the argument {name} of the spider {spider} must be {describe(declared[name].type)}, not {value!r}"
            ) from None
    return converted


def missing_argument(spider: str, name: str, argument: Argument) -> UsageError:
    return UsageError(f"the spider {spider} needs the argument {name} ({describe(argument.type)}): add -a {name}=...")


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
