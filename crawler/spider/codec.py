"""Requests as bytes, for the trip through the store: msgpack, with callbacks by name."""

from collections.abc import Callable
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgpack

from crawler.base.errors import UsageError
from crawler.spider.base import render_mode
from crawler.spider.scrapy_hints import check_meta
from crawler.web.json_request import JsonRequest
from crawler.web.request import Callback, Request

VERSION = 1
_RENDERED_VERSION = "1+browser"
"""Of a request that may need a browser. A release that has none must refuse it, not take the empty shell for a page."""

# What follows the version, the URL and the callback's name, with the defaults that a shorter record implies.
# New fields go at the end and need no new version, as a reader ignores those that it does not know.
_DEFAULTS = (0, False, None, 0, None, None, "GET", None, b"", None, None, None, None, False, None, None, None, None)
_IS_JSON = 20
_RARE = 5
"""Most requests have only defaults from this field on, which one comparison finds."""
_RARE_DEFAULTS = list(_DEFAULTS[_RARE - 3 :])


def encode_request(request: Request, spider: object) -> bytes:
    """Raises UsageError if a callback is not one of the spider's methods, or a value cannot travel."""
    if request.problem:
        raise UsageError(request.problem)
    if request.meta:
        check_meta(request.meta)
    render = render_mode(request, spider)
    record = [
        _RENDERED_VERSION if render else VERSION,
        request.url,
        _name_of(request.callback, spider, "callback"),
        request.depth,
        request.allow_private,
        request.expect,
        request.priority,
        request.cb_kwargs or None,
        request.meta or None,
        request.method,
        request.headers or None,
        request.body,
        _name_of(request.errback, spider, "errback"),
        request.session,
        request.tier,
        request.country,
        request.dont_filter,
        request.dedupe_key,
        render,
        _name_of(request.on_page, spider, "on_page"),
        True if isinstance(request, JsonRequest) else None,
    ]
    if record[_RARE:] == _RARE_DEFAULTS:
        del record[_RARE:]
    while len(record) > 3 and record[-1] == _DEFAULTS[len(record) - 4]:
        record.pop()
    try:
        return _pack(record)
    except _REFUSALS as error:
        raise UsageError(
            f"{_culprit(request)} of {request!r} cannot travel between processes: {error}. Use plain data: "
            "str, bytes, numbers, Decimal, dates, and lists, tuples, sets and dicts of them"
        ) from None


def decode_request(data: bytes, spider: object) -> Request:
    record = _unpack(data)
    if record[0] not in (VERSION, _RENDERED_VERSION):
        raise UsageError(
            f"a queued request is in format {record[0]} and this version reads format {VERSION}; "
            "run the same version on every host, or start a new job"
        )
    record += _DEFAULTS[len(record) - 3 :]
    # It stays a JsonRequest, so that `response.request.replace(data=...)` sends JSON again.
    request = object.__new__(JsonRequest if record[_IS_JSON] else Request)
    (
        request.url,
        callback,
        request.depth,
        request.allow_private,
        request.expect,
        request.priority,
        cb_kwargs,
        meta,
        request.method,
        headers,
        request.body,
        errback,
        request.session,
        request.tier,
        request.country,
        request.dont_filter,
        request.dedupe_key,
        request.render,
        on_page,
        _,
    ) = record[1 : 3 + len(_DEFAULTS)]
    request.cb_kwargs, request.meta, request.headers = cb_kwargs or {}, meta or {}, headers or {}
    request.callback, request.errback = _bind(callback, spider), _bind(errback, spider)
    request.on_page = _bind(on_page, spider)
    request.problem = None
    return request


def _name_of(callback: Callback | None, spider: object, role: str) -> str | None:
    if callback is None:
        return None
    name = getattr(callback, "__name__", "")
    if getattr(spider, name, None) == callback:
        return name
    # Private and decorated methods are not found under their own `__name__`.
    for cls in type(spider).__mro__:
        for attribute, value in vars(cls).items():
            if callable(value) and getattr(spider, attribute) == callback:
                return attribute
    raise UsageError(
        f"the {role} {name or repr(callback)} is not a method of {type(spider).__name__}, so another "
        f"process could not call it. Write {role}=self.some_method, and pass it values in cb_kwargs"
    )


def _bind(name: str | None, spider: object) -> Callback | None:
    if name is None:
        return None
    method: Callback | None = getattr(spider, name, None)
    if not callable(method):
        raise UsageError(
            f"a queued request names the callback {name}, which {type(spider).__name__} does not have; "
            "put the method back, or start a new job"
        )
    return method


def _culprit(request: Request) -> str:
    for label, values in (("meta", request.meta), ("cb_kwargs", request.cb_kwargs)):
        for key, value in values.items():
            try:
                _pack({key: value})
            except _REFUSALS:
                return f"{label}[{key!r}]"
    return "a value"


def _split_datetime(moment: datetime) -> list[Any]:
    zone = moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else moment.utcoffset()
    return [moment.replace(tzinfo=None).isoformat(), zone, moment.fold]


def _join_datetime(parts: list[Any]) -> datetime:
    text, zone, fold = parts
    tzinfo = None if zone is None else ZoneInfo(zone) if isinstance(zone, str) else timezone(zone)
    return datetime.fromisoformat(text).replace(tzinfo=tzinfo, fold=fold)


# Types that msgpack lacks or would change. A row's position is its stored code, so only append.
_EXTENSIONS: tuple[tuple[type, Callable[[Any], Any], Callable[[Any], Any]], ...] = (
    (tuple, list, tuple),
    (set, list, set),
    (frozenset, list, frozenset),
    (int, str, int),
    (Decimal, str, Decimal),
    (datetime, _split_datetime, _join_datetime),
    (date, date.isoformat, date.fromisoformat),
    (timedelta, lambda span: [span.days, span.seconds, span.microseconds], lambda parts: timedelta(*parts)),
    (UUID, str, UUID),
    (type(Path()), str, Path),
)
_CODES = {row[0]: code for code, row in enumerate(_EXTENSIONS)}
_REFUSALS = (TypeError, ValueError, OverflowError, RecursionError)


def _extend(value: Any) -> Any:
    code = _CODES.get(type(value))
    if code is None:
        raise TypeError(f"it holds a {type(value).__name__}")
    return msgpack.ExtType(code, _pack(_EXTENSIONS[code][1](value)))


def _restore(code: int, data: bytes) -> Any:
    return _EXTENSIONS[code][2](_unpack(data))


def _pack(value: Any) -> bytes:
    packer = msgpack.Packer(default=_extend, strict_types=True, unicode_errors="surrogatepass", buf_size=512)
    data: bytes = packer.pack(value)
    return data


def _unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, ext_hook=_restore, strict_map_key=False, unicode_errors="surrogatepass")
