"""Turn a value, typed or as a person would write it, into what its setting holds."""

import math
import os
import re
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from types import NoneType
from typing import Any, get_args

from crawler.base.conversion import Readers, convert, refusal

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
        raise refusal(text, "a duration of 0 or more")
    return float(seconds)


def parse_size(text: str | float) -> int:
    """Bytes, from a number or from text such as `16MB`. A kilobyte is 1,024 bytes."""
    expected = "a size: bytes, or a number with a unit such as 512KB or 16MB"
    match = re.fullmatch(r"([\d.,_]+)\s*(?:([kmgt])(?:i?b)?|b|bytes)?", str(text).strip().lower())
    if not match:
        raise refusal(text, expected)
    return int(_number(match[1], expected) * 1024 ** _POWERS_OF_1024[match[2] or ""])


def parse_shard(text: str) -> tuple[int, int]:
    """The place and the number of places in `i/N`."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not match or int(match[1]) >= int(match[2]):
        raise refusal(text, "a shard i/N, with i counted from 0: three hosts are 0/3, 1/3 and 2/3")
    return int(match[1]), int(match[2])


def read_setting(value: Any, kind: Any) -> Any:
    """`value` as the schema's type `kind`, or a UsageError that says what was expected."""
    if NoneType in get_args(kind) and isinstance(value, str) and value.strip().lower() in ("", "none", "null"):
        return None
    return convert(value, kind, _READERS)


def _number(value: Any, expected: str) -> Decimal:
    text = str(value).strip()
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise refusal(value, f"{text.replace(',', '')} or {text.replace(',', '.')} (a comma can be either)")
    with suppress(ArithmeticError, ValueError):
        number = Decimal(text.replace(",", "."))
        if math.isfinite(number):
            return number
    raise refusal(value, expected)


def _whole_number(value: Any) -> int:
    number = _number(value, "a whole number")
    if number != int(number):
        raise refusal(value, "a whole number")
    return int(number)


def _share(value: Any) -> float:
    text, expected = str(value).strip(), "a share from 0 to 1, such as 0.1 or 10%"
    share = _number(text[:-1], expected) / 100 if text.endswith("%") else _number(value, expected)
    if not 0 <= share <= 1:
        raise refusal(value, expected)
    return float(share)


def _text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike):
        raise refusal(value, "text")
    if not (text := str(value).strip()):
        raise refusal(value, "some text")
    return text


_READERS: Readers = {
    str: _text,
    int: _whole_number,
    float: lambda value: float(_number(value, "a number")),
    "seconds": parse_duration,
    "bytes": parse_size,
    "share": _share,
}
