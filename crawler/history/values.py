"""Items' values: reading them exactly, comparing them, and showing them."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from msgspec import json

from crawler.settings.schema import HistorySettings

PRICE = "price"
_TITLES = ("title", "name", "url")
_NUMBER = re.compile(r"-?\d{1,30}(\.\d{1,30})?")
_SIGN = r"(?:[A-Z]{0,2}[$€£¥₽₹₴₸₩₺]|USD|EUR|GBP|RUB|CHF|руб\.?|грн|zł|Kč|kr\.?|円|元)?"
# A mark before three digits groups thousands; before one or two, it starts the cents.
_AMOUNT = re.compile(rf"\s*{_SIGN}\s?(\d{{1,3}}(?:[\s.,']\d{{3}}){{1,9}}|\d{{1,30}})(?:[.,](\d\d?))?\s?{_SIGN}\s*")
_decoder = json.Decoder(float_hook=Decimal)
_encoder = json.Encoder(decimal_format="number")


def decode(text: str | bytes | None) -> Any:
    return None if text is None else _decoder.decode(text)


def encode(value: Any) -> str | None:
    return None if value is None else _encoder.encode(value).decode()


def shown(value: Any) -> str:
    return value if isinstance(value, str) else encode(value) or ""


def label_of(key: str) -> str:
    """A stored key, as a person would type it."""
    value = decode(key)
    return ",".join(shown(part) for part in value if part is not None) if isinstance(value, list) else shown(value)


def title_of(item: Mapping[str, Any]) -> str:
    return next((shown(item[name]) for name in _TITLES if item.get(name)), "")


def number_of(value: Any) -> Decimal | None:
    """Many spiders keep a price as the page's text, such as "199.00" or "1 299,50 ₽"."""
    if type(value) in (int, Decimal) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        return Decimal(value)
    if isinstance(value, str) and (amount := _AMOUNT.fullmatch(value)):
        return Decimal(re.sub(r"\D", "", amount[1]) + f".{amount[2] or ''}")
    return None


def is_price(field: str | None, item: Mapping[str, Any]) -> bool:
    """In an item with no field named `price`, any number may be the price."""
    return field == PRICE or PRICE not in item


def is_compared(field: str, settings: HistorySettings) -> bool:
    return field in settings.fields if settings.fields else field not in settings.ignore


def differences(
    old: Mapping[str, Any], new: Mapping[str, Any], settings: HistorySettings
) -> Iterator[tuple[str, Any, Any]]:
    """Each compared field that differs, with both values. 100 is the same as 100.0, and null as absent."""
    for field in {**new, **old}:
        if old.get(field) != new.get(field) and is_compared(field, settings):
            yield field, old.get(field), new.get(field)
