"""Test a spider's callback on a saved page, with no network and no store."""

import asyncio
import json
import mimetypes
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crawler.bans import Detector, judge
from crawler.base.errors import Banned, CloseSpider, UsageError
from crawler.settings import load_settings
from crawler.spider import ItemPipeline, Spider, build_spider, encode_request, iterate, load_spider, resolve
from crawler.spider.callbacks import call_back, default_callback
from crawler.web import Request, Response
from crawler.web.request import Callback

__all__ = ["Result", "make_response", "run_callback", "run_callback_async", "saved_page"]


@dataclass
class Result:
    """What a crawl would take from one page."""

    items: list[dict[str, Any]] = field(default_factory=list)
    """After the item pipeline, as they would be read back from a JSON output."""
    requests: list[Request] = field(default_factory=list)
    skipped: list[Request] = field(default_factory=list)
    """Requests with a `problem`, or outside `allowed_domains`."""

    closed: str | None = None
    """The reason, if the callback raised `CloseSpider`."""

    @property
    def urls(self) -> list[str]:
        return [request.url for request in self.requests]


def make_response(
    body: str | bytes,
    url: str = "https://example.com/",
    *,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
    **options: Any,
) -> Response:
    """A response with this body, to a `Request(url, **options)`."""
    request = Request(url, **options)
    if request.problem:
        raise UsageError(request.problem)
    return Response(request.url, status=status, headers=headers, body=body, request=request)


def saved_page(path: str | Path, url: str = "https://example.com/", **options: Any) -> Response:
    """A response whose body is a file. It takes the options of `make_response`."""
    try:
        body = Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the saved page {path}: {error.strerror}") from None
    kind, _ = mimetypes.guess_type(path)
    if kind and kind.endswith("xml"):  # HTML and JSON are told apart by their content.
        options.setdefault("headers", {"Content-Type": kind})
    return make_response(body, url, **options)


def run_callback(
    spider: Spider | type[Spider] | str, response: Response, callback: str | Callback | None = None
) -> Result:
    """Take a page through the ban detector, a callback and the item pipeline, between `open` and `close`.

    `spider` is an instance, a class, or a name or path as on the command line. The callback defaults to
    the request's, then to `parse`. A block page raises `Banned`; a request that could not be queued raises
    `UsageError`.
    """
    work = run_callback_async(spider, response, callback)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)


async def run_callback_async(
    spider: Spider | type[Spider] | str, response: Response, callback: str | Callback | None = None
) -> Result:
    """`run_callback`, on the running event loop."""
    if isinstance(spider, str):
        spider = load_spider(spider)
    if isinstance(spider, type):
        spider = build_spider(spider, {})
    if "config" not in vars(spider):
        spider.config = load_settings(spider=spider.settings, environ={})
    response.max_nesting = spider.config.limits.nesting
    method = _method(spider, callback or response.request.callback or default_callback(spider))

    result = Result()
    await resolve(spider.open())
    try:
        if verdict := judge(response, spider, Detector(spider.config.bans)):
            raise Banned(verdict.reason)
        await _collect(spider, call_back(spider, response, method), result)
    except CloseSpider as wish:
        result.closed = wish.reason
    finally:
        await resolve(spider.close())
    return result


def _method(spider: Spider, callback: str | Callback) -> Callback:
    if getattr(callback, "__self__", None) is spider and not isinstance(callback, str):
        return callback
    name = callback if isinstance(callback, str) else callback.__name__
    method: Callback | None = getattr(spider, name, None)
    if not callable(method):
        raise UsageError(f"{type(spider).__name__} has no callback named {name!r}")
    return method


async def _collect(spider: Spider, output: Any, result: Result) -> None:
    pipeline, keys = ItemPipeline(spider), set()
    async for value in iterate(output):
        if not isinstance(value, Request):
            item = await pipeline.process(value)
            if item and (item.key is None or item.key not in keys):
                keys.add(item.key)
                result.items.append(json.loads(item.data))
        elif value.problem or not (value.is_file or spider.allows(value.url)):
            result.skipped.append(value)
        else:
            encode_request(value, spider)
            result.requests.append(value)
