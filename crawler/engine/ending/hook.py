"""Finding a spider's `finished` hook."""

import inspect
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from crawler.spider import Spider


def finished_hook(spider: Spider) -> Callable[..., Any] | None:
    """None also if `finished` is something of the spider's own: a flag, a callback or a helper.

    `Spider` has no such method itself, so that the name stays free for those uses.
    """
    method = getattr(spider, "finished", None)
    if not inspect.ismethod(method) or inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method):
        return None
    signature = inspect.signature(method)
    try:
        name = next(iter(signature.bind(None).arguments))
    except TypeError:
        return None
    if "summary" in name:
        return method
    own_use = name in ("response", "failure") or any("finished" in code.co_names for code in _code_of(type(spider)))
    return None if own_use else method


def _code_of(cls: type) -> Iterator[CodeType]:
    """The code of the class's other methods, and of the functions inside them."""
    methods = inspect.getmembers(cls, inspect.isfunction)
    pending = [function.__code__ for name, function in methods if name != "finished"]
    while pending:
        yield (code := pending.pop())
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
