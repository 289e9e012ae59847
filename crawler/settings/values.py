"""Turn a value, typed or as a person would write it, into what its setting holds."""

import math
import os
import re
import tomllib
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any

from msgspec import inspect

from crawler.base.errors import UsageError
from crawler.base.logs import redact_url

_SECONDS = {
    spelling: seconds
    for spellings, seconds in (
        ("ms msec millisecond milliseconds", Decimal("0.001")),
        ("s sec secs second seconds", Decimal(1)),
        ("m min mins minute minutes", Decimal(60)),
        ("h hr hrs hour hours", Decimal(3600)),
        ("d day days", Decimal(86400)),
        ("w week weeks", Decimal(604800)),
    )
    for spelling in spellings.split()
}
_POWERS_OF_1024 = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_TRUE = ("true", "yes", "on", "1", "y", "t")
_FALSE = ("false", "no", "off", "0", "n", "f")
_DURATION_PART = r"(\d[\d.,_]*|\.\d+)\s*([a-z]+)\s*"


def parse_duration(text: str | float | timedelta) -> float:
    """Seconds, from a number or from text such as `30s`, `2 h`, `500ms` or `1h30m`."""
    if isinstance(text, timedelta):
        text = text.total_seconds()
    spelt = str(text).strip().lower()
    parts = re.findall(_DURATION_PART, spelt) if re.fullmatch(f"(?:{_DURATION_PART})+", spelt) else []
    expected = "a duration: seconds, or a number with a unit such as 500ms, 30s, 10m, 2h or 1d"
    if parts and all(unit in _SECONDS for _, unit in parts):
        spelt = str(sum(_number(amount, expected) * _SECONDS[unit] for amount, unit in parts))
    seconds = _number(spelt, expected)
    if seconds < 0:
        raise _refusal(text, "a duration of 0 or more")
    return float(seconds)


def parse_size(text: str | float) -> int:
    """Bytes, from a number or from text such as `16MB`. A kilobyte is 1,024 bytes."""
    expected = "a size: bytes, or a number with a unit such as 512KB or 16MB"
    match = re.fullmatch(r"([\d.,_]+)\s*(?:([kmgt])(?:i?b)?|b|bytes)?", str(text).strip().lower())
    if not match:
        raise _refusal(text, expected)
    return int(_number(match[1], expected) * 1024 ** _POWERS_OF_1024[match[2] or ""])


def parse_shard(text: str) -> tuple[int, int]:
    """The place and the number of places in `i/N`."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not match or int(match[1]) >= int(match[2]):
        raise _refusal(text, "a shard i/N, with i counted from 0: three hosts are 0/3, 1/3 and 2/3")
    return int(match[1]), int(match[2])


def convert(value: Any, kind: inspect.Type, unit: str | None = None) -> Any:
    """`value` as the schema's type `kind`, or a UsageError that says what was expected."""
    match kind:
        case inspect.Metadata():
            return convert(value, kind.type, (kind.extra_json_schema or {}).get("description"))
        case inspect.UnionType():
            if isinstance(value, str) and value.strip().lower() in ("", "none", "null"):
                return None
            return convert(value, next(t for t in kind.types if not isinstance(t, inspect.NoneType)), unit)
        case inspect.VarTupleType():
            return tuple(convert(entry, kind.item_type) for entry in _entries(value))
        case inspect.BoolType():
            return _choice(value, _TRUE + _FALSE, "true or false") in _TRUE
        case inspect.LiteralType():
            return _choice(value, kind.values, "one of " + ", ".join(map(str, kind.values)))
        case inspect.IntType():
            return _in_range(parse_size(value) if unit == "bytes" else _whole_number(value), kind)
        case inspect.FloatType() if unit == "share":
            return _share(value)
        case inspect.FloatType():
            number = parse_duration(value) if unit == "seconds" else float(_number(value, "a number"))
            return _in_range(number, kind)
        case _:
            return _text(value)


def _refusal(value: Any, expected: str) -> UsageError:
    shown = repr(redact_url(value)) if isinstance(value, str) else redact_url(repr(value))
    return UsageError(f"expected {expected}, but got {shown}")


def _number(value: Any, expected: str) -> Decimal:
    text = str(value).strip()
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise _refusal(value, f"{text.replace(',', '')} or {text.replace(',', '.')} (a comma can be either)")
    with suppress(ArithmeticError, ValueError):
        number = Decimal(text.replace(",", "."))
        if math.isfinite(number):
            return number
    raise _refusal(value, expected)


def _whole_number(value: Any) -> int:
    number = _number(value, "a whole number")
    if number != int(number):
        raise _refusal(value, "a whole number")
    return int(number)


def _share(value: Any) -> float:
    text, expected = str(value).strip(), "a share from 0 to 1, such as 0.1 or 10%"
    share = _number(text[:-1], expected) / 100 if text.endswith("%") else _number(value, expected)
    if not 0 <= share <= 1:
        raise _refusal(value, expected)
    return float(share)


def _in_range(number: float, kind: inspect.IntType | inspect.FloatType) -> float:
    if kind.ge is not None and number < kind.ge:
        raise _refusal(number, f"{kind.ge:g} or more")
    if kind.le is not None and number > kind.le:
        raise _refusal(number, f"{kind.le:,} or less")
    return number


def _choice(value: Any, choices: tuple[Any, ...], expected: str) -> str:
    text = str(value).strip().lower()
    if text not in choices:
        raise _refusal(value, expected)
    return text


def _text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike):
        raise _refusal(value, "text")
    if not (text := str(value).strip()):
        raise _refusal(value, "some text")
    return text


def _entries(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if not isinstance(value, str):
        return [value]
    if value.lstrip().startswith("["):
        with suppress(tomllib.TOMLDecodeError):
            return list(tomllib.loads(f"list = {value}")["list"])
    # A comma inside a URL's query or password is the URL's own, unless a space or another URL follows it.
    entry = r"\w+://(?=[^\s,]*\?|[^\s/]*@)(?:[^\s,]|,(?!\s|\w+://|$))*|[^,\s][^,\n]*"
    return re.findall(entry, value)
