"""From what a callback yielded to the line of JSON that is stored."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import fields as dataclass_fields
from dataclasses import is_dataclass
from decimal import Decimal
from pathlib import PurePath
from typing import Any, NamedTuple

import msgspec

from crawler.base.errors import DropItem, UsageError
from crawler.html.selectors import Selector
from crawler.spider.base import Spider
from crawler.spider.scrapy_hints import is_scrapys
from crawler.web.fingerprints import digest


class Item(NamedTuple):
    """An item that is ready to be stored: its JSON, its key for deduplication, and its fields."""

    data: bytes
    """One JSON object, on one line, with no line ending."""
    key: bytes | None
    fields: dict[str, Any]


class ItemPipeline:
    """Runs `process_item` and the spider's `pipeline`, then encodes the item and finds its key."""

    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self._steps = [spider.process_item, *spider.pipeline]
        for step in self._steps:
            if isinstance(step, type) or not callable(step):
                raise UsageError(
                    f"{step!r} in the pipeline of {spider.name} is not a step: "
                    "give a function, or a callable object, that takes an item and returns it"
                )
        key = spider.item_key
        self._key_fields = () if key is None or callable(key) else (key,) if isinstance(key, str) else tuple(key)
        self._warned = False
        is_own = getattr(spider.process_item, "__func__", None) is not Spider.process_item
        self.may_wait = is_own or bool(spider.pipeline) or callable(key)
        """Whether any of the spider's own code sees an item, and so might await something."""

    async def process(self, item: Any, on_drop: Callable[[str], None] = lambda reason: None) -> Item | None:
        """The item as it will be stored. None if a step raised `DropItem` or returned None; `on_drop` is told why."""
        try:
            for step in self._steps:
                item = step(item)
                if type(item) is not dict and isinstance(item, Awaitable):
                    item = await item
                if item is None:
                    on_drop(f"{_step_name(step)} returned None")
                    return None
        except DropItem as drop:
            on_drop(str(drop) or f"{_step_name(step)} raised DropItem")
            return None
        fields = fields_of(item)
        return Item(_encode(fields), await self._key(item, fields), fields)

    async def _key(self, item: Any, fields: dict[str, Any]) -> bytes | None:
        if self._key_fields:
            values = [fields.get(name) for name in self._key_fields]
            if not self._warned and (absent := [name for name in self._key_fields if name not in fields]):
                self._warned = True
                self._spider.log.warning("an item lacks a field named in item_key", field=absent[0])
            key = None if all(value is None for value in values) else values
        elif self._spider.item_key:
            key = self._spider.item_key(item)
            key = await key if isinstance(key, Awaitable) else key
        else:
            return None
        return None if key is None else digest(_encode({"item_key": key}, _KEY_ENCODER))


def _step_name(step: object) -> str:
    return getattr(step, "__name__", type(step).__name__)


def fields_of(item: Any) -> dict[str, Any]:
    """Any kind of item as a dict."""
    if isinstance(item, dict):
        return item
    if isinstance(item, msgspec.Struct):
        pairs = zip(item.__struct_encode_fields__, msgspec.structs.astuple(item), strict=True)
        return {name: value for name, value in pairs if value is not msgspec.UNSET}
    if is_dataclass(item) and not isinstance(item, type):
        return {field.name: getattr(item, field.name) for field in dataclass_fields(item)}
    if hasattr(item, "__attrs_attrs__"):
        return {field.name: getattr(item, field.name) for field in item.__attrs_attrs__}
    if hasattr(item, "model_dump"):
        return dict(item.model_dump())
    if isinstance(item, Mapping):
        return dict(item)
    if hasattr(item, "_asdict"):
        return dict(item._asdict())
    if is_scrapys(type(item)):
        raise UsageError(f"a callback gave Scrapy's own {type(item).__name__}; import it from crawler instead")
    raise UsageError(
        f"a callback gave a {type(item).__name__}, which is neither a Request nor an item. Yield a dict, "
        "a dataclass, or a msgspec or pydantic model; for a list of them, yield each in turn"
    )


def _simplify(value: Any) -> Any:
    if isinstance(value, Selector):
        raise TypeError("it holds a selector; call .get() or .getall() on it")
    if isinstance(value, Mapping) or hasattr(value, "model_dump"):
        return fields_of(value)
    if isinstance(value, PurePath | str) or type(value).__module__.startswith(("pydantic", "ipaddress", "yarl")):
        return str(value)
    raise TypeError(f"it holds a {type(value).__name__}; convert it to text, a number, a list or a dict")


_ENCODER = msgspec.json.Encoder(enc_hook=_simplify, decimal_format="number")
_KEY_ENCODER = msgspec.json.Encoder(enc_hook=_simplify, decimal_format="number", order="deterministic")


def _encode(fields: dict[str, Any], encoder: msgspec.json.Encoder = _ENCODER) -> bytes:
    try:
        data = encoder.encode(fields)
        # msgspec writes a float that is not finite as null, but such a Decimal as a bare word.
        if b"NaN" not in data and b"Infinity" not in data:
            return data
    except (TypeError, ValueError, RecursionError):
        pass
    mended = {}
    for name, value in fields.items():
        try:
            mended[_mend(str(name))] = msgspec.Raw(encoder.encode(_mend(value)))
        except (TypeError, ValueError, RecursionError) as error:
            raise UsageError(f"the item's field {name!r} cannot be stored as JSON: {error}") from None
    return encoder.encode(mended)


def _mend(value: Any) -> Any:
    """Replace what JSON in UTF-8 cannot hold: lone surrogates, numbers that are not finite, odd keys."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, Decimal):
        return value if value.is_finite() else None
    if isinstance(value, dict):
        return {_mend(str(key)): _mend(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_mend(each) for each in value]
    if value is None or isinstance(value, int | float):
        return value
    return _mend(msgspec.to_builtins(value, builtin_types=(Decimal,), enc_hook=_simplify))
