"""Stock steps for a spider's `pipeline`. Those that change an item return it as a dict."""

from collections.abc import Callable
from typing import Any

from crawler.base.errors import DropItem
from crawler.spider.items import fields_of

Step = Callable[[Any], Any]


def strip_text(item: Any) -> dict[str, Any]:
    """Trim each text field, also in lists, and collapse the white space inside it."""
    return {name: _stripped(value) for name, value in fields_of(item).items()}


def require(*names: str) -> Step:
    """Drop items in which any of these fields is missing, None or empty. Zero and False are values."""

    def step(item: Any) -> Any:
        fields = fields_of(item)
        for name in names:
            if fields.get(name) in (None, "", [], {}):
                raise DropItem(f"{name} is empty")
        return item

    return step


def convert(**converters: Callable[[Any], Any]) -> Step:
    """Pass fields through functions, as in `convert(price=Decimal)`. None stays None."""

    def step(item: Any) -> dict[str, Any]:
        return {
            name: converters[name](value) if name in converters and value is not None else value
            for name, value in fields_of(item).items()
        }

    return step


def defaults(**values: Any) -> Step:
    """Fill in fields that are missing or None."""

    def step(item: Any) -> dict[str, Any]:
        fields = fields_of(item)
        return fields | {name: value for name, value in values.items() if fields.get(name) is None}

    return step


def _stripped(value: Any) -> Any:
    if isinstance(value, list):
        return [_stripped(each) for each in value]
    return " ".join(value.split()) if isinstance(value, str) else value
